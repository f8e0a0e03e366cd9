"""Devices and their addresses.

A device is identified by its MAC wherever one is known. Its IP addresses only record where it has been seen.
A new device is named after its address, until a DHCP lease or a parent gives it a better name.
"""

import math
import sqlite3
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.away import is_in_subnet
from hearthgate.policy.device_names import label_of
from hearthgate.policy.domains import canonical_address, canonical_mac, checked_name
from hearthgate.policy.new_devices import NEW_DEVICES_PRESET, first_settings
from hearthgate.policy.people import NEW_DEVICES_PROFILE, Mode
from hearthgate.policy.private_names import HOME_ZONE
from hearthgate.store.database import settings_change
from hearthgate.store.household.away import load_away
from hearthgate.store.household.local_names import load_local_names
from hearthgate.store.household.passed_documents import (
    remove_personal_passes,
    remove_personal_requests,
    rename_owner,
)
from hearthgate.store.household.profiles import add_profile, find_profile, find_scope, profile_exists
from hearthgate.store.household.snapshot import load_policy

MAX_DEVICES = 2000
MAX_REVIEW_MINUTES = 240
# Only a device's latest IP addresses are kept, since phones take a new IPv6 address every day or so.
MAX_IPS_PER_DEVICE = 12
# A name that is taken is cut to this length, to leave room for the end of the MAC.
_SHORTENED_NAME_LENGTH = 50
_MAC_ENDING_LENGTH = len("aa:bb:cc")


def find_device(db: Database, reference: str | int) -> int:
    """Return the id of the device with this id, name, IP address or MAC, or raise `UserError`."""
    device_id = lookup_device(db, reference)
    if device_id is None:
        raise UserError(f"There is no device {reference!r}. `hearthgate device list` shows them all.")
    return device_id


def device_names(db: Database) -> dict[int, str]:
    return dict(db.execute("SELECT id, name FROM devices").fetchall())


def lookup_device(db: Database, reference: str | int) -> int | None:
    """Like `find_device`, but return None if there is no such device."""
    if isinstance(reference, int):
        row = db.execute("SELECT id FROM devices WHERE id = ?", [reference]).fetchone()
    elif address := canonical_address(reference.strip()):
        if is_in_subnet(address) and (peer := load_away(db).peers.get(address)):
            return peer.device_id
        row = db.execute("SELECT device_id FROM addresses WHERE address = ?", [address]).fetchone()
    else:
        row = db.execute("SELECT id FROM devices WHERE name = ?", [reference.strip()]).fetchone()
    return int(row[0]) if row else None


