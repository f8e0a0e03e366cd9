"""Daily tidying."""

import time

from hearthgate.store.activity.queries import last_seen
from hearthgate.store.database import Database, change
from hearthgate.store.household.settings import load_settings

# Phones that keep changing their MAC leave a trail of devices that no parent ever looked at.
FORGET_SECONDS = 30 * 86400


def tidy(db: Database, activity: Database) -> int:
    """Returns how many devices were forgotten."""
    now = time.time()
    gone = [
        (device_id,) for device_id, seen in last_seen(activity).items() if now - seen.time > FORGET_SECONDS
    ]
    with change(db):
        db.execute("DELETE FROM rules WHERE expires < ?", [now])
        forgotten: int = db.conn.executemany("DELETE FROM devices WHERE id = ? AND waiting", gone).rowcount
    # The services prune from the oldest line on, and stop at one that a wrong clock dated in the future.
    activity.execute("DELETE FROM activity WHERE time < ?", [now - load_settings(db).retention_seconds])
    for each in (db, activity):
        each.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return max(0, forgotten)
