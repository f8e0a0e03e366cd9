from hearthgate.policy.decisions import Action, Decision
from hearthgate.store.activity import ActivityLog, Kind, recent_activity

PASSED = Decision(Action.PASS, "fine")


async def test_the_log_keeps_only_its_newest_rows(tmp_path):
    activity = ActivityLog(tmp_path, max_rows=10)
    for number in range(25):
        activity.record(1, Kind.REQUEST, f"{number}.test", PASSED)
        await activity.flush()
    assert [row["host"] for row in recent_activity(tmp_path, 100)] == [f"{n}.test" for n in range(15, 25)]


async def test_lines_that_are_alike_are_counted(tmp_path):
    activity = ActivityLog(tmp_path)
    for _ in range(3):
        activity.record(1, Kind.REQUEST, "a.test", PASSED)
    await activity.flush()
    assert [row["count"] for row in recent_activity(tmp_path, 100)] == [3]
