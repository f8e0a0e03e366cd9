"""Dividing a `multipart/x-mixed-replace` stream, which browsers show as a changing picture."""

import re
from collections.abc import AsyncIterator

from hearthgate.content.pieces import Hold

_BOUNDARY = re.compile(r'multipart/x-mixed-replace\s*;.*?boundary="?-*([^";\s]+)', re.IGNORECASE)
_END_OF_HEADERS = re.compile(rb"\n\r?\n")


class PartError(Exception):
    """One part of the stream is too large to hold."""


def delimiter_of(content_type: str) -> bytes | None:
    """The bytes that separate the parts, or None if the type is not that of such a stream."""
    found = _BOUNDARY.search(content_type)
    if not found:
        return None
    # Cameras disagree on whether the declared boundary includes its dashes, so the pattern leaves them out.
    return b"--" + found[1].encode(errors="surrogateescape")


async def parts(
    pieces: AsyncIterator[bytes], delimiter: bytes, max_part_bytes: int, hold: Hold
) -> AsyncIterator[tuple[bytes, bytes, bytes]]:
    """Each part's headers, its body and the delimiter after it. Together they are the whole stream."""
    held = bytearray()
    async for piece in pieces:
        searched = max(0, len(held) - len(delimiter))
        held += piece
        end = held.find(delimiter, searched, max_part_bytes)
        while end >= 0:
            yield *_take_part(held, end), delimiter
            del held[: len(delimiter)]
            end = held.find(delimiter, 0, max_part_bytes)
        if len(held) > max_part_bytes:
            raise PartError(f"a frame of it is over {max_part_bytes >> 20} MB")
        await hold(2 * len(held))  # a part is copied as it is taken
    yield *_take_part(held, len(held)), b""


def _take_part(held: bytearray, end: int) -> tuple[bytes, bytes]:
    """Remove the first `end` bytes, and return them as headers and a body."""
    blank = _END_OF_HEADERS.search(held, 0, end)
    start = blank.end() if blank else 0
    headers = bytes(held[:start])
    body = bytes(memoryview(held)[start:end])
    del held[:end]
    return headers, body
