"""Judging a whole site from the pages and pictures that the household has met on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from hearthgate.policy.catalogue import KNOWN

DOUBTFUL_FROM, ADULT_FROM = 0.45, 0.8
PAGE_WEIGHT, PICTURE_WEIGHT = 3.0, 0.2
# Every site starts with this much evidence of being clean. As the rest decays, this takes over.
PRIOR_WEIGHT = 0.5
HALF_LIFE_SECONDS = 14 * 86400
MAX_PAGES, MAX_PICTURES = 12, 30
PAGES_THAT_SETTLE, PICTURES_THAT_SETTLE = 3, 10
CLEARLY_CLEAN = 0.05


class NavigationSource(StrEnum):
    """How a page was reached, and so how far it speaks for its site."""

    FRONT = "front"
    OWN = "own"
    SENT = "sent"
    """From another site, which may have picked the one bad page."""
    SEARCH = "search"


class Observation(NamedTuple):
    score: float
    weight: float
    time: float
    arrival: NavigationSource | None = None
    phrases: tuple[str, ...] = ()


class SiteVerdict(NamedTuple):
    """When each state runs out, if no more is seen."""

    doubtful_until: float = 0.0
    adult_until: float = 0.0

    def at(self, now: float) -> str:
        return "adult" if now < self.adult_until else "doubtful" if now < self.doubtful_until else "clean"


@dataclass(slots=True)
class Evidence:
    """Keyed by hashes, so that seeing one thing again is not more evidence."""

    pages: dict[str, Observation] = field(default_factory=dict)
    pictures: dict[str, Observation] = field(default_factory=dict)

    def add_page(self, key: str, observation: Observation) -> None:
        _add(self.pages, key, observation, MAX_PAGES)

    def add_picture(self, key: str, score: float, now: float) -> None:
        _add(self.pictures, key, Observation(score, PICTURE_WEIGHT, now), MAX_PICTURES)

    def text_score(self, now: float) -> float | None:
        return _mean(self.pages.values(), now)

    def picture_score(self, now: float) -> float | None:
        return _mean(self.pictures.values(), now)

    def score(self, now: float) -> float:
        total, weight = _sums([*self.pages.values(), *self.pictures.values()], now)
        return total / (weight + PRIOR_WEIGHT)

    def text_verdict(self, now: float) -> str | None:
        """`adult` or `clean` where the words alone leave no doubt."""
        total, weight = _sums(self.pages.values(), now)
        if weight >= PAGE_WEIGHT / 2 and not CLEARLY_CLEAN < total / weight < ADULT_FROM:
            return "adult" if total / weight >= ADULT_FROM else "clean"
        return None

    def verdict(self, site: str, now: float) -> SiteVerdict:
        if is_platform(site):
            return SiteVerdict()
        sums = _sums([*self.pages.values(), *self.pictures.values()], now)
        adult_until = _above_until(*sums, ADULT_FROM, now)
        return SiteVerdict(
            _above_until(*sums, DOUBTFUL_FROM, now),
            adult_until if adult_until and self._speaks_for_site(now) else 0,
        )

    def _speaks_for_site(self, now: float) -> bool:
        """One bad corner of a forum or a university is not the whole of it."""
        pages = self.pages.values()
        own = [page for page in pages if page.arrival in (NavigationSource.FRONT, NavigationSource.OWN)]
        adult = [page for page in own if page.score >= ADULT_FROM]
        if len(adult) >= PAGES_THAT_SETTLE or any(page.arrival is NavigationSource.FRONT for page in adult):
            return True
        # Pictures alone settle it for a site whose own pages say little, if nobody has searched it.
        is_quiet = bool(own) and all(
            page.score >= ADULT_FROM or page.weight < PAGE_WEIGHT / 2 for page in own
        )
        is_searched = any(page.arrival is NavigationSource.SEARCH for page in pages)
        is_shown = len(self.pictures) >= PICTURES_THAT_SETTLE and (self.picture_score(now) or 0) >= ADULT_FROM
        return is_quiet and is_shown and not is_searched

    @property
    def has_front_page(self) -> bool:
        return any(page.arrival is NavigationSource.FRONT for page in self.pages.values())


def is_platform(site: str) -> bool:
    """What is on it is its users' doing, so one part says nothing of the rest."""
    return site in KNOWN and KNOWN[site].always_intercept


def _add(observations: dict[str, Observation], key: str, observation: Observation, limit: int) -> None:
    observations.pop(key, None)
    observations[key] = observation
    if len(observations) > limit:
        del observations[next(iter(observations))]


def _sums(observations: Iterable[Observation], now: float) -> tuple[float, float]:
    total = weights = 0.0
    for score, weight, time, _, _ in observations:
        weight *= 0.5 ** (max(0, now - time) / HALF_LIFE_SECONDS)
        total += score * weight
        weights += weight
    return total, weights


def _mean(observations: Iterable[Observation], now: float) -> float | None:
    total, weight = _sums(observations, now)
    return total / weight if weight else None


def _above_until(total: float, weight: float, threshold: float, now: float) -> float:
    """All the evidence decays alike, so the moment when the prior outweighs it can be solved for."""
    margin = (total - threshold * weight) / (threshold * PRIOR_WEIGHT)
    return now + HALF_LIFE_SECONDS * math.log2(margin) if margin > 1 else 0.0
