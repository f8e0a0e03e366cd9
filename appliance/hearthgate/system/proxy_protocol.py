"""Version 1 of HAProxy's PROXY protocol, by which the proxy tells the admin site whose connection it relays.

Without it the admin site would see every such connection come from the box. The header is one line, sent
before any other byte:

    PROXY TCP4 192.168.1.20 127.0.0.1 0 80\\r\\n

Anyone can write such a line, so a receiver must read one only from a peer that it trusts.
"""

import re
import socket
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from hearthgate.system.sockets import Endpoint, endpoint, peek

SIGNATURE = b"PROXY "
MAX_LINE_BYTES = 107  # The specification sets this limit, which includes the CRLF.
MAX_PORT = 65535
UNKNOWN_PORT = 0

_ADDRESS = r"([0-9A-Fa-f:.]+)"
_PORT = r"(0|[1-9][0-9]{0,4})"
_LINE = re.compile(rf"PROXY (TCP4|TCP6) {_ADDRESS} {_ADDRESS} {_PORT} {_PORT}\r\n")


class ProxyHeaderError(ValueError):
    """The bytes begin like a PROXY header, but are not a valid one."""


class ProxyHeader(NamedTuple):
    """The two ends of the connection that is relayed. Each may be IPv4 or IPv6."""

    source: Endpoint
    destination: Endpoint

    def encode(self) -> bytes:
        """A line has one address family, so an IPv4 address beside an IPv6 one is written IPv4-mapped."""
        source, source_port = self.source
        destination, destination_port = self.destination
        family = "TCP4"
        if ":" in source or ":" in destination:
            family = "TCP6"
            source = _as_ipv6(source)
            destination = _as_ipv6(destination)
        return f"PROXY {family} {source} {destination} {source_port} {destination_port}\r\n".encode()


def parse_proxy_header(line: bytes) -> ProxyHeader:
    """Parse one whole line, or raise `ProxyHeaderError`. IPv4-mapped addresses come back as IPv4.

    `PROXY UNKNOWN` is refused, although the specification allows it. It tells the receiver to go by the
    connection's own address, which would pass a device off as the box.
    """
    match = _LINE.fullmatch(line.decode("latin-1"))
    if not match or len(line) > MAX_LINE_BYTES:
        raise ProxyHeaderError("not a PROXY header for TCP4 or TCP6")
    family, source, destination, source_port, destination_port = match.groups()
    return ProxyHeader(
        _parse_endpoint(family, source, source_port), _parse_endpoint(family, destination, destination_port)
    )


async def read_proxy_header(sock: socket.socket) -> ProxyHeader | None:
    """Consume the header that a connection begins with. If it begins otherwise, consume nothing.

    Raises `ProxyHeaderError`, or `EOFError` if the peer hangs up first. The caller sets the deadline.
    """
    data = await peek(sock, 1)
    while SIGNATURE.startswith(data[: len(SIGNATURE)]):
        line, newline, _ = data[:MAX_LINE_BYTES].partition(b"\n")
        if newline or len(line) == MAX_LINE_BYTES:
            return parse_proxy_header(sock.recv(len(line + newline)))
        data = await peek(sock, len(data) + 1)
    return None


def _as_ipv6(address: str) -> str:
    return address if ":" in address else f"::ffff:{address}"


def _parse_endpoint(family: str, address: str, port: str) -> Endpoint:
    try:
        parsed = IPv4Address(address) if family == "TCP4" else IPv6Address(address)
    except ValueError:
        raise ProxyHeaderError(f"{address} is not an address for {family}") from None
    if int(port) > MAX_PORT:
        raise ProxyHeaderError(f"{port} is not a port")
    return endpoint((str(parsed), int(port)))
