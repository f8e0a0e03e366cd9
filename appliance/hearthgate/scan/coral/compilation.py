"""Having the model compiled when a Coral needs it: one job at a time, and ever more rarely if it fails."""

import asyncio
import logging
import math
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from hearthgate.control.messages import CoralStage, CoralState
from hearthgate_models.edgetpu.obstacles import Obstacle

FIRST_RETRY_SECONDS = 60.0
RETRY_GROWTH = 4
LONGEST_RETRY_SECONDS = 86400.0
# This covers a slow download as well as the compiler's own limit.
JOB_SECONDS = 3600.0

_CHECKING = CoralState(CoralStage.CHECKING)

log = logging.getLogger(__name__)


class Compilation:
    """Runs `job` for the network that is wanted. It outlives a scanner, so a training does not restart it."""

    def __init__(self, state_dir: Path, *, offline: bool = False) -> None:
        self._state_dir = state_dir
        self._options = ["--offline"] if offline else []
        self._task: asyncio.Task[None] | None = None
        self._network = ""
        self._state = _CHECKING
        self._began = 0.0
        self._due = 0.0
        self._wait = FIRST_RETRY_SECONDS

    @property
    def state(self) -> CoralState:
        now = time.monotonic()
        if self._state.stage is not CoralStage.NOT_COMPILED:
            return replace(self._state, seconds=int(now - self._began))
        return replace(self._state, seconds=None if self._due == math.inf else max(0, int(self._due - now)))

    async def want(self, model: Path, network: str) -> None:
        """Start a job for the model, whose network has this hash, unless one runs or it is too soon."""
        if network != self._network:
            await self.stop()
            self._network = network
        if not self._is_running() and time.monotonic() >= self._due:
            self._state = _CHECKING
            self._began = time.monotonic()
            self._task = asyncio.create_task(self._compile(model))

    def forget_failures(self) -> None:
        """Let the next `want` start a job at once."""
        self._due = 0.0
        self._wait = FIRST_RETRY_SECONDS
        if not self._is_running():
            self._state = _CHECKING

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._task = None
        self.forget_failures()

    def _is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    async def _compile(self, model: Path) -> None:
        try:
            async with asyncio.timeout(JOB_SECONDS):
                result = await self._run_job(model)
        except TimeoutError:
            result = CoralState(CoralStage.NOT_COMPILED, Obstacle.TOO_SLOW)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            result = CoralState(CoralStage.NOT_COMPILED, Obstacle.COMPILER, str(error))
        self._state = result
        # The compiler would say the same of an unsuitable model every time.
        self._due = math.inf if result.obstacle is Obstacle.UNSUITABLE else time.monotonic() + self._wait
        self._wait = min(RETRY_GROWTH * self._wait, LONGEST_RETRY_SECONDS)
        if result.obstacle:
            log.warning("The model was not compiled for the Coral: %s. %s", result.obstacle, result.error)

    async def _run_job(self, model: Path) -> CoralState:
        """Follow the job's stages, and return its last."""
        command = [sys.executable, "-P", "-m", "hearthgate.scan.coral.job", self._state_dir, model]
        process = await asyncio.create_subprocess_exec(
            *map(str, command), *self._options, stdout=asyncio.subprocess.PIPE
        )
        assert process.stdout
        try:
            async for line in process.stdout:
                state = msgspec.json.decode(line, type=CoralState)
                if state.stage in (CoralStage.NOT_COMPILED, CoralStage.STARTING):
                    return state
                self._state = state
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        return CoralState(CoralStage.NOT_COMPILED, Obstacle.COMPILER, "the job ended without a result")
