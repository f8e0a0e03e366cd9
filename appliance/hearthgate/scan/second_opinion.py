"""Supervising the process that runs the model's second network. `hearthgate_models.second_opinion` says why.

That network takes as much memory as a worker does, and few pictures need it. So the workers share one copy.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from hearthgate.control.messages import Notice, Topic
from hearthgate.scan.process import Subprocess
from hearthgate.scan.protocol import AskSecondOpinion, SecondScore
from hearthgate.scan.shared_network import SharedNetwork
from hearthgate_models.manifest import SecondOpinion

# A Pi should need under a second.
ANSWER_SECONDS = 5.0
CHECK_SECONDS = 60.0
# The status mentions a picture that had no time for a second opinion for this long.
NOTICE_SECONDS = 3600

_CONSEQUENCE = "so more harmless pictures are hidden"


class SecondOpinionProcess(SharedNetwork):
    """Gives the second network's score for a view, or None when the first opinion has to stand."""

    def __init__(self, opinion: SecondOpinion, arguments: Sequence[Path]) -> None:
        super().__init__("The second opinion", ANSWER_SECONDS, CHECK_SECONDS)
        self._arguments = arguments
        self._problem: str | None = None
        self._last_swamped: float | None = None
        width, height = opinion.spec.input.size
        self.input_bytes = width * height * 3

    @property
    def is_available(self) -> bool:
        """Whether it is working, or is starting for the first time and so is worth waiting for."""
        return self._problem is None

    def has_time(self, deadline: float) -> bool:
        """Return whether it is worth asking for an answer by `deadline`, which is on the monotonic clock.

        A deadline that has passed is noted for the status.
        """
        if self.is_available and time.monotonic() >= deadline:
            self._last_swamped = time.monotonic()
            return False
        return self.is_available

    async def score(self, pixels: bytes, deadline: float) -> float | None:
        """Return None if there is no answer by `deadline`."""
        if not self.has_time(deadline):
            return None
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                answer = await self._ask(AskSecondOpinion(), pixels)
        except TimeoutError:
            self._last_swamped = time.monotonic()
            return None
        return answer[0].score if answer and isinstance(answer[0], SecondScore) else None

    def notices(self) -> Iterator[Notice]:
        if self._problem:
            problem = f"The second opinion is not running, {_CONSEQUENCE}."
            fix = (
                "It double-checks pictures before they are hidden. The box will try to start it again. "
                "If this lasts, run `hearthgate model build` on the box; the system log has the cause."
            )
            yield Notice(Topic.SECOND_OPINION, problem, fix)
        elif self._last_swamped and time.monotonic() - self._last_swamped < NOTICE_SECONDS:
            problem = f"The second opinion could not keep up in the last hour, {_CONSEQUENCE} on busy pages."
            yield Notice(Topic.SECOND_OPINION, problem, "Loading such a page again mends it.", is_fault=False)

    async def _start(self) -> Subprocess:
        process = await Subprocess.start("hearthgate.scan.sandboxed.second_opinion", *self._arguments)
        self._problem = None
        return process

    def _report(self, cause: str) -> None:
        self._problem = cause
