"""TLS interception failures: apps and sites that stop working when the box is the man in the middle."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Any

from hearthgate.policy.decisions import Action, Decision
from hearthgate.store.database import open_activity


class TlsFailure(StrEnum):
    """How an interception failed.

    Each value is a stored key as well as a sentence: the log holds it in the `reason` column, and queries
    select and group by it. So none may be reworded without a migration.
    """

    REJECTED = "the app rejected the box's certificate"
    HUNG_UP = "the app hung up when it saw the box's certificate"
    CHALLENGED = "the site keeps asking for proof of a real browser"


# The proxy records these, under `ActivityKind.TLS_FAILURE`.
REJECTED = Decision(Action.FAIL, TlsFailure.REJECTED)
HUNG_UP = Decision(Action.FAIL, TlsFailure.HUNG_UP)
CHALLENGED = Decision(Action.FAIL, TlsFailure.CHALLENGED)

# A rejection is reported at once. The other failures must repeat, because one challenge is ordinary, and
# so is a spare connection that a browser drops.
MIN_REPEATS = 3


def recent_tls_failures(state_dir: Path, since: float) -> list[dict[str, Any]]:
    """Return a row for each device, host and reason, with its count and last time, the latest first."""
    # The kind is spelt as in the schema's partial index. Importing `writer.ActivityKind` would make every
    # `hearthgate status` load asyncio.
    query = """SELECT device_id, host, reason, sum(count) AS count, max(time) AS time FROM activity
        WHERE kind = 'breakage' AND time >= ? GROUP BY device_id, host, reason
        HAVING reason = ? OR sum(count) >= ? ORDER BY time DESC"""
    with closing(open_activity(state_dir)) as db:
        return list(db.query(query, [since, TlsFailure.REJECTED, MIN_REPEATS]))
