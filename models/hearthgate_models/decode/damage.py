"""Reads a broken file as far as a browser would draw it."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from PIL import ImageFile

from hearthgate_models.decode import bitmap

# Pillow's decoders report bad data with all of these.
ERRORS = (OSError, SyntaxError, ValueError, RuntimeError, EOFError, IndexError, struct.error)

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_CHUNK = struct.Struct(">I4s")
PNG_CRC_BYTES = 4
PNG_DRAWING_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT", b"eXIf"}
# AVIF and HEIC files start with this box, after its four bytes of length.
FILE_TYPE_BOX = b"ftyp"
RIFF_HEADER_BYTES = 12
RIFF_CHUNK = struct.Struct("<4sI")
# Zeros stand in for the missing end of a WebP, and may be used up faster than the real bytes.
WEBP_FILL_FACTOR = 4
MAX_WEBP_FILL_BYTES = 32 * 2**20


@contextmanager
def tolerated() -> Iterator[None]:
    """Have Pillow keep what it decoded before an error. The switch is global, and hides every error."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False


def ends_the_animation() -> AbstractContextManager[None]:
    """Inside `tolerated`, let a decoding error end the animation quietly. Outside, the error is raised."""
    return suppress(*ERRORS) if ImageFile.LOAD_TRUNCATED_IMAGES else nullcontext()


def mend(data: bytes) -> bytes:
    """Repair the containers that Pillow refuses even inside `tolerated`. Other files come back unchanged."""
    if data.startswith(PNG_SIGNATURE):
        return PNG_SIGNATURE + b"".join(_png_chunks(data))
    if data.startswith(b"RIFF"):
        body = b"WEBP" + b"".join(_webp_chunks(data))
        return RIFF_CHUNK.pack(b"RIFF", len(body)) + body
    if data[4:8] == FILE_TYPE_BOX:
        # libavif trips over some kinds of entity group, none of which the main picture needs.
        return data.replace(b"grpl", b"free", 1)
    if data.startswith(bitmap.SIGNATURE):
        with suppress(*ERRORS):
            file = io.BytesIO()
            bitmap.read(data).save(file, "PNG", compress_level=0)
            return file.getvalue()
    return data


def may_hide_failure(data: bytes) -> bool:
    """Return whether a blank result inside `tolerated` might be a picture that a browser would draw.

    Pillow keeps each row of a PNG as it comes. In other formats, an error may leave it with nothing.
    """
    return not data.startswith(PNG_SIGNATURE)


def _png_chunks(data: bytes) -> Iterator[bytes]:
    """Keep the chunks that affect the drawing, with true lengths and checksums."""
    at = len(PNG_SIGNATURE)
    while at + PNG_CHUNK.size <= len(data):
        length, kind = PNG_CHUNK.unpack_from(data, at)
        at += PNG_CHUNK.size
        if kind in PNG_DRAWING_CHUNKS:
            yield _png_chunk(kind, data[at : at + length])
        at += length + PNG_CRC_BYTES
    yield _png_chunk(b"IEND", b"")


def _png_chunk(kind: bytes, content: bytes) -> bytes:
    return PNG_CHUNK.pack(len(content), kind) + content + zlib.crc32(kind + content).to_bytes(PNG_CRC_BYTES)


def _webp_chunks(data: bytes) -> Iterator[bytes]:
    """Yield a WebP's chunks, with zeros added to the one that was cut short."""
    at = RIFF_HEADER_BYTES
    while at + RIFF_CHUNK.size <= len(data):
        kind, length = RIFF_CHUNK.unpack_from(data, at)
        at += RIFF_CHUNK.size
        content = data[at : at + length]
        if len(content) < length:
            filled = length if kind == b"ANMF" else WEBP_FILL_FACTOR * length
            content += bytes(min(filled - len(content), MAX_WEBP_FILL_BYTES))
        padding = bytes(len(content) % 2)  # Chunks start at even offsets.
        yield RIFF_CHUNK.pack(kind, len(content)) + content + padding
        at += length + length % 2
