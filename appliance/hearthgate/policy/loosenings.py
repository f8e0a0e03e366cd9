"""What a change of settings loosens: for whom, what, and for how long.

It is found by comparing the policy before and after, so no way of making a change can leave it out.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hearthgate.policy.admission import admit
from hearthgate.policy.budget_words import subject_title, week_in_words
from hearthgate.policy.catalogue import SERVICES, VPNS, look_up, service_title
from hearthgate.policy.decisions import Action
from hearthgate.policy.domains import is_public_suffix, is_top_level_domain, with_superdomains
from hearthgate.policy.household import Policy
from hearthgate.policy.new_devices import with_overrides
from hearthgate.policy.openings import STAYS_OPEN_IN_WORDS, Named
from hearthgate.policy.people import Device, Documents, Mode, Profile, Video, YouTube
from hearthgate.policy.rules import Rule, RuleKind
from hearthgate.policy.schedule import Period, weekly_minutes
from hearthgate.policy.settings import WhenDown
from hearthgate.policy.site_categories import BYPASS, categories_of, category_titles, is_closed
from hearthgate.policy.strictness import strictest_settings
from hearthgate.policy.time_budgets import weekly_seconds
from hearthgate.policy.words import how_long, length_in_words, listed, readable_host
from hearthgate.policy.zones import Zone

EVERYONE = "everyone"
WHOLE_HOUSE = "the whole house"

MODES_IN_WORDS = {
    Mode.UNFILTERED: "nothing is filtered",
    Mode.NAMES_ONLY: "pictures on secure sites are not checked",
}
PASS_APPS_IN_WORDS = "pictures in apps that reject the certificate are not checked"
# These settings are compared in their own way, except that the look of a placeholder lets nothing through.
_COMPARED_APART = (
    "filtered",
    "fixed_zone",
    "floor",
    "windows",
    "budgets",
    "style",
    "lists_off",
    "chosen_services",
    "blocked_services",
    "blocked_categories",
    "spared_services",
)


def loosenings(before: Policy, after: Policy, now: float) -> list[str]:
    """Return a sentence for each thing that is looser in `after`. Pauses and extra time are left out."""
    people_by_clause: defaultdict[str, list[str]] = defaultdict(list)
    for who, clause in (
        *_of_profiles(before, after),
        *_of_devices(before, after, now),
        *_of_rules(before, after, now),
        *((EVERYONE, clause) for clause in _of_household(before, after)),
    ):
        people_by_clause[clause].append(who)
    return [f"For {listed(people)}: {clause}." for clause, people in people_by_clause.items()]


def mode_in_words(mode: Mode, profile: Profile) -> str:
    """Say what goes unfiltered on a profile's device that is in one of the looser modes."""
    if mode is Mode.UNFILTERED and profile.when_unfiltered:
        return f"{MODES_IN_WORDS[mode]} except what is blocked for adults"
    return MODES_IN_WORDS[mode]


def loosenings_by_becoming(policy: Policy, device: Device, other: Device) -> list[str]:
    """Say what is looser for a device once it is treated as another, as after a merge."""
    return [f"For {device.name}: {clause}, for good." for clause in _looser_device(policy, device, other)]


def rule_scope(policy: Policy, rule: Rule) -> str:
    """Return the name of whoever a rule is for."""
    if rule.device_id:
        return policy.devices[rule.device_id].name
    if rule.profile_id:
        return policy.profiles[rule.profile_id].name
    return WHOLE_HOUSE if rule.for_adults else EVERYONE


def rule_subject(rule: Rule) -> str:
    if rule.kind.names_service:
        return f"all of {service_title(rule.domain)}"
    if rule.kind is RuleKind.BADFILTER and rule.pattern:
        return f"the line {rule.pattern.line}"
    return f"every name that matches {rule.domain}" if rule.pattern else sites_under(rule.domain)


def sites_under(domain: str) -> str:
    shown = readable_host(domain)
    # The suffix list takes any single word for a suffix, although one such as `nas` is a local name.
    is_suffix = is_public_suffix(domain) if "." in domain else is_top_level_domain(domain)
    return f"every site that ends in .{shown}" if is_suffix else shown


def rule_in_words(rule: Rule) -> str:
    """Say what a rule does, such as "example.com opens"."""
    subject = rule_subject(rule)
    match rule.kind:
        case RuleKind.ALLOW | RuleKind.ALLOW_SERVICE:
            return f"{subject} opens"
        case RuleKind.BLOCK:
            return f"{subject} is blocked"
        case RuleKind.STAY_OPEN | RuleKind.STAY_OPEN_SERVICE:
            return f"{subject} {STAYS_OPEN_IN_WORDS}"
        case RuleKind.NEVER_INTERCEPT:
            return f"pictures and video on {subject} are not checked"
        case RuleKind.REWRITE:
            return f"{subject} leads to {rule.pattern and rule.pattern.target}"
        case RuleKind.BADFILTER:
            return f"{subject} is ignored in block lists and rules"
        case RuleKind.ZONE:
            return f"pictures on {subject} are judged in the {rule.zone} zone"


