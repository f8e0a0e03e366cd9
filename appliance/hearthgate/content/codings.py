"""Undoing content codings in pieces of bounded size."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import brotli
from zlib_ng import zlib_ng as zlib  # twice as fast as the standard library

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE_BYTES = 2**18
MAX_LAYERS = 3
# Endless compressed streams are real, so the cap grows with the input; a bomb outruns it.
FREE_OUTPUT_BYTES = 128 * 2**20
MAX_RATIO = 100
ZSTD_WINDOW_LOG = 25  # four times what RFC 9659 lets a server use


class CodingError(Exception):
    pass


class _Layer(Protocol):
    def feed(self, data: bytes) -> Iterator[bytes]: ...


class _Zlib:
    def __init__(self, window_bits: int) -> None:
        self._window_bits = window_bits
        self._stream = zlib.decompressobj(window_bits)
        self._between_members = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        while True:
            if self._stream.eof:
                # Another gzip member may follow (RFC 1952, 2.2). Browsers ignore anything else.
                data = self._between_members + data
                if self._window_bits != _GZIP or not data.startswith(b"\x1f\x8b"):
                    self._between_members = data[:2]
                    return
                self._stream, self._between_members = zlib.decompressobj(_GZIP), b""
            piece = self._stream.decompress(data, PIECE_BYTES)
            yield piece
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            if not data and len(piece) < PIECE_BYTES:
                return


_GZIP = 16 + zlib.MAX_WBITS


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
    "gzip": lambda: _Zlib(_GZIP),
    "x-gzip": lambda: _Zlib(_GZIP),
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
            raise CodingError("the compressed data is damaged") from error

    def _through(self, layer: _Layer, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for data in pieces:
            for piece in layer.feed(data):
                self._allowance -= len(piece)
                if self._allowance < 0:
                    raise CodingError(f"it unpacks to over {MAX_RATIO} times its size")
                if piece:
                    yield piece
