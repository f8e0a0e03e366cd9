"""A connection as awaitable reads and writes, with back-pressure both ways, charged to a device's budget."""

import asyncio
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import cast

from hearthgate.http.budget import Account, Holder, Stall, StallKind
from hearthgate.http.tls import TlsSession
from hearthgate.http.waiter import Waiter
from hearthgate.system.sockets import seconds_since_sending

# This much is read or written at a time. Reading pauses while as much is waiting to be read from the stream.
BUFFER_BYTES = 2**18
# This takes its place while the device's budget is tight.
SMALL_BUFFER_BYTES = 2**14
# Reading also pauses at this many chunks, since a tiny one costs far more than its length.
MAX_CHUNKS = 64
# What a connection is charged for its objects and for buffers too small to count, without TLS and with it.
PLAIN_STREAM_BYTES = 16 * 2**10
TLS_STREAM_BYTES = 56 * 2**10
# How long a peer may say nothing, or read nothing, in the middle of a message. Long polls take minutes.
SILENCE_SECONDS = 900.0
# A client that half-closes this soon after its last bytes still wants the response. A later half-close
# means that the client has given up.
HALF_CLOSE_SECONDS = 0.5

# Every stream reads into this one buffer, and takes its bytes out again before the event loop goes on.
_BUFFER = memoryview(bytearray(BUFFER_BYTES))
_SMALL_BUFFER = _BUFFER[:SMALL_BUFFER_BYTES]


