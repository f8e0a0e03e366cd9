"""Finding where a picture ends among other bytes, by its structure. Nothing is decoded here."""

import re
import struct

from hearthgate.content.containers import BOX_HEADER_BYTES, LONG_BOX_HEADER_BYTES, read_box
from hearthgate.content.sniff import SIGNATURE_BYTES, gif_blocks_start, gif_palette_bytes

ICON_SIGNATURES = (b"\0\0\x01\0", b"\0\0\x02\0")

_JPEG_END = b"\xff\xd9"
# These segments come first, and may hold a thumbnail with headers and an end of its own.
_JPEG_METADATA = re.compile(rb"\xff[\xdb\xe0-\xef\xfe](..)", re.DOTALL)
_MAX_METADATA_SEGMENTS = 256
_PNG_END = b"IEND\xaeB`\x82"
_RIFF_HEADER_BYTES = 8
_BMP_SIZE_AND_OFFSET = struct.Struct("<2xI4xI")
_ICON_HEADER_BYTES = 6
_ICON_SIZE_AND_OFFSET = struct.Struct("<8xII")
# An extension has a label. A frame has a place, a size, flags, perhaps a palette, and a code size.
_GIF_BLOCK = re.compile(rb"!.|,.{8}(.).", re.DOTALL)
_GIF_BLOCK_BYTES = 11
# These boxes hold the pixels of an AVIF or a HEIC, and of a JPEG XL.
_PIXEL_BOXES = (b"mdat", b"jxlc")


def picture_end(data: bytes, at: int = 0) -> int | None:
    """Return where the picture that begins at `at` ends, or None if it goes on past the data.

    One whose structure is damaged or unknown is taken to end with the data.
    """
    end = _declared_end(data, at)
    return end if end is None or end <= len(data) else None


def past_jpeg_metadata(data: bytes, at: int) -> int:
    position = at + len(b"\xff\xd8")
    for _ in range(_MAX_METADATA_SEGMENTS):
        segment = _JPEG_METADATA.match(data, position)
        if not segment:
            break
        position = segment.start(1) + int.from_bytes(segment[1])
    return position


def _declared_end(data: bytes, at: int) -> int | None:
    start = data[at : at + SIGNATURE_BYTES].ljust(SIGNATURE_BYTES, b"\0")
    if start.startswith(b"\xff\xd8"):
        return _past(_JPEG_END, data, past_jpeg_metadata(data, at))
    if start.startswith(b"\x89PNG"):
        return _past(_PNG_END, data, at)
    if start.startswith(b"GIF8"):
        return _gif_end(data, at + gif_blocks_start(start))
    if start.startswith(b"RIFF"):
        return at + _RIFF_HEADER_BYTES + int.from_bytes(start[4:8], "little")
    if start.startswith(b"BM"):
        size, offset = _BMP_SIZE_AND_OFFSET.unpack_from(start)
        return at + size if size > offset else len(data)
    if start.startswith((b"ftyp", b"JXL "), 4):
        return _boxes_end(data, at)
    if start.startswith(ICON_SIGNATURES):
        return _icon_end(data, at, start[4])
    return len(data)


def _past(ending: bytes, data: bytes, position: int) -> int | None:
    found = data.find(ending, position)
    return None if found < 0 else found + len(ending)


def _gif_end(data: bytes, position: int) -> int | None:
    while block := _GIF_BLOCK.match(data, position):
        position = block.end() + gif_palette_bytes(block[1] or b"")
        while position < len(data) and data[position]:
            position += 1 + data[position]
        position += 1
    if data.startswith(b";", position):
        return position + 1
    return None if position + _GIF_BLOCK_BYTES > len(data) else len(data)


def _boxes_end(data: bytes, position: int) -> int | None:
    while position + BOX_HEADER_BYTES <= len(data):
        box = read_box(data[position : position + LONG_BOX_HEADER_BYTES])
        if not box:
            return len(data)
        position += box.size
        if box.type in _PIXEL_BOXES:
            return position
    return None


def _icon_end(data: bytes, at: int, count: int) -> int | None:
    directory_end = at + _ICON_HEADER_BYTES + count * _ICON_SIZE_AND_OFFSET.size
    if directory_end > len(data):
        return None
    entries = _ICON_SIZE_AND_OFFSET.iter_unpack(data[at + _ICON_HEADER_BYTES : directory_end])
    return max([directory_end, *(at + offset + size for size, offset in entries)])
