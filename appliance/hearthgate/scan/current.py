"""The scanner for whichever model is in use."""

import asyncio
import logging
from pathlib import Path
from typing import Self

from hearthgate.errors import UserError
from hearthgate.scan.recent import RecentPictures
from hearthgate.scan.scanner import Scanner
from hearthgate_models.errors import ModelError
from hearthgate_models.library import current_model

RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class CurrentScanner:
    def __init__(self, state_dir: Path, workers: int) -> None:
        self._state_dir, self._workers = state_dir, workers
        self.recent = RecentPictures()
        self.scanner = Scanner(current_model(state_dir), workers, recent=self.recent)

    async def __aenter__(self) -> Self:
        await self.scanner.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.scanner.stop()

    def status(self) -> dict[str, object]:
        notices = [("model", "The model runs on the CPU.", "That works; a Coral would be faster.", False)]
        if not self.scanner.running_workers:
            notices.append(
                ("service", "No scanner is running, so pictures are replaced.", "Restart the box.", True)
            )
        return {"model": self.scanner.manifest.name, "backend": "CPU", "notices": notices}

    async def follow_model(self) -> None:
        """Move to a model that was switched or calibrated. The old one serves until the new one runs."""
        old = self.scanner
        try:
            model = await asyncio.to_thread(current_model, self._state_dir)
            if model == old.model:
                return
            new = Scanner(model, self._workers, recent=self.recent)
            await new.start()
        except (ModelError, UserError) as error:
            log.error("Keeping the model %s: %s", old.manifest.name, error)
            await asyncio.sleep(RETRY_SECONDS)
            return
        self.scanner = new
        log.info("Now scanning with %s", new.manifest.name)
        try:
            await old.drain()
        finally:
            await old.stop()
