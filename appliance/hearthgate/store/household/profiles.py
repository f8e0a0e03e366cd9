"""Profiles, with their schedules, services and lists."""

import sqlite3
from collections.abc import Iterable, Mapping
from datetime import time
from typing import Any

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.catalogue import SERVICES
from hearthgate.policy.domains import checked_name
from hearthgate.policy.schedule import Period
from hearthgate.store.database import change

_TEEN = {
    "filtered": True,
    "zone": "auto",
    "floor": "trusted",
    "safe_search": True,
    "youtube": "off",
    "style": "badge",
}
PRESETS: dict[str, dict[str, Any]] = {
    "young-child": _TEEN | {"zone": "untrusted", "floor": "neutral", "youtube": "strict", "style": "quiet"},
    "child": _TEEN | {"floor": "neutral", "youtube": "moderate"},
    "teen": _TEEN,
    "adult": _TEEN | {"filtered": False, "safe_search": False},
}
_BLOCKED_BY_PRESET = {"young-child": ["vpn"], "child": ["vpn"]}


def find_profile(db: Database, name: str) -> int:
    row = db.execute("SELECT id FROM profiles WHERE name = ?", [name.strip()]).fetchone()
    if row is None:
        raise UserError(f"There is no profile {name!r}. `hearthgate profile list` shows them all.")
    return int(row[0])


def find_scope(db: Database, profile: str | None) -> int | None:
    """A profile's id, or None for everyone."""
    return find_profile(db, profile) if profile else None


def add_profile(db: Database, name: str, preset: str) -> int:
    with change(db):
        try:
            db.table("profiles").insert({"name": checked_name(name), **PRESETS[preset]})
        except sqlite3.IntegrityError:
            raise UserError(f"There is already a profile called {name!r}.") from None
        treat_services(db, name, _BLOCKED_BY_PRESET.get(preset, ()), "block")
        return find_profile(db, name)


def update_profile(db: Database, name: str, values: Mapping[str, Any]) -> None:
    if "name" in values:
        values = {**values, "name": checked_name(values["name"])}
    with change(db):
        try:
            db.table("profiles").update(find_profile(db, name), dict(values))
        except sqlite3.IntegrityError:
            raise UserError(f"There is already a profile called {values['name']!r}.") from None


def remove_profile(db: Database, name: str) -> None:
    with change(db):
        try:
            db.table("profiles").delete(find_profile(db, name))
        except sqlite3.IntegrityError:
            raise UserError(f"{name} still has devices. Move them to another profile first.") from None


def set_windows(
    db: Database, name: str, period: Period, days: Iterable[int], hours: tuple[time, time] | None
) -> None:
    """Set a period's hours on these days, or clear them."""
    if hours and hours[0] == hours[1]:
        raise UserError(f"The {period} would start and end at the same time.")
    with change(db):
        for day in days:
            key = [find_profile(db, name), period, day]
            db.execute("DELETE FROM windows WHERE profile_id = ? AND period = ? AND weekday = ?", key)
            if hours:
                db.execute(
                    "INSERT INTO windows VALUES (?, ?, ?, ?, ?)", [*key, *(f"{at:%H:%M}" for at in hours)]
                )


def treat_services(db: Database, profile: str | None, names: Iterable[str], treatment: str) -> None:
    """`block`, `exempt` or `allow` them. A profile's treatment beats everyone's."""
    with change(db):
        for name in names:
            key = [find_scope(db, profile), _service_name(name)]
            db.execute("DELETE FROM services WHERE profile_id IS ? AND service = ?", key)
            db.execute("INSERT INTO services VALUES (?, ?, ?)", [*key, treatment])


def service_treatments(db: Database, profile_id: int | None) -> dict[str, str]:
    query = "SELECT service, treatment FROM services WHERE profile_id IS NULL OR profile_id = ?"
    return dict(db.execute(f"{query} ORDER BY profile_id", [profile_id]).fetchall())


def switch_list(db: Database, profile: str, list_id: int, on: bool) -> None:
    with change(db):
        statement = (
            "DELETE FROM lists_off WHERE profile_id = ? AND list_id = ?"
            if on
            else "REPLACE INTO lists_off VALUES (?, ?)"
        )
        db.execute(statement, [find_profile(db, profile), list_id])


def _service_name(text: str) -> str:
    for service in SERVICES.values():
        if text.strip().lower() in (service.name, service.title.lower()):
            return service.name
    raise UserError(f"There is no service {text!r}. `hearthgate service list` shows them all.")
