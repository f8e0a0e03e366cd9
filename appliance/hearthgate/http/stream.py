"""A connection as awaitable reads and writes, with back-pressure both ways."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import cast

BUFFER_BYTES = 2**18
# How long a peer may say nothing, or read nothing, in the middle of a message. Long polls take minutes.
SILENCE_SECONDS = 900.0
# A client that still wants its reply ends its half with the request. One that ends it later has given up.
HALF_CLOSE_SECONDS = 0.5


class Stream(asyncio.Protocol):
    """Unlike asyncio's streams, this one copies nothing and tells its owner when the peer hangs up."""

    transport: asyncio.Transport

    def __init__(self, *, half_close: bool = False) -> None:
        self.on_hangup: Callable[[], object] | None = None
        self._loop = asyncio.get_running_loop()
        self._half_close = half_close
        self._last_heard = 0.0
        self._chunks: deque[bytes] = deque()
        self._buffered = 0
        self._reading_paused = False
        self._ended = False
        self._error: Exception | None = None
        self._readable: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()

    @property
    def is_quiet(self) -> bool:
        """Open, with nothing unread."""
        return not (self._chunks or self._ended)

    @property
    def protocol(self) -> str | None:
        """What the TLS handshake agreed on, if anything."""
        tls = self.transport.get_extra_info("ssl_object")
        return tls.selected_alpn_protocol() if tls else None

    async def read(self, timeout: float | None = SILENCE_SECONDS) -> bytes:
        """The next bytes, or none at the end."""
        if self.is_quiet:
            self._readable = waiter = self._loop.create_future()
            timer = self._loop.call_later(timeout, self._time_out) if timeout else None
            try:
                await waiter
            finally:
                if timer:
                    timer.cancel()
        if not self._chunks:
            if self._error:
                raise self._error
            return b""
        chunk = self._chunks.popleft()
        self._buffered -= len(chunk)
        if self._reading_paused and self._buffered < BUFFER_BYTES and not self._ended:
            self._reading_paused = False
            self.transport.resume_reading()
        return chunk

    async def peek(self, timeout: float | None) -> bytes:
        self.unread(chunk := await self.read(timeout))
        return chunk

    def unread(self, chunk: bytes) -> None:
        if chunk:
            self._chunks.appendleft(chunk)
            self._buffered += len(chunk)

    def write(self, *parts: bytes | memoryview) -> None:
        if self.transport.is_closing():
            raise ConnectionResetError("the connection was closed")
        self.transport.write(parts[0] if len(parts) == 1 else b"".join(parts))

    async def drain(self) -> None:
        if not self._writable.is_set():
            async with asyncio.timeout(SILENCE_SECONDS):
                await self._writable.wait()

    def close(self) -> None:
        """Close once what was written has gone out, or the peer has ignored it for too long."""
        self.on_hangup = None
        self.transport.close()
        if self.transport.get_write_buffer_size():
            self._loop.call_later(SILENCE_SECONDS, self.abort)

    def abort(self) -> None:
        self.on_hangup = None
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # While we are paused, uvloop's TLS layer reads on, and drops what it holds if it meets the end.
        if set_limits := getattr(transport, "set_read_buffer_limits", None):
            set_limits(high=1, low=0)

    def data_received(self, data: bytes) -> None:
        self._last_heard = self._loop.time()
        self._chunks.append(data)
        self._buffered += len(data)
        if self._buffered > BUFFER_BYTES and not self._reading_paused:
            self._reading_paused = True
            self.transport.pause_reading()
        self._wake_reader()

    def eof_received(self) -> bool:
        self._ended = True
        self._wake_reader()
        gave_up = self.on_hangup and self._loop.time() - self._last_heard > HALF_CLOSE_SECONDS
        return self._half_close and not gave_up

    def connection_lost(self, error: Exception | None) -> None:
        self._error = None if self._ended else error
        self._ended = True
        self._wake_reader()
        self._writable.set()
        if self.on_hangup:
            self.on_hangup()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def _wake_reader(self) -> None:
        if self._readable and not self._readable.done():
            self._readable.set_result(None)

    def _time_out(self) -> None:
        if self._readable and not self._readable.done():
            self._readable.set_exception(TimeoutError())


async def relay(first: Stream, second: Stream) -> None:
    """Copy both ways until both have ended or one fails."""

    async def copy(source: Stream, sink: Stream) -> None:
        while chunk := await source.read(timeout=None):
            sink.write(chunk)
            await sink.drain()
        if source.transport.is_closing() or sink.transport.is_closing() or not sink.transport.can_write_eof():
            sink.close()
        else:
            sink.transport.write_eof()

    first.on_hangup = second.on_hangup = None
    try:
        async with asyncio.TaskGroup() as both:
            both.create_task(copy(first, second))
            both.create_task(copy(second, first))
    except* OSError:
        pass  # a peer that resets its connection is no fault of the proxy
    finally:
        first.close()
        second.close()
