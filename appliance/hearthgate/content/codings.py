"""Undoing content codings in pieces of bounded size."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Protocol

from brotlicffi._brotlicffi import ffi
from brotlicffi._brotlicffi import lib as libbrotli
from zlib_ng import zlib_ng as zlib  # it is twice as fast as the standard library

from hearthgate.content.pieces import PIECE_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LAYERS = 3
# A body may unpack to the free amount plus this many times its own size. The cap grows with the input
# because some compressed streams never end, but a bomb outruns it.
FREE_OUTPUT_BYTES = 128 * 2**20
MAX_RATIO = 100
ZSTD_WINDOW_LOG = 25  # this is four times the window that RFC 9659 lets a server use
MAX_GZIP_HEADER_BYTES = 2**17
# Beside its window, a layer takes this much for its tables, its input and the pieces on their way out.
LAYER_BYTES = 5 * PIECE_BYTES

_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_FIXED_HEADER_BYTES = 10
_GZIP_TRAILER_BYTES = 8
# These flags say which optional fields a gzip header has (RFC 1952, 2.3.1).
_GZIP_FLAGS = slice(3, 4)
_HAS_CHECKSUM = 2
_HAS_EXTRA = 4
_HAS_NAME = 8
_HAS_COMMENT = 16
# A zlib header names its method in the low bits, and its two bytes are a multiple of 31 (RFC 1950, 2.2).
_ZLIB_METHOD = 0x0F
_ZLIB_CHECK = 31
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_SINGLE_SEGMENT = 0x20

_allocate = ffi.new_allocator(should_clear_after_alloc=False)


class CodingError(Exception):
    """A body cannot be unpacked. The message says why, in words for a parent."""


class DamagedCoding(CodingError):
    """A browser could not unpack the body either."""

    def __init__(self, why: str = "the compressed data is damaged") -> None:
        super().__init__(why)


class _Layer(Protocol):
    """Undoes one coding, and yields the output in pieces of about `PIECE_BYTES` at most.

    When `window_bytes` grows, it yields an empty piece before it takes that memory.
    """

    window_bytes: int

    def feed(self, data: bytes) -> Iterator[bytes]: ...


class _Zlib:
    """Reads one deflate stream. Negative `window_bits` mean that it has no wrapper."""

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
    """Skips gzip's headers and trailers itself, since zlib would insist on checksums that browsers ignore."""

    window_bytes = 2**zlib.MAX_WBITS

    def __init__(self) -> None:
        self._member: _Zlib | None = None
        self._wrapper = b""
        """What has arrived of the last member's trailer and of the next member's header."""
        self._trailer_bytes = 0
        self._ended = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data and not self._ended:
            if self._member is None:
                data = self._unwrap(data)
                continue
            yield from self._member.feed(data)
            if not self._member.stream.eof:
                return
            data = self._member.stream.unused_data
            self._member = None
            self._trailer_bytes = _GZIP_TRAILER_BYTES

    def _unwrap(self, data: bytes) -> bytes:
        """Take bytes from between members. Once a header is whole, start its member and return the rest."""
        self._wrapper += data
        header = self._wrapper[self._trailer_bytes :]
        if not _GZIP_MAGIC.startswith(header[: len(_GZIP_MAGIC)]):
            if not self._trailer_bytes:
                raise DamagedCoding
            # Only another member may follow a member (RFC 1952, 2.2). Browsers ignore anything else.
            self._ended = True
            return b""
        length = _gzip_header_length(header)
        if length <= len(header):
            self._member = _Zlib(-zlib.MAX_WBITS)
            self._wrapper = b""
            return header[length:]
        if length > MAX_GZIP_HEADER_BYTES:
            raise DamagedCoding
        return b""


def _gzip_header_length(start: bytes) -> int:
    """The length of a gzip header. If the header has not all arrived, the result exceeds `len(start)`."""
    flags = int.from_bytes(start[_GZIP_FLAGS])
    length = _GZIP_FIXED_HEADER_BYTES
    if flags & _HAS_EXTRA:
        length += 2 + int.from_bytes(start[length : length + 2], "little")
    for text in (_HAS_NAME, _HAS_COMMENT):
        if flags & text:
            terminator = start.find(b"\0", length)
            length = (terminator if terminator >= 0 else len(start)) + 1
    if flags & _HAS_CHECKSUM:
        length += 2
    return length


