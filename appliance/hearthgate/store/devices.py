"""Devices and their addresses."""

import sqlite3
from collections.abc import Mapping

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.names import canonical_ip, canonical_mac
from hearthgate.store.database import change

MAX_DEVICES = 2000
MAX_NAME_LENGTH = 64


def find_device(db: Database, reference: str) -> int:
    """The id of the device with this name, IP address or MAC."""
    device_id = _lookup(db, reference)
    if device_id is None:
        raise UserError(f"There is no device {reference!r}. `hearthgate device list` shows them all.")
    return device_id


def register_device(db: Database, address: str) -> None:
    with change(db):
        _find_or_add(db, address)


def update_device(db: Database, reference: str, values: Mapping[str, str | float | None]) -> int:
    """Set columns of a device. An address that has not been seen yet becomes a new device."""
    if "name" in values:
        values = {**values, "name": checked_name(str(values["name"]))}
    with change(db):
        device_id = _find_or_add(db, reference)
        try:
            db.table("devices").update(device_id, dict(values))
        except sqlite3.IntegrityError:
            raise UserError(f"Another device is already called {values['name']!r}.") from None
    return device_id


def forget_device(db: Database, reference: str) -> None:
    with change(db):
        db.table("devices").delete(find_device(db, reference))


def checked_name(name: str) -> str:
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise UserError(f"A name needs 1 to {MAX_NAME_LENGTH} printable characters.")
    if _address(name):
        raise UserError(f"{name!r} is an address, so it cannot be a name.")
    return name


def _address(reference: str) -> str | None:
    return canonical_mac(reference) or canonical_ip(reference)


def _lookup(db: Database, reference: str) -> int | None:
    reference = reference.strip()
    if address := _address(reference):
        row = db.execute("SELECT device_id FROM addresses WHERE address = ?", [address]).fetchone()
    else:
        row = db.execute("SELECT id FROM devices WHERE name = ?", [reference]).fetchone()
    return int(row[0]) if row else None


def _find_or_add(db: Database, reference: str) -> int:
    address = _address(reference.strip())
    if address is None or _lookup(db, address) is not None:
        return find_device(db, reference)
    if db.table("devices").count >= MAX_DEVICES:
        raise UserError(f"There are {MAX_DEVICES} devices already. Remove some with `device forget`.")
    device_id: int = db.execute("INSERT INTO devices (name) VALUES (?) RETURNING id", [address]).fetchone()[0]
    db.execute("INSERT INTO addresses VALUES (?, ?)", [address, device_id])
    return device_id
