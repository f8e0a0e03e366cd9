"""How one run of the services is set up. What the parents choose is in the store."""

import os
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from hearthgate.errors import UserError


def usable_cores() -> int:
    """Return how many cores this process may run on, which can be fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Upstream(NamedTuple):
    """A DNS resolver to which the box sends its queries."""

    scheme: str
    """`udp`, `tcp`, `tls` (DoT) or `https` (DoH)."""
    host: str
    port: int
    name: str = ""
    """The host that its certificate must name, for DoT and DoH."""
    url: str = ""
    """Where queries are sent, for DoH."""


_DNS_PORTS = {"udp": 53, "tcp": 53, "tls": 853, "https": 443}


@lru_cache(maxsize=64)
def parse_upstream(text: str) -> Upstream:
    """Read a resolver's address, or raise `UserError`.

    These are valid: `9.9.9.9`, `[::1]:5353`, `tls://9.9.9.9#dns.quad9.net` and
    `https://dns.quad9.net/dns-query`.
    """
    try:
        parts = urlsplit(_with_scheme(text))
        host = parts.hostname or ""
        port = parts.port or _DNS_PORTS[parts.scheme]
        # Only an encrypted resolver may be given by its domain. Anything else must be an IP address.
        if parts.scheme in ("udp", "tcp") or not host:
            ip_address(host)
    except (ValueError, KeyError):
        raise UserError(
            f"{text!r} is not a DNS server. Give an IP address, tls://HOST or https://HOST/dns-query."
        ) from None
    url = parts._replace(fragment="", path=parts.path or "/dns-query").geturl()
    return Upstream(parts.scheme, host, port, parts.fragment or host, url)


def _with_scheme(text: str) -> str:
    if "://" in text:
        return text
    is_bare_ipv6 = text.count(":") > 1 and "[" not in text
    return f"udp://[{text}]" if is_bare_ipv6 else f"udp://{text}"


@dataclass(frozen=True, slots=True)
class Config:
    """The options of `hearthgate serve`, whose `--help` describes each. They hold for the whole run."""

    state_dir: Path
    listen: str
    proxy_port: int
    dns_port: int
    admin_ports: tuple[int, ...]
    gateway_dir: Path
    workers: int
    only: tuple[str, ...] = ()
    """The services to run. If it is empty, all of them run."""
    offline: bool = False
    upstream_dns: tuple[Upstream, ...] = ()
    upstream_ca: Path | None = None
    home_networks: tuple[IPv4Network | IPv6Network, ...] = ()
    """Address ranges that are served as well as the private ones."""
    demo: bool = False
    coral: str = "auto"
