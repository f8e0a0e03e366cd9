"""Clearing the history brings nothing back, whatever the proxy is loading or saving at that moment."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from hearthgate.filtering import embedding_buffer, site_evidence
from hearthgate.filtering.embedding_buffer import EmbeddingBuffer, ScannedPicture
from hearthgate.filtering.site_evidence import SiteEvidence
from hearthgate.policy.decisions import Action, Decision
from hearthgate.policy.pictures import PictureSource
from hearthgate.policy.scans import Scored
from hearthgate.store.activity import writer
from hearthgate.store.activity.queries import delete_history
from hearthgate.store.activity.writer import ActivityKind, ActivityLog
from hearthgate.store.database import open_activity
from hearthgate.store.live import LiveHousehold

SITE = "private.test"
PASSED = Decision(Action.PASS, "fine")


@pytest.fixture
def household(tmp_path):
    return LiveHousehold(tmp_path, SimpleNamespace(macs={}))


@pytest.fixture
async def sites(tmp_path, household):
    sites = SiteEvidence(tmp_path, household)
    await sites.add_picture(SITE, "old", 0.1)
    return sites


@pytest.fixture
def clear_during(tmp_path, monkeypatch):
    async def clear(work, module, slow_function, forget):
        """Clear the history while `work` is held up in a thread, just before it calls `slow_function`."""
        function, has_begun = getattr(module, slow_function), threading.Event()

        def slowly(*arguments):
            has_begun.set()
            time.sleep(0.2)
            return function(*arguments)

        monkeypatch.setattr(module, slow_function, slowly)
        task = asyncio.create_task(work)
        assert await asyncio.to_thread(has_begun.wait, 30)
        await forget()
        delete_history(tmp_path)
        await task

    return clear


def rows(state, table):
    with closing(open_activity(state)) as db:
        return db.table(table).count


async def test_a_save_of_site_evidence(tmp_path, sites, clear_during):
    await clear_during(sites.save(), site_evidence, "save_evidence", sites.forget)
    assert rows(tmp_path, "sites") == 0


@pytest.mark.parametrize("site", [SITE, None])
async def test_a_load_of_site_evidence(tmp_path, household, sites, site):
    await sites.save()
    restarted = SiteEvidence(tmp_path, household)
    await asyncio.gather(restarted.evidence(SITE), restarted.forget(site))
    assert not (await restarted.evidence(SITE)).pictures


async def test_forgetting_one_site_spares_the_others(tmp_path, sites):
    await sites.save()
    await sites.forget("other.test")
    assert (await sites.evidence(SITE)).pictures and rows(tmp_path, "sites") == 1


async def test_a_save_of_embeddings(tmp_path, household, sites, clear_during):
    embeddings = EmbeddingBuffer(tmp_path, household, sites)
    picture = ScannedPicture(bytes(32), Scored((99, 99), 0.9, "explicit", {}, ()), {"version": b"1234"})
    await embeddings.offer(picture, PictureSource(SITE, SITE))
    await clear_during(embeddings.save(), embedding_buffer, "save_embeddings", embeddings.forget)
    assert rows(tmp_path, "embeddings") == 0


async def test_a_flush_of_the_log(tmp_path, clear_during):
    activity = ActivityLog(tmp_path, lambda: 7)
    await activity.flush()
    activity.record(1, ActivityKind.REQUEST, SITE, PASSED)
    await clear_during(activity.flush(), writer, "write_transaction", activity.forget)
    assert rows(tmp_path, "activity") == 0


async def test_lines_that_a_full_disk_refused(tmp_path, monkeypatch):
    def refuse(_):
        raise sqlite3.OperationalError("database or disk is full")

    activity = ActivityLog(tmp_path, lambda: 7)
    activity.record(1, ActivityKind.REQUEST, SITE, PASSED)
    with monkeypatch.context() as patch:
        patch.setattr(writer, "write_transaction", refuse)
        await activity.forget()
    delete_history(tmp_path)
    await activity.flush()
    assert rows(tmp_path, "activity") == 0
