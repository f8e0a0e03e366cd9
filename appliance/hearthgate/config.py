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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Upstream(NamedTuple):
    scheme: str
    host: str
    port: int
    name: str = ""
    """What its certificate must say."""
    url: str = ""


_DNS_PORTS = {"udp": 53, "tcp": 53, "tls": 853, "https": 443}


@lru_cache(maxsize=64)
def parse_upstream(text: str) -> Upstream:
    """`9.9.9.9`, `[::1]:5353`, `tls://9.9.9.9#dns.quad9.net` or `https://dns.quad9.net/dns-query`."""
    try:
        bare = f"[{text}]" if text.count(":") > 1 and "[" not in text else text
        parts = urlsplit(text if "://" in text else f"udp://{bare}")
        host, port = parts.hostname or "", parts.port or _DNS_PORTS[parts.scheme]
        if parts.scheme in ("udp", "tcp") or not host:
            ip_address(host)
    except (ValueError, KeyError):
        raise UserError(
            f"{text!r} is not a DNS server. Give an IP address, tls://HOST or https://HOST/dns-query."
        ) from None
    url = parts._replace(fragment="", path=parts.path or "/dns-query").geturl()
    return Upstream(parts.scheme, host, port, parts.fragment or host, url)


@dataclass(frozen=True, slots=True)
class Config:
    state_dir: Path
    listen: str
    proxy_port: int
    dns_port: int
    admin_ports: tuple[int, ...]
    gateway_dir: Path
    workers: int
    only: tuple[str, ...] = ()
    """The parts to run; all of them if empty."""
    offline: bool = False
    upstream_dns: tuple[Upstream, ...] = ()
    upstream_ca: Path | None = None
    home_networks: tuple[IPv4Network | IPv6Network, ...] = ()
    """Served as well as the private ranges."""
    demo: bool = False
    coral: str = "auto"
