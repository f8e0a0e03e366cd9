"""Finding out what a new connection wants without consuming it, so that it can still be tunnelled."""

import asyncio
import re
import socket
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
from hearthgate.http.messages import MAX_HEADER_BYTES, TOKEN_CHARACTER, RequestFailure
from hearthgate.http.stream import Stream
from hearthgate.policy.domains import split_authority
from hearthgate.system.sockets import endpoint, peek

SILENT_CLIENT_SECONDS = 0.2
SO_ORIGINAL_DST = 80  # linux/netfilter_ipv4.h, and the same number for IPv6

_ACCESS_DENIED = b"\x15\x03\x03\0\x02\x02\x31"  # a fatal TLS alert
_METHOD = rb"[\r\n]*" + TOKEN_CHARACTER.encode()
_REQUEST_LINE = re.compile(_METHOD + rb"+ (?:[/*]|(?i:https?)://)")
_COULD_BECOME_ONE = re.compile(_METHOD + rb"*(?: (?i:h(?:t(?:t(?:ps?(?::/?)?)?)?)?)?)?")
_MAX_METHOD_BYTES = 64
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")


class SniffedProtocol(Enum):
    CONNECT = auto()
    HTTP = auto()
    OTHER = auto()
    GREETED = auto()
    """The server spoke first."""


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


async def sniff_protocol(sock: socket.socket) -> ClientHello | SniffedProtocol:
    data = await peek(sock, 1)
    if data[0] == HANDSHAKE:
        while isinstance(hello := read_client_hello(data), Incomplete):
            data = await peek(sock, hello.needs)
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
    """In mail, games and the like the server speaks first, so a silent client gets it dialled.

    Silence alone never opens a tunnel, since browsers open spare connections and say nothing on them.
    """
    client, server = asyncio.create_task(sniff_protocol(sock)), asyncio.create_task(_greeting(dial))
    try:
        await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
        return await client if client.done() or not server.result() else SniffedProtocol.GREETED
    finally:
        client.cancel()
        server.cancel()
        await asyncio.gather(client, server, return_exceptions=True)


async def _greeting(dial: Callable[[], Awaitable[Stream | None]]) -> bool:
    await asyncio.sleep(SILENT_CLIENT_SECONDS)
    with suppress(RequestFailure, OSError):
        if server := await dial():
            return not b"HTTP/".startswith((await server.peek(None))[:5])
    return False


def may_be_http(start: bytes) -> bool:
    if _REQUEST_LINE.match(start) or start.startswith(b"CONNECT "):
        return True
    return len(start) <= _MAX_METHOD_BYTES and bool(_COULD_BECOME_ONE.fullmatch(start))


async def read_connect(sock: socket.socket) -> tuple[str, int]:
    """Consume a CONNECT request, and not a byte more."""
    data = await peek(sock, 1)
    while not (end := _END_OF_HEAD.search(data)):
        if len(data) >= MAX_HEADER_BYTES:
            raise RequestFailure(
                431, "The request is too large", f"Its headers are over {MAX_HEADER_BYTES >> 10} KB."
            )
        data = await peek(sock, len(data) + 1)
    sock.recv(end.end())
    try:
        host, port = split_authority(data.split(b" ", 2)[1].decode())
    except ValueError:
        port = None
    if not port:
        raise RequestFailure(400, "The request is not valid HTTP", "CONNECT needs a host and a port.")
    return host, port


def turn_away(sock: socket.socket, opening: ClientHello | SniffedProtocol) -> None:
    sock.recv(MAX_HELLO_BYTES)  # closing on unread bytes would reset the connection
    if isinstance(opening, ClientHello):
        sock.send(_ACCESS_DENIED)


def send_failure_page(sock: socket.socket, failure: RequestFailure) -> None:
    page = failure_page(failure)
    assert isinstance(page.body, bytes)
    framing = f"Content-Length: {len(page.body)}\r\nConnection: close\r\n"
    with suppress(OSError):
        sock.send(encode_head(f"HTTP/1.1 {page.status} {failure.title}", page.headers, framing) + page.body)
        sock.recv(MAX_HEADER_BYTES)
