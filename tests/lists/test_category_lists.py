"""Fetching the categories' lists, from servers on loopback."""

import asyncio
import shutil
from contextlib import closing

import pytest

from hearthgate.lists import refresher
from hearthgate.lists.refresher import Refresher
from hearthgate.lists.update import update_lists
from hearthgate.policy.category_sources import PUBLIC_LISTS
from hearthgate.policy.site_categories import categories_of
from hearthgate.store.database import open_settings
from hearthgate.store.household.lists import (
    category_lists,
    index_folder,
    request_refresh,
    set_category_source,
)
from tests.policy.test_site_categories import Home


@pytest.fixture
def home(tmp_path, plain_origin, monkeypatch):
    """No category is blocked but adult sites, and every public list is on loopback."""
    for name in PUBLIC_LISTS:
        monkeypatch.setitem(PUBLIC_LISTS, name, (plain_origin.serve(f"{name}.test".encode()),))
    home = Home(tmp_path / "state")
    home.run("device set 10.0.0.1 --name Sam-phone")
    with closing(open_settings(home.state)) as db, db.conn:
        db.execute("DELETE FROM lists")
    return home


def test_only_lists_in_use_are_fetched(home, plain_origin):
    home.run("list update")
    assert plain_origin.seen == []
    assert "few sites are blocked in: Dating." in home.run("category set block dating chat")
    assert "has not loaded yet" in home.state_of("dating")["coverage"]
    assert "no good public list" in home.state_of("chat")["coverage"]
    home.run("list update")
    assert len(plain_origin.seen) == 1
    assert home.state_of("dating")["coverage"] == "Its list has 1 site."
    assert home.blocker("Sam", "www.dating.test") == "category dating"
    home.run("category set allow dating")
    home.run("list update")
    assert len(plain_origin.seen) == 1 and not home.policy().category_lists


def test_a_category_with_a_budget_has_its_list_fetched(home):
    home.add("Kim", "teen")
    home.run("profile budget Kim 1h --category games")
    home.run("list update games")
    assert categories_of(home.policy(), "games.test") == {"games"}
    assert home.blocker("Kim", "games.test") is None


def test_mirrors_are_tried_in_turn(home, plain_origin, monkeypatch):
    good = plain_origin.serve("\n".join(f"{number}.test" for number in range(100)).encode())
    gone = plain_origin.serve(b"", status=404)
    page = plain_origin.serve(b"<html>Too many requests</html>")
    never = plain_origin.serve(b"never.test")
    home.run("category set block gambling")
    monkeypatch.setitem(PUBLIC_LISTS, "gambling", (gone, page, good, never))
    assert "took 100 names" in home.run("list update gambling")
    assert len(plain_origin.seen) == 3
    monkeypatch.setitem(PUBLIC_LISTS, "gambling", (plain_origin.serve(b"cut-short.test"), good))
    assert "took 100 names" in home.run("list update gambling")


def test_the_old_copy_holds_when_every_mirror_fails(home, plain_origin, monkeypatch):
    home.run("category set block gambling")
    home.run("list update")
    monkeypatch.setitem(PUBLIC_LISTS, "gambling", (plain_origin.serve(b"", status=404),) * 2)
    with pytest.raises(AssertionError, match="did not update"):
        home.run("list update")
    assert "error 404). The old copy" in home.state_of("gambling")["coverage"]
    assert home.blocker("Sam", "gambling.test") == "category gambling"


def test_the_adult_list_is_its_category_s(home):
    home.run("list add", PUBLIC_LISTS["adult"][0])
    assert home.blocker("Sam", "adult.test") == "category adult"
    assert "the block on Adult sites is lifted" in home.run("category set allow adult")
    assert home.blocker("Sam", "adult.test") is None


def test_a_backup_holds_the_lists(home, tmp_path):
    home.run("category set block gambling")
    home.run("list update")
    home.run("backup --passphrase three-plain-words", tmp_path / "backup.zip")
    other = Home(tmp_path / "other")
    other.run("restore --passphrase three-plain-words", tmp_path / "backup.zip")
    assert other.blocker("Sam", "gambling.test") == "category gambling"


def test_the_service_fetches_a_list_that_is_due_or_lost(home, plain_origin, monkeypatch):
    """The update runs in a subprocess, so the list's address is a stored one."""
    monkeypatch.setattr(refresher, "CHECK_SECONDS", 0)
    home.run("category set block chat")
    with closing(open_settings(home.state)) as db:
        set_category_source(db, "chat", plain_origin.serve(b"strangers.test"))
        request_refresh(db)
    for _ in range(2):
        assert home.blocker("Sam", "strangers.test") is None
        asyncio.run(Refresher(home.state, offline=False).refresh_due())
        assert home.blocker("Sam", "strangers.test") == "category chat"
        shutil.rmtree(index_folder(home.state))


def test_a_late_download_does_not_replace_a_list_that_was_chosen_meanwhile(home, tmp_path):
    home.run("category set block gambling")
    (tmp_path / "own.txt").write_text("bets.test\n")
    with closing(open_settings(home.state)) as db:
        being_fetched = category_lists(db)
        home.run("category source gambling", tmp_path / "own.txt")
        list(update_lists(db, home.state, being_fetched))
    assert home.blocker("Sam", "bets.test") == "category gambling"