def has_looser_zone(old: Profile, new: Profile) -> bool:
    """Whether `new` can reach a looser zone than `old`, or can no longer move to a stricter one."""
    is_pinned = new.fixed_zone in (Zone.TRUSTED, Zone.NEUTRAL) and old.fixed_zone is None
    return is_pinned or (new.fixed_zone or new.floor).strictness < (old.fixed_zone or old.floor).strictness


def zone_in_words(profile: Profile) -> str:
    if profile.fixed_zone:
        return f"pictures are judged in the {profile.fixed_zone} zone"
    return f"pictures may be judged in the {profile.floor} zone"


def exempt_lists_in_words(titles: Iterable[str]) -> str:
    return f"pictures and video on the sites on {listed(titles)} are not checked"


def exception_lists_in_words(titles: Iterable[str]) -> str:
    return f"the sites on {listed(titles)} are taken off the block lists you added, and the ads category"


def _of_profiles(before: Policy, after: Policy) -> Iterator[tuple[str, str]]:
    pairs = [(old, after.profiles[key]) for key, old in before.profiles.items() if key in after.profiles]
    pairs.append((before.no_profile, replace(after.no_profile, name="devices that belong to nobody")))
    for old, new in pairs:
        if old.filtered:
            for clause in _looser_settings(before, old, new):
                yield new.name, f"{clause}, for good"


def _of_devices(before: Policy, after: Policy, now: float) -> Iterator[tuple[str, str]]:
    for device in after.devices.values():
        old = before.devices.get(device.id)
        if old is None:
            continue
        if old.mode is not Mode.UNFILTERED and device.review.holds(now) and not old.review.holds(now):
            ends = how_long(device.review.until, now, after.time_zone)
            yield device.name, f"hidden pictures show faintly, {ends}"
        if not _is_expected(old, device):
            for clause in _looser_device(before, old, device):
                yield device.name, f"{clause}, for good"


def _is_expected(old: Device, new: Device) -> bool:
    """Whether a new device has merely been given to a child, or has followed the others while it is held."""
    if old.waiting and new.has_owner:
        return new.profile.filtered
    return new.is_held and new.fixed_zone is new.profile.fixed_zone


def _looser_device(before: Policy, old: Device, new: Device) -> Iterator[str]:
    has_moved = new.profile.id != old.profile.id or new.is_held != old.is_held
    if old.mode is Mode.UNFILTERED:
        if has_moved or new.mode is not old.mode:
            yield from _lifted_adult_blocks(before, old, new)
        return
    # What a device merely inherits is said once, of its profile.
    only_inherits = with_overrides(old) is old.profile and with_overrides(new) is new.profile
    if only_inherits and not has_moved and new.mode is old.mode:
        return
    inherited = set() if has_moved else set(_looser_settings(before, old.profile, new.profile))
    if new.mode is not old.mode and new.mode in MODES_IN_WORDS:
        if (words := mode_in_words(new.mode, new.profile)) not in inherited:
            yield words
        if new.mode is Mode.UNFILTERED:
            return
    for clause in _looser_settings(before, with_overrides(old), with_overrides(new)):
        if clause not in inherited and clause != mode_in_words(Mode.UNFILTERED, new.profile):
            yield clause
    if has_moved:
        yield from _lifted_rules(before, old, new)


def _lifted_adult_blocks(policy: Policy, old: Device, new: Device) -> Iterator[str]:
    """Name the blocks that an unfiltered device loses. It has nothing else to lose."""
    had = old.profile.when_unfiltered
    if had is None:
        return
    has = policy.unfiltered_blocks(new.profile) if new.mode is Mode.UNFILTERED else new.profile
    # None of its pictures were checked, so a list that exempts some takes nothing away.
    had = replace(had, lists_off=had.lists_off - {each.id for each in policy.exempt_lists})
    yield from _lifted_rules(policy, old, new)
    yield from _lifted_blocks(had, has)
    yield from _looser_lists(policy, had, has)


