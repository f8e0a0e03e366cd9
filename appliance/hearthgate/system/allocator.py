"""Keeping the C library from holding on to freed memory, and Python from looking for garbage too often."""

import ctypes
import gc
import platform
from collections.abc import Callable

# A larger buffer gets pages of its own, which go back to the kernel when it is freed. A smaller one, such as
# a piece of a body, reuses the heap and so costs no page faults. Left alone, glibc raises this to 32 MB.
OWN_PAGES_FROM_BYTES = 2**20
# The holes in the heap are given back each time that what is in use has fallen by this much.
TRIM_AFTER_BYTES = 16 * 2**20
# The requests under way hold more objects than Python's own first threshold, so each would be searched again
# and again. The older generations are searched about as often as by default.
COLLECTOR_THRESHOLDS = (7000, 2, 2)

# These are from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def collect_garbage_less_often() -> None:
    gc.set_threshold(*COLLECTOR_THRESHOLDS)


class Allocator:
    """Makes resident memory follow `in_use` down as well as up. It does nothing without glibc."""

    def __init__(self, in_use: Callable[[], int]) -> None:
        self._in_use = in_use
        self._most_used = 0
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        if self._libc:
            self._libc.mallopt(_M_MMAP_THRESHOLD, OWN_PAGES_FROM_BYTES)
            self._libc.mallopt(_M_TRIM_THRESHOLD, TRIM_AFTER_BYTES)

    def trim(self) -> None:
        """Call this often. It costs nothing unless much has been freed."""
        used = self._in_use()
        self._most_used = max(self._most_used, used)
        if self._libc and self._most_used - used >= TRIM_AFTER_BYTES:
            self._most_used = used
            self._libc.malloc_trim(0)
