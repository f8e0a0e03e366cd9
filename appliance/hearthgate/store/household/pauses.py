"""Pauses and extra time, for a device or for all of a profile's."""

import time
from typing import NamedTuple

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.schedule import extended
from hearthgate.store.database import change
from hearthgate.store.household.devices import lookup_device
from hearthgate.store.household.profiles import find_profile
from hearthgate.store.household.snapshot import load_policy

UNTIL_RESUMED = 2.0**37  # past the year 6000


class Who(NamedTuple):
    name: str
    device_ids: list[int]


def devices_of(db: Database, reference: str) -> Who:
    """The device with this name or address, or else the devices of the profile with this name."""
    if (device_id := lookup_device(db, reference)) is not None:
        return Who(reference, [device_id])
    if not db.execute("SELECT 1 FROM profiles WHERE name = ?", [reference.strip()]).fetchone():
        raise UserError(f"There is no device or profile {reference!r}.")
    return devices_of_profile(db, reference)


def devices_of_profile(db: Database, name: str) -> Who:
    ids = [
        row[0] for row in db.execute("SELECT id FROM devices WHERE profile_id = ?", [find_profile(db, name)])
    ]
    if not ids:
        raise UserError(f"{name} has no devices.")
    return Who(name, ids)


def pause(db: Database, who: Who, seconds: float | None = None) -> None:
    _set(db, who, "paused_until = ?, extra_until = 0", time.time() + seconds if seconds else UNTIL_RESUMED)


def resume(db: Database, who: Who) -> None:
    _set(db, who, "paused_until = ?", 0)


def grant_extra_time(db: Database, who: Who, seconds: float) -> float:
    """Lift the schedule, and any pause, for a while. Returns when that ends."""
    with change(db):
        policy, now = load_policy(db), time.time()
        for device in (policy.devices[each] for each in who.device_ids):
            until = extended(device.extra_until, seconds, device.profile.windows, now, policy.time_zone)
            db.execute("UPDATE devices SET extra_until = ? WHERE id = ?", [until, device.id])
    return until


def _set(db: Database, who: Who, assignments: str, until: float) -> None:
    with change(db):
        for device_id in who.device_ids:
            db.execute(f"UPDATE devices SET {assignments} WHERE id = ?", [until, device_id])
