"""Profiles, with their schedules, services and lists."""

import secrets
import sqlite3
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import partial
from typing import Any

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.catalogue import SERVICES, VPNS, Service, find_service, service_of
from hearthgate.policy.domains import checked_name
from hearthgate.policy.people import Documents, Style, Video, YouTube
from hearthgate.policy.schedule import Window
from hearthgate.policy.site_categories import ADULT, BLOCKED_BY_PRESET, BYPASS, in_order
from hearthgate.policy.windows import joined
from hearthgate.policy.zones import Zone
from hearthgate.store.database import settings_change
from hearthgate.store.household.adult_blocks import (
    BlockKind,
    follow_setting,
    is_lifted_for_house,
    set_adult_block,
)
from hearthgate.store.household.expiry import end_yeses
from hearthgate.store.household.lists import adult_list_id
from hearthgate.store.household.passed_documents import remove_personal_passes, rename_owner
from hearthgate.store.household.site_categories import own_switches, replaces_block, store_switch

# The `zone` column of a profile or a device holds a zone, or this.
AUTOMATIC_ZONE = "auto"

_TEEN = {
    "filtered": True,
    "zone": AUTOMATIC_ZONE,
    "floor": Zone.TRUSTED,
    "safe_search": True,
    "youtube": YouTube.OFF,
    "style": Style.BADGE,
    "video": Video.SCAN,
    "documents": Documents.SCAN,
    "pass_apps": False,
    "allow_only": False,
}
_CHILD = _TEEN | {"floor": Zone.NEUTRAL, "youtube": YouTube.MODERATE}
PRESETS: dict[str, dict[str, Any]] = {
    "young-child": _CHILD | {"zone": Zone.UNTRUSTED, "youtube": YouTube.STRICT, "style": Style.QUIET},
    "child": _CHILD,
    "teen": _TEEN,
    "adult": _TEEN | {"filtered": False, "safe_search": False},
}
"""The columns that a new profile starts with."""


class Treatment(StrEnum):
    """What is done with a service, such as Roblox. The values are stored, and printed."""

    ALLOW = "allow"
    """It is filtered like any other site. This is the default."""
    BLOCK = "block"
    EXEMPT = "exempt"
    """Its TLS is tunnelled, so its app works but its pictures are not scanned."""


