"""Keeping a response out of the device's cache."""

from hearthgate.http.messages import Headers

_CACHE_HEADERS = ("ETag", "Last-Modified", "Expires", "Age")


def forbid_caching(headers: Headers) -> None:
    """Use this for all that some zone would replace: the zone may be another when a cache would answer."""
    for name in _CACHE_HEADERS:
        headers.popall(name, None)
    headers["Cache-Control"] = "no-store"
