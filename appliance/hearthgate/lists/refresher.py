"""Keeping lists fresh from a running service, in a process of its own so that no query waits."""

import asyncio
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from hearthgate.store.database import open_settings
from hearthgate.store.household.lists import RETRY_SECONDS, all_subscriptions, is_remote

CHECK_SECONDS = 5
_HEARTHGATE = ("nice", sys.executable, "-P", "-m", "hearthgate")


class Refresher:
    def __init__(self, state_dir: Path, offline: bool) -> None:
        self._state_dir, self._offline = state_dir, offline

    async def refresh_due(self) -> None:
        if due := await asyncio.to_thread(self._due):
            process = await asyncio.create_subprocess_exec(
                *_HEARTHGATE, "--state-dir", self._state_dir, "list", "update", *due, stdout=sys.stderr
            )
            try:
                await process.wait()
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
            if await asyncio.to_thread(self._due) == due:  # it could not even record its failure
                await asyncio.sleep(RETRY_SECONDS)
        await asyncio.sleep(CHECK_SECONDS)

    def _due(self) -> list[str]:
        with closing(open_settings(self._state_dir)) as db:
            due = [each for each in all_subscriptions(db) if each.is_due(time.time())]
        return [str(each.id) for each in due if not (self._offline and is_remote(each.source))]
