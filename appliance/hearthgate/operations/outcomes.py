"""What is true after a change, read back from the policy, with whatever still overrides it.

The admin site and the command line say the same sentences. None of them repeats what was asked for.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from hearthgate.operations.pattern_notes import known_hosts_of, pattern_warnings
from hearthgate.policy.admission import admit
from hearthgate.policy.catalogue import SERVICES, service_of
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import with_superdomains
from hearthgate.policy.household import Policy
from hearthgate.policy.loosenings import EVERYONE, WHOLE_HOUSE, rule_in_words, rule_scope, rule_subject
from hearthgate.policy.new_devices import with_overrides
from hearthgate.policy.openings import Named, stays_open
from hearthgate.policy.patterns import has_marks
from hearthgate.policy.people import Device, Mode, Profile
from hearthgate.policy.rules import Rule, RuleKind, first_rule
from hearthgate.policy.site_categories import category_titles, is_closed
from hearthgate.policy.time_limits import when_open_again
from hearthgate.policy.words import how_long, listed, readable_host

_ALLOWS = (RuleKind.ALLOW, RuleKind.ALLOW_SERVICE)


class Note(NamedTuple):
    """One sentence of an outcome."""

    text: str
    page: str | None = None
    """The path of the admin page on which a parent can change what it says."""
    to_copy: str = ""
    """A secret that the page shows after the sentence, with a Copy button."""
    wireguard_conf: str = ""
    """A secret that the page shows after the sentence, as a QR code and as a file to save."""


Outcome = Sequence[Note]


class Scope(NamedTuple):
    """Whom a change was for. With neither id, it was for everyone."""

    profile_id: int | None = None
    device_id: int | None = None


def page_of(device: Device) -> str:
    """Return the page of a device's owner, or the device's own if it has none."""
    return f"/profiles/{device.profile.id}" if device.has_owner else f"/devices/{device.id}"


def rule_outcome(policy: Policy, rule: Rule) -> Outcome:
    """Say what a new rule does, and for whom it does not."""
    scope = Scope(rule.profile_id, rule.device_id)
    if rule.kind.names_service:
        hosts = _hosts_of_service(policy, rule.domain)
    elif rule.pattern:
        hosts = known_hosts_of(policy, rule.pattern)
    else:
        hosts = _hosts_under(policy, rule.domain)
    overrides = _overrides(policy, scope, hosts, wants_block=rule.kind is RuleKind.BLOCK)
    if rule.pattern:
        # Unless it names one domain, a pattern also holds for hosts that nobody has thought of.
        notes = [*overrides.notes, *map(Note, pattern_warnings(policy, rule))]
        overrides = overrides._replace(notes=notes, is_void=overrides.is_void and hosts[0] == rule.anchor)
    ends = how_long(rule.expires, time.time(), policy.time_zone)
    if overrides.is_void:
        return [
            Note(f"The rule for {rule_subject(rule)} is saved, but does nothing for now."),
            *overrides.notes,
        ]
    effect = Note(f"For {overrides.name_of(rule_scope(policy, rule))}: {rule_in_words(rule)}, {ends}.")
    if rule.kind is RuleKind.ALLOW and rule_scope(policy, rule) == WHOLE_HOUSE:
        # The rest of the house may be only those who never had the block, so what remains comes first.
        return [*overrides.notes, effect]
    return [effect, *overrides.notes]


def blocks_against(policy: Policy, rule: Rule) -> list[Rule]:
    """Return the blocks that would outlast an allow of their site for the whole house. None is a child's."""
    if rule.kind is not RuleKind.ALLOW or rule.pattern or rule_scope(policy, rule) != WHOLE_HOUSE:
        return []
    adults = {profile.id for profile in policy.profiles.values() if not profile.filtered}
    return [
        block
        for block in policy.all_rules()
        if (block.kind, block.anchor, block.device_id) == (RuleKind.BLOCK, rule.domain, None)
        and (block.profile_id in adults or (block.profile_id is None and block.pattern))
    ]


def site_outcome(policy: Policy, rule: Rule) -> Outcome:
    """Say how a domain stands, now that a rule for it has been removed."""
    removed = Note(f"The rule for {rule_subject(rule)} is removed.")
    scope = Scope(rule.profile_id, rule.device_id)
    if rule.kind.stays_open:
        return [removed, *_kept_open_otherwise(policy, scope, Named.by_rule(rule))]
    if rule.kind not in (*_ALLOWS, RuleKind.BLOCK) or rule.pattern:
        return [removed]
    return [removed, *(block_without(policy, rule) or _overrides_without(policy, rule).notes)]


