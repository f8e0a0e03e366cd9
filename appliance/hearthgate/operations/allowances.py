"""Every exception that is in force for a person, and undoing one. Pages call an allowance an exception."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from hearthgate.errors import UserError
from hearthgate.operations.outcomes import Note, Outcome, block_without, service_outcome
from hearthgate.operations.site_categories import categories_outcome
from hearthgate.policy.budget_words import duration_in_words, subject_title
from hearthgate.policy.catalogue import SERVICES, service_title
from hearthgate.policy.household import Policy
from hearthgate.policy.loosenings import (
    EVERYONE,
    MODES_IN_WORDS,
    PASS_APPS_IN_WORDS,
    exception_lists_in_words,
    has_looser_zone,
    mode_in_words,
    rule_in_words,
    rule_scope,
    zone_in_words,
)
from hearthgate.policy.new_devices import with_overrides
from hearthgate.policy.people import NEW_DEVICES_PROFILE, Device, Documents, Profile, Video
from hearthgate.policy.rules import Rule, RuleKind
from hearthgate.policy.site_categories import BLOCKED_BY_DEFAULT, BYPASS, in_order
from hearthgate.policy.time_budgets import HELD
from hearthgate.policy.time_left import balances, next_midnight
from hearthgate.policy.words import how_long
from hearthgate.store.database import Database
from hearthgate.store.household import pauses, profiles
from hearthgate.store.household.devices import set_review_mode, update_device
from hearthgate.store.household.lists import ListKind, all_subscriptions
from hearthgate.store.household.profiles import Treatment
from hearthgate.store.household.rules import remove_rules
from hearthgate.store.household.site_categories import own_switches
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.household.time_budgets import account_today, undo_raise


class Allowance(NamedTuple):
    """One way in which someone is filtered less than their settings would suggest."""

    key: str
    """What names it to `undo_allowance`, such as `rule-3`."""
    what: str
    who: str
    ends: float | None
    undo: Callable[[], object]
    profile_id: int | None = None
    device_id: int | None = None
    read_back: Callable[[], Outcome] = tuple
    """Says what holds once it is undone, if that can be a block that it had replaced."""

    def in_words(self, policy: Policy) -> str:
        return f"For {self.who}: {self.what}, {how_long(self.ends, time.time(), policy.time_zone)}."


def all_allowances(db: Database, policy: Policy) -> list[Allowance]:
    now = time.time()
    allowances = [
        *_of_rules(db, policy, now),
        *_of_services(db, policy.no_profile),
        *_of_categories(db, policy.no_profile),
    ]
    for profile in policy.profiles.values():
        if profile.filtered:
            allowances += (
                *_of_services(db, profile),
                *_of_categories(db, profile),
                *_of_profile(db, policy, profile),
            )
            allowances += _of_budgets(db, policy, profile, now)
    for device in policy.devices.values():
        if device.profile.filtered:
            allowances += _of_device(db, device, now)
    return allowances


def allowances_for(
    db: Database, policy: Policy, profile: Profile, devices: Sequence[Device]
) -> list[Allowance]:
    """Return those of a profile and of some of its devices, and then everyone's, which hold for them too."""
    scopes = {(profile.id, None), (None, None), *((None, device.id) for device in devices)}
    found = [
        allowance
        for allowance in all_allowances(db, policy)
        if (allowance.profile_id, allowance.device_id) in scopes
    ]
    return sorted(found, key=lambda allowance: allowance.who == EVERYONE)


def allows_for(policy: Policy, *profile_ids: int | None) -> set[str]:
    """Return the domains and services that rules of these profiles open now. None stands for everyone."""
    now = time.time()
    return {
        rule.domain
        for rule in policy.all_rules()
        if rule.kind in (RuleKind.ALLOW, RuleKind.ALLOW_SERVICE)
        and rule.profile_id in profile_ids
        and rule.device_id is None
        and rule.is_in_force(now)
    }


def undo_allowance(db: Database, key: str) -> Outcome:
    """End an allowance, and say what holds now. Raises `UserError` if it is not in force."""
    for allowance in all_allowances(db, load_policy(db)):
        if allowance.key == key:
            allowance.undo()
            ended = Note(f"That exception has ended for {allowance.who}. It was: {allowance.what}.")
            return [ended, *allowance.read_back()]
    raise UserError("That exception is no longer in force.")


def _of_rules(db: Database, policy: Policy, now: float) -> Iterator[Allowance]:
    for rule in policy.all_rules():
        if rule.loosens and rule.is_in_force(now):
            undo = partial(remove_rules, db, str(rule.id))
            who = rule_scope(policy, rule)
            yield Allowance(
                f"rule-{rule.id}",
                rule_in_words(rule),
                who,
                rule.expires,
                undo,
                rule.profile_id,
                rule.device_id,
                partial(_without_rule, db, rule),
            )


def _without_rule(db: Database, rule: Rule) -> Outcome:
    return block_without(load_policy(db), rule)


def _without_treatment(db: Database, profile_id: int | None, name: str) -> Outcome:
    return service_outcome(load_policy(db), profile_id, name) if name in SERVICES else []