class Stream(asyncio.BufferedProtocol):
    """One TCP or TLS connection, for one reader at a time.

    It is charged to `account` from when it is made until its last byte has gone out, so it must be closed or
    aborted even if it was never opened. It calls `on_hangup` if the peer ends the connection, or the budget
    sheds it. It can still be written to after the peer has finished sending, unless it is a TLS client.
    """

    transport: asyncio.Transport

    def __init__(self, account: Account, tls: TlsSession | None = None) -> None:
        self.tls = tls
        self.on_hangup: Callable[[], object] | None = None
        self.holder = Holder(account, self._shed, self.stall)
        self.when_quiet: StallKind | None = StallKind.SILENT
        """What it means if nothing arrives. None if the stream's user watches for stalls itself."""
        self.loop = asyncio.get_running_loop()
        self._share = account.traffic
        self._own_bytes = TLS_STREAM_BYTES if tls else PLAIN_STREAM_BYTES
        self._parser_bytes = 0
        self._lease = self.holder.traffic(self._own_bytes)
        self._handshake: asyncio.Future[None] | None = None
        self._is_connected = False
        self._is_closed = False
        self._abort_timer: asyncio.TimerHandle | None = None
        self._last_heard = time.monotonic()
        self._last_drained = self._last_heard
        self._read_size = BUFFER_BYTES
        self._chunks: deque[bytes] = deque()
        self._buffered = 0
        self._has_charged_chunks = False
        self._reading_paused = False
        self._ended = False
        self._error: Exception | None = None
        self._reader = Waiter(self.loop)
        self._writable = asyncio.Event()
        self._writable.set()
        self.sent_bytes = 0
        self.counts_writes = True
        """False if the stream's user adds to `sent_bytes` itself."""
        self.is_blocked = False
        """Whether what has been written waits for the peer, so that `drain` would wait."""

    @property
    def is_quiet(self) -> bool:
        """Whether the connection is open and has nothing waiting to be read."""
        return not (self._chunks or self._ended)

    @property
    def is_closing(self) -> bool:
        return self._is_closed or self.transport.is_closing()

    @property
    def protocol(self) -> str | None:
        """The protocol that ALPN agreed on, if any."""
        return self.tls.ssl.selected_alpn_protocol() if self.tls else None

    @property
    def piece_bytes(self) -> int:
        """How much to write before each `drain`."""
        return SMALL_BUFFER_BYTES if self._share.is_tight else BUFFER_BYTES

    @property
    def _is_shaking_hands(self) -> bool:
        return self._handshake is not None and not self._handshake.done()

    async def open(self, sock: socket.socket) -> None:
        """Take over a connected socket, and complete any TLS handshake. Raises `OSError`."""
        try:
            if self.tls:
                self._handshake = self.loop.create_future()
            await self.loop.create_connection(lambda: self, sock=sock)
            if self._is_closed:
                raise ConnectionAbortedError("the connection was shed")
            if self._handshake:
                await self._handshake
        except BaseException:
            if self._handshake and not self._handshake.cancel() and not self._handshake.cancelled():
                self._handshake.exception()  # Otherwise asyncio would log it.
            self.abort()
            sock.close()
            raise
        finally:
            self._handshake = None

    async def read(self, timeout: float | None = SILENCE_SECONDS) -> bytes:
        """Return the next bytes, or none at the end. Raises `TimeoutError`, or what broke the connection."""
        if self.is_quiet:
            await self._reader.wait(timeout)
        if not self._chunks:
            if self._error:
                raise copy(self._error)  # The original would make a cycle with its traceback.
            return b""
        chunk = self._chunks.popleft()
        self._buffered -= len(chunk)
        if not self._chunks and (self._reading_paused or self._has_charged_chunks):
            self._resume_reading()
        return chunk

    async def peek(self, timeout: float | None) -> bytes:
        """Like `read`, but leave the bytes to be read again."""
        chunk = await self.read(timeout)
        self.unread(chunk)
        return chunk

    async def peek_at_least(self, count: int) -> bytes:
        """Like `peek`, but wait for `count` bytes. Raises `EOFError` if the stream ends first."""
        start = b""
        try:
            while len(start) < count:
                chunk = await self.read()
                if not chunk:
                    raise EOFError
                start += chunk
        finally:
            self.unread(start)
        return start

    def unread(self, chunk: bytes) -> None:
        """Put bytes back, so that the next `read` returns them."""
        if chunk:
            self._chunks.appendleft(chunk)
            self._buffered += len(chunk)
            if self._buffered >= SMALL_BUFFER_BYTES:
                self._charge()

    @contextmanager
    def read_elsewhere(self) -> Iterator[None]:
        """Leave the socket's bytes to another reader for a while. The stream must be quiet, and open."""
        self._pause_reading()
        try:
            yield
        finally:
            self._last_heard = time.monotonic()
            if not self.is_closing:
                self._resume_reading()

    def charge_parser(self, size: int) -> None:
        """Say how much the stream's reader holds of what it has read, such as an unfinished head."""
        if size != self._parser_bytes:
            self._parser_bytes = size
            self._charge()

    def write(self, *parts: bytes | memoryview) -> None:
        """Queue the parts as one write, without waiting. Raises `OSError` once closed."""
        if self.is_closing:
            raise ConnectionResetError("the connection was closed")
        data = parts[0] if len(parts) == 1 else b"".join(parts)
        if self.counts_writes:
            self.sent_bytes += len(data)
        if not self.tls:
            self.transport.write(data)
        elif data:
            self.transport.writelines(self.tls.encrypt(data))
        if self.is_blocked or len(data) >= SMALL_BUFFER_BYTES:
            self._charge()

    async def drain(self) -> None:
        """Wait until the write buffer has room. Raises `TimeoutError` if the peer has stopped reading."""
        if self.is_blocked:
            async with asyncio.timeout(SILENCE_SECONDS):
                await self._writable.wait()

    def close(self) -> None:
        """Close once what was written has gone out, or the peer has ignored it for too long."""
        self.on_hangup = None
        if self._is_closed:
            return
        if not self._is_connected:
            self.abort()
            return
        self._is_closed = True
        self.when_quiet = StallKind.IDLE
        self._abort_timer = self.loop.call_later(SILENCE_SECONDS, self.abort)
        if self.tls and not self.transport.is_closing():
            self.tls.end()
            self._send_tls_messages(self.tls)
            # The device is left to close first. Bytes from it that met a closed socket would cause a reset,
            # which can destroy the end of the response.
            if self.tls.ssl.server_side and not self._ended:
                self._resume_reading()
                return
        self.transport.close()

    def abort(self) -> None:
        """Close at once, and drop whatever has not gone out."""
        self.on_hangup = None
        self._is_closed = True
        if self._is_connected:
            self.transport.abort()
        else:
            self._release()

    def stall(self) -> Stall | None:
        """Tell whether the connection waits for its peer."""
        if self.is_blocked:
            return Stall(StallKind.UNREAD, self.last_sent())
        if self.when_quiet is StallKind.IDLE or (self.when_quiet and self._reader.is_waiting):
            return Stall(self.when_quiet, max(self._last_heard, self.last_sent()))
        return None

    def last_sent(self) -> float:
        """When bytes last left for the peer. The kernel's buffer would hide a slow reader's progress."""
        seconds = seconds_since_sending(self.transport.get_extra_info("socket")) if self._is_connected else 0
        return self._last_drained if seconds is None else time.monotonic() - seconds

    # The event loop calls the methods of `asyncio.BufferedProtocol` that follow.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._is_connected = True
        self.transport.set_write_buffer_limits(high=SMALL_BUFFER_BYTES, low=0)
        if self.tls:
            self._receive_tls(self.tls, b"")

    def get_buffer(self, size_hint: int) -> memoryview:
        buffer = _SMALL_BUFFER if self._handshake or self._share.is_tight else _BUFFER
        self._read_size = len(buffer)
        return buffer

    def buffer_updated(self, size: int) -> None:
        if self.tls:
            self._receive_tls(self.tls, _BUFFER[:size])
        else:
            self.data_received(bytes(_BUFFER[:size]))

    def data_received(self, data: bytes) -> None:
        if self._is_closed or not data:
            return
        self._last_heard = time.monotonic()
        self._chunks.append(data)
        self._buffered += len(data)
        if self._buffered >= self._read_size or len(self._chunks) >= MAX_CHUNKS:
            self._pause_reading()
        if self._buffered >= SMALL_BUFFER_BYTES:
            self._charge()
        self._reader.wake()

    def eof_received(self) -> bool:
        """Return whether to keep the connection open for writing."""
        self._ended = True
        self._reader.wake()
        gave_up = self.on_hangup and time.monotonic() - self._last_heard > HALF_CLOSE_SECONDS
        if self.tls and (self._is_shaking_hands or self._is_closed or not self.tls.ssl.server_side):
            return False
        return not gave_up

    def connection_lost(self, error: Exception | None) -> None:
        if not self._ended:
            self._error = self._error or error
        self._ended = True
        self._is_connected = False
        if self._handshake and not self._handshake.done():
            self._handshake.set_exception(error or ConnectionResetError())
        if self._abort_timer:
            self._abort_timer.cancel()
        self._reader.stop_timer()
        self._reader.wake()
        self.resume_writing()
        # Bytes that are yet to be read stay charged until the stream's user closes it.
        if self._is_closed or not self._chunks:
            self._release()
        if self.on_hangup:
            self.on_hangup()

    def pause_writing(self) -> None:
        self.is_blocked = True
        self._last_drained = time.monotonic()
        self._writable.clear()
        self._charge()

    def resume_writing(self) -> None:
        self.is_blocked = False
        self._writable.set()
        self._charge()

    def _receive_tls(self, tls: TlsSession, received: bytes | memoryview) -> None:
        try:
            if self._handshake and self._is_shaking_hands:
                if tls.shake_hands(received):
                    self._handshake.set_result(None)
                    self.data_received(tls.decrypt(b""))
            else:
                self.data_received(tls.decrypt(received))
        except ssl.SSLError as error:
            tls.error = error.with_traceback(None)
        self._send_tls_messages(tls)
        if tls.error:
            self._fail(tls.error)
        elif tls.has_ended and not self._ended and not self.eof_received():
            tls.end()
            self._send_tls_messages(tls)
            self.transport.close()

    def _send_tls_messages(self, tls: TlsSession) -> None:
        if (messages := tls.own_messages()) and not self.transport.is_closing():
            self.transport.write(messages)
            self._charge()

    def _fail(self, error: OSError) -> None:
        """End the connection so that its reader gets the error, and cannot take a part for the whole."""
        self._error = error
        if self._handshake and not self._handshake.done():
            self._handshake.set_exception(error)
        if self._is_connected:
            self.transport.abort()

    def _shed(self) -> None:
        self._is_closed = True
        self._chunks.clear()
        self._buffered = 0
        self._fail(ConnectionAbortedError("the connection was shed"))
        if not self._is_connected:
            self._release()

    def _charge(self) -> None:
        self._has_charged_chunks = self._buffered > 0
        size = self._own_bytes + self._buffered + self._parser_bytes
        if self.tls:
            size += self.tls.buffer_bytes
        if self.is_blocked:
            size += 2 * self.transport.get_write_buffer_size()  # The writer still has its own copy.
        self._lease.set(size)

    def _release(self) -> None:
        self._lease.release()
        self.holder.forget()

    def _pause_reading(self) -> None:
        if not self._reading_paused:
            self._reading_paused = True
            self.transport.pause_reading()

    def _resume_reading(self) -> None:
        if self._reading_paused and not self._ended:
            self.transport.resume_reading()
        self._reading_paused = False
        self._charge()
