"""Finding out what a new connection wants by peeking at its first bytes, so that it can still be tunnelled.

Everything here works on the bare socket, before a `Stream` takes it over.
"""

import asyncio
import re
import socket
import struct
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum, auto

from hearthgate.http.client_hello import (
    HANDSHAKE,
    MAX_HELLO_BYTES,
    ClientHello,
    Incomplete,
    read_client_hello,
)
from hearthgate.http.error_pages import failure_page
from hearthgate.http.http1_codec import encode_head
from hearthgate.http.messages import TOKEN_CHARACTER, RequestFailure
from hearthgate.http.stream import Stream
from hearthgate.policy.domains import split_authority
from hearthgate.policy.tunnels import MAX_HANDSHAKE_BYTES, may_become_tunnel
from hearthgate.system.sockets import Endpoint, endpoint, peek

# This is the limit on the head of a CONNECT request.
MAX_CONNECT_BYTES = 2**16
SILENT_CLIENT_SECONDS = 0.2
REST_OF_OPENING_SECONDS = 2.0
SO_ORIGINAL_DST = 80  # This is from linux/netfilter_ipv4.h. IPv6 uses the same number.

# The layouts of `struct sockaddr_in` and `struct sockaddr_in6`, cut down to the port and the address.
_SOCKADDR_IN = struct.Struct("!2xH4s8x")
_SOCKADDR_IN6 = struct.Struct("!2xH4x16s4x")

_ACCESS_DENIED_ALERT = b"\x15\x03\x03\0\x02\x02\x31"  # One TLS record with a fatal alert (RFC 8446, 6).
_METHOD = rb"[\r\n]*" + TOKEN_CHARACTER.encode()
_REQUEST_LINE = re.compile(_METHOD + rb"+ (?:[/*]|(?i:https?)://)")
# This matches any beginning of what `_REQUEST_LINE` matches, such as `GE` or `GET htt`.
_PARTIAL_REQUEST_LINE = re.compile(_METHOD + rb"*(?: (?i:h(?:t(?:t(?:ps?(?::/?)?)?)?)?)?)?")
_MAX_METHOD_BYTES = 64
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")


class SniffedProtocol(Enum):
    """How a connection begins, if not with a TLS ClientHello."""

    CONNECT = auto()
    HTTP = auto()
    OTHER = auto()
    GREETED = auto()
    """The server spoke first."""


def redirected_from(sock: socket.socket) -> Endpoint | None:
    """Return where the client was headed, if the firewall redirected it here (transparent proxying)."""
    if sys.platform != "linux":
        return None
    here = endpoint(sock.getsockname())
    try:
        # An IPv4 peer of a dual-stack socket needs the IPv4 call.
        if ":" in here[0]:
            raw = sock.getsockopt(socket.IPPROTO_IPV6, SO_ORIGINAL_DST, _SOCKADDR_IN6.size)
            port, packed = _SOCKADDR_IN6.unpack(raw)
            address = socket.inet_ntop(socket.AF_INET6, packed)
        else:
            raw = sock.getsockopt(socket.IPPROTO_IP, SO_ORIGINAL_DST, _SOCKADDR_IN.size)
            port, packed = _SOCKADDR_IN.unpack(raw)
            address = socket.inet_ntoa(packed)
    except OSError:  # The kernel does not track the connection, so nothing has redirected it.
        return None
    original = endpoint((address, port))
    return None if original == here else original


async def sniff_protocol(sock: socket.socket) -> ClientHello | SniffedProtocol:
    """Wait for enough of the client's bytes to tell its protocol. Raises `HelloError` or `EOFError`."""
    data = await peek(sock, 1)
    if data[0] == HANDSHAKE:
        hello = read_client_hello(data)
        while isinstance(hello, Incomplete):
            hello = read_client_hello(await peek(sock, hello.needs))
        return hello
    while not _REQUEST_LINE.match(data):
        if data.startswith(b"CONNECT "):
            return SniffedProtocol.CONNECT
        if not may_be_http(data):
            return SniffedProtocol.OTHER
        data = await peek(sock, len(data) + 1)
    return SniffedProtocol.HTTP


