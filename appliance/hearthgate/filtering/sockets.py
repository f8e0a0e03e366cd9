"""Filtering what a WebSocket's server sends. What the device sends is relayed untouched.

    origin --> FrameReader --+-- pings, and plain messages with nothing ahead of them --+--> device
                             '--> backlog --> MessageFilter, one message at a time -----'

Messages are sent on uncompressed, which permessage-deflate allows for any of them. The device's inflater is
therefore never used, and a replaced message cannot put it out of step with the server's deflater.
"""

import asyncio
import struct
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing, suppress
from copy import copy

from hearthgate.content.message_pictures import START_BYTES
from hearthgate.content.websocket import (
    BINARY,
    CLOSE,
    CONTINUATION,
    DEFLATE,
    FRAME_BYTES,
    PING,
    PONG,
    TEXT,
    Frame,
    FrameError,
    FrameReader,
    extensions_in,
)
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.messages import MessageFilter, is_plain, must_be_held
from hearthgate.filtering.response import UNREADABLE
from hearthgate.http.budget import BudgetError
from hearthgate.http.messages import Request, Response
from hearthgate.http.relay import copy_bytes, relay
from hearthgate.http.stream import Stream

# While a picture is judged, the server is read this many of the stream's pieces ahead, to find its pings.
BACKLOG_PIECES = 8
# Beside its payload, a frame counts for this much memory and work.
FRAME_OBJECT_BYTES = 256
# After a failure, the device's closing frame has this long to reach the server.
CLOSING_SECONDS = 2.0

# These are close codes (RFC 6455, 7.4, and IANA's registry).
PROTOCOL_ERROR = 1002
TOO_BIG = 1009
TRY_AGAIN_LATER = 1013

_EXTENSIONS = "Sec-WebSocket-Extensions"


class _Closed(Exception):
    """The server's closing frame has been passed on."""


def keep_readable_extensions(request: Request) -> None:
    """Take out of a handshake's offer every extension that would hide the messages."""
    offers = extensions_in(request.headers.getall(_EXTENSIONS, ()))
    if readable := [offer for name, offer in offers if name == DEFLATE]:
        request.headers[_EXTENSIONS] = ", ".join(readable)
    else:
        request.headers.popall(_EXTENSIONS, None)


def filter_if_websocket(context: FilterContext, filtered: FilteredRequest, response: Response) -> None:
    """Have a 101's connection filtered if either side calls it a WebSocket. Raises `FrameError`."""
    protocols = f"{filtered.request.upgrade},{response.headers['Upgrade']}"
    if "websocket" not in protocols.lower():
        return
    agreed = {name for name, _ in extensions_in(response.headers.getall(_EXTENSIONS, ()))}
    if agreed - {DEFLATE}:
        raise FrameError("its WebSocket uses an extension that was not offered")

    async def filtered_relay(device: Stream, origin: Stream) -> None:
        await SocketFilter(context, filtered, device, origin, may_deflate=bool(agreed)).run()

    response.relay = filtered_relay