def _lifted_rules(policy: Policy, old: Device, new: Device) -> Iterator[str]:
    """Name the block rules that a device leaves behind, and the blocked sites that an allow opens for it."""
    lasting = [rule for rule in policy.all_rules() if rule.expires is None]
    blocks = [rule for rule in lasting if rule.kind is RuleKind.BLOCK]
    kept = {rule.domain for rule in blocks if rule.applies(new, 0)}
    lost = [
        rule.domain
        for rule in blocks
        if rule.applies(old, 0) and kept.isdisjoint([rule.domain, *with_superdomains(rule.anchor)])
    ]
    allows = (rule for rule in lasting if rule.kind is RuleKind.ALLOW and rule.anchor)
    gained = (rule.anchor for rule in allows if rule.applies(new, 0) and not rule.applies(old, 0))
    lost += (host for host in gained if _is_blocked(policy, old, host) and not _is_blocked(policy, new, host))
    if lost:
        yield f"the block on {listed(map(readable_host, lost))} is lifted"


def _is_blocked(policy: Policy, device: Device, host: str) -> bool:
    return admit(policy, device.unconfined(), host, 0).action is Action.REFUSE


def _looser_settings(policy: Policy, old: Profile, new: Profile) -> Iterator[str]:
    """Yield a clause for each setting in which `new` is not at least as strict as `old`."""
    if old.filtered and not new.filtered:
        yield mode_in_words(Mode.UNFILTERED, new)
        return
    if has_looser_zone(old, new):
        yield f"{zone_in_words(new)}, which hides fewer"
    if old.windows != new.windows:
        yield from _lost_hours(old, new)
    if old.allow_only and new.allow_only and (added := new.chosen_services - old.chosen_services):
        yield f"all of {_services(added)} opens"
    yield from _looser_budgets(old, new)
    yield from _lifted_blocks(old, new)
    yield from _looser_lists(policy, old, new)
    for name, strictest in strictest_settings([new, old]).items():
        if name not in _COMPARED_APART and strictest != getattr(new, name):
            yield _looser_setting(name, old, new)


def _lost_hours(old: Profile, new: Profile) -> Iterator[str]:
    for period in Period:
        hours = weekly_minutes(new.windows, period)
        if lost := weekly_minutes(old.windows, period) - hours:
            name = "bedtime" if period is Period.BEDTIME else "homework time"
            yield (
                f"{name} no longer covers {length_in_words(len(lost))} a week"
                if hours
                else f"there is no {name}"
            )


def _looser_budgets(old: Profile, new: Profile) -> Iterator[str]:
    new_weeks = weekly_seconds(new.budgets)
    for subject, week in weekly_seconds(old.budgets).items():
        new_week = new_weeks.get(subject, {})
        if any(new_week.get(day, math.inf) > seconds for day, seconds in week.items()):
            yield f"the time for {subject_title(subject)} becomes {week_in_words(new_week)}"


def _lifted_blocks(old: Profile, new: Profile) -> Iterator[str]:
    """Name the categories that open, and the services that open other than as a part of one of them."""
    categories = old.blocked_categories - new.blocked_categories
    if categories:
        yield f"the block on {category_titles(categories)} is lifted"
    if services := [
        name
        for name, service in SERVICES.items()
        if is_closed(old, service)
        and not is_closed(new, service)
        and categories.isdisjoint(service.categories)
    ]:
        yield f"the block on {_services(services)} is lifted"


def _looser_lists(policy: Policy, old: Profile, new: Profile) -> Iterator[str]:
    """A blocklist loosens when it is switched off, and a list of any other kind when it is switched on."""
    switched_off = new.lists_off - old.lists_off - {policy.adult_list_id}
    switched_on = old.lists_off - new.lists_off
    if titles := [blocklist.title for blocklist in policy.blocklists if blocklist.id in switched_off]:
        yield f"the sites on {listed(titles)} are no longer blocked"
    if titles := [exempt.title for exempt in policy.exempt_lists if exempt.id in switched_on]:
        yield exempt_lists_in_words(titles)
    if titles := [each.title for each in policy.exception_lists if each.id in switched_on]:
        yield exception_lists_in_words(titles)
    loaded = (*policy.blocklists, *policy.exception_lists, *policy.exempt_lists)
    if switched_off - {each.id for each in loaded}:
        yield "a list that has yet to load will not apply"


def _services(names: Iterable[str]) -> str:
    return listed(sorted(map(service_title, names)))


def _looser_setting(name: str, old: Profile, new: Profile) -> str:
    match name:
        case "safe_search":
            return "SafeSearch is off"
        case "youtube":
            return "YouTube is not restricted" if new.youtube is YouTube.OFF else "YouTube is less restricted"
        case "video":
            return "video is not checked" if new.video is Video.ALLOW else "video plays, once it is checked"
        case "documents" if new.documents is Documents.ALLOW:
            return "documents are not checked"
        case "documents":
            return "documents open, once they are checked"
        case "exempt_services":
            exempted = _services(new.exempt_services - old.exempt_services)
            return f"pictures and video on {exempted} are not checked"
        case "allow_only":
            return "sites that you have not chosen open too"
        case "pass_apps":
            return PASS_APPS_IN_WORDS
        case _:
            return f"the setting {name} is looser"


