"""How many pictures were hidden, videos stopped and documents refused. The counts outlast thumbnails."""

from collections import Counter

from sqlite_utils import Database

from hearthgate.policy.decisions import Action
from hearthgate.store.activity.kinds import ActivityKind
from hearthgate.store.activity.queries import hourly_totals


def hidden_by_device(db: Database, kind: ActivityKind, since: float) -> Counter[int]:
    query = f"""SELECT device_id, sum(count) FROM activity
        WHERE action = '{Action.REPLACE}' AND time >= ? AND kind = ? GROUP BY device_id"""
    return Counter(dict(db.execute(query, [since, kind]).fetchall()))


def hidden_in_all(db: Database, since: float) -> int:
    """Count by whole hours, from the totals that are kept even when no lines are."""
    kinds = (ActivityKind.PICTURE, ActivityKind.VIDEO, ActivityKind.DOCUMENT)
    return sum(blocked for _, kind, _, blocked in hourly_totals(db, since) if kind in kinds)
