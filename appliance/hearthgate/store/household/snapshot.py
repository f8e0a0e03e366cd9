"""Reading the settings into a `Policy`."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import time
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo

from sqlite_utils import Database

from hearthgate.policy.catalogue import VPNS
from hearthgate.policy.domain_lists import DomainList
from hearthgate.policy.grants import Grant
from hearthgate.policy.household import Policy
from hearthgate.policy.new_devices import (
    NEW_DEVICES_PRESET,
    FirstSettings,
    Hold,
    first_settings,
)
from hearthgate.policy.pattern_set import HouseholdPatterns, Owner, stored_pattern
from hearthgate.policy.patterns import has_marks
from hearthgate.policy.people import (
    NEW_DEVICES_PROFILE,
    Device,
    Documents,
    Mode,
    Profile,
    Style,
    Video,
    YouTube,
)
from hearthgate.policy.rules import Rule
from hearthgate.policy.schedule import Period, Window
from hearthgate.policy.site_categories import ADULT, BLOCKED_BY_PRESET
from hearthgate.policy.site_scores import SiteVerdict
from hearthgate.policy.zones import Zone
from hearthgate.store.database import revision, state_dir_of
from hearthgate.store.household.adult_blocks import BlockKind, adult_blocks, load_switched_off
from hearthgate.store.household.alerts import load_alert_settings
from hearthgate.store.household.away import load_away
from hearthgate.store.household.calling_gateways import load_calling_gateways
from hearthgate.store.household.dhcp import load_dhcp
from hearthgate.store.household.domain_index import DomainIndex
from hearthgate.store.household.lists import ListKind, Subscription, adult_list_id, index_folder, lists_in_use
from hearthgate.store.household.local_names import load_local_names
from hearthgate.store.household.network import load_network
from hearthgate.store.household.passed_documents import load_passed_documents
from hearthgate.store.household.passed_videos import load_passed_videos
from hearthgate.store.household.profiles import (
    AUTOMATIC_ZONE,
    PRESETS,
    Treatment,
    chosen_services,
    find_profile,
    profile_exists,
    service_treatments,
    spared_services,
)
from hearthgate.store.household.rules import rule_from_row
from hearthgate.store.household.settings import load_restore_id, load_settings
from hearthgate.store.household.site_categories import blocked_categories
from hearthgate.store.household.time_budgets import load_budgets, load_ledger

Row = Mapping[str, Any]

# Every other column of a new device is null or zero.
_NEWCOMER_ROW = defaultdict[str, Any](int, id=0, name="a new device", waiting=True)


# For each connection inside `reusing_policy`: the version of the file that it last read, and what it found.
_last_read: dict[Database, tuple[object, Policy] | None] = {}


def load_policy(db: Database) -> Policy:
    """Read the settings in one transaction, so that the snapshot holds all of a change or none of it."""
    may_be_undone = db.conn.in_transaction
    with db.atomic():
        # SQLite counts other connections' commits in the pragma, and this one's writes in `total_changes`.
        version = (db.conn, db.conn.total_changes, db.execute("PRAGMA data_version").fetchone())
        last = _last_read.get(db)
        policy = last[1] if last and last[0] == version else _read_policy(db)
    if db in _last_read and not may_be_undone:
        _last_read[db] = (version, policy)
    return policy


@contextmanager
def reusing_policy(db: Database) -> Iterator[None]:
    """Have `load_policy` read the settings again only if some connection has written to them.

    This is for one request or command. It must not last, since a list's file can go without any write.
    """
    _last_read[db] = None
    try:
        yield
    finally:
        _last_read.pop(db, None)


def _read_policy(db: Database) -> Policy:
    settings = load_settings(db)
    network = load_network(db)
    profiles = _profiles(db)
    addresses = _grouped(db.query("SELECT * FROM addresses ORDER BY is_mac, rowid"), "device_id")
    rows = list(db.query("SELECT * FROM devices"))
    devices = {row["id"]: _device(row, profiles[row["profile_id"]], addresses[row["id"]]) for row in rows}
    hold = Hold(profiles.values(), devices.values())
    first = first_settings(settings, network, profiles.values(), devices.values())
    for row in rows:
        # A device that came during set-up waits with no profile.
        if row["waiting"] and row["profile_id"] is not None:
            devices[row["id"]] = _held_device(row, profiles[row["profile_id"]], addresses[row["id"]], hold)
    subscriptions = lists_in_use(db)
    lists, category_lists = _lists(db, subscriptions)
    rules = _rules(db)
    return Policy(
        revision=revision(db),
        settings=settings,
        restore_id=load_restore_id(db),
        alerts=load_alert_settings(db),
        network=network,
        dhcp=load_dhcp(db),
        away=load_away(db),
        local=load_local_names(db),
        time_zone=ZoneInfo(settings.time_zone) if settings.time_zone else None,
        profiles={profile.id: profile for profile in profiles.values() if profile.id},
        no_profile=profiles[None],
        devices=devices,
        newcomer=_newcomer(db, first, profiles, hold),
        device_ids={row["address"]: row["device_id"] for rows in addresses.values() for row in rows},
        rules=rules,
        patterns=_patterns(rules, subscriptions),
        stay_open_rules=tuple(rule for group in rules.values() for rule in group if rule.kind.stays_open),
        adult_blocks_off=load_switched_off(db),
        ledger=load_ledger(db),
        sites={site: SiteVerdict(*until) for site, *until in db.execute("SELECT * FROM site_verdicts")},
        fine_pictures=frozenset(row[0] for row in db.execute("SELECT id FROM fine_pictures")),
        passed_videos=load_passed_videos(db),
        passed_documents=load_passed_documents(db),
        calling_gateways=load_calling_gateways(db),
        blocklists=tuple(lists[ListKind.BLOCK]),
        exception_lists=tuple(lists[ListKind.EXCEPTIONS]),
        exempt_lists=tuple(lists[ListKind.NEVER_INTERCEPT]),
        category_lists=category_lists,
        adult_list_id=adult_list_id(db),
    )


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
        blocked_categories=blocked_categories(db, None),
        spared_services=spared_services(db, None),
        when_unfiltered=_when_unfiltered(db, None, ""),
    )
    profiles: dict[int | None, Profile] = {None: no_profile}
    for row in db.query("SELECT * FROM profiles"):
        profiles[row["id"]] = _profile(
            db, row, windows[row["id"]], lists_off[row["id"]], no_profile.when_unfiltered
        )
    return profiles


def _profile(
    db: Database, row: Row, windows: list[Row], lists_off: list[Row], whole_house: Profile | None = None
) -> Profile:
    categories = blocked_categories(db, row["id"])
    list_ids = {off["list_id"] for off in lists_off}
    if ADULT not in categories and (adult_list := adult_list_id(db)):
        list_ids.add(adult_list)
    return Profile(
        id=row["id"],
        name=row["name"],
        history_key=row.get("history_key", ""),
        filtered=bool(row["filtered"]),
        fixed_zone=_fixed_zone(row["zone"]),
        floor=Zone(row["floor"]),
        safe_search=bool(row["safe_search"]),
        youtube=YouTube(row["youtube"]),
        style=Style(row["style"]),
        video=Video(row["video"]),
        documents=Documents(row["documents"]),
        pass_apps=bool(row["pass_apps"]),
        blocked_services=_services(db, row["id"], Treatment.BLOCK),
        exempt_services=_services(db, row["id"], Treatment.EXEMPT),
        blocked_categories=categories,
        spared_services=spared_services(db, row["id"]),
        lists_off=frozenset(list_ids),
        allow_only=bool(row["allow_only"]),
        chosen_services=chosen_services(db, row["id"]),
        budgets=load_budgets(db, row["id"]) if row["filtered"] else (),
        windows=tuple(sorted(map(_window, windows))),
        imported_as=row.get("imported_as", ""),
        logged=bool(row.get("logged")),
        when_unfiltered=whole_house if row["filtered"] else _when_unfiltered(db, row["id"], row["name"]),
    )


def _when_unfiltered(db: Database, profile_id: int | None, name: str) -> Profile | None:
    """Return what is blocked for an adult, or with no id for the whole house. None means nothing."""
    categories = adult_blocks(db, profile_id, BlockKind.CATEGORY)
    services = adult_blocks(db, profile_id, BlockKind.SERVICE)
    lists = adult_blocks(db, profile_id, BlockKind.LIST)
    query = "SELECT 1 FROM rules WHERE for_adults AND coalesce(profile_id = ?, 1)"
    has_rules = db.execute(query, [profile_id or 0]).fetchone()
    if not (has_rules or any(any(blocks.values()) for blocks in (categories, services, lists))):
        return None
    # A blocklist is off unless it has been switched on. A list of any other kind is on as it is for anyone.
    blocklists = db.execute("SELECT id FROM lists WHERE kind = ?", [ListKind.BLOCK])
    off = {list_id for (list_id,) in blocklists if not lists.get(str(list_id))}
    off.update(int(list_id) for list_id, is_on in lists.items() if not is_on)
    return Profile(
        id=profile_id,
        name=name,
        filtered=False,
        blocked_categories=frozenset(name for name, blocked in categories.items() if blocked),
        blocked_services=frozenset(name for name, blocked in services.items() if blocked),
        spared_services=frozenset(name for name, blocked in services.items() if not blocked),
        lists_off=frozenset(off),
    )


def _services(db: Database, profile_id: int | None, wanted: Treatment) -> frozenset[str]:
    treatments = service_treatments(db, profile_id)
    return frozenset(service for service, treatment in treatments.items() if treatment is wanted)


def _newcomer(
    db: Database, first: FirstSettings, profiles: Mapping[int | None, Profile], hold: Hold
) -> Device:
    """Build the device that a new address would be stored as."""
    row = _NEWCOMER_ROW | {"mode": first.mode}
    if first.owner:
        return replace(_device(row, first.owner, []), waiting=False)
    if not first.is_held:
        return _device(row, profiles[None], [])
    if profile_exists(db, NEW_DEVICES_PROFILE):
        return _held_device(row, profiles[find_profile(db, NEW_DEVICES_PROFILE)], [], hold)
    # The profile is stored only with its first device.
    profile = _profile(db, {"id": None, "name": NEW_DEVICES_PROFILE, **PRESETS[NEW_DEVICES_PRESET]}, [], [])
    profile = replace(
        profile,
        blocked_services=profile.blocked_services | {VPNS.name},
        blocked_categories=profile.blocked_categories | BLOCKED_BY_PRESET[NEW_DEVICES_PRESET],
        spared_services=frozenset(),
    )
    return _held_device(row, profile, [], hold)


def _held_device(row: Row, profile: Profile, addresses: list[Row], hold: Hold) -> Device:
    device = _device(row, hold.profile(profile), addresses)
    return replace(device, is_held=True, paused_until=hold.paused_until)


def _device(row: Row, profile: Profile, addresses: list[Row]) -> Device:
    """Build a device. It inherits each setting whose column is null from its profile."""
    return Device(
        id=row["id"],
        name=row["name"],
        addresses=tuple(address["address"] for address in addresses),
        has_mac=any(address["is_mac"] for address in addresses),
        profile=profile,
        mode=Mode(row["mode"]) if row["mode"] else profile.usual_mode,
        fixed_zone=_fixed_zone(row["zone"]) if row["zone"] else profile.fixed_zone,
        floor=Zone(row["floor"]) if row["floor"] else profile.floor,
        style=Style(row["style"]) if row["style"] else profile.style,
        waiting=bool(row["waiting"]),
        enrolled_at=row["enrolled"],
        review=Grant(row["review_since"], row["review_until"]),
        paused_until=row["paused_until"],
        own_pause_until=row["paused_until"],
        extra_time=Grant(row["extra_since"], row["extra_until"]),
    )


def _fixed_zone(setting: str) -> Zone | None:
    return None if setting == AUTOMATIC_ZONE else Zone(setting)


def _window(row: Row) -> Window:
    start = time.fromisoformat(row["starts"])
    end = time.fromisoformat(row["ends"])
    return Window(Period(row["period"]), row["weekday"], start, end)


def _rules(db: Database) -> dict[str, tuple[Rule, ...]]:
    """Return each domain's rules, in the order that `Policy.rules` describes."""
    ordered = db.execute(
        "SELECT * FROM rules ORDER BY device_id IS NULL, profile_id IS NULL, NOT granted, expires IS NULL"
    )
    ordered.row_factory = sqlite3.Row  # There can be thousands, and `query` would make a dict of each.
    return {domain: tuple(map(rule_from_row, rows)) for domain, rows in _grouped(ordered, "domain").items()}


