"""A queue that serves its owners in turn, so that one device's flood cannot starve another."""

import asyncio
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class FairQueue(Generic[T]):
    def __init__(self) -> None:
        self._tiers: tuple[dict[int, deque[T]], ...] = {}, {}
        self._waiting = asyncio.Semaphore(0)

    def put(self, owner: int, item: T, *, background: bool = False) -> None:
        """Background items wait until there is nothing else."""
        self._tiers[background].setdefault(owner, deque()).append(item)
        self._waiting.release()

    async def get(self) -> T:
        await self._waiting.acquire()
        lines = next(filter(None, self._tiers))
        owner = next(iter(lines))
        line = lines.pop(owner)
        item = line.popleft()
        if line:
            lines[owner] = line
        return item
