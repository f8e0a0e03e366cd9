"""Finding the pictures in a binary message, each at most a short header past its start or the one before.

Games, calls and encrypted chats send millions of messages, and a short signature turns up in them by chance.
A picture that cannot be scanned is replaced, so here a signature counts only with the structure behind it.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from hearthgate.content.codings import CodingError
from hearthgate.content.picture_ends import ICON_SIGNATURES, past_jpeg_metadata, picture_end
from hearthgate.content.sniff import SIGNATURE_BYTES, SNIFF_BYTES, Content, gif_blocks_start, sniff

MAX_PICTURES = 10_000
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
_BMP_OFFSET = slice(10, 14)
# An icon's first entry points at a PNG or at a bitmap's header.
_ICON_OFFSET_AT = 18
_ICON_CONTENTS = (b"\x89PNG", b"\x28\0\0\0")


class Place(NamedTuple):
    """Where one picture lies in a message."""

    start: int
    end: int
    limit: int
    """Where the next picture begins, or the message ends. A decoder may read on as far as this."""


def may_hold_picture(start: bytes) -> bool:
    return bool(_SIGNATURE.search(start, 0, START_BYTES))


def find_pictures(message: bytes) -> list[Place]:
    """Raises `CodingError` past `MAX_PICTURES`."""
    spans = list(islice(_Search(message).spans(), MAX_PICTURES + 1))
    if len(spans) > MAX_PICTURES:
        raise CodingError(f"a message holds over {MAX_PICTURES:,} pictures")
    limits = [start for start, _ in spans[1:]] + [len(message)]
    return [Place(start, end, limit) for (start, end), limit in zip(spans, limits, strict=False)]


class _Search:
    """Looks through one message. However many signatures it has, none makes it all be read again."""

    def __init__(self, message: bytes) -> None:
        self._message = message

    def spans(self) -> Iterator[tuple[int, int]]:
        end = 0
        while (start := self._picture_behind(end)) is not None:
            end = picture_end(self._message, start) or len(self._message)
            yield start, end

    def _picture_behind(self, header: int) -> int | None:
        position = header
        while found := _SIGNATURE.search(self._message, position, header + START_BYTES):
            if found.start() <= header + MAX_HEADER_BYTES and self._is_picture(found.start()):
                return found.start()
            position = found.start() + 1
        return None

    def _is_picture(self, at: int) -> bool:
        """The first part of a file that is sent in many messages may end before its pixels begin."""
        message = self._message
        start = message[at : at + SNIFF_BYTES]
        if start.startswith(b"\xff\xd8"):
            return past_jpeg_metadata(message, at) <= self._last_jpeg_headers
        if start.startswith(b"BM"):
            return at + int.from_bytes(start[_BMP_OFFSET], "little") < len(message)
        if start.startswith(b"\x89PNG"):
            return at < self._last_png_pixels
        if start.startswith(b"GIF8"):
            return message.startswith((b"!", b","), at + gif_blocks_start(start))
        if start.startswith(ICON_SIGNATURES):
            offset = int.from_bytes(start[_ICON_OFFSET_AT : _ICON_OFFSET_AT + 4], "little")
            return offset > _ICON_OFFSET_AT and message.startswith(_ICON_CONTENTS, at + offset)
        return sniff(start) is Content.PICTURE

    @cached_property
    def _last_jpeg_headers(self) -> int:
        """The last position that both kinds of header follow."""
        return min(
            max((found.start() for found in header.finditer(self._message)), default=-1)
            for header in (_JPEG_FRAME, _JPEG_SCAN)
        )

    @cached_property
    def _last_png_pixels(self) -> int:
        return self._message.rfind(b"IDAT")
