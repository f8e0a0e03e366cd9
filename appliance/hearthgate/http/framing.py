"""Finding where the body of an HTTP/1 message ends: strictly in a request, as Chromium does in a response."""

import re
from enum import Enum, auto

from hearthgate.http.messages import MAX_HEADERS, TOKEN_CHARACTER

MAX_CHUNK_LINE_BYTES = 2**14

_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]+)[ \t]*(?:;.*)?")
_CUT_SHORT = "the body was cut short"
# A gzip file ends with the length of its content (RFC 1952, 2.3.1).
_GZIP_LENGTH_BYTES = 4


class Framing(Enum):
    """What ends a body that has no length."""

    CHUNKS = auto()
    CLOSE = auto()
    CHUNKS_OR_CLOSE = auto()
    """HTTP/1.0 has no chunks, but some servers claim them. Some of those mean it, and others do not."""


class BodyUntilClose:
    """A body that ends with its connection. The subclasses take bodies that end sooner."""

    is_whole = False
    surplus = b""
    """What followed the body's end, in the bytes that brought it."""
    error: str | None = None
    """Why no more can be read, after what `feed` has returned."""

    def feed(self, data: bytes) -> bytes:
        """Return the part of these bytes that is the body's content."""
        return data

    def end(self) -> bytes:
        """Note that the connection has ended, and return any content that was held back."""
        self.is_whole = True
        return b""


class SizedBody(BodyUntilClose):
    """A body whose length is known."""

    def __init__(self, length: int) -> None:
        self._left = length

    def feed(self, data: bytes) -> bytes:
        if len(data) < self._left:
            self._left -= len(data)
            return data
        self.is_whole = True
        self.surplus = data[self._left :]
        return data[: self._left]

    def end(self) -> bytes:
        self.error = _CUT_SHORT
        return b""


class SizedGzipBody(SizedBody):
    """Some servers compress a body after they have stated its length. Browsers take it if that is exact."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self._length = length
        self._last_bytes = b""

    def feed(self, data: bytes) -> bytes:
        self._last_bytes = (self._last_bytes + data[-_GZIP_LENGTH_BYTES:])[-_GZIP_LENGTH_BYTES:]
        return super().feed(data)

    def end(self) -> bytes:
        self.is_whole = int.from_bytes(self._last_bytes, "little") == self._length
        return b"" if self.is_whole else super().end()


class ChunkedBody(BodyUntilClose):
    """Undoes the chunked coding, and drops extensions and trailers. A line may end with a bare LF."""

    def __init__(self) -> None:
        self._line = b""
        """The start of a line whose end has yet to arrive."""
        self._left = 0
        self._is_after_content = False
        self._is_in_trailers = False

    def feed(self, data: bytes) -> bytes:
        if self._line:
            data = self._line + data
            self._line = b""
        pieces = []
        view = memoryview(data)
        at = 0
        while at < len(data) and not (self.is_whole or self.error):
            if self._left:
                taken = min(self._left, len(data) - at)
                self._left -= taken
                if taken == len(data):
                    return data
                pieces.append(view[at : at + taken])
                at += taken
            elif (end := data.find(b"\n", at, at + MAX_CHUNK_LINE_BYTES)) >= 0:
                self._take_line(data[at:end])
                at = end + 1
            elif len(data) - at < MAX_CHUNK_LINE_BYTES:
                self._line = data[at:]
                break
            else:
                self.error = "a line between its chunks is too long"
        if self.is_whole:
            self.surplus = data[at:]
        return b"".join(pieces)

    def end(self) -> bytes:
        self.error = _CUT_SHORT
        return b""

    def _take_line(self, line: bytes) -> None:
        line = line.removesuffix(b"\r")
        if self._is_in_trailers:
            self.is_whole = not line
        elif self._is_after_content:
            self._is_after_content = False
            if line:
                self.error = "a chunk is longer than it says"
        elif size := _CHUNK_SIZE.fullmatch(line):
            self._left = int(size[1], 16)
            self._is_after_content = self._left > 0
            self._is_in_trailers = self._left == 0
        else:
            self.error = "a chunk has no size"


class StrictlyChunkedBody(ChunkedBody):
    """A request's body, whose lines must follow RFC 9112, 7.1, and whose trailers must have an end."""

    _SIZE_LINE = re.compile(rb"(?:[0-9A-Fa-f]+(?:[ \t]*;[^\0\r]*)?)?\r")
    _TRAILER_LINE = re.compile(rb"(?:%b+:[^\0\r]*)?\r" % TOKEN_CHARACTER.encode())
    _trailers = 0

    def _take_line(self, line: bytes) -> None:
        self._trailers += self._is_in_trailers
        pattern = self._TRAILER_LINE if self._is_in_trailers else self._SIZE_LINE
        if not pattern.fullmatch(line):
            self.error = "a line between its chunks is not valid"
        elif self._trailers > MAX_HEADERS:
            self.error = "it has too many trailers"
        else:
            super()._take_line(line)


class DoubtfullyChunkedBody(ChunkedBody):
    """A body that is taken to be chunked only if it begins with a chunk's size."""

    _UNDECIDED = re.compile(rb"[0-9A-Fa-f]{0,8}\r?")
    _CHUNKED = re.compile(rb"[0-9A-Fa-f]{1,8}\r\n")

    def __init__(self) -> None:
        super().__init__()
        self._start = b""
        self._is_chunked: bool | None = None

    def feed(self, data: bytes) -> bytes:
        if self._is_chunked is None:
            self._start += data
            if self._UNDECIDED.fullmatch(self._start):
                return b""
            data = self._start
            self._start = b""
            self._is_chunked = bool(self._CHUNKED.match(data))
        return super().feed(data) if self._is_chunked else data

    def end(self) -> bytes:
        if self._is_chunked:
            return super().end()
        self.is_whole = True
        return self._start


def request_body(framing: int | Framing) -> BodyUntilClose:
    return SizedBody(framing) if isinstance(framing, int) else StrictlyChunkedBody()


def response_body(framing: int | Framing, content_encoding: str) -> BodyUntilClose:
    if isinstance(framing, int):
        return SizedGzipBody(framing) if "gzip" in content_encoding.lower() else SizedBody(framing)
    if framing is Framing.CHUNKS:
        return ChunkedBody()
    return BodyUntilClose() if framing is Framing.CLOSE else DoubtfullyChunkedBody()
