"""Dividing a `multipart/x-mixed-replace` stream, which browsers show as a changing picture."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable

_BOUNDARY = re.compile(r'\s*multipart/x-mixed-replace\s*;.*?boundary="?-*([^";\s]+)', re.IGNORECASE)
_END_OF_HEADERS = re.compile(rb"\n\r?\n")


def delimiter_of(content_type: str) -> bytes | None:
    # Cameras disagree on whether the declared boundary includes its dashes.
    found = _BOUNDARY.match(content_type)
    return found and b"--" + found[1].encode(errors="surrogateescape")


async def parts(
    pieces: AsyncIterator[bytes], delimiter: bytes, hold: Callable[[int], Awaitable[None]]
) -> AsyncIterator[tuple[bytes, bytes, bytes]]:
    """Each part's headers, its body and the delimiter after it. Together they are the whole stream."""
    held = bytearray()
    async for piece in pieces:
        searched = max(0, len(held) - len(delimiter))
        held += piece
        while (end := held.find(delimiter, searched)) >= 0:
            yield *_split(bytes(held[:end])), delimiter
            del held[: end + len(delimiter)]
            searched = 0
        await hold(len(held))
    yield *_split(bytes(held)), b""


def _split(part: bytes) -> tuple[bytes, bytes]:
    blank = _END_OF_HEADERS.search(part)
    return (part[: blank.end()], part[blank.end() :]) if blank else (b"", part)
