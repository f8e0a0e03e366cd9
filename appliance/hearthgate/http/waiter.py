"""Waiting for the next thing to happen on a connection, with a timeout that is cheap to set again."""

import asyncio
from math import inf


class Waiter:
    """One task waits here at a time, until it is woken or its time is up.

    `asyncio.timeout` would make a timer for every wait, which costs as much as a small read. Here one timer
    serves many waits, and moves on if it rings early.
    """

    __slots__ = ("_deadline", "_future", "_loop", "_timer", "_timer_due")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._future: asyncio.Future[None] | None = None
        self._deadline = inf
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = inf

    @property
    def is_waiting(self) -> bool:
        return self._future is not None and not self._future.done()

    def wait(self, timeout: float | None) -> asyncio.Future[None]:
        """Return what to await. That raises `TimeoutError` if no `wake` comes in time."""
        self._future = self._loop.create_future()
        self._deadline = inf if timeout is None else self._loop.time() + timeout
        if self._deadline < self._timer_due:
            self._set_timer()
        return self._future

    def wake(self) -> None:
        if self._future and not self._future.done():
            self._future.set_result(None)

    def stop_timer(self) -> None:
        """Call this when done, or the event loop keeps the timer until it rings."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._timer_due = inf

    def _set_timer(self) -> None:
        self.stop_timer()
        self._timer_due = self._deadline
        self._timer = self._loop.call_at(self._deadline, self._ring)

    def _ring(self) -> None:
        is_late = self._deadline <= self._timer_due
        self.stop_timer()
        if self._future and not self._future.done():
            if is_late:
                self._future.set_exception(TimeoutError())
            elif self._deadline < inf:
                self._set_timer()
