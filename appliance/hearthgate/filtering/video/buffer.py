"""A video's bytes, which can be looked into before they are let go."""

import re
from collections.abc import AsyncIterator

from hearthgate.content.containers import MAX_UNIT_BYTES, UnitTooLarge
from hearthgate.content.pieces import PIECE_BYTES, Hold


class VideoBuffer:
    def __init__(self, pieces: AsyncIterator[bytes], position: int, hold: Hold, is_part: bool) -> None:
        """`is_part` means that it ends before its file does."""
        self.is_part = is_part
        self._pieces, self._hold = pieces, hold
        self.position = position
        self.held = bytearray()
        self.ended = False

    async def fill(self, size: int) -> None:
        while len(self.held) < size and not self.ended:
            if len(self.held) > MAX_UNIT_BYTES:
                raise UnitTooLarge
            piece = await anext(self._pieces, None)
            self.ended = piece is None
            self.held += piece or b""
            await self._hold(2 * len(self.held))  # the request to a scanner is a copy

    async def view(self, size: int) -> memoryview:
        """Nothing more can be read until it is released."""
        await self.fill(size)
        return memoryview(self.held)[:size]

    async def peek(self, size: int, skip: int = 0) -> bytes:
        await self.fill(skip + size)
        return bytes(memoryview(self.held)[skip : skip + size])

    async def find(self, pattern: re.Pattern[bytes], skip: int = 0) -> int:
        """How far ahead it is, or else the end."""
        while not (found := pattern.search(self.held, skip)) and not self.ended:
            skip = max(skip, len(self.held) - 32)
            await self.fill(len(self.held) + 1)
        return found.start() if found else len(self.held)

    async def flow(self, until: int = 2**63) -> AsyncIterator[bytes]:
        """Let go of the bytes up to a position, as they come."""
        while self.position < until and await self.peek(1):
            piece = await self.peek(min(len(self.held), until - self.position, PIECE_BYTES))
            del self.held[: len(piece)]
            self.position += len(piece)
            yield piece
