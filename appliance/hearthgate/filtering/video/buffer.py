"""A video's bytes, which can be looked into before they are released."""

import asyncio
import re
import time
from collections.abc import AsyncIterator

from hearthgate.content.containers import MAX_UNIT_BYTES, UnitTooLarge
from hearthgate.content.pieces import PIECE_BYTES, Hold

END_OF_FILE = 2**63
"""A position that is past the end of any file."""
# A walk over bytes that have already arrived waits for nothing, so it gives way to other tasks this often.
TURN_SECONDS = 0.01
# No signature that is searched for is longer than this.
_MAX_MATCH_BYTES = 32


class VideoBuffer:
    """One response's body, read ahead only as far as someone looks.

    Bytes leave through `flow` alone, unchanged and in order. Every method that reads ahead raises
    `UnitTooLarge` rather than hold much more than `MAX_UNIT_BYTES`.
    """

    def __init__(self, pieces: AsyncIterator[bytes], position: int, hold: Hold, is_part: bool) -> None:
        self.is_part = is_part
        """The body is a range that ends before its file does."""
        self.position = position
        """Where in the file the held bytes start."""
        self.held = bytearray()
        self.ended = False
        """The last piece has been read, though it may still be held."""
        self._pieces = pieces
        self._hold = hold
        self._turn_ends = time.monotonic() + TURN_SECONDS

    async def fill(self, size: int) -> None:
        """Read until `size` bytes are held, or the body ends."""
        if time.monotonic() >= self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + TURN_SECONDS
        while len(self.held) < size and not self.ended:
            if len(self.held) > MAX_UNIT_BYTES:
                raise UnitTooLarge
            piece = await anext(self._pieces, None)
            if piece is None:
                self.ended = True
            else:
                self.held += piece
            await self._hold(2 * len(self.held))  # the request to a scanner is a copy

    async def view(self, size: int, skip: int = 0) -> memoryview:
        """Like `peek`, without a copy. The buffer cannot read or flow until the view is released."""
        await self.fill(skip + size)
        return memoryview(self.held)[skip : skip + size]

    async def peek(self, size: int, skip: int = 0) -> bytes:
        """The `size` bytes that follow the next `skip`, or fewer at the end of the body."""
        await self.fill(skip + size)
        return bytes(memoryview(self.held)[skip : skip + size])

    async def find(self, pattern: re.Pattern[bytes], skip: int = 0) -> int:
        """How far ahead the next match starts. With no match, how far ahead the body ends."""
        while True:
            if found := pattern.search(self.held, skip):
                return found.start()
            if self.ended:
                return len(self.held)
            skip = max(skip, len(self.held) - _MAX_MATCH_BYTES)
            await self.fill(len(self.held) + 1)

    async def flow(self, until: int = END_OF_FILE) -> AsyncIterator[bytes]:
        """Release the bytes up to a position in the file, as they arrive."""
        while self.position < until and await self.peek(1):
            piece = await self.peek(min(len(self.held), until - self.position, PIECE_BYTES))
            del self.held[: len(piece)]
            self.position += len(piece)
            yield piece
