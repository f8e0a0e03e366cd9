"""Slowing down guesses at the password and the set-up code."""

import math
import time
from collections.abc import Callable

from cachetools import TTLCache

from hearthgate.errors import TooOften

FREE_GUESSES = 5
MAX_WAIT_SECONDS = 900
# An intruder can change address at will, so all of them together are slowed too, but less: that wait
# falls on the parent as well.
FREE_GUESSES_IN_ALL = 20
MAX_WAIT_IN_ALL_SECONDS = 20
FORGET_SECONDS = 3600
_EVERYONE = ""


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures: TTLCache[str, tuple[int, float]] = TTLCache(4096, FORGET_SECONDS, clock)

    def attempt(self, caller: str, is_right: Callable[[], bool]) -> bool:
        wait = max(
            self._wait(caller, FREE_GUESSES, MAX_WAIT_SECONDS),
            self._wait(_EVERYONE, FREE_GUESSES_IN_ALL, MAX_WAIT_IN_ALL_SECONDS),
        )
        if wait > 0:
            raise TooOften(f"Too many wrong tries. Wait {math.ceil(wait)} seconds.")
        if is_right():
            self._failures.pop(caller, None)
            return True
        for key in (caller, _EVERYONE):
            self._failures[key] = self._failures.get(key, (0, 0))[0] + 1, self._clock()
        return False

    def _wait(self, key: str, free: int, longest: int) -> float:
        count, latest = self._failures.get(key, (0, 0))
        return latest + min(longest, 10 << min(count - free, 10)) - self._clock() if count >= free else 0
