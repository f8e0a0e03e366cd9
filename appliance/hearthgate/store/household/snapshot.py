"""Reading the settings into a `Policy`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import time
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from sqlite_utils import Database

from hearthgate.policy.household import (
    Device,
    DomainList,
    Mode,
    Policy,
    Profile,
    Rule,
    RuleKind,
    Style,
    Video,
    YouTube,
)
from hearthgate.policy.new_devices import hold_new_devices
from hearthgate.policy.schedule import Period, Window
from hearthgate.policy.site_scores import SiteVerdict
from hearthgate.policy.zones import Zone
from hearthgate.store.database import revision, state_dir_of, write_transaction
from hearthgate.store.household.devices import observe_device
from hearthgate.store.household.domain_index import DomainIndex
from hearthgate.store.household.lists import all_subscriptions, index_folder
from hearthgate.store.household.network import load_network
from hearthgate.store.household.profiles import service_treatments
from hearthgate.store.household.settings import load_restore_id, load_settings

Row = Mapping[str, Any]


def load_policy(db: Database) -> Policy:
    with db.atomic():
        settings, profiles = load_settings(db), _profiles(db)
        addresses = _grouped(db.query("SELECT * FROM addresses ORDER BY is_mac, rowid"), "device_id")
        # A profile's rule beats everyone's, and one for a time beats one for good.
        rules = _grouped(
            db.query("SELECT * FROM rules ORDER BY profile_id IS NULL, expires IS NULL"), "domain"
        )
        lists = _lists(db, state_dir_of(db))
        return Policy(
            revision=revision(db),
            settings=settings,
            restore_id=load_restore_id(db),
            network=load_network(db),
            time_zone=ZoneInfo(settings.time_zone) if settings.time_zone else None,
            profiles={profile.id: profile for profile in profiles.values() if profile.id},
            no_profile=profiles[None],
            devices=_devices(db, profiles, addresses),
            device_ids={row["address"]: row["device_id"] for rows in addresses.values() for row in rows},
            rules={domain: tuple(map(_rule, rows)) for domain, rows in rules.items()},
            sites={site: SiteVerdict(*until) for site, *until in db.execute("SELECT * FROM site_verdicts")},
            fine_pictures=frozenset(row[0] for row in db.execute("SELECT id FROM fine_pictures")),
            blocklists=tuple(lists["block"]),
            exempt_lists=tuple(lists["never-intercept"]),
        )


def policy_on_arrival(db: Database, address: str) -> Policy:
    """As it would be if a new device appeared at this address. Nothing is kept."""
    with write_transaction(db):
        observe_device(db, address, None)
        policy = load_policy(db)
        db.rollback()
    return policy


def _grouped(rows: Iterable[Row], column: str) -> defaultdict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def _profiles(db: Database) -> dict[int | None, Profile]:
    windows, lists_off = (
        _grouped(db.query(f"SELECT * FROM {name}"), "profile_id") for name in ("windows", "lists_off")
    )

    def treated(profile_id: int | None, treatment: str) -> frozenset[str]:
        return frozenset(
            name for name, given in service_treatments(db, profile_id).items() if given == treatment
        )

    profiles: dict[int | None, Profile] = {
        None: Profile(blocked_services=treated(None, "block"), exempt_services=treated(None, "exempt"))
    }
    for row in db.query("SELECT * FROM profiles"):
        profiles[row["id"]] = Profile(
            id=row["id"],
            name=row["name"],
            filtered=bool(row["filtered"]),
            fixed_zone=_fixed_zone(row["zone"]),
            floor=Zone(row["floor"]),
            safe_search=bool(row["safe_search"]),
            youtube=YouTube(row["youtube"]),
            style=Style(row["style"]),
            video=Video(row["video"]),
            blocked_services=treated(row["id"], "block"),
            exempt_services=treated(row["id"], "exempt"),
            lists_off=frozenset(each["list_id"] for each in lists_off[row["id"]]),
            windows=tuple(sorted(map(_window, windows[row["id"]]))),
        )
    return profiles


def _devices(
    db: Database, profiles: Mapping[int | None, Profile], addresses: Mapping[int, list[Row]]
) -> dict[int, Device]:
    devices = [
        _device(row, profiles[row["profile_id"]], addresses[row["id"]])
        for row in db.query("SELECT * FROM devices")
    ]
    return {device.id: device for device in hold_new_devices(devices, profiles.values())}


def _device(row: Row, profile: Profile, addresses: list[Row]) -> Device:
    return Device(
        id=row["id"],
        name=row["name"],
        addresses=tuple(each["address"] for each in addresses),
        has_mac=any(each["is_mac"] for each in addresses),
        profile=profile,
        mode=Mode(row["mode"] or (Mode.PICTURES if profile.filtered else Mode.UNFILTERED)),
        fixed_zone=_fixed_zone(row["zone"]) if row["zone"] else profile.fixed_zone,
        floor=Zone(row["floor"] or profile.floor),
        style=Style(row["style"] or profile.style),
        waiting=bool(row["waiting"]),
        enrolled=bool(row["enrolled"]),
        review_until=row["review_until"],
        paused_until=row["paused_until"],
        extra_until=row["extra_until"],
    )


def _fixed_zone(setting: str) -> Zone | None:
    return None if setting == "auto" else Zone(setting)


def _window(row: Row) -> Window:
    return Window(
        Period(row["period"]), row["weekday"], *map(time.fromisoformat, (row["starts"], row["ends"]))
    )


def _rule(row: Row) -> Rule:
    return Rule(**{**row, "kind": RuleKind(row["kind"]), "zone": row["zone"] and Zone(row["zone"])})


def _lists(db: Database, state_dir: Path) -> defaultdict[str, list[DomainList]]:
    lists = defaultdict(list)
    for each in all_subscriptions(db):
        if each.loaded:
            index = DomainIndex(index_folder(state_dir) / each.loaded.file)
            lists[each.kind].append(DomainList(each.id, each.title, index))
    return lists
