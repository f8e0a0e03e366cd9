"""A cap on the bytes that are held back for scanning, in all and for each device."""

import asyncio
from collections import Counter

MAX_HELD_BYTES = 256 * 2**20
MAX_HELD_BYTES_PER_DEVICE = 128 * 2**20
# A page of large photos should queue, not fail.
WAIT_SECONDS = 10.0


class BudgetError(Exception):
    pass


class Budget:
    def __init__(
        self, total: int = MAX_HELD_BYTES, each: int = MAX_HELD_BYTES_PER_DEVICE, wait: float = WAIT_SECONDS
    ) -> None:
        self._free, self._each, self._wait = total, each, wait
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
        return after <= self._each and size + after // 4 <= self._free


class Lease:
    """One response's share."""

    def __init__(self, budget: Budget, device_id: int) -> None:
        self._budget, self._device_id, self.size = budget, device_id, 0

    async def resize(self, size: int) -> None:
        if size > self.size:
            await self._budget.take(self._device_id, size - self.size)
        elif size < self.size:
            self._budget.give_back(self._device_id, self.size - size)
        self.size = size

    def release(self) -> None:
        if self.size:
            self._budget.give_back(self._device_id, self.size)
            self.size = 0
