"""A cache that the devices share, in which a flood from one cannot push out what another has."""

import time
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

V = TypeVar("V")


class _Entry(NamedTuple, Generic[V]):
    value: V
    expires: float


class FairCache(Generic[V]):
    """Holds `limit` values at most, each for `seconds`. Past that, whoever has most loses their oldest."""

    def __init__(self, limit: int, seconds: float) -> None:
        self._limit = limit
        self._seconds = seconds
        # Each owner's entries are in order of age. An owner who has none is left out.
        self._by_owner: dict[int, dict[str, _Entry[V]]] = {}

    def put(self, owner: int, key: str, value: V) -> None:
        entries = self._by_owner.setdefault(owner, {})
        entries.pop(key, None)
        entries[key] = _Entry(value, time.monotonic() + self._seconds)
        if sum(map(len, self._by_owner.values())) > self._limit:
            self._drop_oldest(max(self._by_owner, key=lambda other: len(self._by_owner[other])))

    def get(self, owner: int, key: str) -> V | None:
        entry = self._by_owner.get(owner, {}).get(key)
        return entry.value if entry and time.monotonic() < entry.expires else None

    def find(self, key: str) -> Iterator[V]:
        """Yield each owner's value for a key."""
        return (value for owner in self._by_owner if (value := self.get(owner, key)) is not None)

    def items(self) -> list[tuple[str, V]]:
        self.expire()
        return [(key, entry.value) for entries in self._by_owner.values() for key, entry in entries.items()]

    def expire(self) -> None:
        now = time.monotonic()
        for owner, entries in list(self._by_owner.items()):
            while entries and next(iter(entries.values())).expires <= now:
                self._drop_oldest(owner)

    def remove(self, owner: int, key: str) -> None:
        entries = self._by_owner[owner]
        del entries[key]
        if not entries:
            del self._by_owner[owner]

    def clear(self) -> None:
        self._by_owner.clear()

    def _drop_oldest(self, owner: int) -> None:
        self.remove(owner, next(iter(self._by_owner[owner])))
