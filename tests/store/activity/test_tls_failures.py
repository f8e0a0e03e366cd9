from hearthgate.policy.decisions import Action, Decision
from hearthgate.store.activity.tls_failures import MIN_REPEATS, TlsFailure, recent_tls_failures
from hearthgate.store.activity.writer import ActivityKind, ActivityLog


def test_the_stored_keys_are_those_that_existing_logs_hold():
    assert list(TlsFailure) == [
        "the app rejected the box's certificate",
        "the app hung up when it saw the box's certificate",
        "the site keeps asking for proof of a real browser",
    ]


async def test_a_rejection_is_reported_at_once_and_other_failures_when_they_repeat(tmp_path):
    activity = ActivityLog(tmp_path, lambda: 7)
    for failure in TlsFailure:
        decision = Decision(Action.FAIL, failure)
        activity.record(1, ActivityKind.TLS_FAILURE, "once.test", decision)
        for _ in range(MIN_REPEATS):
            activity.record(1, ActivityKind.TLS_FAILURE, "often.test", decision)
    await activity.flush()
    reported = {(row["host"], row["reason"]) for row in recent_tls_failures(tmp_path, since=0)}
    assert reported == {("once.test", TlsFailure.REJECTED)} | {("often.test", kind) for kind in TlsFailure}