def observe_device(db: Database, ip: str, mac: str | None) -> None:
    """Record that an IP address is in use, and by which MAC if that is known. This may add a device."""
    with settings_change(db):
        device_id = lookup_device(db, mac) if mac else None
        if device_id is None:
            device_id = lookup_device(db, ip)
            # Trust never follows an IP address from one MAC to another. A record that a parent made by
            # IP address has no MAC yet, and takes the first that it is seen with.
            if device_id is None or _has_mac(db, device_id):
                device_id = _add(db, mac or ip)
                _apply_first_settings(db, device_id)
        if mac:
            _attach(db, device_id, mac)
        _attach(db, device_id, ip)
        db.execute(
            """DELETE FROM addresses WHERE rowid IN (SELECT rowid FROM addresses
            WHERE device_id = ? AND NOT is_mac ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
            [device_id, MAX_IPS_PER_DEVICE],
        )


def update_device(db: Database, reference: str | int, values: Mapping[str, Any]) -> int:
    """Set columns of a device, and return its id. The key `profile` takes a profile's name.

    An address that has not been seen yet becomes a device, which need not wait since a parent has added it.
    A waiting device is admitted only by being given an owner or a mode.
    """
    values = dict(values)
    if "name" in values:
        values["name"] = checked_name(values["name"])
        values["named_itself"] = False
    with settings_change(db):
        address = canonical_address(str(reference).strip())
        if address and lookup_device(db, address) is None:
            _attach(db, _add(db, address), address)
            values["waiting"] = False
        device_id = find_device(db, reference)
        if "profile" in values:
            _give_to(db, device_id, find_scope(db, values.pop("profile")))
        if values.get("mode"):
            values["waiting"] = False
        old_name = _name_of(db, device_id)
        try:
            db.table("devices").update(device_id, values)
        except sqlite3.IntegrityError:
            raise UserError(f"Another device is already called {values['name']!r}.") from None
        _rename_passes(db, device_id, old_name)
    return device_id


def name_from_lease(db: Database, ip: str, mac: str, name: str | None) -> None:
    """Record a DHCP lease, and name the device by its host name if it is still named after an address.

    Any device can claim any host name, so the name is only a label and never identifies a device.
    """
    with suppress(UserError), settings_change(db):
        observe_device(db, ip, mac)
        device = db.table("devices").get(find_device(db, mac))
        if not (name and canonical_address(device["name"])):
            return
        # A stranger must not be able to appear under a trusted device's name, or a person's.
        if lookup_device(db, name) or profile_exists(db, name) or _is_spoken_for(db, name):
            name = f"{name[:_SHORTENED_NAME_LENGTH]} ({mac[-_MAC_ENDING_LENGTH:]})"
        query = "UPDATE OR IGNORE devices SET name = ?, named_itself = 1 WHERE id = ?"
        db.execute(query, [checked_name(name), device["id"]])
        _rename_passes(db, device["id"], device["name"])


def enrol_device(db: Database, device_id: int) -> None:
    """Record that a device trusts the box's CA, and start filtering its pictures if it was names-only.

    A device enrols itself, with no parent's password, so enrolling can only make its mode stricter.
    """
    with settings_change(db):
        db.execute(
            "UPDATE devices SET enrolled = ?, mode = iif(mode = ?, ?, mode) WHERE id = ?",
            [math.ceil(time.time()), Mode.NAMES_ONLY, Mode.PICTURES, device_id],
        )


def set_review_mode(db: Database, reference: str | int, minutes: float) -> float:
    """Put a device in review mode, and return when that ends. Zero minutes ends it at once."""
    if not 0 <= minutes <= MAX_REVIEW_MINUTES:
        raise UserError(f"Review mode lasts {MAX_REVIEW_MINUTES} minutes at most.")
    now = time.time()
    until = now + 60 * minutes
    update_device(db, reference, {"review_since": now, "review_until": until if minutes else 0})
    return until


def hold_again(db: Database, profile_id: int) -> None:
    """Take a profile's devices from it, and hold them as new ones."""
    with settings_change(db):
        device_ids = db.execute("SELECT id FROM devices WHERE profile_id = ?", [profile_id]).fetchall()
        for (device_id,) in device_ids:
            _give_to(db, device_id, _new_devices_profile(db))
            db.table("devices").update(device_id, {"waiting": True})


def forget_device(db: Database, reference: str | int) -> None:
    with settings_change(db):
        device_id = find_device(db, reference)
        _end_passes(db, device_id)
        db.table("devices").delete(device_id)


def _name_of(db: Database, device_id: int) -> str:
    return str(db.table("devices").get(device_id)["name"])


def _rename_passes(db: Database, device_id: int, old_name: str) -> None:
    """A pass knows its owner by name. If a person has the device's name too, the pass is theirs."""
    name = _name_of(db, device_id)
    if name != old_name and not profile_exists(db, old_name):
        rename_owner(db, old_name, name)


def _end_passes(db: Database, device_id: int) -> None:
    """End the passes that a device was given while it had no owner."""
    name = _name_of(db, device_id)
    if not profile_exists(db, name):
        remove_personal_passes(db, name)


def _is_spoken_for(db: Database, name: str) -> bool:
    """Whether the local name that this would give is another device's, or is in a rule or an alias."""
    domain = f"{label_of(name)}.{HOME_ZONE}"
    query = "SELECT 1 FROM rules WHERE domain = ?1 UNION ALL SELECT 1 FROM local_records WHERE value = ?1"
    return domain in load_local_names(db).device_ids or bool(db.execute(query, [domain]).fetchone())


def _apply_first_settings(db: Database, device_id: int) -> None:
    policy = load_policy(db)
    first = first_settings(policy.settings, policy.network, policy.profiles.values(), policy.devices.values())
    values: dict[str, object] = {"mode": first.mode}
    if first.owner:
        values |= {"profile_id": first.owner.id, "waiting": False}
    elif first.is_held:
        values["profile_id"] = _new_devices_profile(db)
    db.table("devices").update(device_id, values)


def _new_devices_profile(db: Database) -> int:
    if not profile_exists(db, NEW_DEVICES_PROFILE):
        add_profile(db, NEW_DEVICES_PROFILE, NEW_DEVICES_PRESET)
    return find_profile(db, NEW_DEVICES_PROFILE)


def _give_to(db: Database, device_id: int, profile_id: int | None) -> None:
    """Move a device to another profile, which admits it. Having no owner is no reason to admit one.

    Its own settings are cleared, since a tablet that is handed down must not keep its last owner's zone.
    """
    device = db.table("devices").get(device_id)
    if profile_id == device["profile_id"] or (device["waiting"] and profile_id is None):
        return
    is_filtered = profile_id is None or db.table("profiles").get(profile_id)["filtered"]
    # Names-only mode says what a device can do and not who owns it, so it stays until the CA is trusted.
    keeps_mode = is_filtered and device["mode"] == Mode.NAMES_ONLY and not device["enrolled"]
    values = {
        "profile_id": profile_id,
        "waiting": False,
        "mode": Mode.NAMES_ONLY if keeps_mode else None,
        "zone": None,
        "floor": None,
        "style": None,
        "extra_until": 0,
        "review_until": 0,
        "paused_until": max(device["paused_until"], _pause_of(db, profile_id)),
    }
    db.table("devices").update(device_id, values)
    _end_passes(db, device_id)
    remove_personal_requests(db, device_id)


def _pause_of(db: Database, profile_id: int | None) -> float:
    """Return until when all of a person's devices are paused, as one that joins them should be too."""
    query = "SELECT coalesce(min(paused_until), 0) FROM devices WHERE profile_id = ?"
    return float(db.execute(query, [profile_id]).fetchone()[0])


def _has_mac(db: Database, device_id: int) -> bool:
    return bool(db.execute("SELECT 1 FROM addresses WHERE device_id = ? AND is_mac", [device_id]).fetchone())


def _attach(db: Database, device_id: int, address: str) -> None:
    """Make an address a device's newest, taking it from any device that had it."""
    is_mac = bool(canonical_mac(address))
    db.execute("REPLACE INTO addresses VALUES (?, ?, ?)", [address, device_id, is_mac])


def _add(db: Database, address: str) -> int:
    """Add a device that is named after an address, and return its id."""
    if db.table("devices").count >= MAX_DEVICES:
        raise UserError(
            f"There are {MAX_DEVICES} devices already. Remove some with `hearthgate device forget`."
        )
    # Names are unique, and an earlier holder of the address may still be named after it.
    db.execute("UPDATE devices SET name = 'device ' || id WHERE name = ?", [address])
    return int(db.execute("INSERT INTO devices (name) VALUES (?) RETURNING id", [address]).fetchone()[0])
