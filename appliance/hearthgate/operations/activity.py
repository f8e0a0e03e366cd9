"""A page of the activity log: repeats are folded, and each entry says what the settings do to it now."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import NamedTuple

from hearthgate.operations.activity_words import (
    Happening,
    happening_of,
    is_notable_document,
    is_passed_picture,
    why_in_words,
    why_of,
)
from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import LEADS_TO, Action, Cause
from hearthgate.policy.domains import BOX_DOMAIN, CHECK_DOMAIN, DOMAIN, canonical_ip, with_superdomains
from hearthgate.policy.household import Policy
from hearthgate.policy.loosenings import rule_scope
from hearthgate.policy.people import Device, Mode
from hearthgate.policy.rules import Rule, RuleKind, first_rule
from hearthgate.policy.spared_sites import is_helpline
from hearthgate.policy.words import how_long
from hearthgate.store.activity.kinds import Source
from hearthgate.store.activity.queries import ActivitySearch, Row, search_activity
from hearthgate.store.database import Database

ENTRIES_A_PAGE = 100
# A page ends after this many lines, however few entries they fold into, so that it is never slow.
LINES_A_PAGE = 5000
# A refusal with one of these causes follows from the host alone, so the policy can say if it still holds.
_BY_HOST = (Cause.RULE, Cause.SERVICE, Cause.CATEGORY, Cause.LIST, Cause.SITE_SCORE, Cause.ALLOW_ONLY)


@dataclass(slots=True)
class Entry:
    """The lines of one day in which the same thing happened to one device at one host."""

    day: date
    happening: Happening
    latest: Row
    first_time: float
    count: int = 0
    score: float | None = None
    """The highest among its hidden pictures."""
    whys: list[str] = field(default_factory=list)
    lookups: dict[str, Row] = field(default_factory=dict)
    """The latest lookup of each type. One that asked a server is preferred to the cached ones after it."""

    def add(self, line: Row) -> None:
        self.first_time = min(self.first_time, line["time"])
        self.count += line["count"]
        if line["type"]:
            self._add_lookup(line)
        if is_passed_picture(line):
            return
        if line["score"] is not None:
            self.score = max(self.score or 0, line["score"])
        why = why_of(line)
        if why and why not in self.whys:
            self.whys.append(why)

    def _add_lookup(self, line: Row) -> None:
        later = self.lookups.setdefault(line["type"], line)
        is_its_origin = later["upstream"] == Source.CACHE != line["upstream"]
        if is_its_origin and later["answer"] == line["answer"]:
            self.lookups[line["type"]] = line


class EntryPage(NamedTuple):
    """Entries, the newest first, and the `before` that gives the next page if there is one."""

    entries: list[Entry]
    older: int | None


class SinceThen(NamedTuple):
    """How an entry's host stands now for its device, and what a parent can do about it."""

    change: str = ""
    """A sentence on what is different now, if anything is."""
    new_rule: Rule | None = None
    """The rule that decides, if it was made after the entry."""
    offer: RuleKind | None = None
    """The kind of rule that would make a difference."""


def entry_page(db: Database, search: ActivitySearch, policy: Policy, before: int | None) -> EntryPage:
    found = search_activity(db, search, LINES_A_PAGE, before)
    entries, unread = _fold(found.rows, policy)
    return EntryPage(entries, unread or found.older)


def since_then(policy: Policy, entry: Entry, now: float) -> SinceThen:
    """Ask the policy about an entry's host again. Pauses and schedules are left out: no rule lifts them."""
    line = entry.latest
    host = line["host"]
    device = policy.devices.get(line["device_id"])
    if device is None or not _can_have_rule(device, host):
        return SinceThen()
    timeless = device.without_time_limits()
    decision = admit(policy, timeless, host, now)
    rule = first_rule(policy.rules_for(device, with_superdomains(host), now), RuleKind.ALLOW, RuleKind.BLOCK)
    is_blocked = decision.action is Action.REFUSE
    was_blocked = entry.happening is Happening.BLOCKED
    cause = Cause.of_label(line["rule"])
    if cause.is_time_limit:
        return SinceThen()
    if rule and rule.since > line["time"] and is_blocked is (rule.kind is RuleKind.BLOCK):
        state = "blocked" if is_blocked else "allowed"
        ends = how_long(rule.expires, now, policy.time_zone)
        return SinceThen(f"Now {state} for {rule_scope(policy, rule)}, {ends}.", new_rule=rule)
    if is_blocked:
        why = why_in_words(decision.action, decision.reason, decision.label)
        return SinceThen("" if was_blocked else f"Now blocked. {why}", offer=RuleKind.ALLOW)
    block = None if is_helpline(host) else RuleKind.BLOCK
    if not was_blocked:
        return SinceThen(offer=block)
    # A refusal can also be for a host's CNAME or its page's label, of which the policy alone knows nothing.
    is_by_alias = line["reason"].startswith(LEADS_TO)
    if is_by_alias or cause is Cause.SELF_LABEL:
        return SinceThen(offer=RuleKind.ALLOW)
    if cause in _BY_HOST:
        return SinceThen("This name is not blocked now.", offer=block)
    return SinceThen()


def _can_have_rule(device: Device, host: str) -> bool:
    # A child's own rules do not reach their unfiltered devices.
    is_out_of_reach = device.mode is Mode.UNFILTERED and device.profile.filtered and device.has_owner
    if is_out_of_reach or host in (BOX_DOMAIN, CHECK_DOMAIN):
        return False
    return bool(DOMAIN.fullmatch(host) or canonical_ip(host))


def _fold(lines: Iterable[Row], policy: Policy) -> tuple[list[Entry], int | None]:
    """Return a page's entries, and the `before` for the lines that did not fit, if some did not."""
    entries: dict[object, Entry] = {}
    for line in lines:
        day = datetime.fromtimestamp(line["time"], policy.time_zone).date()
        happening = happening_of(line)
        # Blocks for different reasons stay apart, since a parent can lift one and not another.
        why = why_of(line) if happening is Happening.BLOCKED or is_notable_document(line) else ""
        key = (day, line["device_id"], line["host"], happening, why)
        if key not in entries:
            if len(entries) == ENTRIES_A_PAGE:
                return list(entries.values()), line["id"] + 1
            entries[key] = Entry(day, happening, line, line["time"])
        entries[key].add(line)
    return list(entries.values()), None
