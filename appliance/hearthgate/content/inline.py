"""Rewriting the pictures that text holds as data URLs. All other bytes pass as they came."""

import asyncio
import codecs
import math
import re
from base64 import b64encode
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from urllib.parse import quote_from_bytes

from hearthgate.content.containers import container_of
from hearthgate.content.data_urls import DataUrl, DataUrlFinder
from hearthgate.content.documents import shape_of
from hearthgate.content.picture_ends import picture_end
from hearthgate.content.pieces import PIECE_BYTES, Hold, in_thread_if_large, sliced
from hearthgate.content.sniff import Content, sniff

# Text in a data URL is searched for more of them, to this depth. Anything deeper is emptied.
MAX_NESTING = 4
# Scripts test formats with stubs this short, often damaged on purpose. None can depict anything.
MAX_STUB_BYTES = 96
# This many of a text's URLs are judged at once, which keeps every scanner busy.
MAX_JUDGED_AT_ONCE = 16
# Beside its bytes, a URL that has been found takes this much for its objects.
URL_OBJECT_BYTES = 2**10

# In a PNG and in a JPEG, these markers come before the first pixel.
_PIXELS_FOLLOW = {b"\x89PNG": b"IDAT", b"\xff\xd8": b"\xff\xda"}
_NOTHING = b"data:,"
_PLAIN_BASE64 = re.compile(rb"[A-Za-z0-9+/]*")


@dataclass(frozen=True, slots=True)
class InlineRewriter:
    """Replaces each blocked data URL in a text. A shorter replacement is padded to the original's length."""

    placeholder_for: Callable[[bytes], Awaitable[tuple[str, bytes] | None]]
    """Returns the media type and the bytes that replace a picture, or None if the picture may pass."""
    video_passes: Callable[[bytes], Awaitable[bool]]
    document_passes: Callable[[bytes], Awaitable[bool]]
    hold: Hold
    keep_length: bool = False
    """The body's length has been promised, so no replacement may be longer than its original."""
    events: bool = False
    """The text is a stream of server-sent events."""
    is_binary: bool = False
    """The text is a binary message, in which no quote marks the end of a URL."""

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
            parts = await _feed(finder, chunk or b"", last)
            if len(parts) > 1:
                await self.hold(2 * finder.held_bytes + _bytes_of(parts))
            async for piece in self._rewritten(parts):
                yield piece
            del parts
            await self.hold(2 * finder.held_bytes)  # a URL is held both as written and decoded

    async def rewrite_whole(self, text: bytes, depth: int = 0) -> bytes:
        """Rewrite a text that is all at hand. `depth` is how many data URLs it lies inside."""
        parts = await _feed(DataUrlFinder(events=self.events), text, last=True)
        if len(parts) == 1:
            return text
        if not depth:
            await self.hold(_bytes_of(parts))
        async with aclosing(self._replacements(parts, depth)) as judged:
            replacements = [replacement async for replacement in judged]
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
        async with aclosing(self._replacements(parts, 0)) as replacements:
            for part in parts:
                if isinstance(part, DataUrl):
                    for piece in self._written(part, await anext(replacements), 0):
                        yield piece
                elif part:
                    yield part

    async def _replacements(self, parts: list[bytes | DataUrl], depth: int) -> AsyncGenerator[bytes | None]:
        """Each URL's replacement in turn. Several are judged at once, unless they lie inside another URL."""
        at_once = 1 if depth else MAX_JUDGED_AT_ONCE
        pending: deque[asyncio.Task[bytes | None]] = deque()
        try:
            for part in parts:
                if isinstance(part, DataUrl):
                    pending.append(asyncio.create_task(self._replacement(part, depth)))
                    if len(pending) == at_once:
                        yield await pending.popleft()
            while pending:
                yield await pending.popleft()
        finally:
            for task in pending:
                task.cancel()

    def _written(self, url: DataUrl, replacement: bytes | None, depth: int) -> Iterator[bytes]:
        if replacement is None:
            yield from sliced(url.written)
            return
        length = _own_length(url) if self.is_binary and not depth else len(url.written)
        if self.keep_length and not depth and len(replacement) > length:
            replacement = _NOTHING
        yield replacement
        # The length is made up with spaces, since some formats count a string's bytes. Every parser strips
        # spaces from the end of a URL.
        for missing in range(length - len(replacement), 0, -PIECE_BYTES):
            yield b" " * min(missing, PIECE_BYTES)
        yield from sliced(url.written[length:])

    async def _replacement(self, url: DataUrl, depth: int) -> bytes | None:
        """The URL to write in place of this one, or None to leave it as it is."""
        if _is_stub(url.payload):
            return None
        # Inside another URL's query, a bare plus or slash would change its meaning.
        in_query = url.head.startswith(b"%", len(b"data"))

        def spelled(text: bytes) -> bytes:
            return quote_from_bytes(text, safe="").encode() if in_query else text

        if sniff(url.payload, "", b"image" in url.head.lower()) is Content.PICTURE:
            placeholder = await self.placeholder_for(url.payload)
            return spelled(_data_url(*placeholder)) if placeholder else None
        if container_of(url.payload):
            return None if await self.video_passes(url.payload) else _NOTHING
        if shape_of(url.payload):
            if not await self.document_passes(url.payload):
                return _NOTHING
            if b"html" not in url.head.lower():  # A page is shown whatever it begins with.
                return None
        if depth >= MAX_NESTING:
            return _NOTHING
        inner = await self.rewrite_whole(url.payload, depth + 1)
        return None if inner == url.payload else url.head + spelled(b64encode(inner))


async def _feed(finder: DataUrlFinder, chunk: bytes, last: bool) -> list[bytes | DataUrl]:
    return await in_thread_if_large(finder.held_bytes + len(chunk), lambda: finder.feed(chunk, last=last))


def _own_length(url: DataUrl) -> int:
    """Return how much of a URL is its own. Without padding, it runs on into a binary message's next field."""
    end = picture_end(url.payload)
    is_padded_later = len(url.payload) != end and url.written[-1] == ord("=")
    if end is None or is_padded_later:
        return len(url.written)
    digits_end = len(url.head) + math.ceil(4 * end / 3)
    # Escapes and line breaks would put the end elsewhere.
    if not _PLAIN_BASE64.fullmatch(url.written, len(url.head), digits_end):
        return len(url.written)
    return digits_end + bytes(url.written[digits_end:][: -end % 3]).count(b"=")


def _data_url(media_type: str, content: bytes) -> bytes:
    return f"data:{media_type};base64,".encode() + b64encode(content)


def _bytes_of(parts: list[bytes | DataUrl]) -> int:
    urls = (part for part in parts if isinstance(part, DataUrl))
    return sum(URL_OBJECT_BYTES + len(url.written) + len(url.payload) for url in urls)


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
