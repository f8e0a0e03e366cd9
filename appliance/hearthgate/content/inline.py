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

# Text in a data URL is searched for more of them, to this depth. Anything deeper is emptied.
MAX_NESTING = 4
# Scripts test formats with stubs this short, often damaged on purpose. None can depict anything.
MAX_STUB_BYTES = 96
# More than this is decoded in a thread, so that other requests go on.
MAX_ON_LOOP_BYTES = 2**20

# In a PNG and in a JPEG, these markers come before the first pixel.
_PIXELS_FOLLOW = {b"\x89PNG": b"IDAT", b"\xff\xd8": b"\xff\xda"}
_SVG_HEAD = b"data:image/svg+xml;base64,"
_NOTHING = b"data:,"


@dataclass(frozen=True, slots=True)
class InlineRewriter:
    """Replaces each blocked data URL in a text. A shorter replacement is padded to the original's length."""

    placeholder_for: Callable[[bytes], Awaitable[bytes | None]]
    """Returns the SVG that replaces a picture, or None if the picture may pass."""
    video_passes: Callable[[bytes], Awaitable[bool]]
    hold: Hold
    keep_length: bool = False
    """The body's length has been promised, so no replacement may be longer than its original."""
    events: bool = False
    """The text is a stream of server-sent events."""

    async def rewrite(self, pieces: AsyncIterator[bytes], codec: str | None = None) -> AsyncIterator[bytes]:
        """Rewrite a stream. Only UTF-16 needs a `codec`, since it alone does not write ASCII as ASCII."""
        if codec:
            decoder = codecs.getincrementaldecoder(codec)("surrogatepass")
            narrowed = (decoder.decode(piece).encode(errors="surrogatepass") async for piece in pieces)
            async for piece in self.rewrite(narrowed):
                yield piece.decode(errors="surrogatepass").encode(codec, "surrogatepass")
            yield decoder.getstate()[0]  # the text may end in half a character
            return
        finder = DataUrlFinder(events=self.events)
        last = False
        while not last:
            chunk = await anext(pieces, None)
            last = chunk is None
            async for piece in self._rewritten(await _feed(finder, chunk or b"", last)):
                yield piece
            await self.hold(2 * finder.held_bytes)  # a URL is held both as written and decoded

    async def rewrite_whole(self, text: bytes, depth: int = 0) -> bytes:
        """Rewrite a text that is all at hand. `depth` is how many data URLs it lies inside."""
        parts = await _feed(DataUrlFinder(events=self.events), text, last=True)
        if len(parts) == 1:
            return text
        urls = [part for part in parts if isinstance(part, DataUrl)]
        replacements = await asyncio.gather(*(self._replacement(url, depth) for url in urls))
        if not any(replacements):
            return text
        remaining = iter(replacements)
        output: list[bytes] = []
        for part in parts:
            if isinstance(part, DataUrl):
                output += self._written(part, next(remaining), depth)
            else:
                output.append(part)
        return b"".join(output)

    async def _rewritten(self, parts: list[bytes | DataUrl]) -> AsyncIterator[bytes]:
        """The parts in their order, though all of their URLs are judged at once."""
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
        # The length is made up with spaces, since some formats count a string's bytes. Every parser strips
        # spaces from the end of a URL.
        for missing in range(len(url.written) - len(replacement), 0, -PIECE_BYTES):
            yield b" " * min(missing, PIECE_BYTES)

    async def _replacement(self, url: DataUrl, depth: int) -> bytes | None:
        """The URL to write in place of this one, or None to leave it as it is."""
        if _is_stub(url.payload):
            return None
        # Inside another URL's query, a bare plus or slash would change its meaning.
        in_query = url.head.startswith(b"%", len(b"data"))

        def spelled(text: bytes) -> bytes:
            return quote_from_bytes(text, safe="").encode() if in_query else text

        if sniff(url.payload, "", b"image" in url.head.lower()) is Content.PICTURE:
            svg = await self.placeholder_for(url.payload)
            return spelled(_SVG_HEAD + b64encode(svg)) if svg else None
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
    """True for a payload with no pixels to scan.

    It is tiny, or it ends before its pixels begin, as the first of several joined string literals may.
    """
    return len(payload) <= MAX_STUB_BYTES or any(
        payload.startswith(signature) and marker not in payload
        for signature, marker in _PIXELS_FOLLOW.items()
    )


def wide_codec(start: bytes) -> str | None:
    """The UTF-16 codec that a text is in, or None.

    Only the bytes count. A script's `fetch` ignores the declared charset, so a false one must hide nothing.
    """
    if start.startswith(codecs.BOM_UTF16_BE) or start[0:4:2] == b"\0\0":
        return "utf-16-be"
    if start.startswith(codecs.BOM_UTF16_LE) or start[1:4:2] == b"\0\0":
        return "utf-16-le"
    return None
