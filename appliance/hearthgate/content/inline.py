"""Rewriting the pictures that text holds as data URLs. All other bytes pass as they came."""

import asyncio
import codecs
from base64 import b64encode
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from urllib.parse import quote_from_bytes

from hearthgate.content.containers import container_of
from hearthgate.content.data_urls import DataUrl, DataUrlFinder
from hearthgate.content.pieces import PIECE_BYTES, Hold, sliced
from hearthgate.content.sniff import Content, sniff

MAX_NESTING = 4
# Scripts test formats with stubs this short, often damaged on purpose. None can depict anything.
MAX_STUB_BYTES = 96
# More than this is decoded in a thread, so that other requests go on.
MAX_ON_LOOP_BYTES = 2**20

_PIXELS_FOLLOW = {b"\x89PNG": b"IDAT", b"\xff\xd8": b"\xff\xda"}
_SVG_HEAD = b"data:image/svg+xml;base64,"
_NOTHING = b"data:,"


@dataclass(frozen=True, slots=True)
class InlineRewriter:
    placeholder_for: Callable[[bytes], Awaitable[bytes | None]]
    """The SVG that replaces a picture, or None to let it be."""
    video_passes: Callable[[bytes], Awaitable[bool]]
    hold: Hold
    keep_length: bool = False
    """The body's length has been promised, so no replacement may be longer than its original."""
    events: bool = False

    async def rewrite(self, pieces: AsyncIterator[bytes], codec: str | None = None) -> AsyncIterator[bytes]:
        """`codec` is only for UTF-16, the one encoding on the web in which ASCII is not itself."""
        if codec:
            decoder = codecs.getincrementaldecoder(codec)("surrogatepass")
            narrowed = (decoder.decode(piece).encode(errors="surrogatepass") async for piece in pieces)
            async for piece in self.rewrite(narrowed):
                yield piece.decode(errors="surrogatepass").encode(codec, "surrogatepass")
            yield decoder.getstate()[0]
            return
        finder, last = DataUrlFinder(events=self.events), False
        while not last:
            chunk = await anext(pieces, None)
            last = chunk is None
            async for piece in self._rewritten(await _feed(finder, chunk or b"", last)):
                yield piece
            await self.hold(2 * finder.held_bytes)  # as it is written, and decoded

    async def rewrite_whole(self, text: bytes, depth: int = 0) -> bytes:
        parts = await _feed(DataUrlFinder(events=self.events), text, True)
        if len(parts) == 1:
            return text
        urls = [part for part in parts if isinstance(part, DataUrl)]
        replacements = await asyncio.gather(*(self._replacement(url, depth) for url in urls))
        if not any(replacements):
            return text
        written = (self._written(*each, depth) for each in zip(urls, replacements, strict=True))
        return b"".join(b"".join(next(written)) if isinstance(part, DataUrl) else part for part in parts)

    async def _rewritten(self, parts: list[bytes | DataUrl]) -> AsyncIterator[bytes]:
        urls = (part for part in parts if isinstance(part, DataUrl))
        pending = deque(asyncio.create_task(self._replacement(url, 0)) for url in urls)
        try:
            for part in parts:
                if isinstance(part, DataUrl):
                    for piece in self._written(part, await pending.popleft(), 0):
                        yield piece
                elif part:
                    yield part
        finally:
            for task in pending:
                task.cancel()

    def _written(self, url: DataUrl, replacement: bytes | None, depth: int) -> Iterator[bytes]:
        if replacement is None:
            yield from sliced(url.written)
            return
        if self.keep_length and not depth and len(replacement) > len(url.written):
            replacement = _NOTHING
        yield replacement
        # Some formats count a string's bytes, and every parser strips spaces from the end of a URL.
        for missing in range(len(url.written) - len(replacement), 0, -PIECE_BYTES):
            yield b" " * min(missing, PIECE_BYTES)

    async def _replacement(self, url: DataUrl, depth: int) -> bytes | None:
        if _is_stub(url.payload):
            return None
        # Inside another URL's query, a bare plus or slash would change its meaning.
        in_query = url.head.startswith(b"%", len(b"data"))

        def spelled(text: bytes) -> bytes:
            return quote_from_bytes(text, safe="").encode() if in_query else text

        if sniff(url.payload, "", b"image" in url.head.lower()) is Content.PICTURE:
            svg = await self.placeholder_for(url.payload)
            return svg and spelled(_SVG_HEAD + b64encode(svg))
        if container_of(url.payload):
            return None if await self.video_passes(url.payload) else _NOTHING
        if depth >= MAX_NESTING:
            return _NOTHING
        inner = await self.rewrite_whole(url.payload, depth + 1)
        return None if inner == url.payload else url.head + spelled(b64encode(inner))


async def _feed(finder: DataUrlFinder, chunk: bytes, last: bool) -> list[bytes | DataUrl]:
    if finder.held_bytes + len(chunk) > MAX_ON_LOOP_BYTES:
        return await asyncio.to_thread(finder.feed, chunk, last=last)
    return finder.feed(chunk, last=last)


def _is_stub(payload: bytes) -> bool:
    """Also true for the first of several string literals, if it ends before the pixels begin."""
    return len(payload) <= MAX_STUB_BYTES or any(
        payload.startswith(signature) and marker not in payload
        for signature, marker in _PIXELS_FOLLOW.items()
    )


def wide_codec(start: bytes) -> str | None:
    """By the bytes alone: `fetch` ignores a declared charset, so a wrong one must not blind us."""
    if start.startswith(codecs.BOM_UTF16_BE) or start[0:4:2] == b"\0\0":
        return "utf-16-be"
    if start.startswith(codecs.BOM_UTF16_LE) or start[1:4:2] == b"\0\0":
        return "utf-16-le"
    return None
