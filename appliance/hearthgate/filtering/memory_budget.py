"""A cap on the bytes that are held back for scanning, in all and for each device."""

import asyncio
from collections import Counter

from hearthgate.content.pieces import Hold

MAX_HELD_BYTES = 256 * 2**20
MAX_HELD_BYTES_PER_DEVICE = 128 * 2**20
# A page of large photos should queue, not fail.
WAIT_SECONDS = 10.0


class BudgetError(Exception):
    pass


class MemoryBudget:
    def __init__(
        self, total: int = MAX_HELD_BYTES, each: int = MAX_HELD_BYTES_PER_DEVICE, wait: float = WAIT_SECONDS
    ) -> None:
        self._free, self.each, self._wait = total, each, wait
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
        # Nobody takes the last of it but a device that holds little, so two floods cannot starve a third.
        after = self._held[device_id] + size
        return after <= self.each and size + after // 4 <= self._free


class Lease:
    """One response's share."""

    def __init__(self, budget: MemoryBudget, device_id: int) -> None:
        self._budget, self._device_id = budget, device_id
        self.size = self._wanted = 0
        self._released = False

    def part(self) -> Hold:
        """For one buffer. Each has a limit of its own, so together they take at most the device's share."""
        held = 0

        async def hold(size: int) -> None:
            nonlocal held
            self._wanted += size - held
            held = size
            await self.resize(min(self._wanted, self._budget.each))

        return hold

    async def resize(self, size: int) -> None:
        change = size - self.size
        if change > 0:
            await self._budget.take(self._device_id, change)
        elif change < 0:
            self._budget.give_back(self._device_id, -change)
        self.size += change
        if self._released:  # a task has outlived its response
            self.release()

    def release(self) -> None:
        self._released = True
        if self.size:
            self._budget.give_back(self._device_id, self.size)
            self.size = 0
