"""The parents' rules about domains."""

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.domains import BOX_DOMAIN, with_superdomains
from hearthgate.policy.pattern_set import ROOM_FOR_RULES, PatternSet, RoomInUse
from hearthgate.policy.patterns import PatternError
from hearthgate.policy.people import Device, Mode
from hearthgate.policy.rules import Rule, RuleKind
from hearthgate.policy.typed_sites import host_meant
from hearthgate.policy.written_rules import is_typed_pattern, read_typed, understand_rule
from hearthgate.policy.zones import Zone
from hearthgate.store.database import settings_change
from hearthgate.store.household.adult_blocks import is_adult
from hearthgate.store.household.expiry import delete_expired, end_yeses
from hearthgate.store.household.profiles import find_scope

_OPPOSITE = {RuleKind.ALLOW: RuleKind.BLOCK, RuleKind.BLOCK: RuleKind.ALLOW}


def add_rule(
    db: Database,
    kind: RuleKind,
    site: str,
    profile: str | None = None,
    seconds: float | None = None,
    zone: Zone | None = None,
    *,
    whole_house: bool = False,
) -> Rule:
    """Add a rule for one profile or for everyone, for a site or a pattern as a person typed it."""
    kind, typed = understand_rule(site, kind)
    with settings_change(db):
        rule = Rule(0, kind, typed.domain, find_scope(db, profile), zone, for_adults=whole_house)
        return store_rule(db, rule, seconds)


def rule_for_device(kind: RuleKind, domain: str, device: Device, *, granted: bool = False) -> Rule:
    """Return a rule for a device's owner. With no owner it is for that device, so it reaches no other."""
    if device.has_owner:
        return Rule(0, kind, domain, profile_id=device.profile.id, granted=granted)
    for_adults = device.mode is Mode.UNFILTERED
    return Rule(0, kind, domain, device_id=device.id, granted=granted, for_adults=for_adults)


def store_rule(db: Database, rule: Rule, seconds: float | None = None) -> Rule:
    """Store a rule, and return it with its id and its times. With `seconds`, it is temporary.

    It replaces the rules of the same or the opposite kind for that domain and scope. A temporary rule, or a
    yes to a request, replaces only its like: it overrides the others for as long as it lasts.
    """
    with settings_change(db):
        return RuleBatch(db).store(rule, seconds)


class RuleBatch:
    """Stores any number of rules inside one `settings_change`, each in constant time."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._now = time.time()
        delete_expired(db, self._now)

    def store(self, rule: Rule, seconds: float | None = None) -> Rule:
        """Do as `store_rule` does. A rule that is refused raises `UserError` before anything is written."""
        if (rule.kind is RuleKind.ZONE) != (rule.zone is not None):
            raise UserError("A zone rule needs a zone, and no other rule takes one.")
        if rule.kind is RuleKind.BLOCK and rule.domain == BOX_DOMAIN:
            raise UserError("The box itself cannot be blocked, or nobody could ask a parent.")
        if rule.pattern:
            try:
                self._room.take([rule.domain])
            except PatternError as error:
                raise UserError(f"The pattern was not added: {error}. Remove some first.") from None
        return _write(self._db, rule, self._now, seconds)

    @cached_property
    def _room(self) -> RoomInUse:
        stored = self._db.execute("SELECT domain FROM rules WHERE domain GLOB '*[*|/^$]*'")
        return RoomInUse(ROOM_FOR_RULES, (row[0] for row in stored))


def with_its_reach(db: Database, rule: Rule) -> Rule:
    """Have a rule hold on unfiltered devices if it is an adult's own, or if it names its clients outright."""
    names_clients = rule.pattern and rule.pattern.clients and rule.pattern.clients.wanted
    return replace(rule, for_adults=rule.for_adults or bool(names_clients) or is_adult(db, rule.profile_id))


