"""The daily tidying of both databases."""

import time

from hearthgate.store.activity.queries import last_seen
from hearthgate.store.activity.report_totals import Kept, prune_reports
from hearthgate.store.database import Database, settings_change
from hearthgate.store.household.access_requests import delete_old_requests
from hearthgate.store.household.expiry import delete_expired
from hearthgate.store.household.settings import load_settings
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.lookup_totals import prune_lookup_totals

# A device that no parent has admitted, or given a zone or a key, is forgotten when unseen for this long.
# Phones that keep changing their MAC leave a trail of such devices.
FORGET_SECONDS = 30 * 86400


def clean_up(db: Database, activity: Database) -> int:
    """Drop what has run out or grown old, and abandoned devices. Return how many devices were forgotten."""
    now = time.time()
    long_unseen = [
        (device_id,) for device_id, seen in last_seen(activity).items() if now - seen.time > FORGET_SECONDS
    ]
    with settings_change(db):
        delete_expired(db, now)
        delete_old_requests(db, now)
        statement = """DELETE FROM devices WHERE id = ? AND waiting AND zone IS NULL
            AND id NOT IN (SELECT device_id FROM peers)"""
        cursor = db.conn.executemany(statement, long_unseen)
        forgotten: int = max(0, cursor.rowcount)
    # The services prune the log too, but only from the oldest line up to the first that is recent. A line
    # that a wrong clock dated in the future stops them, so this reads every line.
    activity.execute("DELETE FROM activity WHERE time < ?", [now - load_settings(db).retention_seconds])
    prune_lookup_totals(activity, now, is_history_kept=bool(load_settings(db).retention_days))
    prune_reports(activity, Kept.under(load_policy(db), now))
    for database in (db, activity):
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return forgotten