class SocketFilter:
    """Relays one WebSocket. One task reads the server, and another filters what cannot pass at once."""

    def __init__(
        self,
        context: FilterContext,
        filtered: FilteredRequest,
        device: Stream,
        origin: Stream,
        *,
        may_deflate: bool,
    ) -> None:
        self._context = context
        self._filtered = filtered
        self._device = device
        self._origin = origin
        self._reader = FrameReader(may_deflate=may_deflate)
        self._lease = filtered.holder.traffic()
        filtered.cleanup.callback(self._lease.release)
        self._passing: list[bytes] = []
        """The frames from one read that pass at once, which share a write."""
        self._backlog = asyncio.Queue[Frame | Exception]()
        """What waits for the filter, and last of all why the reading ended."""
        self._backlog_bytes = 0
        self._backlog_moved = asyncio.Event()
        self._unsent_messages = 0
        self._failure: Exception | None = None

    async def run(self) -> None:
        """Relay until both sides have ended. Raises one of `UNREADABLE` if that is why they did."""
        # The meter counts what the server sent. Once inflated, an idle feed could look like use.
        self._device.counts_writes = False
        await relay(self._device, self._origin, forth=_copy_while_open, back=self._pass_messages)
        if self._failure:
            raise self._failure

    async def _pass_messages(self, origin: Stream, device: Stream) -> None:
        reading = asyncio.create_task(self._read())
        closing_seconds = None
        try:
            while True:
                await self._filter_message()
                self._unsent_messages -= 1
        except EOFError:
            return
        except _Closed:
            pass
        except UNREADABLE as error:
            self._failure = error.with_traceback(None)
            closing_seconds = CLOSING_SECONDS
            device.write(_closing_frame(error).encode())
        finally:
            reading.cancel()
        # It is the server that ends the connection, once the device has answered (RFC 6455, 7.1.1).
        with suppress(TimeoutError):
            async with asyncio.timeout(closing_seconds):
                while await origin.read(timeout=None):
                    pass
        origin.close()

    async def _read(self) -> None:
        """Read until the server closes or fails, and leave the reason at the end of the backlog."""
        try:
            while await self._take(await self._origin.read(timeout=None)):
                await self._flush()
            self._backlog.put_nowait(EOFError())
        except Exception as error:
            with suppress(OSError):
                await self._flush()
            self._backlog.put_nowait(error)

    async def _take(self, chunk: bytes) -> bool:
        """Pass or defer each frame that a chunk completes, and return whether more may follow."""
        self._device.sent_bytes += len(chunk)
        work = 0
        for frame in self._reader.feed(chunk):
            if not self._unsent_messages and _may_pass(frame):
                self._passing.append(frame.encode())
            else:
                await self._defer(frame)
            if frame.opcode == CLOSE:
                return False
            work += FRAME_OBJECT_BYTES + len(frame.payload)
            if work > self._device.piece_bytes:
                # One read can inflate to a great deal, so other requests get turns in between.
                work = 0
                await self._flush()
                await asyncio.sleep(0)
        return bool(chunk)

    async def _flush(self) -> None:
        if self._passing:
            self._device.write(*self._passing)
            self._passing.clear()
        self._charge()
        await self._device.drain()

    async def _defer(self, frame: Frame) -> None:
        await self._flush()
        if frame.opcode in (PING, PONG):
            await asyncio.sleep(0)  # It overtakes only what the filter cannot send at once.
            self._device.write(frame.encode())
            return
        while self._backlog_bytes > BACKLOG_PIECES * self._device.piece_bytes:
            self._backlog_moved.clear()
            await self._backlog_moved.wait()
        if frame.opcode != CONTINUATION:
            self._unsent_messages += 1
        self._backlog_bytes += FRAME_OBJECT_BYTES + len(frame.payload)
        self._backlog.put_nowait(frame)

    def _charge(self) -> None:
        self._lease.set(self._reader.held_bytes + self._backlog_bytes)

    async def _next_frame(self) -> Frame:
        """Take a part of a message from the backlog. A message that the server leaves unfinished is lost."""
        frame = await self._backlog.get()
        if isinstance(frame, Exception):
            raise copy(frame)  # The original would make a cycle with its traceback.
        self._backlog_bytes -= FRAME_OBJECT_BYTES + len(frame.payload)
        self._backlog_moved.set()
        self._charge()
        if frame.opcode == CLOSE:
            self._device.write(frame.encode())
            raise _Closed
        return frame

    async def _filter_message(self) -> None:
        opcode, start, is_whole = await self._next_frame()
        while len(start) < START_BYTES and not is_whole:
            _, more, is_whole = await self._next_frame()
            start += more
        is_binary = opcode == BINARY
        if is_whole and is_plain(start, is_binary):
            await self._send(opcode, start, True)
            return
        with ExitStack() as cleanup:
            message_filter = MessageFilter(self._context, self._filtered.until(cleanup))
            async with aclosing(self._pieces(start, is_whole)) as pieces:
                if is_whole or must_be_held(start, is_binary):
                    message = await message_filter.hold(pieces)
                    await self._send(opcode, await message_filter.filter_whole(message, is_binary), True)
                    return
                async for piece in message_filter.stream(pieces, is_binary):
                    await self._send(opcode, piece, False)
                    opcode = CONTINUATION
            await self._send(opcode, b"", True)

    async def _pieces(self, start: bytes, is_final: bool) -> AsyncGenerator[bytes]:
        yield start
        while not is_final:
            _, piece, is_final = await self._next_frame()
            yield piece

    async def _send(self, opcode: int, payload: bytes, is_final: bool) -> None:
        for start in range(0, len(payload) or 1, FRAME_BYTES):
            end = start + FRAME_BYTES
            self._device.write(Frame(opcode, payload[start:end], is_final and end >= len(payload)).encode())
            opcode = CONTINUATION
            await self._device.drain()


def _may_pass(frame: Frame) -> bool:
    if frame.opcode in (TEXT, BINARY):
        return frame.is_final and is_plain(frame.payload, frame.opcode == BINARY)
    return frame.opcode in (PING, PONG)


def _closing_frame(error: Exception) -> Frame:
    code = TOO_BIG
    if isinstance(error, FrameError):
        code = PROTOCOL_ERROR
    elif isinstance(error, BudgetError):
        code = TRY_AGAIN_LATER
    return Frame(CLOSE, struct.pack("!H", code) + f"Hearthgate: {error}".encode())


async def _copy_while_open(device: Stream, origin: Stream) -> None:
    """A server may hang up after its last message, which the device must get although it is still judged."""
    try:
        await copy_bytes(device, origin)
    except OSError:
        if not origin.is_closing:
            raise