def _patterns(rules: Iterable[str], subscriptions: Iterable[Subscription]) -> HouseholdPatterns | None:
    overriding: list[tuple[Owner, str]] = [(None, line) for line in rules if has_marks(line)]
    adding: list[tuple[Owner, str]] = []
    for subscription in subscriptions:
        # Only a site that is named outright is left unchecked.
        if subscription.loaded and subscription.kind is not ListKind.NEVER_INTERCEPT:
            is_plain_blocklist = subscription.kind is ListKind.BLOCK and not subscription.category
            for owner, line in product(subscription.owners, subscription.loaded.patterns):
                only_adds = is_plain_blocklist and not stored_pattern(line).is_exception
                (adding if only_adds else overriding).append((owner, line))
    return HouseholdPatterns(overriding, adding) if overriding or adding else None


def _lists(
    db: Database, subscriptions: Iterable[Subscription]
) -> tuple[defaultdict[ListKind, list[DomainList]], dict[str, DomainIndex]]:
    """Open the index of each list that has loaded. Return the subscribed ones, and the categories'."""
    folder = index_folder(state_dir_of(db))
    subscribed = defaultdict(list)
    by_category = {}
    for subscription in subscriptions:
        if subscription.loaded:
            index = DomainIndex(folder / subscription.loaded.file)
            if subscription.id:
                subscribed[subscription.kind].append(DomainList(subscription.id, subscription.title, index))
            if subscription.category:
                by_category[subscription.category] = index
    return subscribed, by_category
