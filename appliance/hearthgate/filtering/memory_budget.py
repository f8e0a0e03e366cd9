"""A cap on the bytes that are held back for scanning, in all and for each device."""

import asyncio
from collections import Counter

from hearthgate.content.pieces import Hold

MAX_HELD_BYTES = 256 * 2**20
MAX_HELD_BYTES_PER_DEVICE = 128 * 2**20
# A page of large photos should queue, not fail, so a response waits this long for room.
WAIT_SECONDS = 10.0


class BudgetError(Exception):
    """No room came free in time."""


class MemoryBudget:
    """Counts the bytes that each device's responses hold, and makes them wait when there is no room."""

    def __init__(
        self,
        total: int = MAX_HELD_BYTES,
        per_device: int = MAX_HELD_BYTES_PER_DEVICE,
        wait: float = WAIT_SECONDS,
    ) -> None:
        self.per_device = per_device
        self._free = total
        self._wait = wait
        self._held: Counter[int] = Counter()
        self._freed = asyncio.Event()

    async def take(self, device_id: int, size: int) -> None:
        if not self._has_room(device_id, size):
            try:
                async with asyncio.timeout(self._wait):
                    while not self._has_room(device_id, size):
                        self._freed.clear()
                        await self._freed.wait()
            except TimeoutError:
                raise BudgetError("too many large pictures at once") from None
        self._free -= size
        self._held[device_id] += size

    def give_back(self, device_id: int, size: int) -> None:
        self._free += size
        self._held[device_id] -= size
        self._freed.set()

    def _has_room(self, device_id: int, size: int) -> bool:
        # A device must leave free a quarter of what it holds, so that two floods cannot starve the others.
        would_hold = self._held[device_id] + size
        return would_hold <= self.per_device and size + would_hold // 4 <= self._free


class Lease:
    """What one response holds of the budget, over all its buffers."""

    def __init__(self, budget: MemoryBudget, device_id: int) -> None:
        self._budget = budget
        self._device_id = device_id
        self.size = 0
        self._wanted = 0
        self._released = False

    def part(self) -> Hold:
        """Return the function by which one buffer reports its size, and waits for room.

        Each buffer has a limit of its own. So together they are charged no more than the device's share,
        and a single response can always go on.
        """
        held = 0

        async def hold(size: int) -> None:
            nonlocal held
            self._wanted += size - held
            held = size
            await self.resize(min(self._wanted, self._budget.per_device))

        return hold

    async def resize(self, size: int) -> None:
        change = size - self.size
        if change > 0:
            await self._budget.take(self._device_id, change)
        elif change < 0:
            self._budget.give_back(self._device_id, -change)
        self.size += change
        # A task that has outlived its response must not keep what it has just taken.
        if self._released:
            self.release()

    def release(self) -> None:
        self._released = True
        if self.size:
            self._budget.give_back(self._device_id, self.size)
            self.size = 0
