"""Pauses and extra time, for a device or for all of a profile's."""

import time

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.schedule import extended
from hearthgate.store.database import change
from hearthgate.store.devices import lookup_device
from hearthgate.store.profiles import find_profile
from hearthgate.store.snapshot import load_policy

UNTIL_RESUMED = 2.0**37  # past the year 6000


def devices_of(db: Database, who: str) -> list[int]:
    """The device with this name or address, or else the devices of the profile with this name."""
    if (device_id := lookup_device(db, who)) is not None:
        return [device_id]
    try:
        profile_id = find_profile(db, who)
    except UserError:
        raise UserError(f"There is no device or profile {who!r}.") from None
    ids = [row[0] for row in db.execute("SELECT id FROM devices WHERE profile_id = ?", [profile_id])]
    if not ids:
        raise UserError(f"{who} has no devices.")
    return ids


def pause(db: Database, who: str, seconds: float | None = None) -> None:
    _set(db, who, "paused_until = ?, extra_until = 0", time.time() + seconds if seconds else UNTIL_RESUMED)


def resume(db: Database, who: str) -> None:
    _set(db, who, "paused_until = ?", 0)


def grant_extra_time(db: Database, who: str, seconds: float) -> float:
    """Lift the schedule, and any pause, for a while. Returns when that ends."""
    with change(db):
        policy, now = load_policy(db), time.time()
        for device_id in devices_of(db, who):
            device = policy.devices[device_id]
            until = extended(device.extra_until, seconds, device.profile.windows, now, policy.time_zone)
            db.execute("UPDATE devices SET extra_until = ? WHERE id = ?", [until, device_id])
    return until


def _set(db: Database, who: str, assignments: str, until: float) -> None:
    with change(db):
        for device_id in devices_of(db, who):
            db.execute(f"UPDATE devices SET {assignments} WHERE id = ?", [until, device_id])
