"""Gathering evidence about sites as their pages and pictures go by."""

import asyncio
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cachetools import LRUCache
from xxhash import xxh32_hexdigest

from hearthgate.content.codings import CodingError
from hearthgate.content.page_text import SAMPLE_BYTES, score_page
from hearthgate.filtering.body import SniffedBody
from hearthgate.http.messages import Fetch, Headers, Request, RequestFailure, Response
from hearthgate.policy.domains import host_of, site_of
from hearthgate.policy.site_scores import (
    ADULT_FROM,
    PAGE_WEIGHT,
    Evidence,
    NavigationSource,
    Observation,
    SiteVerdict,
)
from hearthgate.store.activity.site_evidence import load_evidence, save_evidence
from hearthgate.store.live import LiveHousehold

SITES_IN_MEMORY = 500
FRONT_PAGE_SECONDS = 3
REREAD_SECONDS = 3600
# A verdict is saved again when it has come to last this much longer, or shorter.
DRIFT_SECONDS = 86400

_SEARCH = re.compile(r"\?.|/(?:search|find|results|tags?|s)(?:[/.]|$)", re.IGNORECASE)
_FRONT = re.compile(r"/(?:index\.\w+)?")


class SiteEvidence:
    def __init__(self, state_dir: Path, household: LiveHousehold) -> None:
        self._state_dir, self._household = state_dir, household
        self._evidence: LRUCache[str, Evidence] = LRUCache(SITES_IN_MEMORY)
        self._unsaved: dict[str, Evidence] = {}

    async def reading(
        self, host: str, request: Request, response: Response, declared_type: str, fetch: Fetch
    ) -> "PageReading | None":
        """A reading of this response, if it is a page that someone opened and that was not read lately."""
        is_opened = (
            request.method == "GET" and request.headers.get("Sec-Fetch-Dest", "document") == "document"
        )
        if not (is_opened and response.status == 200 and "html" in declared_type):
            return None
        site, key = site_of(host), xxh32_hexdigest(f"{host}{request.target}".encode(errors="replace"))
        before = (await self.evidence(site)).pages.get(key)
        if before and before.score < 1 and abs(time.time() - before.time) < REREAD_SECONDS:
            return None
        return PageReading(
            self,
            site,
            key,
            request.target,
            _arrival(site, request),
            response.headers.get("Rating", ""),
            partial(_front_page, fetch, request),
        )

    async def add_page(self, site: str, key: str, observation: Observation) -> None:
        (evidence := await self.evidence(site)).add_page(key, observation)
        await self._changed(site, evidence)

    async def add_picture(self, site: str, key: str, score: float) -> None:
        if key not in (evidence := await self.evidence(site)).pictures:
            evidence.add_picture(key, round(score, 3), time.time())
            await self._changed(site, evidence)

    async def evidence(self, site: str) -> Evidence:
        if site not in self._evidence:
            stored = self._unsaved.get(site)
            with suppress(sqlite3.Error, OSError):
                stored = stored or await asyncio.to_thread(load_evidence, self._state_dir, site)
            self._evidence.setdefault(site, stored or Evidence())
        return self._evidence[site]

    def forget(self, site: str | None = None) -> None:
        for held in (self._evidence, self._unsaved):
            held.pop(site, None) if site else held.clear()

    async def save(self) -> None:
        batch = {
            site: Evidence(dict(each.pages), dict(each.pictures)) for site, each in self._unsaved.items()
        }
        self._unsaved = {}
        with suppress(sqlite3.Error, OSError):  # the activity log reports what ails its file
            kept_seconds = self._household.policy.settings["retention-days"] * 86400
            await asyncio.to_thread(save_evidence, self._state_dir, batch, kept_seconds)

    async def _changed(self, site: str, evidence: Evidence) -> None:
        self._unsaved[site], now = evidence, time.time()
        old, new = self._household.policy.sites.get(site, SiteVerdict()), evidence.verdict(site, now)
        # Once a site is blocked, only time or a parent clears it: no more can be seen of it.
        if (
            new.at(now) != old.at(now) != "adult"
            or new.doubtful_until - max(now, old.doubtful_until) > DRIFT_SECONDS
        ):
            await self._household.judge_site(
                site, new._replace(adult_until=max(new.adult_until, old.adult_until))
            )


@dataclass(slots=True)
class PageReading:
    """A page is scored on its first bytes, in time for its pictures, and once more on a full sample."""

    sites: SiteEvidence
    site: str
    key: str
    target: str
    arrival: NavigationSource
    rating: str
    fetch_front: Callable[[], Awaitable[tuple[int, bytes]]]
    read_bytes: int = 0
    labelled: bool = False

    async def read(self, sample: bytes) -> None:
        text = score_page(sample, self.target, self.rating)
        self.read_bytes, self.labelled = len(sample), text.labelled
        observation = Observation(
            round(text.score, 3), round(PAGE_WEIGHT * text.amount, 2), time.time(), self.arrival, text.phrases
        )
        await self.sites.add_page(self.site, self.key, observation)
        if (
            text.score >= ADULT_FROM
            and self.arrival is NavigationSource.OWN
            and not (await self.sites.evidence(self.site)).has_front_page
        ):
            await self._read_front_page(observation)

    async def _read_front_page(self, page: Observation) -> None:
        """It says whether this page is typical. A site that has no front page is taken to be like it."""
        status, sample = await self.fetch_front()
        front = score_page(sample)
        score, weight = (page.score, 0) if status == 404 else (front.score, PAGE_WEIGHT * front.amount)
        await self.sites.add_page(
            self.site, "front", Observation(score, weight, page.time, NavigationSource.FRONT, front.phrases)
        )

    async def beside(self, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        sample = b""
        async for piece in pieces:
            yield piece
            if len(sample) < SAMPLE_BYTES and self.read_bytes < SAMPLE_BYTES:
                sample += piece[:SAMPLE_BYTES]
                if len(sample) >= SAMPLE_BYTES:
                    await self.read(sample)
        if len(sample) > self.read_bytes:
            await self.read(sample)


async def _front_page(fetch: Fetch, request: Request) -> tuple[int, bytes]:
    headers = Headers(
        [each for each in request.headers.items() if each[0].lower() in ("host", "user-agent", "accept")]
    )
    sample = b""
    with suppress(RequestFailure, CodingError, TimeoutError):
        async with asyncio.timeout(FRONT_PAGE_SECONDS):
            response = await fetch(Request("GET", "/", headers))
            async for piece in SniffedBody(response, False).decoded():
                if len(sample := sample + piece) >= SAMPLE_BYTES:
                    break
            return response.status, sample if response.status == 200 else b""
    return 0, b""


def _arrival(site: str, request: Request) -> NavigationSource:
    if _SEARCH.search(request.target):
        return NavigationSource.SEARCH
    if _FRONT.fullmatch(request.target):
        return NavigationSource.FRONT
    sender = host_of(request.headers.get("Referer", ""))
    is_sent = request.headers.get("Sec-Fetch-Site") == "cross-site" or (sender and site_of(sender) != site)
    return NavigationSource.SENT if is_sent else NavigationSource.OWN