def block_without(policy: Policy, rule: Rule) -> Outcome:
    """Say for whom a site is blocked, now that a rule that allowed it has gone. That may be nobody."""
    if rule.kind not in _ALLOWS or rule.pattern:
        return []
    overrides = _overrides_without(policy, rule)
    if overrides.is_void:
        return []
    who = overrides.name_of(rule_scope(policy, rule))
    return [Note(f"For {who}: {rule_subject(rule)} is now blocked."), *overrides.notes]


def remaining_blocks(policy: Policy, domain: str) -> Outcome:
    """Say for whom a domain is blocked, and why."""
    return _overrides(policy, Scope(), [domain], wants_block=False).notes


def service_outcome(policy: Policy, profile_id: int | None, name: str) -> Outcome:
    """Say how a service now stands for one profile or for everyone."""
    profile = policy.blocks_of(profile_id)
    title = SERVICES[name].title
    is_blocked = is_closed(profile, SERVICES[name])
    overrides = _overrides(policy, Scope(profile_id), _hosts_of_service(policy, name), wants_block=is_blocked)
    if overrides.is_void:
        return [Note(f"{title} is saved, but that does nothing for now."), *overrides.notes]
    state = "is blocked" if is_blocked else "opens"
    if is_blocked and name not in profile.blocked_services:
        categories = category_titles(SERVICES[name].categories & profile.blocked_categories)
        state = f"is blocked, as a part of {categories}"
    if name in profile.exempt_services and not is_blocked:
        state = "opens, and its pictures are not checked"
    is_for_house = name in policy.unfiltered_blocks(policy.no_profile).blocked_services
    who = overrides.name_of(profile.name or (WHOLE_HOUSE if is_for_house else EVERYONE))
    return [Note(f"For {who}: {title} {state}."), *overrides.notes]


def profile_outcome(policy: Policy, profile_id: int) -> Outcome:
    """Say that a person's settings are saved, and which of their devices go their own way."""
    profile = policy.profiles[profile_id]
    notes = [Note(f"{profile.name}'s settings are saved.")]
    if not profile.filtered:
        notes.append(Note(f"{profile.name} is not filtered, so only {what_holds(profile)} any effect."))
    for device in policy.devices.values():
        if device.profile is profile and (
            device.mode is not profile.usual_mode or with_overrides(device) is not profile
        ):
            notes.append(
                Note(f"{device.name} has settings of its own, which come first.", f"/devices/{device.id}")
            )
    return notes


def what_holds(profile: Profile) -> str:
    return (
        "a pause, a bedtime and blocks by name have"
        if profile.when_unfiltered
        else "a pause or a bedtime has"
    )


def _kept_open_otherwise(policy: Policy, scope: Scope, named: Named) -> list[Note]:
    devices = _devices_in(policy, scope)
    names = [
        device.owner_or_name for device in devices if stays_open(policy, device, named.host, time.time())
    ]
    if not names:
        return []
    return [Note(f"{named.title} still stays open for {listed(names)}, by another rule.", "/rules")]


class _Overrides(NamedTuple):
    """Where a change does not hold."""

    notes: list[Note]
    is_void: bool
    """It holds for nobody."""
    has_exceptions: bool

    def name_of(self, scope: str) -> str:
        if scope == WHOLE_HOUSE and self.notes:
            return "the rest of the house"
        if scope != EVERYONE:
            return scope
        return "everyone else who is filtered" if self.has_exceptions else "everyone who is filtered"


def _overrides(policy: Policy, scope: Scope, hosts: Sequence[str], *, wants_block: bool) -> _Overrides:
    """Ask the policy about each host for everyone in the scope. The first host is the main one."""
    if not hosts:
        return _Overrides([], is_void=False, has_exceptions=False)
    now = time.time()
    names: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    holds_somewhere = False
    has_exceptions = False
    for device in _devices_in(policy, scope):
        timeless = device.without_time_limits()
        decisions = ((host, admit(policy, timeless, host, now)) for host in hosts)
        against = next(
            (pair for pair in decisions if (pair[1].action is Action.REFUSE) is not wants_block), None
        )
        holds_somewhere |= against is None or against[0] != hosts[0]
        if against:
            has_exceptions |= device.profile.filtered
            names[_explained(policy, device, *against)].append(_name(device, against[1]))
        elif (
            not wants_block
            and scope != Scope()
            and (ending := when_open_again(policy, device, hosts[0], now))
        ):
            reason = admit(policy, device, hosts[0], now).reason
            names["It does not open yet", f"{reason}. {ending.rstrip('.')}", page_of(device)].append(
                device.owner_or_name
            )
    notes = [
        Note(f"{what} for {listed(who)}: {why}.", page or None) for (what, why, page), who in names.items()
    ]
    return _Overrides(notes, not holds_somewhere, has_exceptions)


