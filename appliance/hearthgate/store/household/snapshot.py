"""Reading the settings into a `Policy`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import time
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
from hearthgate.store.household.lists import ListKind, all_subscriptions, index_folder
from hearthgate.store.household.network import load_network
from hearthgate.store.household.profiles import AUTOMATIC_ZONE, Treatment, service_treatments
from hearthgate.store.household.settings import load_restore_id, load_settings

Row = Mapping[str, Any]


def load_policy(db: Database) -> Policy:
    """Read the settings in one transaction, so that the snapshot holds all of a change or none of it."""
    with db.atomic():
        settings = load_settings(db)
        profiles = _profiles(db)
        addresses = _grouped(db.query("SELECT * FROM addresses ORDER BY is_mac, rowid"), "device_id")
        lists = _lists(db)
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
            rules=_rules(db),
            sites={site: SiteVerdict(*until) for site, *until in db.execute("SELECT * FROM site_verdicts")},
            fine_pictures=frozenset(row[0] for row in db.execute("SELECT id FROM fine_pictures")),
            blocklists=tuple(lists[ListKind.BLOCK]),
            exempt_lists=tuple(lists[ListKind.NEVER_INTERCEPT]),
        )


def policy_on_arrival(db: Database, address: str) -> Policy:
    """Return the policy as it would be if a new device appeared at this address. Nothing is stored."""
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
    """Return the profiles by id. The one under None is for the devices that belong to nobody."""
    windows = _grouped(db.query("SELECT * FROM windows"), "profile_id")
    lists_off = _grouped(db.query("SELECT * FROM lists_off"), "profile_id")
    no_profile = Profile(
        blocked_services=_services(db, None, Treatment.BLOCK),
        exempt_services=_services(db, None, Treatment.EXEMPT),
    )
    profiles: dict[int | None, Profile] = {None: no_profile}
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
            blocked_services=_services(db, row["id"], Treatment.BLOCK),
            exempt_services=_services(db, row["id"], Treatment.EXEMPT),
            lists_off=frozenset(off["list_id"] for off in lists_off[row["id"]]),
            windows=tuple(sorted(map(_window, windows[row["id"]]))),
        )
    return profiles


def _services(db: Database, profile_id: int | None, wanted: Treatment) -> frozenset[str]:
    treatments = service_treatments(db, profile_id)
    return frozenset(service for service, treatment in treatments.items() if treatment is wanted)


def _devices(
    db: Database, profiles: Mapping[int | None, Profile], addresses: Mapping[int, list[Row]]
) -> dict[int, Device]:
    devices = [
        _device(row, profiles[row["profile_id"]], addresses[row["id"]])
        for row in db.query("SELECT * FROM devices")
    ]
    return {device.id: device for device in hold_new_devices(devices, profiles.values())}


def _device(row: Row, profile: Profile, addresses: list[Row]) -> Device:
    """Build a device. It inherits each setting whose column is null from its profile."""
    inherited_mode = Mode.PICTURES if profile.filtered else Mode.UNFILTERED
    return Device(
        id=row["id"],
        name=row["name"],
        addresses=tuple(address["address"] for address in addresses),
        has_mac=any(address["is_mac"] for address in addresses),
        profile=profile,
        mode=Mode(row["mode"]) if row["mode"] else inherited_mode,
        fixed_zone=_fixed_zone(row["zone"]) if row["zone"] else profile.fixed_zone,
        floor=Zone(row["floor"]) if row["floor"] else profile.floor,
        style=Style(row["style"]) if row["style"] else profile.style,
        waiting=bool(row["waiting"]),
        enrolled=bool(row["enrolled"]),
        review_until=row["review_until"],
        paused_until=row["paused_until"],
        extra_until=row["extra_until"],
    )


def _fixed_zone(setting: str) -> Zone | None:
    return None if setting == AUTOMATIC_ZONE else Zone(setting)


def _window(row: Row) -> Window:
    start = time.fromisoformat(row["starts"])
    end = time.fromisoformat(row["ends"])
    return Window(Period(row["period"]), row["weekday"], start, end)


def _rules(db: Database) -> dict[str, tuple[Rule, ...]]:
    """Return each domain's rules: a profile's before everyone's, and temporary before permanent."""
    ordered = db.query("SELECT * FROM rules ORDER BY profile_id IS NULL, expires IS NULL")
    return {domain: tuple(map(_rule, rows)) for domain, rows in _grouped(ordered, "domain").items()}


def _rule(row: Row) -> Rule:
    zone = Zone(row["zone"]) if row["zone"] else None
    return Rule(row["id"], RuleKind(row["kind"]), row["domain"], row["profile_id"], zone, row["expires"])


def _lists(db: Database) -> defaultdict[ListKind, list[DomainList]]:
    """Open the index of each list that has loaded."""
    folder = index_folder(state_dir_of(db))
    lists = defaultdict(list)
    for subscription in all_subscriptions(db):
        if subscription.loaded:
            index = DomainIndex(folder / subscription.loaded.file)
            lists[subscription.kind].append(DomainList(subscription.id, subscription.title, index))
    return lists
