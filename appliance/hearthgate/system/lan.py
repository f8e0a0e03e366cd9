"""Which addresses are the home network, and which are the box's own."""

from collections.abc import Iterable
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
    IPv4Network("127.0.0.0/8"),
    IPv4Network("10.0.0.0/8"),
    IPv4Network("172.16.0.0/12"),
    IPv4Network("192.168.0.0/16"),
    IPv4Network("169.254.0.0/16"),
    IPv6Network("::1/128"),
    IPv6Network("fc00::/7"),
    IPv6Network("fe80::/10"),
)
MAX_REMEMBERED = 4096
INTERFACE_RECHECK_SECONDS = 5


class HomeNetwork:
    """The addresses that the services answer. Members are remembered, since every DNS query asks."""

    def __init__(self, extra: Iterable[IPNetwork] = ()) -> None:
        self._networks = (*_PRIVATE, *extra)
        self._members: dict[str, str] = {}

    def member(self, peer: str) -> str | None:
        """A socket's peer in its canonical spelling, or None if it is outside the home network."""
        if known := self._members.get(peer):
            return known
        ip = _plain(peer)
        is_listed = any(ip in network for network in self._networks)
        # Homes number their own devices with public IPv6 addresses, from the prefix that the box is in.
        if not (is_listed or (ip.version == 6 and _shares_a_link(ip))):
            return None
        if len(self._members) >= MAX_REMEMBERED:
            self._members.clear()
        self._members[peer] = str(ip)
        return str(ip)


def _plain(address: str) -> IPv4Address | IPv6Address:
    """An address without its scope, and as IPv4 if it is an IPv4 address that is mapped into IPv6."""
    ip = ip_address(address.partition("%")[0])
    if isinstance(ip, IPv6Address) and ip.ipv4_mapped:
        return ip.ipv4_mapped
    return ip


@ttl_cache(ttl=INTERFACE_RECHECK_SECONDS)
def _interfaces() -> dict[str, list[IPv4Interface | IPv6Interface]]:
    return {adapter.name: [_with_prefix(ip) for ip in adapter.ips] for adapter in ifaddr.get_adapters()}


def _with_prefix(found: ifaddr.IP) -> IPv4Interface | IPv6Interface:
    address = found.ip if isinstance(found.ip, str) else found.ip[0]  # IPv6 comes with its flow and scope
    return ip_interface((address, found.network_prefix))


def own_addresses() -> list[str]:
    return [str(own.ip) for addresses in _interfaces().values() for own in addresses]


def reaches_listener(host: str, listen: str = "::") -> bool:
    """Whether what is sent to a host arrives at a socket of this machine that is bound to `listen`."""
    try:
        ip = _plain("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return False
    bound = _plain(listen)
    if not bound.is_unspecified:
        return ip == bound
    # A stub resolver on another loopback address has a socket of its own, which takes precedence.
    return ip.version <= bound.version and str(ip) in ("127.0.0.1", "::1", *own_addresses())


def addresses_beside(address: str) -> list[str]:
    """The box's addresses on the interface that has this one, leaving out link-local ones."""
    ip = _plain(address)
    for addresses in _interfaces().values():
        if any(own.ip == ip for own in addresses):
            return [str(own.ip) for own in addresses if not own.is_link_local]
    return [str(ip)]


def is_on_link(address: str) -> bool:
    """True for another machine that the box reaches without a router."""
    ip = _plain(address)
    return _shares_a_link(ip) and not ip.is_loopback and str(ip) not in own_addresses()


def shares_a_link(address: str) -> bool:
    """True for the box itself, and for any machine that it reaches without a router."""
    return _shares_a_link(_plain(address))


def _shares_a_link(ip: IPv4Address | IPv6Address) -> bool:
    return any(ip in own.network for addresses in _interfaces().values() for own in addresses)


@lru_cache(maxsize=MAX_REMEMBERED)
def is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


def is_box_only(address: str) -> bool:
    """True for an address that would lead to the box itself or its own link, if the proxy dialled it."""
    ip = ip_address(address)
    return ip.is_loopback or ip.is_link_local or ip.is_unspecified or ip.is_multicast


def has_ipv6_router(interface: str) -> bool:
    """True if a router on that link has advertised a default route."""
    routes = read_words("/proc/net/ipv6_route")
    return any(name == interface and int(prefix_length, 16) == 0 for _, prefix_length, *_, name in routes)


def system_nameservers() -> list[str]:
    return [words[1] for words in read_words("/etc/resolv.conf") if words[0] == "nameserver" and words[1:]]


def read_words(path: str) -> list[list[str]]:
    """The words on each line of a system file, without comments or blank lines. A missing file has none."""
    try:
        text = Path(path).read_text(errors="replace")
    except OSError:
        return []
    lines = (line.partition("#")[0].split() for line in text.splitlines())
    return [words for words in lines if words]
