"""What the "What broke?" page says when it cannot show or mend all that is asked."""

import time
from contextlib import closing

from hearthgate.operations.broken import MAX_APPS
from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.store.database import open_activity


def add_failures(box, child, hosts):
    device_id = box.device(child.address)["id"]
    with closing(open_activity(box.state)) as db, db.atomic():
        db.conn.executemany(
            "INSERT INTO activity (time, device_id, kind, host, action, reason, rule, count) "
            "VALUES (?, ?, 'breakage', ?, 'fail', ?, '', 1)",
            [(time.time(), device_id, host, InterceptionFailure.REJECTED) for host in hosts],
        )
    return device_id


def test_a_mend_for_hosts_that_are_no_longer_listed_is_refused(box, parent, child):
    device_id = add_failures(box, child, ["api.shop.test"])
    form = {"app": "shop.test", "mend": "never-intercept", "hosts": "old.shop.test"}
    assert "no longer listed" in parent.post(f"/broken/{device_id}", form).text
    assert "api.shop.test is exempt" in parent.outcome(
        f"/broken/{device_id}", form | {"hosts": "api.shop.test"}
    )


def test_pages_say_when_more_has_broken_than_they_show(box, parent, child):
    add_failures(box, child, [f"app{number}.test" for number in range(MAX_APPS + 5)])
    assert "More broke before these" in parent.words("/broken")
    assert f"Over {MAX_APPS} apps or sites broke." in parent.words("/")
    assert len([row for row in box.json("broken") if row["host"].startswith("app")]) == MAX_APPS + 5
