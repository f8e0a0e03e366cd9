"""Telling the C library when to give freed memory back, and Python how often to look for garbage."""

import ctypes
import gc
import platform
from collections.abc import Callable

# A larger buffer gets pages of its own, which go back to the kernel when it is freed. A smaller one, such as
# a piece of a body, reuses the heap and so costs no page faults. Left alone, glibc raises this to 32 MB.
OWN_PAGES_FROM_BYTES = 2**20
# The holes in the heap are given back each time that what is in use has fallen by this much.
TRIM_AFTER_BYTES = 16 * 2**20
# Smaller ones are given back this often.
TRIM_SECONDS = 10.0
# A worker's limits are the highest to which glibc would raise them by itself.
WORKER_OWN_PAGES_FROM_BYTES = 32 * 2**20
WORKER_KEPT_BYTES = 64 * 2**20
# The requests under way hold more objects than Python's own first threshold, so each would be searched again
# and again. The older generations are searched about as often as by default.
COLLECTOR_THRESHOLDS = (7000, 2, 2)

# These are from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def collect_garbage_less_often() -> None:
    gc.set_threshold(*COLLECTOR_THRESHOLDS)


def limit_freed_memory() -> None:
    """Keep a service from holding on to what it has freed. Call it before any thread starts.

    Each thread would otherwise get a heap of its own, whose end `release_freed_memory` cannot give back.
    """
    _set_limits(OWN_PAGES_FROM_BYTES, TRIM_AFTER_BYTES)
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


class Allocator:
    """Makes resident memory follow `in_use` down as well as up. It does nothing without glibc."""

    def __init__(self, in_use: Callable[[], int]) -> None:
        self._in_use = in_use
        self._most_used = 0

    def trim(self) -> None:
        """Call this often. It costs nothing unless much has been freed."""
        used = self._in_use()
        self._most_used = max(self._most_used, used)
        if self._most_used - used >= TRIM_AFTER_BYTES:
            self._most_used = used
            release_freed_memory()


def keep_freed_memory() -> None:
    """Let a worker decode each picture into the pages of the last, until it calls `release_freed_memory`.

    Fresh pages must be faulted in and cleared, which can cost more than half as much again as decoding.
    """
    _set_limits(WORKER_OWN_PAGES_FROM_BYTES, WORKER_KEPT_BYTES)


def release_freed_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)


def _set_limits(own_pages_from_bytes: int, kept_bytes: int) -> None:
    if _glibc:
        _glibc.mallopt(_M_MMAP_THRESHOLD, own_pages_from_bytes)
        _glibc.mallopt(_M_TRIM_THRESHOLD, kept_bytes)
