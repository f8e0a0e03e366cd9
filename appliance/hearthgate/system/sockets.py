"""Listening, accepting and peeking, for the services that handle their own sockets."""

import asyncio
import logging
import socket
import struct
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from hearthgate.policy.domains import canonical_ip

BACKLOG = 1024
PEEK_BYTES = 2**16
ACCEPT_RETRY_SECONDS = 0.1
# The kernel would queue up to 4 MB for a peer that has stopped reading. Bytes in flight are not limited.
MAX_UNSENT_BYTES = 2**18

# A Python that was built against old headers, as conda's is, lacks the name. This is Linux's number.
_TCP_NOTSENT_LOWAT: int = getattr(socket, "TCP_NOTSENT_LOWAT", 25)
# This is Linux's `struct tcp_info` as far as `tcpi_last_data_sent`, which is in milliseconds.
_LAST_DATA_SENT = struct.Struct("44xI")

Endpoint = tuple[str, int]
"""An address and a port."""

log = logging.getLogger(__name__)


def endpoint(address: tuple[str, int]) -> Endpoint:
    """Put a socket address in canonical spelling, in which an IPv4-mapped address is plain IPv4."""
    return canonical_ip(address[0]) or address[0], address[1]


def listening_socket(address: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
    """Return a bound, non-blocking socket. One that is bound to `::` takes IPv4 as well."""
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


def tune_connection(sock: socket.socket) -> None:
    """Turn on TCP keepalive, turn off Nagle's algorithm, and limit what the kernel queues unsent.

    Tunnels have no idle limit, so the kernel has to notice a peer that has vanished.
    """
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)


def authority(host: str, port: int) -> str:
    """Write `host:port` as in a URL, with brackets round an IPv6 address."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def seconds_since_sending(sock: socket.socket | None) -> float | None:
    """How long ago the kernel last sent data on a TCP connection, or None if it does not tell."""
    if sys.platform != "linux" or sock is None:
        return None
    try:
        info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_SENT.size)
    except OSError:
        return None
    milliseconds: int = _LAST_DATA_SENT.unpack(info)[0]
    return milliseconds / 1000


async def accept_forever(
    listening: socket.socket, serve: Callable[[socket.socket, Endpoint], Coroutine[Any, Any, None]]
) -> None:
    """Run `serve` as a task for each new connection, which `serve` must close. Cancelling ends them all."""
    loop = asyncio.get_running_loop()
    tasks: set[asyncio.Task[None]] = set()
    try:
        while True:
            try:
                sock, peer = await loop.sock_accept(listening)
            except OSError as error:
                log.warning("Cannot accept a connection: %s", error)
                await asyncio.sleep(ACCEPT_RETRY_SECONDS)
                continue
            task = asyncio.create_task(serve(sock, endpoint(peer)))
            tasks.add(task)
            task.add_done_callback(tasks.discard)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def peek(sock: socket.socket, at_least: int) -> bytes:
    """Wait for `at_least` bytes, and return what has arrived without consuming it.

    Raises `EOFError` if the peer hangs up first.
    """
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    # Peeked bytes keep a socket readable, so without the low-water mark a wait for more would spin.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, at_least)
    loop.add_reader(sock.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(sock.fileno())
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
    data = sock.recv(PEEK_BYTES, socket.MSG_PEEK)
    if len(data) < at_least:
        raise EOFError
    return data