async def sniff_protocol_or_greeting(
    sock: socket.socket, dial: Callable[[], Awaitable[Stream | None]]
) -> ClientHello | SniffedProtocol:
    """Like `sniff_protocol`, but if the client is silent, dial the origin and see whether it speaks first.

    Mail and some games begin with the server's greeting. `dial` returns None if the origin is not allowed.
    Silence alone never opens a tunnel, since browsers open spare connections and say nothing on them.
    """
    client = asyncio.create_task(sniff_protocol(sock))
    server = asyncio.create_task(_origin_greets(dial))
    try:
        await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
        if not client.done() and server.result():
            return SniffedProtocol.GREETED
        return await client
    finally:
        client.cancel()
        server.cancel()
        await asyncio.gather(client, server, return_exceptions=True)


async def _origin_greets(dial: Callable[[], Awaitable[Stream | None]]) -> bool:
    """An early HTTP response is no greeting, since tunnelling it would get a web server past the filter."""
    await asyncio.sleep(SILENT_CLIENT_SECONDS)
    with suppress(RequestFailure, OSError):
        if origin := await dial():
            start = await origin.peek(None)
            return not b"HTTP/".startswith(start[:5])
    return False


async def whole_opening(peek_at_least: Callable[[int], Awaitable[bytes]]) -> bytes:
    """Return a client's first bytes, with the rest of any proxy's or VPN's handshake that they may begin.

    The wait is short, since the bytes may be all of another protocol's first message.
    """
    opening = await peek_at_least(1)
    with suppress(TimeoutError, EOFError):
        async with asyncio.timeout(REST_OF_OPENING_SECONDS):
            while may_become_tunnel(opening):
                opening = await peek_at_least(len(opening) + 1)
    return opening[:MAX_HANDSHAKE_BYTES]


def may_be_http(start: bytes) -> bool:
    """Tell whether these first bytes are a request line, or could still become one."""
    if _REQUEST_LINE.match(start) or start.startswith(b"CONNECT "):
        return True
    return len(start) <= _MAX_METHOD_BYTES and bool(_PARTIAL_REQUEST_LINE.fullmatch(start))


async def read_connect(sock: socket.socket) -> tuple[str, int]:
    """Consume a CONNECT request and no more, and return its host and port. Raises `RequestFailure`."""
    data = await peek(sock, 1)
    end = _END_OF_HEAD.search(data)
    while not end:
        if len(data) >= MAX_CONNECT_BYTES:
            raise RequestFailure(
                431, "The request is too large", f"Its headers are over {MAX_CONNECT_BYTES >> 10} KB."
            )
        data = await peek(sock, len(data) + 1)
        end = _END_OF_HEAD.search(data)
    sock.recv(end.end())
    try:
        host, port = split_authority(data.split(b" ", 2)[1].decode())
    except ValueError:
        port = None
    if not port:
        raise RequestFailure(400, "The request is not valid HTTP", "CONNECT needs a host and a port.")
    return host, port


def turn_away(sock: socket.socket, opening: ClientHello | SniffedProtocol) -> None:
    """Refuse a connection that cannot be shown a page. A TLS client is told that access is denied."""
    sock.recv(MAX_HELLO_BYTES)  # Closing on unread bytes would reset the connection.
    if isinstance(opening, ClientHello):
        sock.send(_ACCESS_DENIED_ALERT)


def send_failure_page(sock: socket.socket, failure: RequestFailure) -> None:
    """Try to send an error page in plain HTTP, just before the socket is closed."""
    page = failure_page(failure)
    assert isinstance(page.body, bytes)
    framing = f"Content-Length: {len(page.body)}\r\nConnection: close\r\n"
    with suppress(OSError):
        sock.send(encode_head(f"HTTP/1.1 {page.status} {failure.title}", page.headers, framing) + page.body)
        sock.recv(MAX_CONNECT_BYTES)  # Closing on unread bytes would reset the connection.
