"""The scanner for whichever model is in use."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from hearthgate.errors import UserError
from hearthgate.scan.coral.supervisor import Coral, Notice
from hearthgate.scan.pool import WRONG
from hearthgate.scan.recent import RecentPictures
from hearthgate.scan.scanner import Scanner
from hearthgate_models.edgetpu.device import AUTO
from hearthgate_models.errors import ModelError
from hearthgate_models.library import current_model

RETRY_SECONDS = 60
CHECK_WORKERS_SECONDS = 60.0
# How long a replaced worker is mentioned to the parent.
NOTICE_SECONDS = 3600

log = logging.getLogger(__name__)


class CurrentScanner:
    def __init__(
        self, state_dir: Path, workers: int, device: str = AUTO, overlay: Callable[[], bytes] = bytes
    ) -> None:
        self._overlay = overlay
        self._state_dir, self._workers, self._device = state_dir, workers, device
        self.recent = RecentPictures()
        self.scanner, self._coral = self._build(*self._wanted())

    async def __aenter__(self) -> Self:
        await self.scanner.start()
        self._open_coral()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.scanner.stop()
        await self._close_coral()

    def status(self) -> dict[str, object]:
        coral = self._coral
        figures = {"inferences": coral.inferences, "inference_ms": coral.inference_ms}
        return {
            "model": self.scanner.manifest.name,
            "backend": "Edge TPU" if coral.is_working else "CPU",
            "coral": figures if coral.is_working else None,
            "notices": list(self._notices()),
        }

    async def follow_model(self) -> None:
        """Move to a model that was switched, calibrated or trained. The old serves until the new runs."""
        old = self.scanner
        try:
            model, overlay = await asyncio.to_thread(self._wanted)
            if (model, overlay) == (old.model, old.overlay):
                return
            new, coral = self._build(model, overlay)
            await new.start()
        except (ModelError, UserError) as error:
            log.error("Keeping the model %s: %s", old.manifest.name, error)
            await asyncio.sleep(RETRY_SECONDS)
            return
        self.scanner, self._coral = new, coral
        log.info("Now scanning with %s", new.manifest.name)
        try:
            await self._close_coral()
            self._open_coral()
            await old.drain()
        finally:
            await old.stop()

    def _wanted(self) -> tuple[Path, bytes]:
        return current_model(self._state_dir), self._overlay()

    def _build(self, model: Path, overlay: bytes) -> tuple[Scanner, Coral]:
        coral = Coral(self._state_dir, model, self._device)
        scanner = Scanner(
            model,
            self._workers,
            recent=self.recent,
            private=self._state_dir,
            coral=coral,
            check_seconds=CHECK_WORKERS_SECONDS,
            overlay=overlay,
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
        if not pool.running_workers:
            yield "service", "No scanner is running, so pictures are replaced.", "Restart the box.", True
        if (failure := pool.last_failure) and time.monotonic() - failure.when < NOTICE_SECONDS:
            problem = f"A picture scanner {failure.cause}, and was replaced."
            yield "scanner", problem, "If this goes on, check the power supply.", failure.cause == WRONG
        if pool.card_check.model_is_constant:
            problem = "The model gives one answer for every test card, so it may block nothing."
            yield "model", problem, "Run `hearthgate model use default`.", True
        if not pool.is_confined:
            problem = "This kernel has no Landlock, so picture decoders could read the certificate's key."
            yield "confinement", problem, "Use a kernel with `landlock` in its `lsm=` list.", False
