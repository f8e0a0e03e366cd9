import time
from contextlib import closing, suppress

from hearthgate.policy.decisions import Action, Decision
from hearthgate.store.activity import queries
from hearthgate.store.activity.writer import ActivityKind, ActivityLog
from hearthgate.store.database import open_activity
from tests.store.lines import add_lines
from tests.support.box import invoke
from tests.support.system import needs, small_disk

PASSED = Decision(Action.PASS, "fine")


def logged(state, search=""):
    with closing(open_activity(state)) as db:
        return [
            (row["host"], row["count"]) for row in queries.all_activity(db, queries.ActivitySearch(search))
        ][::-1]


async def log_hosts(activity, *hosts):
    for host in hosts:
        activity.record(1, ActivityKind.REQUEST, host, PASSED)
    await activity.flush()


async def test_the_log_keeps_only_its_newest_rows(tmp_path):
    activity = ActivityLog(tmp_path, lambda: 7, max_rows=10)
    for number in range(25):
        await log_hosts(activity, f"{number}.test")
    assert logged(tmp_path) == [(f"{number}.test", 1) for number in range(15, 25)]


async def test_lines_that_are_alike_are_counted(tmp_path):
    await log_hosts(ActivityLog(tmp_path, lambda: 7), *["a.test"] * 3)
    assert logged(tmp_path) == [("a.test", 3)]


async def test_an_interception_is_noted_although_its_request_outlasts_the_flush(tmp_path):
    activity = ActivityLog(tmp_path, lambda: 7)
    await activity.flush()
    activity.intercepted.add(1)
    await activity.flush()
    await log_hosts(activity, "slow.test")
    with closing(open_activity(tmp_path)) as db:
        assert queries.last_seen(db)[1].intercepted


async def test_lines_go_when_their_retention_is_over(tmp_path):
    await log_hosts(ActivityLog(tmp_path, lambda: 7), "old.test", "new.test")
    with closing(open_activity(tmp_path)) as db:
        db.execute("UPDATE activity SET time = ? WHERE host = 'old.test'", [time.time() - 8 * 86400])
    await log_hosts(ActivityLog(tmp_path, lambda: 7))
    assert logged(tmp_path) == [("new.test", 1)]
    await log_hosts(ActivityLog(tmp_path, lambda: 0), "unrecorded.test")
    assert logged(tmp_path) == []


async def test_a_search_goes_on_past_its_stride(tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "SEARCH_STRIDE", 7)
    await log_hosts(ActivityLog(tmp_path, lambda: 7), *(f"{number}.test" for number in range(50)))
    assert [host for host, _ in logged(tmp_path, "0.TEST")] == [f"{n}.test" for n in range(0, 50, 10)]


async def test_clearing_leaves_nothing_in_the_files(tmp_path):
    await log_hosts(ActivityLog(tmp_path, lambda: 7), "private.test")
    queries.delete_history(tmp_path)
    assert [file for file in tmp_path.iterdir() if b"private.test" in file.read_bytes()] == []


def test_a_damaged_log_can_be_cleared(tmp_path):
    (tmp_path / "activity.db").write_bytes(b"private.test" * 1000)
    queries.delete_history(tmp_path)
    assert logged(tmp_path) == []


@needs("mount", root=True)
async def test_clearing_the_history_makes_room_on_a_full_disk(tmp_path):
    with small_disk(tmp_path, 4):
        add_lines(tmp_path, *(f"{number}.test" for number in range(20_000)))
        activity = ActivityLog(tmp_path, lambda: 7)
        await log_hosts(activity, "before.test")
        with suppress(OSError):
            (tmp_path / "filler").write_bytes(bytes(5 * 2**20))
        queries.delete_history(tmp_path)
        await log_hosts(activity, "after.test")
        assert logged(tmp_path) == [("after.test", 1)]


def test_a_line_from_a_wrong_clock_does_not_keep_later_ones_for_ever(tmp_path):
    for host, days_ago in (("future.test", -400), ("old.test", 8), ("new.test", 6)):
        add_lines(tmp_path, host, days_ago=days_ago)
    invoke(tmp_path, "upkeep")
    assert [host for host, _ in logged(tmp_path)] == ["future.test", "new.test"]
