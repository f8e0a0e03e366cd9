"""Host names and addresses, in the one spelling that every comparison uses."""

import ipaddress
import re
from collections.abc import Iterator
from functools import lru_cache

from yarl import URL

from hearthgate.errors import UserError

_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_NOT_IN_AUTHORITY = re.compile(r"[\s/?#@\\]")
_MAC = re.compile(r"[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5}", re.IGNORECASE)


@lru_cache(maxsize=4096)
def canonical_ip(text: str) -> str | None:
    try:
        address = ipaddress.ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return str(getattr(address, "ipv4_mapped", None) or address)


def canonical_mac(text: str) -> str | None:
    return text.lower().replace("-", ":") if _MAC.fullmatch(text) else None


@lru_cache(maxsize=4096)
def split_authority(authority: str) -> tuple[str, int | None]:
    """Split `host[:port]`. The host comes back in lower-case ASCII, without brackets or a final dot."""
    url = URL(f"//{authority}")
    host = (url.raw_host or "").removesuffix(".")
    if address := canonical_ip(host):
        return address, url.explicit_port
    if not _NAME.fullmatch(host) or _NOT_IN_AUTHORITY.search(authority):
        raise ValueError(f"{authority!r} is not a host name")
    return host, url.explicit_port


def domain_from_input(text: str) -> str:
    """The domain that a person meant by a name, a wildcard or a whole pasted address."""
    text = text.strip()
    authority = re.split(r"[/?#]", re.sub(r"^([a-zA-Z]+:)?//", "", text))[0].rpartition("@")[2]
    try:
        return canonical_ip(text) or split_authority(authority.removeprefix("*").removeprefix("."))[0]
    except ValueError:
        raise UserError(f"{text!r} is not a domain name or a web address.") from None


def with_parents(name: str) -> Iterator[str]:
    """`a.b.c`, `b.c`, `c`: the most specific first."""
    while name:
        yield name
        name = name.partition(".")[2]
