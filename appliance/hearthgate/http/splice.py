"""Has the kernel move a busy tunnel's bytes, so that they never enter this process (splice(2)).

Waking for each packet costs even more than copying it, so a busy tunnel's packets are gathered for a moment.
At a lull, a stall or the end, the tunnel goes back to its two `Stream`s. Time limits, shedding and
half-closes are therefore theirs alone, and an idle tunnel holds no pipe.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import ClassVar

from hearthgate.http.relay import Relay, copy_bytes
from hearthgate.http.stream import Stream
from hearthgate.http.waiter import Waiter

# A tunnel is busy while it moves this much in this time, which is 5 Mbit/s. Games and calls move less.
BUSY_BYTES = 2**16
BUSY_SECONDS = 0.1
# A busy tunnel's bytes wait about this long to be gathered.
GATHER_SECONDS = 0.002
# One turn of the event loop moves at most this much of a tunnel.
PIPE_BYTES = 2**18
# A pipe has a slot for each page, which one packet may take. So it can be full with only this much.
FULL_PIPE_BYTES = PIPE_BYTES // 4
# Further tunnels are copied. These pipes take a quarter of the 64 MB that Linux allows an unprivileged user.
MAX_PIPES = 64


async def splice_bytes(source: Stream, sink: Stream) -> None:
    """A `Relay` for two streams without TLS, where nothing else writes to the sink."""
    pace = _Pace(sink)
    while chunk := await source.read(timeout=None):
        sink.write(chunk)
        if not (pace.is_busy() and _may_splice(source, sink) and len(_Pipe.all_open) < MAX_PIPES):
            await sink.drain()
        elif source.is_quiet:  # Otherwise the rest of what has been read is written first.
            await _splice_while_busy(source, sink, pace)
            await sink.drain()


tunnel_bytes: Relay = splice_bytes if hasattr(os, "splice") else copy_bytes
"""The best `Relay` for a tunnel. Only Linux can splice."""


class _Pace:
    """Tells whether a stream has been sent `BUSY_BYTES` in this period of `BUSY_SECONDS`, or in the last."""

    def __init__(self, sink: Stream) -> None:
        self._sink = sink
        self._period_began = time.monotonic()
        self._sent_before = sink.sent_bytes
        self._was_busy = False

    def is_busy(self) -> bool:
        now = time.monotonic()
        periods = (now - self._period_began) / BUSY_SECONDS
        is_busy = self._sink.sent_bytes - self._sent_before >= BUSY_BYTES * max(1, periods)
        if periods >= 1:
            self._was_busy = is_busy
            self._period_began = now
            self._sent_before = self._sink.sent_bytes
        return is_busy or self._was_busy


async def _splice_while_busy(source: Stream, sink: Stream, pace: _Pace) -> None:
    """Raises `OSError` if either connection breaks."""
    with ExitStack() as cleanup:
        try:
            pipe = _Pipe(source, sink, cleanup)
        except OSError:
            return  # Descriptors or pipe memory have run out, and copying needs neither.
        with source.read_elsewhere(), suppress(EOFError):
            while _may_splice(source, sink) and pace.is_busy():
                await pipe.move()
            source.unread(pipe.take_rest())


def _may_splice(source: Stream, sink: Stream) -> bool:
    return not (source.is_closing or sink.is_closing or sink.holder.account.traffic.is_tight)


class _Pipe:
    """The kernel's buffer between two sockets. It is open, and charged to their device, until `cleanup`."""

    all_open: ClassVar[set["_Pipe"]] = set()

    def __init__(self, source: Stream, sink: Stream, cleanup: ExitStack) -> None:
        self._loop = sink.loop
        self._waiter = Waiter(sink.loop)
        cleanup.callback(self._waiter.stop_timer)
        self._sink = sink
        self._held = 0
        self._source_socket = _duplicate(source, cleanup)
        self._sink_socket = _duplicate(sink, cleanup)
        self._outlet, self._inlet = os.pipe()
        cleanup.callback(os.close, self._outlet)
        cleanup.callback(os.close, self._inlet)
        fcntl.fcntl(self._inlet, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        cleanup.callback(sink.holder.traffic(PIPE_BYTES).release)
        self.all_open.add(self)
        cleanup.callback(self.all_open.remove, self)

    async def move(self) -> None:
        """Move what can go now, and wait until more may. Raises `EOFError` at the source's end."""
        if not self._held and not self._fill():
            await self._wait(self._loop.add_reader, self._loop.remove_reader, self._source_socket)
            return
        was_full = self._held >= FULL_PIPE_BYTES
        self._empty()
        if self._held:
            await self._wait(self._loop.add_writer, self._loop.remove_writer, self._sink_socket)
        else:
            await asyncio.sleep(0 if was_full else GATHER_SECONDS)

    def take_rest(self) -> bytes:
        return os.read(self._outlet, self._held) if self._held else b""

    def _fill(self) -> bool:
        try:
            self._held = os.splice(self._source_socket, self._inlet, PIPE_BYTES)
        except BlockingIOError:
            return False
        if not self._held:
            raise EOFError
        return True

    def _empty(self) -> None:
        if self._sink.transport.get_write_buffer_size():
            return  # What was copied must go out first.
        with suppress(BlockingIOError):
            sent = os.splice(self._outlet, self._sink_socket, self._held)
            self._held -= sent
            self._sink.sent_bytes += sent

    async def _wait(
        self, watch: Callable[..., None], unwatch: Callable[[int], bool], descriptor: int
    ) -> None:
        """Wait until a socket is ready, but only for as long as the tunnel can count as busy."""
        watch(descriptor, self._waiter.wake)
        try:
            with suppress(TimeoutError):
                await self._waiter.wait(BUSY_SECONDS)
        finally:
            unwatch(descriptor)


def _duplicate(stream: Stream, cleanup: ExitStack) -> int:
    """Return a second descriptor of a stream's socket. The event loop will not watch a transport's own."""
    descriptor = os.dup(stream.transport.get_extra_info("socket").fileno())
    cleanup.callback(os.close, descriptor)
    return descriptor
