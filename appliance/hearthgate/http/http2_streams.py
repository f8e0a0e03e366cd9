"""What HTTP/2 connections to devices and to origins share: frames in and out, and flow control.

A body moves only as fast as it is taken. It waits on its own stream's window, and so holds up no other.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from copy import copy
from typing import Generic, TypeVar

from jh2 import events
from jh2.errors import ErrorCodes
from jh2.exceptions import ProtocolError

from hearthgate.http.budget import Holder, Stall, StallKind
from hearthgate.http.http2_fields import bytes_held, decode_trailers
from hearthgate.http.http2_session import Http2Session
from hearthgate.http.messages import Body, Fields, Headers, InvalidMessage
from hearthgate.http.stream import BUFFER_BYTES, SILENCE_SECONDS, SMALL_BUFFER_BYTES, Stream
from hearthgate.http.waiter import Waiter

# What is charged for a connection's state, and for a stream's.
SESSION_BYTES = 48 * 2**10
STREAM_BYTES = 10 * 2**10
# Only answers to the peer's own frames can queue this much, so past it the peer is not read either.
MAX_UNSENT_BYTES = 2 * BUFFER_BYTES

StreamT = TypeVar("StreamT", bound="Http2Stream")


class Http2Connection(ABC, Generic[StreamT]):
    """Reads a peer's frames and hands each to its stream.

    `stream` is the TCP or TLS connection, and `streams` are the HTTP/2 streams on it that are in use.
    """

    def __init__(self, stream: Stream, *, client_side: bool) -> None:
        self.stream = stream
        self.session = Http2Session(client_side=client_side)
        self.streams: dict[int, StreamT] = {}
        self._turns = asyncio.Lock()
        self._will_flush = False
        stream.when_quiet = StallKind.IDLE
        self.session.start()

    def add(self, stream: StreamT) -> None:
        self.streams[stream.id] = stream
        self.stream.when_quiet = None

    def remove(self, stream_id: int) -> None:
        if self.streams.pop(stream_id, None) and not self.streams:
            self.stream.when_quiet = StallKind.IDLE

    def flush(self) -> None:
        """Write the frames that the session has queued. Raises `OSError` once the connection has closed."""
        if parts := self.session.take_unsent():
            self.stream.write(*parts)

    def flush_soon(self) -> None:
        """Like `flush`, but let a few bytes wait for whatever else this turn of the event loop queues.

        A write is the dearest part of a small message, so streams that are ready together share one.
        """
        if self.session.unsent_bytes >= SMALL_BUFFER_BYTES:
            self.flush()
        elif not self._will_flush:
            self._will_flush = True
            self.stream.loop.call_soon(self._flush_late)

    def reset(self, stream_id: int, code: ErrorCodes) -> None:
        """Reset a stream, unless it or the connection has gone."""
        with suppress(ProtocolError, OSError):
            self.session.reset_stream(stream_id, code)
            self.flush()

    async def wait_for_turn(self) -> None:
        """Wait until the socket has room. Streams take turns, so that its buffer holds one piece at most."""
        if self.stream.is_blocked or self._turns.locked():
            async with self._turns:
                await self.stream.drain()

    def _flush_late(self) -> None:
        self._will_flush = False
        with suppress(OSError):
            self.flush()

    async def _read_frames(self, idle_seconds: float) -> None:
        """Return when the peer hangs up, or is idle with no stream. Raises `OSError` or `ProtocolError`."""
        stream = self.stream
        while True:
            stream.charge_parser(SESSION_BYTES + self.session.unparsed_bytes)
            with suppress(OSError):  # What the peer sent before it closed is still to be read.
                self.flush()
            if stream.is_blocked and stream.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
                await stream.drain()
            try:
                if not self._receive(await stream.read(idle_seconds)):
                    return
            except TimeoutError:
                if not self.streams or stream.is_closing:
                    return

    def _receive(self, data: bytes) -> bool:
        """Act on these bytes, and return whether there were any."""
        for event in self.session.receive(data):
            # Stream 0 is the connection itself. Its events, and those of a stream that is done, find none.
            stream = self.streams.get(getattr(event, "stream_id", 0))
            match event:
                case events.DataReceived() if stream:
                    stream.receive_data(event.data, event.flow_controlled_length)
                case events.StreamEnded() if stream:
                    stream.receive_end()
                case events.TrailersReceived() if stream:
                    stream.receive_trailers(event.headers)
                case events.WindowUpdated() if stream:
                    stream.wake_sender()
                case events.WindowUpdated() | events.RemoteSettingsChanged():
                    for waiting in self.streams.values():
                        waiting.wake_sender()
                case _:
                    self._dispatch(event, stream)
        return bool(data)

    @abstractmethod
    def _dispatch(self, event: events.Event, stream: StreamT | None) -> None:
        """Act on an event that means something different on each side."""


class Http2Stream:
    """The two bodies of one stream. What it holds is charged to `holder` until `release`."""

    def __init__(self, connection: "Http2Connection[StreamT]", stream_id: int, holder: Holder) -> None:
        self.id = stream_id
        self.holder = holder
        self.has_ended = False
        """The peer has sent all of its message."""
        self.trailers: Fields = []
        """The peer's trailers, which are added to this very list when they come."""
        self.head_bytes = 0
        """What is charged for the peer's header blocks."""
        self._connection = connection
        self._session = connection.session
        self._lease = holder.traffic()
        self._error: Exception | None = None
        self._chunks: deque[bytes] = deque()
        self._buffered = 0
        self._received = 0
        self._promised: int | None = None
        # The window is how far the peer may get ahead of the reader. Credit is its unused part.
        self._window: int = self._session.local_settings.initial_window_size
        self._credit = self._window
        self._reader = Waiter(connection.stream.loop)
        self._sender = Waiter(connection.stream.loop)
        self._blocked_since: float | None = None
        self._last_sent = 0.0

    def receive_data(self, data: bytes, window_used: int) -> None:
        self._credit -= window_used
        self._received += len(data)
        self._buffered += len(data)
        if self._chunks and len(self._chunks[-1]) + len(data) < SMALL_BUFFER_BYTES:
            self._chunks[-1] += data  # A tiny chunk costs far more than its length.
        elif data:
            self._chunks.append(data)
        self._charge()
        self._reader.wake()

    def receive_trailers(self, fields: Fields) -> None:
        if self._hold(fields):
            try:
                self.trailers += decode_trailers(fields)
            except InvalidMessage as error:
                self.fail(error.with_traceback(None))

    def receive_end(self) -> None:
        self.has_ended = self._error is None
        self._reader.wake()

    def fail(self, error: Exception) -> None:
        """Have reading raise this, after what has come. It does not spoil a message that has ended."""
        self._error = self._error or error
        self._reader.wake()

    def wake_sender(self) -> None:
        self._sender.wake()

    def release(self) -> None:
        self._lease.release()
        self._reader.stop_timer()
        self._sender.stop_timer()
        self._chunks.clear()

    def body(self, headers: Headers) -> Body:
        """Return the body of the peer's message. Reading one that differs from its Content-Length fails."""
        length = headers.get("Content-Length")
        self._promised = None if length is None else int(length)
        if self.has_ended and self._promised in (None, self._received):
            whole = b"".join(self._chunks)
            self._chunks.clear()
            return whole
        return self._stream_body()

    async def send_body(self, body: Body, trailers: Fields) -> None:
        """Send a body and any trailers, and end the stream. Raises `OSError` or `ProtocolError`."""
        if isinstance(body, bytes):
            await self._send_data(body, is_last=not trailers)
        else:
            self._connection.flush_soon()
            async for chunk in body:
                await self._send_data(chunk, is_last=False)
        if trailers:
            self._session.send_fields(self.id, trailers, is_last=True)
        elif not isinstance(body, bytes):
            self._session.send_piece(self.id, b"", is_last=True)
        self._connection.flush_soon()

    def stall(self) -> Stall | None:
        """Tell whether sending waits for the peer."""
        stream = self._connection.stream
        if stream.is_blocked:
            return stream.stall()
        if self._blocked_since is None:
            return None
        unread = Stall(StallKind.UNREAD, max(self._blocked_since, stream.last_sent()))
        # A stream that only waits its turn at the connection's window has not been paused.
        if self._session.outbound_flow_control_window <= 0 or unread.has_lasted(time.monotonic()):
            return unread
        return Stall(StallKind.PAUSED, self._blocked_since)

    def _hold(self, fields: Fields) -> bool:
        """Charge a header block that came unasked. If the device has no room for it, end the request."""
        self.head_bytes += bytes_held(fields)
        self._charge()
        if self.holder.account.traffic.is_overdrawn:
            self.fail(ConnectionAbortedError("the stream was shed"))
            self.holder.shed()
        return self._error is None

    def _charge(self) -> None:
        self._lease.set(STREAM_BYTES + self.head_bytes + self._buffered)

    async def _stream_body(self) -> AsyncIterator[bytes]:
        promised = self._promised
        while True:
            if promised is not None and self._received > promised:
                raise InvalidMessage("its body is longer than its Content-Length")
            # The last byte waits for the stream's end. Over HTTP/1.1 it would make the body look whole.
            held_back = 1 if self._received == promised and not self.has_ended else 0
            if self._buffered > held_back:
                yield self._take_chunk(self._buffered - held_back)
            elif self.has_ended:
                break
            else:
                self._reopen_window()  # Padding may have used it up.
                await self._wait_for_arrival()
        if promised not in (None, self._received):
            raise EOFError

    def _take_chunk(self, most: int) -> bytes:
        chunk = self._chunks.popleft()
        if len(chunk) > most:
            self._chunks.appendleft(chunk[most:])
            chunk = chunk[:most]
        self._buffered -= len(chunk)
        self._reopen_window()
        return chunk

    def _reopen_window(self) -> None:
        if not self.has_ended and self._credit + self._buffered <= self._window // 2:
            self._window = self._next_window()
            if (more := self._window - self._credit - self._buffered) > 0:
                self._credit += more
                with suppress(ProtocolError, OSError, KeyError):  # A stream that has closed needs no window.
                    self._session.increment_flow_control_window(more, self.id)
                    self._connection.flush_soon()
        self._charge()

    def _next_window(self) -> int:
        return self._window

    async def _wait_for_arrival(self, timeout: float | None = None) -> None:
        if self._error:
            raise copy(self._error)  # The original would make a cycle with its traceback.
        await self._reader.wait(timeout)

    async def _send_data(self, data: bytes, *, is_last: bool) -> None:
        session = self._session
        sent = 0
        while sent < len(data):
            await self._connection.wait_for_turn()
            window = session.local_flow_control_window(self.id)
            turn = min(window, len(data) - sent, self._connection.stream.piece_bytes)
            if turn <= 0:
                await self._wait_for_window()
                continue
            self._blocked_since = None
            self._last_sent = time.monotonic()
            piece = memoryview(data)[sent : sent + turn]
            sent += turn
            session.send_piece(self.id, piece, is_last=is_last and sent == len(data))
            self._connection.flush_soon()

    async def _wait_for_window(self) -> None:
        if self._blocked_since is None:
            self._blocked_since = time.monotonic()
        self._connection.flush_soon()
        await self._sender.wait(SILENCE_SECONDS)
