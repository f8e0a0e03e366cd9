"""Slowing down guesses at the password and the set-up code."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from cachetools import TTLCache

from hearthgate.errors import TooOften

FREE_GUESSES = 5
FIRST_WAIT_SECONDS = 10
MAX_WAIT_SECONDS = 900
# An intruder can change address at will, so the guesses of all callers together are limited too. That wait
# is kept short, because it falls on the parent as well.
FREE_GUESSES_IN_ALL = 20
MAX_WAIT_IN_ALL_SECONDS = 20
FORGET_SECONDS = 3600
MAX_CALLERS = 4096

# This many doublings pass the longest wait, so no larger power is worked out.
_MAX_DOUBLINGS = 10
_EVERYONE = ""


class _WrongGuesses(NamedTuple):
    """How many wrong guesses a caller has made, and when the latest was."""

    number: int = 0
    latest: float = 0


class Throttle:
    """Makes a caller wait after a few wrong guesses, and doubles the wait with each further one."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._wrong: TTLCache[str, _WrongGuesses] = TTLCache(MAX_CALLERS, FORGET_SECONDS, clock)

    def attempt(self, caller: str, is_right: Callable[[], bool]) -> bool:
        """Check one guess. Raises `TooOften`, without checking the guess, if the caller has yet to wait."""
        wait = max(
            self._seconds_to_wait(caller, FREE_GUESSES, MAX_WAIT_SECONDS),
            self._seconds_to_wait(_EVERYONE, FREE_GUESSES_IN_ALL, MAX_WAIT_IN_ALL_SECONDS),
        )
        if wait > 0:
            raise TooOften(f"Too many wrong tries. Wait {math.ceil(wait)} seconds.")
        if is_right():
            self._wrong.pop(caller, None)
            return True
        for key in (caller, _EVERYONE):
            earlier = self._wrong.get(key, _WrongGuesses())
            self._wrong[key] = _WrongGuesses(earlier.number + 1, self._clock())
        return False

    def _seconds_to_wait(self, key: str, free_guesses: int, max_wait: int) -> float:
        wrong = self._wrong.get(key, _WrongGuesses())
        if wrong.number < free_guesses:
            return 0
        doublings = min(wrong.number - free_guesses, _MAX_DOUBLINGS)
        wait: int = min(max_wait, FIRST_WAIT_SECONDS * 2**doublings)
        return wrong.latest + wait - self._clock()
