"""Following the model that is in use, and reporting on its scanner."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from hearthgate.control.messages import CoralStatus, Notice, ScannerStatus, Topic
from hearthgate.errors import UserError
from hearthgate.scan.coral.compilation import Compilation
from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.pool import WorkerFault
from hearthgate.scan.recent import RecentPictures
from hearthgate.scan.scanner import Scanner
from hearthgate_models.edgetpu.device import AUTO
from hearthgate_models.embedder import NETWORK
from hearthgate_models.errors import ModelError
from hearthgate_models.library import current_model

RETRY_SECONDS = 60
CHECK_WORKERS_SECONDS = 60.0
# The status mentions a replaced worker for this long.
NOTICE_SECONDS = 3600

log = logging.getLogger(__name__)


class ScannerVersion(NamedTuple):
    """All that a scan depends on, beside the picture."""

    model: Path
    custom_categories: bytes
    embedder_written: int | None


class CurrentScanner:
    """Holds a running `Scanner` for the model in use, and swaps it when what it loaded has changed.

    The old scanner serves until the new one runs, so no picture waits for a swap. It then finishes the jobs
    that it has, and stops. So read `scanner` afresh for each job, with no `await` before the job is given.
    """

    def __init__(
        self,
        state_dir: Path,
        workers: int,
        coral_device: str = AUTO,
        custom_categories: Callable[[], bytes] = bytes,
        *,
        offline: bool = False,
    ) -> None:
        self._state_dir = state_dir
        self._workers = workers
        self._coral_device = coral_device
        self._custom_categories = custom_categories
        self._compilation = Compilation(state_dir, offline=offline)
        self.recent = RecentPictures()
        self.version = self._wanted()
        """A hashable value that changes when the model is switched, calibrated or trained."""
        self.scanner, self._coral = self._build(self.version)

    async def __aenter__(self) -> Self:
        await self.scanner.start()
        self._open_coral()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.scanner.stop()
        await self._close_coral()
        await self._compilation.stop()

    def retry_coral(self) -> None:
        self._coral.retry()

    def status(self) -> ScannerStatus:
        coral = self._coral
        figures = CoralStatus(coral.inferences, coral.inference_ms) if coral.is_working else None
        return ScannerStatus(self.scanner.manifest.name, figures, list(self._notices()), coral.state)

    async def follow_model(self) -> None:
        """Swap the scanner if its version is no longer the one that the state folder calls for."""
        old = self.scanner
        try:
            wanted = await asyncio.to_thread(self._wanted)
            if wanted == self.version:
                return
            new, coral = self._build(wanted)
            await new.start()
        except (ModelError, UserError) as error:
            log.error("Keeping the model %s: %s", old.manifest.name, error)
            await asyncio.sleep(RETRY_SECONDS)
            return
        self.scanner = new
        self.version = wanted
        self._coral = coral
        log.info("Now scanning with %s", new.manifest.name)
        try:
            await self._close_coral()
            self._open_coral()
            await old.drain()
        finally:
            await old.stop()

    def _wanted(self) -> ScannerVersion:
        try:
            embedder_written = (self._state_dir / NETWORK.name).stat().st_mtime_ns
        except OSError:
            embedder_written = None
        return ScannerVersion(current_model(self._state_dir), self._custom_categories(), embedder_written)

    def _build(self, version: ScannerVersion) -> tuple[Scanner, Coral]:
        coral = Coral(self._state_dir, version.model, self._coral_device, self._compilation)
        scanner = Scanner(
            version.model,
            self._workers,
            recent=self.recent,
            private=self._state_dir,
            coral=coral,
            check_seconds=CHECK_WORKERS_SECONDS,
            custom_categories=version.custom_categories,
        )
        return scanner, coral

    def _open_coral(self) -> None:
        self._coral_task = asyncio.create_task(self._coral.run(self.scanner.forget_scores))

    async def _close_coral(self) -> None:
        self._coral_task.cancel()
        await asyncio.wait([self._coral_task])

    def _notices(self) -> Iterator[Notice]:
        pool = self.scanner.pool
        if self._coral.notice:
            yield self._coral.notice
        if self.scanner.second_opinion:
            yield from self.scanner.second_opinion.notices()
        if pool.waiting_categories:
            yield waiting_notice(pool.waiting_categories)
        if not pool.running_workers:
            problem = "No scanner is running, so pictures are replaced."
            yield Notice(Topic.SERVICE, problem, "Restart the box.")
        failure = pool.last_failure
        if failure and time.monotonic() - failure.when < NOTICE_SECONDS:
            problem = f"A picture scanner {failure.cause}, and was replaced."
            fix = "If this goes on, check the power supply."
            yield Notice(Topic.SCANNER, problem, fix, is_fault=failure.cause is WorkerFault.WRONG)
        if pool.card_check.model_is_constant:
            problem = "The model gives one answer for every test card, so it may block nothing."
            yield Notice(Topic.MODEL, problem, "Run `hearthgate model use default`.")
        if not pool.is_sandboxed:
            problem = (
                "Picture decoders are not sandboxed, so a hostile picture could steal the certificate's key."
            )
            fix = "Install `libseccomp2` and restart the box, whose kernel must offer seccomp or Landlock."
            yield Notice(Topic.SANDBOX, problem, fix, is_fault=False)


def waiting_notice(names: Sequence[str]) -> Notice:
    problem = f"Learning's network is missing or damaged, so these categories do nothing: {', '.join(names)}."
    return Notice(
        Topic.LEARNING, problem, "Set learning up again on the Learn page. Or run `hearthgate learn setup`."
    )
