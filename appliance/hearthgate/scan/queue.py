"""Sharing the workers between devices."""

import asyncio
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class FairQueue(Generic[T]):
    """A queue that serves its owners in turn, so that one device's flood cannot starve another."""

    def __init__(self) -> None:
        # Each owner has a line of its own. The dictionary's order is the order of their turns.
        self._foreground: dict[int, deque[T]] = {}
        self._background: dict[int, deque[T]] = {}
        self._waiting = asyncio.Semaphore(0)

    def put(self, owner: int, item: T, *, background: bool = False) -> None:
        """Add an item. A background item waits until there is no other kind."""
        lines = self._background if background else self._foreground
        lines.setdefault(owner, deque()).append(item)
        self._waiting.release()

    async def get(self) -> T:
        await self._waiting.acquire()
        lines = self._foreground or self._background
        owner = next(iter(lines))
        line = lines.pop(owner)
        item = line.popleft()
        if line:
            lines[owner] = line
        return item
