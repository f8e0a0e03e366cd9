"""Finding the picture in a binary message, at its start or behind a short header.

Games, calls and encrypted chats send millions of messages, and a short signature turns up in them by chance.
A picture that cannot be scanned is replaced, so here a signature counts only with the structure behind it.
"""

import re

from hearthgate.content.sniff import SIGNATURE_BYTES, SNIFF_BYTES, Content, gif_blocks_start, sniff

MAX_HEADER_BYTES = 256
START_BYTES = MAX_HEADER_BYTES + SIGNATURE_BYTES
"""This much of a message shows whether it may hold a picture."""

_SIGNATURE = re.compile(
    rb"""
      \xff\xd8\xff
    | \x89PNG\r\n\x1a\n
    | GIF8[79]a
    | RIFF....WEBPVP8
    | BM.{12}(?:\x0c\0\0\0.{4}|[\x28-\x7c]\0\0\0.{8})\x01\0
    | \0\0(?:..ftyp|\0\x0cJXL\x20|[\x01\x02]\0[^\0]\0.{14}\0\0)
    """,
    re.VERBOSE | re.DOTALL,
)
# Every JPEG has the header of a frame and the header of a scan.
_JPEG_FRAME = re.compile(rb"\xff[\xc0-\xc3\xc9-\xcb]\0[\x0b\x0e\x11\x14][\x08\x0c]")
_JPEG_SCAN = re.compile(rb"\xff\xda\0(?:\x08\x01|\x0a\x02|\x0c\x03|\x0e\x04)")
# These segments come first, and may hold a thumbnail with such headers of its own.
_JPEG_METADATA = re.compile(rb"\xff[\xe0-\xef\xfe](..)", re.DOTALL)
_MAX_METADATA_SEGMENTS = 256
_BMP_OFFSET = slice(10, 14)
# An icon's first entry points at a PNG or at a bitmap's header.
_ICON_OFFSET_AT = 18
_ICON_CONTENTS = (b"\x89PNG", b"\x28\0\0\0")
_RIFF_HEADER_BYTES = 8
# The first bytes of a format, and its last.
_ENDINGS = {b"\xff\xd8": b"\xff\xd9", b"\x89PNG": b"IEND\xaeB`\x82", b"GIF8": b"\0;"}


def may_hold_picture(start: bytes) -> bool:
    return bool(_SIGNATURE.search(start, 0, START_BYTES))


def find_picture(message: bytes) -> int | None:
    """Return where the picture begins, if there is one."""
    position = 0
    while (found := _SIGNATURE.search(message, position, START_BYTES)) and found.start() <= MAX_HEADER_BYTES:
        if _is_picture(message, found.start()):
            return found.start()
        position = found.start() + 1
    return None


def picture_length(picture: bytes) -> int:
    """Return how many of these bytes are the picture. Other fields of its message may follow it."""
    if picture.startswith(b"RIFF"):
        return min(len(picture), _RIFF_HEADER_BYTES + int.from_bytes(picture[4:8], "little"))
    for signature, ending in _ENDINGS.items():
        if picture.startswith(signature) and (position := picture.rfind(ending)) > 0:
            return position + len(ending)
    return len(picture)


def _is_picture(message: bytes, at: int) -> bool:
    """The first part of a file that is sent in many messages may end before its pixels begin."""
    start = message[at : at + SNIFF_BYTES]
    if start.startswith(b"\xff\xd8"):
        at = _past_jpeg_metadata(message, at + len(b"\xff\xd8"))
        return bool(_JPEG_FRAME.search(message, at) and _JPEG_SCAN.search(message, at))
    if start.startswith(b"BM"):
        return at + int.from_bytes(start[_BMP_OFFSET], "little") < len(message)
    if start.startswith(b"\x89PNG"):
        return message.find(b"IDAT", at) > 0
    if start.startswith(b"GIF8"):
        return message.startswith((b"!", b","), at + gif_blocks_start(start))
    if start.startswith((b"\0\0\x01\0", b"\0\0\x02\0")):
        offset = int.from_bytes(start[_ICON_OFFSET_AT : _ICON_OFFSET_AT + 4], "little")
        return offset > _ICON_OFFSET_AT and message.startswith(_ICON_CONTENTS, at + offset)
    return sniff(start) is Content.PICTURE


def _past_jpeg_metadata(message: bytes, position: int) -> int:
    for _ in range(_MAX_METADATA_SEGMENTS):
        segment = _JPEG_METADATA.match(message, position)
        if not segment:
            break
        position = segment.start(1) + int.from_bytes(segment[1])
    return position