def profile_exists(db: Database, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM profiles WHERE name = ?", [name]).fetchone())


def find_profile(db: Database, name: str) -> int:
    """Return the id of the profile with this name, or raise `UserError`."""
    row = db.execute("SELECT id FROM profiles WHERE name = ?", [name.strip()]).fetchone()
    if row is None:
        raise UserError(f"There is no profile {name!r}. `hearthgate profile list` shows them all.")
    return int(row[0])


def find_scope(db: Database, profile: str | None) -> int | None:
    """Return the id of the named profile, or None, which means everyone, if no name is given."""
    return find_profile(db, profile) if profile else None


def add_profile(db: Database, name: str, preset: str) -> int:
    with settings_change(db):
        try:
            db.table("profiles").insert(
                {"name": checked_name(name), "history_key": secrets.token_hex(8), **PRESETS[preset]}
            )
        except sqlite3.IntegrityError:
            raise UserError(f"Someone is already called {name!r}.") from None
        for category in in_order(BLOCKED_BY_PRESET[preset]):
            switch_category(db, name, category.name, blocked=True)
        return find_profile(db, name)


def update_profile(db: Database, name: str, values: Mapping[str, Any]) -> None:
    """Set columns of a profile."""
    if "name" in values:
        values = {**values, "name": checked_name(values["name"])}
    with settings_change(db):
        profile = db.table("profiles").get(find_profile(db, name))
        try:
            db.table("profiles").update(profile["id"], dict(values))
        except sqlite3.IntegrityError:
            raise UserError(f"There is already a profile called {values['name']!r}.") from None
        if "name" in values:
            rename_owner(db, profile["name"], values["name"])


def remove_profile(db: Database, name: str) -> None:
    with settings_change(db):
        profile = db.table("profiles").get(find_profile(db, name))
        try:
            db.table("profiles").delete(profile["id"])
        except sqlite3.IntegrityError:
            raise UserError(f"{name} still has devices. Move them to another profile first.") from None
        remove_personal_passes(db, profile["name"])


def set_windows(db: Database, name: str, windows: Iterable[Window]) -> None:
    """Make these a profile's whole week. Those that overlap are joined."""
    with settings_change(db):
        profile_id = find_profile(db, name)
        db.execute("DELETE FROM windows WHERE profile_id = ?", [profile_id])
        for period, weekday, start, end in joined(windows):
            row = [profile_id, period, weekday, f"{start:%H:%M}", f"{end:%H:%M}"]
            db.execute("INSERT INTO windows VALUES (?, ?, ?, ?, ?)", row)


def treat_services(
    db: Database,
    profile: str | None,
    names: Iterable[str],
    treatment: Treatment | None,
    *,
    whole_house: bool = False,
) -> list[str]:
    """Set the treatment of some services, given by name or title, and return their names.

    None makes a profile's the same as everyone's, and everyone's the default.
    """
    services = [find_service(name) for name in names]
    with settings_change(db):
        profile_id = find_scope(db, profile)
        for service in services:
            key = [profile_id, service.name]
            was_blocked = _was_blocked(db, profile_id, service.name)
            db.execute("DELETE FROM services WHERE profile_id IS ? AND service = ?", key)
            if treatment:
                db.execute(
                    "INSERT INTO services VALUES (?, ?, ?, ?)", [*key, Treatment(treatment), was_blocked]
                )
            blocked = treatment == Treatment.BLOCK if treatment else None
            follow = partial(follow_setting, db, profile_id, blocked=blocked, whole_house=whole_house)
            follow(BlockKind.SERVICE, service.name)
            if service is VPNS:
                follow(BlockKind.CATEGORY, BYPASS)
            if blocked:
                end_yeses(db, profile_id, None, partial(_is_of_service, service))
    return [service.name for service in services]


def undo_treatment(db: Database, profile: str | None, name: str) -> None:
    """End a service's allowance or exemption, and bring back the block that it replaced."""
    with settings_change(db):
        was_blocked = _was_blocked(db, find_scope(db, profile), name)
        whole_house = is_lifted_for_house(db, BlockKind.SERVICE, name)
        treat_services(db, profile, [name], Treatment.BLOCK if was_blocked else None, whole_house=whole_house)


def _was_blocked(db: Database, profile_id: int | None, name: str) -> bool:
    """Whether a service is blocked in just this scope, or was until its present treatment."""
    query = (
        "SELECT 1 FROM services WHERE profile_id IS ? AND service = ? AND (treatment = ? OR replaces_block)"
    )
    return db.execute(query, [profile_id, name, Treatment.BLOCK]).fetchone() is not None


def _is_of_service(service: Service, domain_or_name: str) -> bool:
    return domain_or_name == service.name or service_of(domain_or_name) is service


def own_treatments(db: Database, profile_id: int | None) -> dict[str, Treatment]:
    """Return the treatments that have been set for just this profile, or for everyone, by service."""
    rows = db.execute("SELECT service, treatment FROM services WHERE profile_id IS ?", [profile_id])
    return {service: Treatment(treatment) for service, treatment in rows}


def chosen_services(db: Database, profile_id: int | None) -> frozenset[str]:
    """Return the services that are allowed or exempt for just this profile."""
    own = own_treatments(db, profile_id) if profile_id else {}
    return frozenset(service for service, treatment in own.items() if treatment is not Treatment.BLOCK)


def service_treatments(db: Database, profile_id: int | None) -> dict[str, Treatment]:
    """Return the treatments that have been set, by service. A profile's own overrides everyone's."""
    return own_treatments(db, None) | own_treatments(db, profile_id)


def spared_services(db: Database, profile_id: int | None) -> frozenset[str]:
    """Return the services that open even if their own categories are blocked.

    What is allowed or exempt for everyone does not beat a category that is blocked for this very profile.
    """
    switches = own_switches(db, profile_id) if profile_id else {}
    everyones = (
        name
        for name, treatment in service_treatments(db, profile_id).items()
        if treatment is not Treatment.BLOCK
        and name in SERVICES
        and not any(map(switches.get, SERVICES[name].categories))
    )
    return chosen_services(db, profile_id).union(everyones)


def switch_category(
    db: Database, profile: str | None, name: str, *, blocked: bool | None, whole_house: bool = False
) -> None:
    """Block or allow a site category. None means as for everyone, or for everyone the default."""
    if name == BYPASS:
        treatments = {True: Treatment.BLOCK, False: Treatment.ALLOW, None: None}
        treat_services(db, profile, [VPNS.name], treatments[blocked], whole_house=whole_house)
    else:
        with settings_change(db):
            profile_id = find_scope(db, profile)
            store_switch(db, profile_id, name, blocked)
            follow_setting(db, profile_id, BlockKind.CATEGORY, name, blocked=blocked, whole_house=whole_house)


def undo_switch(db: Database, profile: str | None, name: str) -> None:
    """End a category's allowance, and bring back the block that it replaced."""
    with settings_change(db):
        was_blocked = replaces_block(db, find_scope(db, profile), name)
        whole_house = is_lifted_for_house(db, BlockKind.CATEGORY, name)
        switch_category(db, profile, name, blocked=was_blocked or None, whole_house=whole_house)


def switch_list(db: Database, profile: str, list_id: int, on: bool) -> None:
    """Switch a subscribed list on or off for one profile. Every list starts on, except for adults.

    The adult list has no switch but its category's.
    """
    with settings_change(db):
        profile_id = find_profile(db, profile)
        if list_id == adult_list_id(db):
            switch_category(db, profile, ADULT, blocked=on)
            return
        db.execute("DELETE FROM lists_off WHERE profile_id = ? AND list_id = ?", [profile_id, list_id])
        if not on:
            db.execute("INSERT INTO lists_off VALUES (?, ?)", [profile_id, list_id])
        follow_setting(db, profile_id, BlockKind.LIST, str(list_id), blocked=on, whole_house=False)


def switch_list_for_house(db: Database, list_id: int, on: bool) -> None:
    """Have a blocklist hold on unfiltered devices too, or only on filtered ones again."""
    if list_id == adult_list_id(db):
        set_adult_block(db, None, BlockKind.CATEGORY, ADULT, blocked=on or None)
    else:
        set_adult_block(db, None, BlockKind.LIST, str(list_id), blocked=on or None)
