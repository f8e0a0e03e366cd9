"""What interception has broken, by device and host, as the activity log shows it."""

from contextlib import closing
from pathlib import Path
from typing import Any

from hearthgate.policy.decisions import Action, Decision
from hearthgate.store.database import open_activity

REJECTED = Decision(Action.FAIL, "the app rejected the box's certificate")
HUNG_UP = Decision(Action.FAIL, "the app hung up when it saw the box's certificate")
CHALLENGED = Decision(Action.FAIL, "the site keeps asking for proof of a real browser")
# One challenge is ordinary, and so is a spare connection that a browser drops.
MIN_REPEATS = 3


def recent_tls_failures(state_dir: Path, since: float) -> list[dict[str, Any]]:
    with closing(open_activity(state_dir)) as db:
        return list(
            db.query(
                """SELECT device_id, host, reason, sum(count) AS count, max(time) AS time FROM activity
                WHERE kind = 'breakage' AND time >= ? GROUP BY device_id, host, reason
                HAVING reason = ? OR sum(count) >= ? ORDER BY time DESC""",
                [since, REJECTED.reason, MIN_REPEATS],
            )
        )