def _overrides_without(policy: Policy, rule: Rule) -> _Overrides:
    """Find where a removed allow or block has not given way to its opposite."""
    hosts = _hosts_of_service(policy, rule.domain)[:1] if rule.kind.names_service else [rule.domain]
    return _overrides(policy, Scope(rule.profile_id, rule.device_id), hosts, wants_block=rule.kind in _ALLOWS)


def _explained(policy: Policy, device: Device, host: str, decision: Decision) -> tuple[str, str, str]:
    """Return what happens to a host against a parent's wish, why, and the page that is to blame."""
    shown = readable_host(host)
    if decision.action is Action.REFUSE:
        page = {Cause.LIST: "/lists", Cause.SITE_SCORE: "/sites"}.get(decision.cause)
        if decision.cause is Cause.RULE:
            page = _page_of_block(policy, device, host)
        return f"{shown} is still blocked", decision.reason, page or page_of(device)
    is_shut_out = admit(policy, device, host, time.time()).action is Action.REFUSE
    opens = f"{shown} still opens outside time limits" if is_shut_out else f"{shown} still opens"
    if device.mode is Mode.UNFILTERED and policy.adult_blocks_off.holds(time.time()):
        return opens, "blocking is switched off for a while", "/adults"
    if device.mode is Mode.UNFILTERED and not decision.allowed:
        if not device.profile.filtered:
            return opens, "adults have only their own blocks and the whole house's", "/adults"
        return opens, "that device is not filtered", f"/devices/{device.id}"
    service = service_of(host)
    is_usually_closed = service and (
        is_closed(device.profile, service) or is_closed(policy.no_profile, service)
    )
    if not (decision.allowed or is_usually_closed):
        return opens, "nothing blocks it", ""
    page = f"{page_of(device)}#exceptions" if device.id else "/rules"
    return opens, "an exception allows it", page


def _page_of_block(policy: Policy, device: Device, host: str) -> str:
    """Return the Rules page, narrowed to the rules that are like the one that blocks a host."""
    rule = first_rule(policy.rules_for(device, with_superdomains(host), time.time()), RuleKind.BLOCK)
    return f"/rules?{urlencode({'q': readable_host(rule.domain)})}" if rule else "/rules"


def _name(device: Device, decision: Decision) -> str:
    is_its_own_doing = decision.action is Action.PASS and device.profile.filtered
    return device.name if is_its_own_doing else device.owner_or_name


def _devices_in(policy: Policy, scope: Scope) -> Iterator[Device]:
    """Yield the devices in a scope, and a stand-in for each of its profiles that has none."""
    if scope.device_id:
        yield policy.devices[scope.device_id]
        return
    devices = [device for device in policy.devices.values() if scope.profile_id in (None, device.profile.id)]
    yield from devices
    with_devices = {device.profile.id for device in devices}
    for profile in (*policy.profiles.values(), policy.no_profile):
        if scope.profile_id in (None, profile.id) and profile.id not in with_devices:
            yield stand_in(profile)


def stand_in(profile: Profile) -> Device:
    """Return a device of a profile's that has no settings of its own."""
    name = profile.name or "devices that belong to nobody"
    return Device(id=0, name=name, profile=profile, mode=profile.usual_mode)


def _hosts_under(policy: Policy, domain: str) -> list[str]:
    """Return a domain, and those under it whose own rules may beat its rule."""
    anchors = dict.fromkeys(rule.anchor for rule in policy.all_rules())
    return [domain, *(other for other in anchors if other.endswith(f".{domain}"))]


def _hosts_of_service(policy: Policy, name: str) -> list[str]:
    """Return a service's main domain, and those of its hosts that have rules of their own."""
    service = SERVICES[name]
    return [
        service.domains[0],
        *(domain for domain in policy.rules if not has_marks(domain) and service_of(domain) is service),
    ]
