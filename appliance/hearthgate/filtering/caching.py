"""Keeping a response out of the device's cache."""

from hearthgate.http.messages import Headers

_CACHE_HEADERS = ("ETag", "Last-Modified", "Expires", "Age")


def validator_of(headers: Headers) -> str | None:
    return headers.get("ETag") or headers.get("Last-Modified")


def forbid_caching(headers: Headers) -> None:
    """Call this for whatever some zone would replace, since a cached copy would outlast a change of zone."""
    for name in _CACHE_HEADERS:
        headers.popall(name, None)
    headers["Cache-Control"] = "no-store"
