"""Joining two records of one device, such as a laptop's cable and its Wi-Fi."""

import sqlite3
from contextlib import closing

from hearthgate.errors import UserError
from hearthgate.store.connection import is_damage
from hearthgate.store.database import (
    Database,
    open_activity,
    settings_change,
    state_dir_of,
    write_transaction,
)
from hearthgate.store.device_history import merge_history
from hearthgate.store.household.devices import find_device, forget_device


def merge_devices(db: Database, reference: str | int, into: str | int) -> None:
    """Give one device's addresses, keys, blocks, pause, requests and history to `into`.

    `into` keeps its settings. The first one's exceptions end, since nobody gave them to the other device.
    The history moves before the settings commit. So if it cannot move, the merge fails and orphans nothing.
    """
    with settings_change(db):
        source = find_device(db, reference)
        target = find_device(db, into)
        if source == target:
            raise UserError("Those are the same device already.")
        for table in ("addresses", "peers", "wishes"):
            db.execute(f"UPDATE {table} SET device_id = ? WHERE device_id = ?", [target, source])
        db.execute("UPDATE rules SET device_id = ? WHERE device_id = ? AND kind = 'block'", [target, source])
        db.execute(
            """UPDATE devices SET paused_until = (SELECT max(paused_until) FROM devices WHERE id IN (?1, ?2))
            WHERE id = ?1""",
            [target, source],
        )
        forget_device(db, source)
        try:
            with closing(open_activity(state_dir_of(db))) as log, write_transaction(log):
                merge_history(log, source, target)
        except sqlite3.DatabaseError as error:
            # A damaged log has no history to keep.
            if not is_damage(error):
                raise
