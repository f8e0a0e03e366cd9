"""Gathering evidence about sites as their pages and pictures go by. `policy.site_scores` weighs it."""

import asyncio
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache

from hearthgate.policy.site_scores import Evidence, Observation, SiteRating, SiteVerdict
from hearthgate.policy.spared_sites import is_helpline
from hearthgate.store.activity.site_evidence import delete_evidence, load_evidence, save_evidence
from hearthgate.store.live import LiveHousehold

SITES_IN_MEMORY = 500


class SiteEvidence:
    """The evidence of the sites in use, cached in memory and stored in batches.

    A verdict does not wait for a batch. It is in force as soon as the observation that changes it is added.
    """

    def __init__(self, state_dir: Path, household: LiveHousehold) -> None:
        self._state_dir = state_dir
        self._household = household
        self._cached: LRUCache[str, Evidence] = LRUCache(SITES_IN_MEMORY)
        self._unsaved: dict[str, Evidence] = {}
        # There are two locks, so that no page waits for a save.
        self._loading = asyncio.Lock()
        self._saving = asyncio.Lock()

    async def evidence(self, site: str) -> Evidence:
        if site not in self._cached:
            async with self._loading:
                if site not in self._cached:  # Another request may have loaded it meanwhile.
                    self._cached[site] = self._unsaved.get(site) or await self._load(site)
        return self._cached[site]

    async def text_rating(self, site: str) -> SiteRating | None:
        evidence = await self.evidence(site)
        return evidence.text_rating(time.time())

    async def add_page(self, site: str, key: str, observation: Observation) -> None:
        evidence = await self.evidence(site)
        evidence.add_page(key, observation)
        await self._update_verdict(site, evidence)

    async def add_picture(self, site: str, key: str, score: float) -> None:
        evidence = await self.evidence(site)
        if key not in evidence.pictures:
            evidence.add_picture(key, round(score, 3), time.time())
            await self._update_verdict(site, evidence)

    async def forget(self, site: str | None = None) -> None:
        """Drop the evidence of one site, or of all, so that no load or save can bring it back.

        What is stored goes too. Otherwise a request could load it again before the caller had deleted it.
        """
        async with self._saving, self._loading:
            with suppress(sqlite3.Error, OSError):
                await asyncio.to_thread(delete_evidence, self._state_dir, site)
            for held in (self._cached, self._unsaved):
                if site is None:
                    held.clear()
                else:
                    held.pop(site, None)

    async def save(self) -> None:
        async with self._saving:
            # The thread gets copies, since requests go on adding to the originals.
            batch = {
                site: Evidence(dict(evidence.pages), dict(evidence.pictures))
                for site, evidence in self._unsaved.items()
            }
            self._unsaved = {}
            kept_seconds = self._household.policy.settings.retention_seconds
            # The activity log shares this file, and reports any trouble with it.
            with suppress(sqlite3.Error, OSError):
                await asyncio.to_thread(save_evidence, self._state_dir, batch, kept_seconds)

    async def _load(self, site: str) -> Evidence:
        try:
            return await asyncio.to_thread(load_evidence, self._state_dir, site)
        except (sqlite3.Error, OSError):
            return Evidence()

    async def _update_verdict(self, site: str, evidence: Evidence) -> None:
        if is_helpline(site):  # The Sites page would name it.
            return
        self._unsaved[site] = evidence
        now = time.time()
        in_force = self._household.policy.sites.get(site, SiteVerdict())
        if revised := in_force.revised(evidence.verdict(site, now), now):
            await self._household.judge_site(site, revised)
