"""Pauses and extra time, for a device or for all of a profile's."""

import math
import time
from typing import NamedTuple

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.people import Device, Mode
from hearthgate.policy.schedule import extended
from hearthgate.policy.screen_time import ONLINE, Subject
from hearthgate.policy.time_left import account_holder, balances_of
from hearthgate.policy.time_limits import has_limit_between
from hearthgate.store.database import settings_change
from hearthgate.store.household.devices import lookup_device
from hearthgate.store.household.profiles import find_profile, profile_exists
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.household.time_budgets import raise_budget, undo_raise

# A pause with no end is stored as one that ends after the year 6000.
UNTIL_RESUMED = 2.0**37


class DeviceGroup(NamedTuple):
    """The devices that a pause or extra time is for. There is always at least one."""

    name: str
    """What the parent called them: a device or a profile."""
    device_ids: list[int]


def devices_of(db: Database, reference: str) -> DeviceGroup:
    """Return the device with this name or address, or else the devices of the profile with this name."""
    device_id = lookup_device(db, reference)
    if device_id is not None:
        return DeviceGroup(reference, [device_id])
    if not profile_exists(db, reference.strip()):
        raise UserError(f"There is no device or profile {reference!r}.")
    return devices_of_profile(db, reference)


def devices_of_profile(db: Database, name: str) -> DeviceGroup:
    rows = db.execute("SELECT id FROM devices WHERE profile_id = ?", [find_profile(db, name)])
    device_ids = [device_id for (device_id,) in rows]
    if not device_ids:
        raise UserError(f"{name} has no devices.")
    return DeviceGroup(name, device_ids)


def filtered_devices(db: Database) -> DeviceGroup:
    """Return every device but the adults', who must be able to end a pause."""
    device_ids = [device.id for device in load_policy(db).devices.values() if is_one_of_everyone(device)]
    if not device_ids:
        raise UserError("No device is filtered.")
    return DeviceGroup("Everyone who is filtered", device_ids)


def is_one_of_everyone(device: Device) -> bool:
    return device.profile.filtered and (device.has_owner or device.mode is not Mode.UNFILTERED)


def pause(db: Database, who: DeviceGroup, seconds: float | None = None) -> None:
    """Cut devices off for a while, or until they are resumed. This cancels their extra time."""
    until = time.time() + seconds if seconds else UNTIL_RESUMED
    _update_devices(db, who, {"paused_until": until, "extra_until": 0})


def resume(db: Database, who: DeviceGroup) -> None:
    """End a pause. Extra time that had only the pause to lift goes with it. What a budget gained stays."""
    with settings_change(db):
        _update_devices(db, who, {"paused_until": 0})
        policy = load_policy(db)
        now = time.time()
        for device in (policy.devices[device_id] for device_id in who.device_ids):
            if not has_limit_between(policy, device, now, device.extra_time.until):
                db.table("devices").update(device.id, {"extra_until": 0})


def grant_extra_time(db: Database, who: DeviceGroup, seconds: float) -> bool:
    """Lift the schedule, and any pause, for a while. Return whether any device had something to lift.

    The day's budget grows too, if it would run out first, or if it is the only limit there is.
    """
    is_granted = False
    with settings_change(db):
        policy = load_policy(db)
        now = time.time()
        for device_id in who.device_ids:
            device = policy.devices[device_id]
            ends = device.extra_time.end(now) or now
            until = extended(ends, seconds, device.profile.windows, now, policy.time_zone)
            if has_limit_between(policy, device, ends, until):
                db.table("devices").update(device_id, {"extra_since": now, "extra_until": until})
                is_granted = True
        if_under = seconds if is_granted else math.inf
        is_granted |= raise_budgets(db, who, ONLINE, seconds, if_under=if_under)
    return is_granted


def raise_budgets(
    db: Database, who: DeviceGroup, subject: Subject, seconds: float, *, if_under: float = math.inf
) -> bool:
    """Add to each of their people's budgets that has less than `if_under` left. Return whether any had."""
    with settings_change(db):
        policy = load_policy(db)
        devices = (policy.devices[device_id] for device_id in who.device_ids)
        one_each = {account_holder(device): device for device in devices}
        is_raised = False
        for device in one_each.values():
            balance = balances_of(policy, device, time.time()).get(subject)
            if balance and balance.left < if_under:
                raise_budget(db, policy, device, subject, seconds)
                is_raised = True
    return is_raised


def end_extra_time(db: Database, who: DeviceGroup) -> None:
    """End the putting off of a pause or a window, and take back what was added to any budget today."""
    with settings_change(db):
        _update_devices(db, who, {"extra_until": 0})
        policy = load_policy(db)
        holders = {account_holder(policy.devices[device_id]) for device_id in who.device_ids}
        for account, seconds in policy.ledger.extra.items():
            if seconds and account.profile_id in holders:
                undo_raise(db, account)


def _update_devices(db: Database, who: DeviceGroup, values: dict[str, float]) -> None:
    assignments = ", ".join(f"{column} = ?" for column in values)
    with settings_change(db):
        for device_id in who.device_ids:
            db.execute(f"UPDATE devices SET {assignments} WHERE id = ?", [*values.values(), device_id])
