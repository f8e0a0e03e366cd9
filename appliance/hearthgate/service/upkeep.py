"""Background tasks that end with the service."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

from hearthgate.checks.runner import SelfCheck
from hearthgate.control.messages import CheckResult
from hearthgate.errors import UserError

# A change of settings is in force within a second, so the store is polled four times in one.
POLL_SECONDS = 0.25
HOUSEKEEPING_SECONDS = 1.0

log = logging.getLogger(__name__)


class Upkeep(AsyncExitStack):
    """An exit stack that also runs tasks. On the way out it stops everything, in reverse order."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.push_async_callback(asyncio.wait, [task])
        self.callback(task.cancel)

    def save_every(self, seconds: float, save: Callable[[], Awaitable[None]]) -> None:
        """Save periodically, and once more on the way out."""
        self.push_async_callback(save)
        self.every(seconds, save)

    def every(self, seconds: float, work: Callable[[], object]) -> None:
        """Repeat some work, with this pause between one run's end and the next one's start."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    result = work()
                    if inspect.isawaitable(result):
                        await result
                except* UserError as errors:
                    log.warning("Upkeep failed and will be tried again: %s", errors.exceptions[0])
                except* Exception:
                    log.exception("Upkeep failed and will be tried again")

        self.spawn(repeat())

    def start_checks(self, *checks: SelfCheck) -> Callable[[], list[CheckResult]]:
        """Keep some checks running, and return a function that gives their latest results."""
        for check in checks:
            self.spawn(check.run_forever())
        return lambda: [result for check in checks if (result := check.result())]
