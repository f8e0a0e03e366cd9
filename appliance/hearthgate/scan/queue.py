"""Sharing the workers between devices."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class FairQueue(Generic[T]):
    """A queue that serves its owners in turn, so that one device's flood cannot starve another."""

    def __init__(self) -> None:
        # Each owner has a line of its own. The dictionary's order is the order of their turns.
        self._foreground: dict[int, deque[T]] = {}
        self._background: dict[int, deque[T]] = {}
        self._arrivals: list[asyncio.Future[None]] = []

    def __bool__(self) -> bool:
        return bool(self._foreground or self._background)

    def __iter__(self) -> Iterator[T]:
        return chain(*self._foreground.values(), *self._background.values())

    def put(self, owner: int, item: T, *, background: bool = False) -> None:
        """Add an item. A background item waits until there is no other kind."""
        lines = self._background if background else self._foreground
        lines.setdefault(owner, deque()).append(item)
        # The latest to wait is woken first, because the processor's caches still hold its worker's network.
        for arrival in reversed(self._arrivals):
            if not arrival.done():
                arrival.set_result(None)

    async def get(self) -> T:
        while not self:
            with self._next_arrival() as arrival:
                await arrival
        return self._take()

    async def get_foreground_before(self, other: asyncio.Future[Any]) -> T | None:
        """Return the next item that is not in the background, or None as soon as `other` is done."""
        while not (self._foreground or other.done()):
            with self._next_arrival() as arrival:
                await asyncio.wait([arrival, other], return_when=asyncio.FIRST_COMPLETED)
        return None if other.done() else self._take()

    @contextmanager
    def _next_arrival(self) -> Iterator[asyncio.Future[None]]:
        arrival = asyncio.get_running_loop().create_future()
        self._arrivals.append(arrival)
        try:
            yield arrival
        finally:
            self._arrivals.remove(arrival)

    def _take(self) -> T:
        lines = self._foreground or self._background
        owner = next(iter(lines))
        line = lines.pop(owner)
        item = line.popleft()
        if line:
            lines[owner] = line
        return item