def _write(db: Database, rule: Rule, now: float, seconds: float | None) -> Rule:
    rule = replace(with_its_reach(db, rule), since=now, expires=now + seconds if seconds else None)
    for_adults = rule.for_adults
    values = asdict(rule) | {"opposite": _OPPOSITE.get(rule.kind)}
    if rule.kind is RuleKind.BLOCK and rule.expires is None:
        end_yeses(db, rule.profile_id, rule.device_id, partial(_overrules, rule))
    # A temporary block on the whole house runs its course beside a narrower one.
    replaced = db.execute(
        """DELETE FROM rules WHERE domain = :domain AND profile_id IS :profile_id
        AND device_id IS :device_id AND kind IN (:kind, :opposite)
        AND (:expires IS NULL OR expires IS NOT NULL) AND (granted OR NOT :granted)
        AND NOT (kind = 'block' AND :kind = 'block' AND expires IS NOT NULL AND for_adults > :for_adults)
        RETURNING (replaces_block AND :kind = 'allow') OR (kind = 'block' AND expires IS NULL), for_adults""",
        values,
    ).fetchall()
    blocks = [was_for_adults for was_block, was_for_adults in replaced if was_block]
    values["replaces_block"] = rule.kind is RuleKind.ALLOW and bool(blocks)
    # Blocking a site again lifts it for nobody. An allow remembers how far the block reached, for Undo.
    values["for_adults"] = for_adults or any(blocks)
    (rule_id,) = db.execute(
        """INSERT INTO rules (
            kind, domain, profile_id, zone, expires, since, device_id, granted, replaces_block, for_adults
        ) VALUES (
            :kind, :domain, :profile_id, :zone, :expires, :since, :device_id, :granted, :replaces_block,
            :for_adults
        ) RETURNING id""",
        values,
    ).fetchone()
    if rule.kind is RuleKind.BLOCK:
        rule = replace(rule, for_adults=for_adults or any(blocks))
    return replace(rule, id=rule_id)


def _overrules(block: Rule, domain: str) -> bool:
    """Whether a new block covers a domain that a parent has said yes to."""
    domains = with_superdomains(domain)
    if block.pattern is None:
        return block.domain in domains
    is_for_all = not (block.pattern.types or block.pattern.clients)
    return is_for_all and bool(PatternSet([(None, block.domain)]).matching(domains))


def rule_from_row(row: Mapping[str, Any]) -> Rule:
    zone = Zone(row["zone"]) if row["zone"] else None
    kind = RuleKind(row["kind"])
    return Rule(
        row["id"],
        kind,
        row["domain"],
        row["profile_id"],
        zone,
        row["expires"],
        row["since"],
        row["device_id"],
        bool(row["granted"]),
        bool(row["for_adults"]),
    )


def remove_rules(db: Database, reference: str) -> list[Rule]:
    """Remove the rule with this number, or all the rules for a domain, and return them.

    Removing one allow rule by its number brings back the block that it replaced.
    """
    is_number = reference.strip().isdecimal()
    if is_number:
        value = reference.strip()
        condition = "CAST(id AS TEXT) = ?1"
    elif is_typed_pattern(reference):
        value = read_typed(reference, None)[1]
        condition = "domain = ?1"
    else:
        value = host_meant(reference)
        condition = "?1 IN (domain, 'www.' || domain)"
    with settings_change(db):
        rows = list(db.query(f"SELECT * FROM rules WHERE {condition}", [value]))
        removed = [rule_from_row(row) for row in rows]
        if not removed:
            raise UserError(f"There is no rule for {value}. It may have been removed already.")
        db.execute(f"DELETE FROM rules WHERE {condition}", [value])
        if is_number and rows[0]["replaces_block"]:
            store_rule(db, replace(removed[0], kind=RuleKind.BLOCK))
    return removed


def current_rules(db: Database, now: float) -> list[dict[str, Any]]:
    """Return a row for each rule that is in force, with whom it is for, in order of domain."""
    query = """SELECT rules.*, profiles.name AS profile, devices.name AS device FROM rules
        LEFT JOIN profiles ON profiles.id = rules.profile_id
        LEFT JOIN devices ON devices.id = device_id ORDER BY domain"""
    shown = ("id", "kind", "domain", "zone", "profile", "device", "expires")
    rows = (row for row in db.query(query) if rule_from_row(row).is_in_force(now))
    return [{key: row[key] for key in shown} | {"adults": bool(row["for_adults"])} for row in rows]
