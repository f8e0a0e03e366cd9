"""The parents' rules about domains."""

import re
import time
from typing import Any

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.catalogue import SERVICES
from hearthgate.policy.domains import BOX_DOMAIN, domain_from_input, is_top_level_domain, site_of
from hearthgate.policy.household import Rule, RuleKind
from hearthgate.policy.zones import Zone
from hearthgate.store.database import change
from hearthgate.store.household.profiles import find_scope

_OPPOSITE = {RuleKind.ALLOW: RuleKind.BLOCK, RuleKind.BLOCK: RuleKind.ALLOW}


def add_rule(
    db: Database,
    kind: RuleKind,
    site: str,
    profile: str | None = None,
    seconds: float | None = None,
    zone: Zone | None = None,
) -> Rule:
    """Replaces a rule that it contradicts. One for a time only covers a lasting one, which then returns."""
    if (kind is RuleKind.ZONE) != (zone is not None):
        raise UserError("A zone rule needs a zone, and no other rule takes one.")
    domain, now = domain_from_input(site), time.time()
    _insist_on_a_site(site.strip().lower())
    if kind is RuleKind.BLOCK and domain == BOX_DOMAIN:
        raise UserError("The box itself cannot be blocked, or nobody could ask a parent.")
    # Someone who writes the www means the site, which may answer without it too.
    if domain.startswith("www.") and site_of(domain) != domain:
        domain = domain.removeprefix("www.")
    expires = now + seconds if seconds else None
    with change(db):
        profile_id = find_scope(db, profile)
        db.execute(
            """DELETE FROM rules WHERE expires < ? OR
            (domain = ? AND profile_id IS ? AND kind IN (?, ?) AND (? IS NULL OR expires IS NOT NULL))""",
            [now, domain, profile_id, kind, _OPPOSITE.get(kind), expires],
        )
        values = [kind, domain, profile_id, zone, expires]
        rule_id = db.execute(
            "INSERT INTO rules VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id", values
        ).fetchone()[0]
    return Rule(rule_id, kind, domain, profile_id, zone, expires)


def _insist_on_a_site(text: str) -> None:
    """A rule for `roblox` would be taken, and match nothing. One for `xxx` is meant for all of .xxx."""
    if text in SERVICES:
        domain = SERVICES[text].domains[0]
        raise UserError(f"{text} is a service. Choose it under Services, or give a domain such as {domain}.")
    if re.fullmatch(r"[\w-]+", text) and text != "localhost" and not is_top_level_domain(text):
        raise UserError(f"Give the whole domain, such as {text}.com. For a local name, end it with a dot.")


def remove_rules(db: Database, reference: str) -> int:
    """Remove the rule with this number, or all those for a domain. Returns how many."""
    if reference.strip().isdecimal():
        condition, value = "CAST(id AS TEXT) = ?1", reference.strip()
    else:
        value = domain_from_input(reference)
        condition = "?1 IN (domain, 'www.' || domain)"
    with change(db):
        removed = db.execute(f"DELETE FROM rules WHERE {condition}", [value]).rowcount
        if not removed:
            raise UserError(f"There is no rule for {value}. `hearthgate rule list` shows them all.")
    return int(removed)


def current_rules(db: Database, now: float) -> list[dict[str, Any]]:
    return list(
        db.query(
            """SELECT rules.id, kind, domain, rules.zone, name AS profile, expires FROM rules
            LEFT JOIN profiles ON profiles.id = profile_id WHERE coalesce(expires > ?, 1) ORDER BY domain""",
            [now],
        )
    )
