"""Keeping the embeddings that are worth learning from, in batches that spare the card."""

import asyncio
import sqlite3
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hearthgate.store.learning.embeddings import StoredEmbedding, save_embeddings
from hearthgate.store.live import LiveHousehold

# Of each batch. Past these, pictures are judged as ever, but not kept.
MAX_FLAGGED, MAX_ORDINARY, MAX_ORDINARY_A_SITE = 400, 60, 15


class EmbeddingBuffer:
    def __init__(self, state_dir: Path, household: LiveHousehold) -> None:
        self._state_dir, self._household = state_dir, household
        self._unsaved: dict[str, StoredEmbedding] = {}
        self._ordinary: Counter[str] = Counter()
        self._saving = asyncio.Lock()

    def has_room_for_ordinary(self, site: str) -> bool:
        return self._ordinary[site] < MAX_ORDINARY_A_SITE and self._ordinary.total() < MAX_ORDINARY

    def keep(self, kept: StoredEmbedding, is_flagged: bool) -> None:
        if kept.picture in self._unsaved:
            return
        if not is_flagged:
            self._ordinary[kept.site] += 1
        elif len(self._unsaved) - self._ordinary.total() >= MAX_FLAGGED:
            return
        self._unsaved[kept.picture] = kept

    def forget(self) -> None:
        self._unsaved, self._ordinary = {}, Counter()

    async def save(self) -> None:
        async with self._saving:
            kept_seconds = self._household.policy.settings["retention-days"] * 86400
            batch = [each for each in self._unsaved.values() if time.time() - each.time < kept_seconds]
            self.forget()
            with suppress(sqlite3.Error, OSError):  # the activity log reports what ails its file
                await asyncio.to_thread(save_embeddings, self._state_dir, batch, kept_seconds)
