"""Which addresses are the home network, and which are the box's own."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from ipaddress import (
    IPv4Address,
    IPv4Interface,
    IPv4Network,
    IPv6Address,
    IPv6Interface,
    IPv6Network,
    ip_address,
    ip_interface,
)
from pathlib import Path

import ifaddr
from cachetools.func import ttl_cache

IPNetwork = IPv4Network | IPv6Network

_PRIVATE: tuple[IPNetwork, ...] = (
    *map(IPv4Network, ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16")),
    *map(IPv6Network, ("::1/128", "fc00::/7", "fe80::/10")),
)
MAX_REMEMBERED = 4096


class HomeNetwork:
    def __init__(self, extra: Iterable[IPNetwork] = ()) -> None:
        self._networks = (*_PRIVATE, *extra)
        self._members: dict[str, str] = {}

    def member(self, peer: str) -> str | None:
        """A socket's peer in its canonical spelling, if it is in the home network."""
        if known := self._members.get(peer):
            return known
        ip = _plain(peer)
        # Homes number their own devices with public IPv6 addresses, from the prefix that the box is in.
        if not (any(ip in network for network in self._networks) or (ip.version == 6 and _shares_a_link(ip))):
            return None
        if len(self._members) >= MAX_REMEMBERED:
            self._members.clear()
        self._members[peer] = str(ip)
        return str(ip)


def _plain(address: str) -> IPv4Address | IPv6Address:
    ip = ip_address(address.partition("%")[0])
    return getattr(ip, "ipv4_mapped", None) or ip


@ttl_cache(ttl=5)
def _interfaces() -> dict[str, list[IPv4Interface | IPv6Interface]]:
    return {
        adapter.name: [
            ip_interface((each.ip if isinstance(each.ip, str) else each.ip[0], each.network_prefix))
            for each in adapter.ips
        ]
        for adapter in ifaddr.get_adapters()
    }


def own_addresses() -> list[str]:
    return [str(each.ip) for addresses in _interfaces().values() for each in addresses]


def addresses_beside(address: str) -> list[str]:
    """The box's addresses on the interface that has this one."""
    ip = _plain(address)
    for addresses in _interfaces().values():
        if any(each.ip == ip for each in addresses):
            return [str(each.ip) for each in addresses if not each.is_link_local]
    return [str(ip)]


def is_on_link(address: str) -> bool:
    """True for another machine that the box reaches without a router."""
    ip = _plain(address)
    return _shares_a_link(ip) and not ip.is_loopback and str(ip) not in own_addresses()


def _shares_a_link(ip: IPv4Address | IPv6Address) -> bool:
    return any(ip in each.network for addresses in _interfaces().values() for each in addresses)


@lru_cache(maxsize=4096)
def is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


def is_box_only(address: str) -> bool:
    """True for addresses that mean something else, and something private, when the box dials them."""
    ip = ip_address(address)
    return ip.is_loopback or ip.is_link_local or ip.is_unspecified or ip.is_multicast


def has_ipv6_router(interface: str) -> bool:
    """True if a router on that link has advertised a default route."""
    return any(
        words[-1] == interface and int(words[1], 16) == 0 for words in read_words("/proc/net/ipv6_route")
    )


def system_nameservers() -> list[str]:
    return [words[1] for words in read_words("/etc/resolv.conf") if words[0] == "nameserver" and words[1:]]


def read_words(path: str) -> list[list[str]]:
    """The lines of a system file, less comments and blank ones. A missing file has none."""
    with suppress(OSError):
        lines = Path(path).read_text(errors="replace").splitlines()
        return [words for line in lines if (words := line.partition("#")[0].split())]
    return []