class _Deflate:
    """Reads deflate with or without the zlib wrapper, since servers send both (RFC 9110, 8.4.1.2)."""

    window_bytes = 2**zlib.MAX_WBITS

    def __init__(self) -> None:
        self._start = b""
        self._inner: _Zlib | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._inner is None:
            self._start += data
            data = self._start
            if len(data) < 2:
                return
            wrapped = data[0] & _ZLIB_METHOD == zlib.DEFLATED and int.from_bytes(data[:2]) % _ZLIB_CHECK == 0
            self._inner = _Zlib(zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
        yield from self._inner.feed(data)


class _Brotli:
    """Calls libbrotli itself. If junk follows a stream, both of its wrappers lose the last of the output."""

    def __init__(self) -> None:
        state = libbrotli.BrotliDecoderCreateInstance(ffi.NULL, ffi.NULL, ffi.NULL)
        self._state = ffi.gc(state, libbrotli.BrotliDecoderDestroyInstance)
        self.window_bytes = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        if data and not self.window_bytes:
            self.window_bytes = _brotli_window(data[0])
            yield b""
        source = ffi.from_buffer("uint8_t[]", data)
        next_in = ffi.new("uint8_t **", source)
        unread = ffi.new("size_t *", len(data))
        while not libbrotli.BrotliDecoderIsFinished(self._state):
            output = _allocate("uint8_t[]", PIECE_BYTES)
            room = ffi.new("size_t *", PIECE_BYTES)
            next_out = ffi.new("uint8_t **", output)
            result = libbrotli.BrotliDecoderDecompressStream(
                self._state, unread, next_in, room, next_out, ffi.NULL
            )
            if result == libbrotli.BROTLI_DECODER_RESULT_ERROR:
                raise DamagedCoding
            yield ffi.buffer(output, PIECE_BYTES - room[0])[:]
            if result == libbrotli.BROTLI_DECODER_RESULT_NEEDS_MORE_INPUT and room[0]:
                return


def _brotli_window(first_byte: int) -> int:
    """The window that a stream declares in its first bits (RFC 7932, 9.1), or 128 KB for a smaller one."""
    exponent = first_byte >> 1 & 0b111 if first_byte & 1 else 0
    return 1 << 17 + exponent


class _Zstd:
    """Reads any number of Zstandard frames, one after another."""

    def __init__(self) -> None:
        self._frame = self._new_frame()
        self._is_at_start = True
        self.window_bytes = 0

    @staticmethod
    def _new_frame() -> zstd.ZstdDecompressor:
        return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: ZSTD_WINDOW_LOG})

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or not self._frame.needs_input:
            if self._is_at_start:
                self._is_at_start = False
                self.window_bytes = max(self.window_bytes, _zstd_window(data))
                yield b""
            yield self._frame.decompress(data, PIECE_BYTES)
            data = b""
            if self._frame.eof:
                data = self._frame.unused_data
                self._frame = self._new_frame()
                self._is_at_start = True


def _zstd_window(start: bytes) -> int:
    """The window that a frame declares (RFC 8878, 3.1.1.1), or the largest if these bytes do not tell."""
    largest = 1 << ZSTD_WINDOW_LOG
    try:
        content_bytes = zstd.get_frame_info(start).decompressed_size
    except zstd.ZstdError:
        return largest
    if not start.startswith(_ZSTD_MAGIC):  # The frame is one to skip.
        return 0
    flags, descriptor = start[len(_ZSTD_MAGIC) : len(_ZSTD_MAGIC) + 2]
    if flags & _ZSTD_SINGLE_SEGMENT:
        return min(largest, content_bytes or 0)
    exponent, eighths = divmod(descriptor, 8)
    return min(largest, (8 + eighths) << 7 + exponent)


_LAYERS: dict[str, Callable[[], _Layer]] = {
    "gzip": _Gzip,
    "x-gzip": _Gzip,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstd,
}
# These codings are refused, because browsers decode them with a dictionary that the proxy does not have.
# Any other unknown coding is ignored, as browsers ignore it.
_UNREADABLE = {"dcb", "dcz", "sdch"}
_READABLE = {*_LAYERS, "identity"}


@lru_cache(maxsize=8)  # A home's browsers send only a few values between them.
def readable_offers(accept_encoding: str) -> str:
    """An Accept-Encoding value without the codings that could not be undone."""
    offers = accept_encoding.split(",")
    readable = [offer for offer in offers if offer.partition(";")[0].strip().lower() in _READABLE]
    return ",".join(readable).strip() or "identity"


class Decoder:
    """Undoes the codings that a Content-Encoding header lists, as a body arrives.

    Raises `CodingError` for a coding that it cannot read, for damaged data, and for a bomb.
    """

    def __init__(self, content_encoding: str) -> None:
        self._layers: list[_Layer] = []
        self.doubtful_codings = ""
        """The known codings in a list that also has unknown ones.

        Chromium undoes none of such a list, and other browsers undo what they know. So the first bytes
        decide, and `is_identity` becomes true if they show that the body is not compressed.
        """
        if content_encoding:
            self._add_layers(content_encoding)
        self._is_undecided = bool(self.doubtful_codings)
        self._allowance = FREE_OUTPUT_BYTES
        self.memory_bytes = 0
        """The most that decoding can take, by what has been seen of the body."""

    @property
    def is_identity(self) -> bool:
        return not self._layers

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield what the data decodes to. An empty piece is a warning that `memory_bytes` has grown."""
        if self._is_undecided and data:
            self._is_undecided = False
            if data[0] not in (_GZIP_MAGIC[0], _ZSTD_MAGIC[0]):
                self._layers = []
        return self._decode(data) if self._layers else iter((data,))

    def _add_layers(self, content_encoding: str) -> None:
        names = [name.strip(" \t") for name in content_encoding.lower().split(",")]
        known = [name for name in names if name in _LAYERS]
        if _UNREADABLE.intersection(names) or len(known) > MAX_LAYERS:
            raise CodingError(f"the content coding {content_encoding!r} cannot be read")
        self._layers = [_LAYERS[name]() for name in reversed(known)]
        if len(known) < len(names):
            self.doubtful_codings = ", ".join(known)

    def _decode(self, data: bytes) -> Iterator[bytes]:
        if self._needs_more_memory():
            yield b""
        self._allowance += MAX_RATIO * len(data)
        pieces: Iterable[bytes] = (data,)
        for layer in self._layers:
            pieces = self._through(layer, pieces)
        try:
            yield from pieces
        except (zlib.error, zstd.ZstdError) as error:  # type: ignore[misc]
            raise DamagedCoding from error

    def _through(self, layer: _Layer, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for data in pieces:
            if not data:
                yield data
                continue
            for piece in layer.feed(data):
                self._allowance -= len(piece)
                if self._allowance < 0:
                    raise CodingError(f"it unpacks to over {MAX_RATIO} times its size")
                if piece or self._needs_more_memory():
                    yield piece

    def _needs_more_memory(self) -> bool:
        before = self.memory_bytes
        self.memory_bytes = sum(LAYER_BYTES + layer.window_bytes for layer in self._layers)
        return self.memory_bytes > before