def _of_rules(before: Policy, after: Policy, now: float) -> Iterator[tuple[str, str]]:
    old = {rule.id: rule for rule in before.all_rules()}
    new = {rule.id: rule for rule in after.all_rules()}
    changed = {(rule.domain, rule.profile_id) for rule_id, rule in new.items() if rule_id not in old}
    for rule_id, rule in new.items():
        if rule_id not in old and rule.loosens:
            ends = how_long(rule.expires, now, after.time_zone)
            yield (
                rule_scope(after, rule),
                f"{rule_in_words(rule)}, {ends}. {side_effects(after, rule)}".rstrip(". "),
            )
    for rule_id, rule in old.items():
        is_lifted = rule_id not in new and (rule.domain, rule.profile_id) not in changed
        # The rules of a profile that is removed show in what its devices lose.
        has_scope = rule.profile_id is None or rule.profile_id in after.profiles
        if is_lifted and has_scope and not rule.loosens and rule.is_in_force(now):
            what = "the block on" if rule.kind is RuleKind.BLOCK else "the stricter zone for"
            yield rule_scope(before, rule), f"{what} {rule_subject(rule)} is lifted, for good"


def side_effects(policy: Policy, rule: Rule) -> str:
    """Return a sentence on what else a rule opens, if anything."""
    if rule.kind.stays_open:
        return _besides_staying_open(Named.by_rule(rule))
    if rule.kind is RuleKind.REWRITE:
        return "It lifts no block, and SafeSearch comes first."
    if rule.kind not in (RuleKind.ALLOW, RuleKind.ALLOW_SERVICE):
        return ""
    if not rule.anchor:
        return "Anyone can make up such a name, so it may open adult sites and VPNs too."
    known = look_up(rule.anchor)
    service = SERVICES.get(rule.domain) if rule.kind is RuleKind.ALLOW_SERVICE else known.service
    categories = categories_of(policy, rule.anchor)
    if "malware" in categories:
        return "It is listed as malware or a scam."
    if known.bypass or service is VPNS or BYPASS in categories:
        return "This is a way round the filter: with it, a device may reach any site."
    if known.lacks_safe_mode:
        return "SafeSearch cannot be forced there."
    profiles = [profile for profile in policy.profiles.values() if rule.profile_id in (None, profile.id)]
    has_homework = any(window.period is Period.HOMEWORK for profile in profiles for window in profile.windows)
    if service and service.distraction and has_homework and not rule.device_id:
        return "It opens in homework hours too." if rule.lifts_homework else "Homework hours still block it."
    return ""


def _besides_staying_open(named: Named) -> str:
    if named.is_for_calls:
        return "So that calls can ring, other apps' notifications still arrive too, and so do iMessages."
    service = look_up(named.host).service
    return "It opens in homework hours too." if service and service.distraction else ""


def _of_household(before: Policy, after: Policy) -> Iterator[str]:
    kept = {blocklist.id for blocklist in after.blocklists}
    if lost := [blocklist.title for blocklist in before.blocklists if blocklist.id not in kept]:
        yield f"the sites on {listed(lost)} are no longer blocked, for good"
    exempt_before = {exempt.id for exempt in before.exempt_lists}
    if added := [exempt.title for exempt in after.exempt_lists if exempt.id not in exempt_before]:
        yield f"{exempt_lists_in_words(added)}, for good"
    excepted_before = {each.id for each in before.exception_lists}
    if added := [each.title for each in after.exception_lists if each.id not in excepted_before]:
        yield f"{exception_lists_in_words(added)}, for good"
    if unread := sorted(set(after.settings.unreadable_video) - set(before.settings.unreadable_video)):
        yield f"video from {listed(map(sites_under, unread))} plays when it cannot be checked, for good"
    if (before.settings.when_down, after.settings.when_down) == (WhenDown.BLOCK, WhenDown.ALLOW):
        yield "nothing is filtered whenever the filter is not running"
    was_guarded = before.newcomer.is_held or any(profile.filtered for profile in before.profiles.values())
    if was_guarded and after.newcomer.profile.imported_as and not before.newcomer.profile.imported_as:
        yield f"a new device joins {after.newcomer.profile.name} without waiting for a parent"
    if before.newcomer.is_held and after.settings.set_up_finished is False:
        yield "a new device escapes every child's rules and bedtime, until set-up is finished again"
