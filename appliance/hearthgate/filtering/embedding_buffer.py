"""Gathering the embeddings that are worth learning from."""

import asyncio
import sqlite3
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hearthgate.filtering.site_evidence import SiteEvidence
from hearthgate.policy.scans import Scan, Scored
from hearthgate.scan.recent import picture_id
from hearthgate.store.learning.embeddings import StoredEmbedding, save_embeddings
from hearthgate.store.live import LiveHousehold

# These limit one batch. Past them, pictures are judged as ever, but their embeddings are dropped.
MAX_FLAGGED = 400
MAX_ORDINARY = 60
MAX_ORDINARY_PER_SITE = 15


class ScannedPicture(NamedTuple):
    """A picture as the model saw it, before any custom category."""

    digest: bytes
    scan: Scan
    embedding: bytes | None = None
    """Only a picture that has just been scored has one."""
    embedding_version: str = ""


class EmbeddingBuffer:
    """Holds embeddings in memory and stores them in batches, which spares the SD card.

    It takes every *flagged* picture, which is one that some zone would block. It takes an *ordinary*
    picture only from a site whose words are clearly clean or clearly adult, since those words label it.
    """

    def __init__(self, state_dir: Path, household: LiveHousehold, sites: SiteEvidence) -> None:
        self._state_dir = state_dir
        self._household = household
        self._sites = sites
        self._unsaved: dict[str, StoredEmbedding] = {}
        self._ordinary_by_site: Counter[str] = Counter()
        self._saving = asyncio.Lock()

    async def wants_ordinary(self, site: str) -> bool:
        """Whether a picture on this site would be taken even if every zone passed it."""
        counts = self._ordinary_by_site
        has_room = counts[site] < MAX_ORDINARY_PER_SITE and counts.total() < MAX_ORDINARY
        return has_room and await self._sites.text_rating(site) is not None

    async def offer(self, picture: ScannedPicture, site: str, *, is_flagged: bool) -> None:
        """Take a scored picture's embedding, if it is wanted and there is room."""
        scan = picture.scan
        assert isinstance(scan, Scored) and picture.embedding
        if not (is_flagged or await self.wants_ordinary(site)):
            return
        stored = StoredEmbedding(
            picture=picture_id(picture.digest),
            model=picture.embedding_version,
            site=site,
            text=await self._sites.text_rating(site),
            score=scan.score,
            protected=scan.protected,
            time=time.time(),
            embedding=picture.embedding,
        )
        if stored.picture in self._unsaved:
            return
        if not is_flagged:
            self._ordinary_by_site[site] += 1
        elif len(self._unsaved) - self._ordinary_by_site.total() >= MAX_FLAGGED:
            return
        self._unsaved[stored.picture] = stored

    def forget(self) -> None:
        self._unsaved.clear()
        self._ordinary_by_site.clear()

    async def save(self) -> None:
        async with self._saving:
            kept_seconds = self._household.policy.settings.retention_seconds
            batch = [stored for stored in self._unsaved.values() if time.time() - stored.time < kept_seconds]
            self.forget()
            # The activity log shares this file, and reports any trouble with it.
            with suppress(sqlite3.Error, OSError):
                await asyncio.to_thread(save_embeddings, self._state_dir, batch, kept_seconds)
