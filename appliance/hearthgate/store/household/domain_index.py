"""A list of domains on disk: sorted 64-bit hashes, searched in place, so opening one costs nothing.

The chance that a name is wrongly taken for one of five million is about 1 in 10^12.
"""

import mmap
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from xxhash import xxh3_64_intdigest

# Exceptions have this bit set, so they sort last and a list without any pays nothing for them.
_EXCEPTION = 1 << 63
_HASH = _EXCEPTION - 1


def index_entry(domain: str, is_exception: bool) -> int:
    return xxh3_64_intdigest(domain.encode()) & _HASH | _EXCEPTION * is_exception


class DomainIndex:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            entries = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("Q")
        listed = bisect_left(entries, _EXCEPTION)
        self._listed, self._last = entries[:listed], listed - 1
        self._excepted = frozenset(entries[listed:])

    def covers(self, domains: Sequence[str]) -> bool:
        listed = self._listed
        for domain in domains[-2::-1]:  # lists mostly name whole sites, and never a top-level domain
            wanted = xxh3_64_intdigest(domain.encode()) & _HASH
            if listed[bisect_left(listed, wanted, 0, self._last)] == wanted:
                excepted = self._excepted
                return not excepted or excepted.isdisjoint(index_entry(each, True) for each in domains)
        return False
