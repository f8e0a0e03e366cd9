"""Undoing content codings in pieces of bounded size."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import brotli
from zlib_ng import zlib_ng as zlib  # twice as fast as the standard library

from hearthgate.content.pieces import PIECE_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LAYERS = 3
# Endless compressed streams are real, so the cap grows with the input; a bomb outruns it.
FREE_OUTPUT_BYTES = 128 * 2**20
MAX_RATIO = 100
ZSTD_WINDOW_LOG = 25  # four times what RFC 9659 lets a server use
MAX_GZIP_HEADER_BYTES = 2**17

_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_TRAILER_BYTES = 8
_HAS_CHECKSUM, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_DAMAGED = "the compressed data is damaged"


class CodingError(Exception):
    pass


class _Layer(Protocol):
    def feed(self, data: bytes) -> Iterator[bytes]: ...


class _Zlib:
    def __init__(self, window_bits: int) -> None:
        self.stream = zlib.decompressobj(window_bits)

    def feed(self, data: bytes) -> Iterator[bytes]:
        while not self.stream.eof:
            piece = self.stream.decompress(data, PIECE_BYTES)
            yield piece
            data = self.stream.unconsumed_tail
            if not data and len(piece) < PIECE_BYTES:
                return


class _Gzip:
    """The wrapper is skipped here, since zlib would insist on checksums that browsers never look at."""

    def __init__(self) -> None:
        self._member: _Zlib | None = None
        self._wrapper, self._trailer_bytes = b"", 0
        self._ended = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data and not self._ended:
            if self._member is None:
                data = self._unwrap(data)
                continue
            yield from self._member.feed(data)
            if not self._member.stream.eof:
                return
            data, self._member = self._member.stream.unused_data, None
            self._trailer_bytes = _GZIP_TRAILER_BYTES

    def _unwrap(self, data: bytes) -> bytes:
        self._wrapper += data
        header = self._wrapper[self._trailer_bytes :]
        if not _GZIP_MAGIC.startswith(header[: len(_GZIP_MAGIC)]):
            if not self._trailer_bytes:
                raise CodingError(_DAMAGED)
            self._ended = True  # only another member may follow one (RFC 1952, 2.2); browsers ignore the rest
        elif (length := _gzip_header_length(header)) <= len(header):
            self._member, self._wrapper = _Zlib(-zlib.MAX_WBITS), b""
            return header[length:]
        elif length > MAX_GZIP_HEADER_BYTES:
            raise CodingError(_DAMAGED)
        return b""


def _gzip_header_length(start: bytes) -> int:
    """More than there is, if it has not all arrived (RFC 1952, 2.3)."""
    flags, length = int.from_bytes(start[3:4]), 10
    if flags & _HAS_EXTRA:
        length += 2 + int.from_bytes(start[10:12], "little")
    for text in (_HAS_NAME, _HAS_COMMENT):
        if flags & text:
            length = start.find(b"\0", length) + 1 or len(start) + 1
    return length + 2 * bool(flags & _HAS_CHECKSUM)


class _Deflate:
    """Servers send it with and without the zlib wrapper (RFC 9110, 8.4.1.2)."""

    def __init__(self) -> None:
        self._start = b""
        self._inner: _Zlib | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._inner is None:
            self._start = data = self._start + data
            if len(data) < 2:
                return
            wrapped = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
            self._inner = _Zlib(zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
        yield from self._inner.feed(data)


class _Brotli:
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while not self._stream.is_finished():
            piece = self._stream.process(data, output_buffer_limit=PIECE_BYTES)
            if not piece and self._stream.can_accept_more_data():
                return
            yield piece
            data = b""


class _Zstd:
    def __init__(self) -> None:
        self._frame = self._new_frame()

    @staticmethod
    def _new_frame() -> zstd.ZstdDecompressor:
        return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: ZSTD_WINDOW_LOG})

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or not self._frame.needs_input:
            yield self._frame.decompress(data, PIECE_BYTES)
            data = b""
            if self._frame.eof:
                data, self._frame = self._frame.unused_data, self._new_frame()


_LAYERS: dict[str, Callable[[], _Layer]] = {
    "gzip": _Gzip,
    "x-gzip": _Gzip,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstd,
}
# Browsers decode these with a dictionary that the proxy does not have. They ignore names unknown to them.
_UNREADABLE = {"dcb", "dcz", "sdch"}


def readable_offers(accept_encoding: str) -> str:
    """An Accept-Encoding value without the codings that could not be undone."""
    offers = accept_encoding.split(",")
    readable = [o for o in offers if o.partition(";")[0].strip().lower() in (*_LAYERS, "identity")]
    return ",".join(readable).strip() or "identity"


class Decoder:
    def __init__(self, content_encoding: str) -> None:
        names = [name.strip().lower() for name in content_encoding.split(",")]
        if _UNREADABLE.intersection(names) or len(names) > MAX_LAYERS:
            raise CodingError(f"the content coding {content_encoding!r} cannot be read")
        self._layers = [_LAYERS[name]() for name in reversed(names) if name in _LAYERS]
        self._allowance = FREE_OUTPUT_BYTES

    @property
    def is_identity(self) -> bool:
        return not self._layers

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._allowance += MAX_RATIO * len(data)
        pieces: Iterable[bytes] = (data,)
        for layer in self._layers:
            pieces = self._through(layer, pieces)
        try:
            yield from pieces
        except (zlib.error, brotli.error, zstd.ZstdError) as error:  # type: ignore[misc]
            raise CodingError(_DAMAGED) from error

    def _through(self, layer: _Layer, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for data in pieces:
            for piece in layer.feed(data):
                self._allowance -= len(piece)
                if self._allowance < 0:
                    raise CodingError(f"it unpacks to over {MAX_RATIO} times its size")
                if piece:
                    yield piece
