"""A queue that serves its owners in turn, so that one device's flood cannot starve another."""

import asyncio
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class FairQueue(Generic[T]):
    def __init__(self) -> None:
        self._lines: dict[int, deque[T]] = {}
        self._waiting = asyncio.Semaphore(0)

    def put(self, owner: int, item: T) -> None:
        self._lines.setdefault(owner, deque()).append(item)
        self._waiting.release()

    async def get(self) -> T:
        await self._waiting.acquire()
        owner = next(iter(self._lines))
        line = self._lines.pop(owner)
        item = line.popleft()
        if line:
            self._lines[owner] = line
        return item
