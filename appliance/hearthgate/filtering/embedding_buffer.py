"""Gathering the embeddings that are worth learning from."""

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from math import inf
from pathlib import Path
from typing import NamedTuple

from hearthgate.filtering.site_evidence import SiteEvidence
from hearthgate.policy.domains import CHECK_DOMAIN
from hearthgate.policy.pictures import PictureSource
from hearthgate.policy.scans import Scan, Scored
from hearthgate.scan.recent import picture_id
from hearthgate.store.learning.embeddings import StoredEmbedding, save_embeddings
from hearthgate.store.live import LiveHousehold

# These limit one batch. Past them, pictures are judged as ever, but are not embedded.
MAX_FLAGGED = 400
MAX_ORDINARY = 60
MAX_ORDINARY_PER_SITE = 15


class ScannedPicture(NamedTuple):
    """A picture as the model saw it, before any custom category."""

    digest: bytes
    scan: Scan
    embeddings: Mapping[str, bytes] = {}
    """They are keyed by version. Only a picture that has just been scored has any."""
    flagged_from: float = 0.0
    """The score from which some zone blocks, under the model that scored it."""


class EmbeddingBuffer:
    """Holds embeddings in memory and stores them in batches, which spares the SD card.

    It takes every *flagged* picture, which is one that some zone would block. It takes an *ordinary*
    picture only from a site whose words are clearly clean or clearly adult, since those words label it.
    That *sample* is taken without regard to block categories. What they catch beyond it is taken as a flagged
    picture is, and is marked, so that training does not mistake it for a share of ordinary browsing.
    """

    def __init__(self, state_dir: Path, household: LiveHousehold, sites: SiteEvidence) -> None:
        self._state_dir = state_dir
        self._household = household
        self._sites = sites
        self._unsaved: dict[str, list[StoredEmbedding]] = {}
        self._ordinary_by_site: Counter[str] = Counter()
        self._saving = asyncio.Lock()

    async def wants_from(self, source: PictureSource, flagged_from: float) -> float:
        """Return the score from which a picture would be taken, so that no other is embedded."""
        if source.host == CHECK_DOMAIN:
            return inf
        if await self._has_room_in_sample(source):
            return 0
        return flagged_from if self._has_room_for_flagged() else inf

    async def offer(self, picture: ScannedPicture, source: PictureSource) -> None:
        """Take a scored picture's embeddings, if they are wanted and there is room."""
        scan = picture.scan
        assert isinstance(scan, Scored)
        text = await self._sites.text_rating(source.site)
        is_ordinary = scan.score < picture.flagged_from
        sampled = is_ordinary and await self._has_room_in_sample(source)
        catchers = (
            match.category for match in scan.matches if match.unwanted and match.score >= picture.flagged_from
        )
        caught_by = next(catchers, None)
        key = picture_id(picture.digest)
        if key in self._unsaved:
            return
        if sampled:
            self._ordinary_by_site[source.site] += 1
        elif (is_ordinary and not caught_by) or not self._has_room_for_flagged():
            return
        self._unsaved[key] = [
            StoredEmbedding(
                picture=key,
                model=version,
                site=source.site,
                text=text,
                score=scan.score,
                protected=scan.protected,
                time=time.time(),
                embedding=embedding,
                caught_by=caught_by,
                sampled=sampled or not caught_by,
            )
            for version, embedding in picture.embeddings.items()
        ]

    async def forget(self) -> None:
        """Drop what is unsaved. Once this returns, no save that began earlier is still writing."""
        async with self._saving:
            self._start_afresh()

    async def save(self) -> None:
        async with self._saving:
            kept_seconds = self._household.policy.settings.retention_seconds
            unsaved = chain.from_iterable(self._unsaved.values())
            batch = [stored for stored in unsaved if time.time() - stored.time < kept_seconds]
            self._start_afresh()
            # The activity log shares this file, and reports any trouble with it.
            with suppress(sqlite3.Error, OSError):
                await asyncio.to_thread(save_embeddings, self._state_dir, batch, kept_seconds)

    def _start_afresh(self) -> None:
        self._unsaved.clear()
        self._ordinary_by_site.clear()

    async def _has_room_in_sample(self, source: PictureSource) -> bool:
        counts = self._ordinary_by_site
        if (
            not source.page_host
            or counts[source.site] >= MAX_ORDINARY_PER_SITE
            or counts.total() >= MAX_ORDINARY
        ):
            return False
        return await self._sites.text_rating(source.site) is not None

    def _has_room_for_flagged(self) -> bool:
        return len(self._unsaved) - self._ordinary_by_site.total() < MAX_FLAGGED
