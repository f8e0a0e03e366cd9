import time
from contextlib import closing

from hearthgate.policy.decisions import Action, Decision
from hearthgate.store import history
from hearthgate.store.activity import ActivityLog, Kind
from hearthgate.store.database import open_activity

PASSED = Decision(Action.PASS, "fine")


def logged(state, search=""):
    with closing(open_activity(state)) as db:
        return [(row["host"], row["count"]) for row in history.all_activity(db, history.Search(search))][::-1]


async def log_hosts(activity, *hosts):
    for host in hosts:
        activity.record(1, Kind.REQUEST, host, PASSED)
    await activity.flush()


async def test_the_log_keeps_only_its_newest_rows(tmp_path):
    activity = ActivityLog(tmp_path, lambda: 7, max_rows=10)
    for number in range(25):
        await log_hosts(activity, f"{number}.test")
    assert logged(tmp_path) == [(f"{number}.test", 1) for number in range(15, 25)]


async def test_lines_that_are_alike_are_counted(tmp_path):
    await log_hosts(ActivityLog(tmp_path, lambda: 7), *["a.test"] * 3)
    assert logged(tmp_path) == [("a.test", 3)]


async def test_lines_go_when_their_retention_is_over(tmp_path):
    await log_hosts(ActivityLog(tmp_path, lambda: 7), "old.test", "new.test")
    with closing(open_activity(tmp_path)) as db:
        db.execute("UPDATE activity SET time = ? WHERE host = 'old.test'", [time.time() - 8 * 86400])
    await log_hosts(ActivityLog(tmp_path, lambda: 7))
    assert logged(tmp_path) == [("new.test", 1)]
    await log_hosts(ActivityLog(tmp_path, lambda: 0), "unrecorded.test")
    assert logged(tmp_path) == []


async def test_a_search_goes_on_past_its_stride(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "SEARCH_STRIDE", 7)
    await log_hosts(ActivityLog(tmp_path, lambda: 7), *(f"{number}.test" for number in range(50)))
    assert [host for host, _ in logged(tmp_path, "0.TEST")] == [f"{n}.test" for n in range(0, 50, 10)]


async def test_clearing_leaves_nothing_in_the_files(tmp_path):
    await log_hosts(ActivityLog(tmp_path, lambda: 7), "private.test")
    history.clear_history(tmp_path)
    assert [file for file in tmp_path.iterdir() if b"private.test" in file.read_bytes()] == []