def _of_services(db: Database, profile: Profile) -> Iterator[Allowance]:
    for name, treatment in profiles.own_treatments(db, profile.id).items():
        is_spared = name in SERVICES and not SERVICES[name].categories.isdisjoint(profile.blocked_categories)
        if treatment is Treatment.EXEMPT:
            what = f"pictures and video on {service_title(name)} are not checked"
        elif treatment is Treatment.ALLOW and is_spared:
            what = f"{service_title(name)} opens although its category is blocked"
        elif treatment is Treatment.ALLOW and profile.id:
            what = f"{service_title(name)} opens even if it is blocked for everyone"
        else:
            continue
        undo = partial(profiles.undo_treatment, db, profile.name, name)
        key = f"service-{profile.id or 0}-{name}"
        read_back = partial(_without_treatment, db, profile.id, name)
        yield Allowance(key, what, profile.name or EVERYONE, None, undo, profile.id, read_back=read_back)


def _of_categories(db: Database, profile: Profile) -> Iterator[Allowance]:
    allowed = {name for name, blocked in own_switches(db, profile.id).items() if not blocked}
    # Ways round the filter are listed as their service. For everyone, most categories are allowed anyway.
    for category in in_order(allowed - {BYPASS} if profile.id else allowed & BLOCKED_BY_DEFAULT):
        what = f"the category “{category.title}” is allowed"
        undo = partial(profiles.undo_switch, db, profile.name, category.name)
        key = f"category-{profile.id or 0}-{category.name}"
        read_back = partial(categories_outcome, db, profile.id, [category.name])
        yield Allowance(key, what, profile.name or EVERYONE, None, undo, profile.id, read_back=read_back)


def _of_profile(db: Database, policy: Policy, profile: Profile) -> Iterator[Allowance]:
    def allowance(key: str, what: str, undo: Callable[[], object]) -> Allowance:
        return Allowance(f"profile-{profile.id}-{key}", what, profile.name, None, undo, profile.id)

    change = partial(profiles.update_profile, db, profile.name)
    if not profile.safe_search:
        yield allowance("search", "SafeSearch is off", partial(change, {"safe_search": True}))
    if profile.video is Video.ALLOW:
        yield allowance("video", "video is not checked", partial(change, {"video": Video.SCAN}))
    if profile.documents is Documents.ALLOW:
        undo_documents = partial(change, {"documents": Documents.SCAN})
        yield allowance("documents", "documents are not checked", undo_documents)
    if profile.pass_apps:
        yield allowance("apps", PASS_APPS_IN_WORDS, partial(change, {"pass_apps": False}))
    for exceptions in policy.exception_lists:
        if exceptions.id not in profile.lists_off:
            undo = partial(profiles.switch_list, db, profile.name, exceptions.id, on=False)
            yield allowance(f"list-{exceptions.id}", exception_lists_in_words([exceptions.title]), undo)
    for subscription in all_subscriptions(db) if profile.lists_off else ():
        if (
            subscription.id in profile.lists_off
            and subscription.kind is ListKind.BLOCK
            and not subscription.category
        ):
            undo = partial(profiles.switch_list, db, profile.name, subscription.id, on=True)
            yield allowance(
                f"list-{subscription.id}", f"the sites on {subscription.title} are not blocked", undo
            )


def _of_budgets(db: Database, policy: Policy, profile: Profile, now: float) -> Iterator[Allowance]:
    """Yield the budgets that are longer for today. Held devices' go with the profile for new devices."""
    is_held = profile.name == NEW_DEVICES_PROFILE and policy.newcomer.is_held
    holder = HELD if is_held else profile.id or HELD
    today = balances(policy, policy.newcomer.profile if is_held else profile, now, is_held=is_held)
    for subject, balance in today.items():
        if balance.is_raised:
            yield Allowance(
                f"budget-{holder}-{subject.kind}-{subject.name}",
                f"the time for {subject_title(subject)} is raised to {duration_in_words(balance.allowed)}",
                profile.name,
                next_midnight(now, policy.time_zone),
                partial(undo_raise, db, account_today(policy, holder, subject)),
                profile.id,
            )


def _of_device(db: Database, device: Device, now: float) -> Iterator[Allowance]:
    def allowance(key: str, what: str, ends: float | None, undo: Callable[[], object]) -> Allowance:
        return Allowance(f"device-{device.id}-{key}", what, device.name, ends, undo, device_id=device.id)

    change = partial(update_device, db, device.id)
    if device.mode in MODES_IN_WORDS:
        what = mode_in_words(device.mode, device.profile)
        yield allowance("mode", what, None, partial(change, {"mode": None}))
    own = with_overrides(device)
    if has_looser_zone(device.profile, own):
        yield allowance("zone", zone_in_words(own), None, partial(change, {"zone": None, "floor": None}))
    if ends := device.extra_time.end(now):
        undo = partial(pauses.end_extra_time, db, pauses.DeviceGroup(device.name, [device.id]))
        yield allowance("time", "extra time puts off pauses, bedtime and homework", ends, undo)
    if ends := device.review.end(now):
        yield allowance(
            "review", "hidden pictures show faintly", ends, partial(set_review_mode, db, device.id, 0)
        )
