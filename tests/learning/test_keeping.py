"""Which pictures the proxy asks to have embedded, and how it marks those that it keeps."""

from math import inf
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from hearthgate.filtering.embedding_buffer import (
    MAX_FLAGGED,
    MAX_ORDINARY_PER_SITE,
    EmbeddingBuffer,
    ScannedPicture,
)
from hearthgate.policy.pictures import PictureSource
from hearthgate.policy.scans import CategoryMatch, Scored
from hearthgate.policy.site_scores import SiteRating
from hearthgate.store.learning.embeddings import load_embeddings

FLAGGED_FROM = 0.2
CLEAN = PictureSource("cdn.test", "clean.test")
UNRATED = PictureSource("cdn.test", "unrated.test")


@pytest.fixture
def buffer(tmp_path):
    async def text_rating(site):
        return SiteRating.CLEAN if site == CLEAN.site else None

    household = Mock(**{"policy.settings.retention_seconds": 3600})
    return EmbeddingBuffer(tmp_path, household, SimpleNamespace(text_rating=text_rating))


async def offer(buffer, source, count, score, matches=()):
    scan = Scored((224, 224), score, "safe", {}, ((0, 0, 0), (0, 0, 0)), protected=False, matches=matches)
    for number in range(count):
        digest = f"{number}{source.site}".encode()
        await buffer.offer(ScannedPicture(digest, scan, {"version": b"\1"}, FLAGGED_FROM), source)


async def test_no_embedding_is_asked_for_that_would_be_dropped(buffer):
    async def wanted():
        return [await buffer.wants_from(source, FLAGGED_FROM) for source in (CLEAN, UNRATED)]

    assert await wanted() == [0, FLAGGED_FROM]
    await offer(buffer, CLEAN, MAX_ORDINARY_PER_SITE, 0)
    assert await wanted() == [FLAGGED_FROM, FLAGGED_FROM]
    await offer(buffer, UNRATED, MAX_FLAGGED, 0.5)
    assert await wanted() == [inf, inf]


async def test_caught_pictures_are_marked_and_are_in_the_sample_only_as_others_would_be(buffer, tmp_path):
    for source in (CLEAN, UNRATED):
        await offer(buffer, source, 20, 0, [CategoryMatch("Dots", True, None, 1)])
    await buffer.save()
    stored = load_embeddings(tmp_path, "version")
    assert [picture.caught_by for picture in stored] == ["Dots"] * 40
    assert [picture.site for picture in stored if picture.sampled] == [CLEAN.site] * MAX_ORDINARY_PER_SITE
