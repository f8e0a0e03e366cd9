"""Reading the frames that a WebSocket's server sends (RFC 6455), and undoing permessage-deflate (RFC 7692).

No library fits. `websockets` and aiohttp hold each frame whole, however long it is, and wsproto inflates
without a limit.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zlib_ng import zlib_ng as zlib

from hearthgate.content.codings import FREE_OUTPUT_BYTES, MAX_RATIO, CodingError, DamagedCoding

CONTINUATION = 0
TEXT = 1
BINARY = 2
CLOSE = 8
PING = 9
PONG = 10

DEFLATE = "permessage-deflate"

# A frame up to this size is kept whole. A longer one is divided, as RFC 6455, 5.4 lets a proxy do.
FRAME_BYTES = 2**16
# A server may end its deflate stream and begin another, but has no reason to do so often in one message.
MAX_STREAMS_IN_MESSAGE = 16
INFLATER_BYTES = 48 * 2**10

_FINAL = 0x80
_COMPRESSED = 0x40
_RESERVED = 0x30
_OPCODE = 0x0F
_MAX_SHORT_LENGTH = 125
# The second byte of a header is a length, or one of these, which says that a wider length follows.
_16_BITS = 126
_64_BITS = 127
_LENGTH_BYTES = {_16_BITS: 2, _64_BITS: 8}
# The sender takes this off the end of each compressed message (RFC 7692, 7.2.1).
_DEFLATE_TAIL = b"\0\0\xff\xff"


class FrameError(DamagedCoding):
    """The server has broken the protocol, so that a browser would give up too."""


class Frame(NamedTuple):
    """A control frame, or a part of a message. Its payload is never compressed."""

    opcode: int
    payload: bytes
    is_final: bool = True

    def encode(self) -> bytes:
        first = self.opcode | _FINAL if self.is_final else self.opcode
        length = len(self.payload)
        if length <= _MAX_SHORT_LENGTH:
            return struct.pack("!BB", first, length) + self.payload
        if length < 2**16:
            return struct.pack("!BBH", first, _16_BITS, length) + self.payload
        return struct.pack("!BBQ", first, _64_BITS, length) + self.payload


def extensions_in(values: Iterable[str]) -> list[tuple[str, str]]:
    """Return each extension in Sec-WebSocket-Extensions: its name, and all of it as it was written."""
    written = (extension.strip() for value in values for extension in value.split(","))
    return [(extension.partition(";")[0].strip().lower(), extension) for extension in written if extension]


class FrameReader:
    """Turns a server's bytes into frames. The messages never depend on where the bytes were divided.

    It checks only what it needs in order to read on. UTF-8 and close codes are left to the device.
    """

    def __init__(self, *, may_deflate: bool) -> None:
        self._inflater = _Inflater() if may_deflate else None
        self._unread = bytearray()
        self._is_in_message = False
        self._is_compressed = False
        self._opcode = CONTINUATION
        """The opcode of the next part of the message."""
        self._left = 0
        """How much of a long frame has yet to come."""
        self._is_last_frame = False

    @property
    def held_bytes(self) -> int:
        return len(self._unread) + (INFLATER_BYTES if self._inflater else 0)

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        """Yield the frames that this chunk completes. Raises `CodingError`."""
        self._unread += chunk
        while self._unread:
            if not self._left:
                first = self._read_header()
                if first is None:
                    return
                if first & _OPCODE >= CLOSE:
                    yield Frame(first & _OPCODE, self._read_payload())
                    continue
                self._begin_frame(first)
            payload = self._read_payload()
            is_final = self._is_last_frame and not self._left
            if self._inflater and self._is_compressed:
                for piece, is_last_piece in self._inflater.feed(payload, is_final):
                    yield self._part(piece, is_final and is_last_piece)
            else:
                yield self._part(payload, is_final)

    def _read_header(self) -> int | None:
        """Take a header and return its first byte, unless it or a short frame's payload is incomplete."""
        unread = self._unread
        if len(unread) < 2:
            return None
        first = unread[0]
        length = unread[1]
        self._check(first, length)
        size = 2 + _LENGTH_BYTES.get(length, 0)
        if len(unread) < size:
            return None
        if size > 2:
            length = int.from_bytes(unread[2:size])
        if length <= FRAME_BYTES and len(unread) < size + length:
            return None
        del unread[:size]
        self._left = length
        return first

    def _check(self, first: int, second: int) -> None:
        opcode = first & _OPCODE
        if second > _64_BITS:
            raise FrameError("a frame is masked")
        if first & _RESERVED or (first & _COMPRESSED and not (self._inflater and opcode in (TEXT, BINARY))):
            raise FrameError("a frame uses an extension that was not agreed")
        if opcode in (CLOSE, PING, PONG):
            if second > _MAX_SHORT_LENGTH or not first & _FINAL:
                raise FrameError("a control frame is too long")
        elif opcode > BINARY:
            raise FrameError("a frame is of an unknown kind")
        elif (opcode == CONTINUATION) != self._is_in_message:
            raise FrameError("a message's fragments are out of order")

    def _begin_frame(self, first: int) -> None:
        if not self._is_in_message:
            self._opcode = first & _OPCODE
            self._is_compressed = bool(first & _COMPRESSED)
        self._is_last_frame = bool(first & _FINAL)
        self._is_in_message = not self._is_last_frame

    def _read_payload(self) -> bytes:
        payload = bytes(memoryview(self._unread)[: min(self._left, FRAME_BYTES)])
        del self._unread[: len(payload)]
        self._left -= len(payload)
        return payload

    def _part(self, payload: bytes, is_final: bool) -> Frame:
        frame = Frame(self._opcode, payload, is_final)
        self._opcode = CONTINUATION
        return frame


class _Inflater:
    """Inflates one connection's messages.

    It keeps the largest window from one message to the next, which suits whatever parameters were agreed.
    """

    def __init__(self) -> None:
        self._stream = zlib.decompressobj(-zlib.MAX_WBITS)
        self._allowance = FREE_OUTPUT_BYTES
        self._ended_streams = 0

    def feed(self, data: bytes, ends_message: bool) -> Iterator[tuple[bytes, bool]]:
        """Yield each piece that the data inflates to, and whether it is the last."""
        self._allowance += MAX_RATIO * len(data)
        if ends_message:
            data += _DEFLATE_TAIL
        is_last = False
        while not is_last:
            piece, data = self._inflate(data)
            is_last = not data and len(piece) < FRAME_BYTES
            yield piece, is_last
        if ends_message:
            if self._ended_streams:  # Some servers leave out the byte that makes the tail a whole block.
                self._stream = zlib.decompressobj(-zlib.MAX_WBITS)
            self._allowance = FREE_OUTPUT_BYTES
            self._ended_streams = 0

    def _inflate(self, data: bytes) -> tuple[bytes, bytes]:
        """Return one piece, and the data that is left."""
        try:
            piece = self._stream.decompress(data, FRAME_BYTES)
        except zlib.error:  # type: ignore[misc]
            raise FrameError("a compressed message is damaged") from None
        self._allowance -= len(piece)
        if self._allowance < 0 or self._ended_streams > MAX_STREAMS_IN_MESSAGE:
            raise CodingError("a compressed message unpacks to too much")
        if not self._stream.eof:
            return piece, self._stream.unconsumed_tail
        rest = self._stream.unused_data
        self._stream = zlib.decompressobj(-zlib.MAX_WBITS)
        self._ended_streams += 1
        return piece, rest
