"""Finding out what a new connection wants without consuming it, so that it can still be tunnelled."""

import re
import socket
import sys
from enum import Enum, auto

from hearthgate.policy.names import split_authority
from hearthgate.proxy.client_hello import HANDSHAKE, ClientHello, Incomplete, read_client_hello
from hearthgate.proxy.messages import MAX_HEADER_BYTES, Failure
from hearthgate.sockets import endpoint, peek

SO_ORIGINAL_DST = 80  # linux/netfilter_ipv4.h, and the same number for IPv6

_METHOD = rb"[\r\n]*[-!#$%&'*+.^_`|~0-9A-Za-z]"
_REQUEST_LINE = re.compile(_METHOD + rb"+ (?:[/*]|(?i:https?)://)")
_COULD_BECOME_ONE = re.compile(_METHOD + rb"*(?: (?i:h(?:t(?:t(?:ps?(?::/?)?)?)?)?)?)?")
_MAX_METHOD_BYTES = 64
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")


class Opening(Enum):
    CONNECT = auto()
    HTTP = auto()
    OTHER = auto()


def redirected_from(sock: socket.socket) -> tuple[str, int] | None:
    """Where the client was headed, if the firewall brought it here."""
    if sys.platform != "linux":
        return None
    here = endpoint(sock.getsockname())
    try:
        # An IPv4 peer of a dual-stack socket needs the IPv4 call.
        if ":" in here[0]:
            raw = sock.getsockopt(socket.IPPROTO_IPV6, SO_ORIGINAL_DST, 28)
            host = socket.inet_ntop(socket.AF_INET6, raw[8:24])
        else:
            raw = sock.getsockopt(socket.IPPROTO_IP, SO_ORIGINAL_DST, 16)
            host = socket.inet_ntoa(raw[4:8])
    except OSError:  # the connection is not tracked, so nothing has redirected it
        return None
    original = endpoint((host, int.from_bytes(raw[2:4])))
    return None if original == here else original


async def read_opening(sock: socket.socket) -> ClientHello | Opening:
    data = await peek(sock, 1)
    if data[0] == HANDSHAKE:
        while isinstance(hello := read_client_hello(data), Incomplete):
            data = await peek(sock, hello.needs)
        return hello
    while not _REQUEST_LINE.match(data):
        if data.startswith(b"CONNECT "):
            return Opening.CONNECT
        if not may_be_http(data):
            return Opening.OTHER
        data = await peek(sock, len(data) + 1)
    return Opening.HTTP


def may_be_http(start: bytes) -> bool:
    if _REQUEST_LINE.match(start) or start.startswith(b"CONNECT "):
        return True
    return len(start) <= _MAX_METHOD_BYTES and bool(_COULD_BECOME_ONE.fullmatch(start))


async def read_connect(sock: socket.socket) -> tuple[str, int]:
    """Consume a CONNECT request, and not a byte more."""
    data = await peek(sock, 1)
    while not (end := _END_OF_HEAD.search(data)):
        if len(data) >= MAX_HEADER_BYTES:
            raise Failure(
                431, "The request is too large", f"Its headers are over {MAX_HEADER_BYTES >> 10} KB."
            )
        data = await peek(sock, len(data) + 1)
    sock.recv(end.end())
    try:
        host, port = split_authority(data.split(b" ", 2)[1].decode())
    except ValueError:
        port = None
    if not port:
        raise Failure(400, "The request is not valid HTTP", "CONNECT needs a host and a port.")
    return host, port
