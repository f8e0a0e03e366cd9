"""Finding, in the log, the apps and sites that stopped working because the box is the man in the middle."""

from contextlib import closing
from pathlib import Path
from typing import Any

from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.store.database import open_activity

MIN_REPEATS = 3


def recent_interception_failures(state_dir: Path, since: float) -> list[dict[str, Any]]:
    """Return a row for each device, host and reason, with its count and last time, the latest first."""
    # The kind is spelt out, or SQLite would not use the schema's partial index.
    query = """SELECT device_id, host, reason, sum(count) AS count, max(time) AS time FROM activity
        WHERE kind = 'breakage' AND time >= ? GROUP BY device_id, host, reason ORDER BY time DESC"""
    with closing(open_activity(state_dir)) as db:
        rows = list(db.query(query, [since]))
    for row in rows:
        row["reason"] = InterceptionFailure(row["reason"])
    return [row for row in rows if row["count"] >= MIN_REPEATS or not row["reason"].must_repeat]
