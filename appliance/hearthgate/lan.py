"""Which addresses are the home network, and which are the box's own."""

import socket
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

import ifaddr
from cachetools.func import ttl_cache

Network = IPv4Network | IPv6Network

_PRIVATE: tuple[Network, ...] = (
    *map(IPv4Network, ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16")),
    *map(IPv6Network, ("::1/128", "fc00::/7", "fe80::/10")),
)
BACKLOG = 1024


class HomeNetwork:
    def __init__(self, extra: Iterable[Network] = ()) -> None:
        self._networks = (*_PRIVATE, *extra)

    def __contains__(self, address: str) -> bool:
        ip = ip_address(address)
        return any(ip in net for net in self._networks) or any(ip in net for net in _ipv6_links())


@ttl_cache(ttl=10)
def _ipv6_links() -> tuple[Network, ...]:
    """Homes number their own devices with public IPv6 addresses, from the prefix that the box is in."""
    return tuple(
        ip_network((address.ip[0], max(address.network_prefix, 64)), strict=False)
        for adapter in ifaddr.get_adapters()
        for address in adapter.ips
        if address.is_IPv6
    )


@lru_cache(maxsize=4096)
def is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


def is_box_only(address: str) -> bool:
    """True for addresses that mean something else, and something private, when the box dials them."""
    ip = ip_address(address)
    return ip.is_loopback or ip.is_link_local or ip.is_unspecified or ip.is_multicast


def listening_socket(address: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
    """A bound, non-blocking socket. `::` takes IPv4 as well."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    sock = socket.socket(family, kind)
    try:
        if family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        if kind == socket.SOCK_STREAM:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind((address, port))
        if kind == socket.SOCK_STREAM:
            sock.listen(BACKLOG)
    except OSError:
        sock.close()
        raise
    sock.setblocking(False)
    return sock


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
