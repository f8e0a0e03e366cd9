"""Setting a person's daily budgets, and saying how they stand."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Any

from hearthgate.control.client import save_reports
from hearthgate.operations.outcomes import Note, Outcome
from hearthgate.policy.background import is_background
from hearthgate.policy.budget_words import left_in_words, subject_title, week_in_words
from hearthgate.policy.household import Policy
from hearthgate.policy.openings import stays_open
from hearthgate.policy.people import Device, Mode, Profile
from hearthgate.policy.schedule import DAYS
from hearthgate.policy.screen_time import ONLINE, Subject
from hearthgate.policy.time_budgets import weekly_seconds
from hearthgate.policy.time_left import account_holder, balances, balances_of, is_out_of_time, subjects_of
from hearthgate.policy.words import listed
from hearthgate.store.activity.report_totals import load_totals
from hearthgate.store.database import Database, open_activity, settings_change, state_dir_of
from hearthgate.store.household.profiles import find_profile
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.household.time_budgets import account_today, count_at_least, load_budgets, set_budget


def change_budget(
    db: Database, name: str, subject: Subject, days: Iterable[int], seconds: int | None
) -> None:
    """Set or remove a budget. A new one is charged with what today's report has counted so far."""
    with settings_change(db):
        profile_id = find_profile(db, name)
        is_new = all(budget.subject != subject for budget in load_budgets(db, profile_id))
        set_budget(db, name, subject, days, seconds)
        if is_new and seconds is not None:
            _charge_earlier_use(db, profile_id, subject)


def _charge_earlier_use(db: Database, profile_id: int, subject: Subject) -> None:
    policy = load_policy(db)
    account = account_today(policy, profile_id, subject)
    save_reports(state_dir_of(db))
    with suppress(sqlite3.Error), closing(open_activity(state_dir_of(db))) as history:
        for totals in load_totals(history, policy.profiles[profile_id].history_key, [account.day]).values():
            count_at_least(db, account, totals.seconds[subject])


def budget_outcome(db: Database, profile_id: int, subjects: Iterable[Subject]) -> Outcome:
    """Say what some of a person's budgets now are, what is left of them, and what escapes them."""
    policy = load_policy(db)
    profile = policy.profiles[profile_id]
    weeks = weekly_seconds(profile.budgets)
    today = balances(policy, profile, time.time())
    notes = []
    for subject in subjects:
        week = week_in_words(weeks.get(subject, {}))
        notes.append(Note(f"{profile.name}'s time for {subject_title(subject)}: {week}."))
        if subject in today:
            extra = ", counting the extra time that was given" if today[subject].is_raised else ""
            notes.append(Note(f"{profile.name} has {left_in_words(today, subject)}{extra}."))
    return [*notes, *uncounted(policy, profile)]


def uncounted(policy: Policy, profile: Profile) -> Outcome:
    """Say which of a person's time the box cannot count."""
    if not profile.budgets:
        return []
    devices = policy.devices_of(profile.id)
    if not devices:
        return [Note(f"{profile.name} has no device yet, so it does nothing for now.", "/devices")]
    if unfiltered := [device for device in devices if device.mode is Mode.UNFILTERED]:
        names = listed(device.name for device in unfiltered)
        text = f"Most time on {names} goes uncounted, because it does not pass through the filter."
        return [Note(text, f"/devices/{unfiltered[0].id}")]
    if not policy.network.fields:
        return [
            Note(
                "Until all devices go through the box, some time in apps and games goes uncounted.",
                "/network",
            )
        ]
    return []


def time_left_lines(policy: Policy, devices: Sequence[Device]) -> list[tuple[Device, str]]:
    """Say what is left of each budget of these devices' people, with one of each person's devices."""
    now = time.time()
    one_each = {account_holder(device): device for device in devices if device.profile.budgets}
    lines: list[tuple[Device, str]] = []
    for device in one_each.values():
        today = balances_of(policy, device, now)
        subjects = [ONLINE] if is_out_of_time(policy, device, now) else list(today)
        lines += ((device, left_in_words(today, subject)) for subject in subjects)
    return lines


def time_left_on(policy: Policy, device: Device, host: str) -> str:
    """Say what is left of the budgets that time on a host is charged to."""
    now = time.time()
    today = balances_of(policy, device, now)
    if today and (is_background(host) or stays_open(policy, device, host, now)):
        return "this host uses no time"
    covering = {ONLINE, *subjects_of(policy, host)}
    return "; ".join(left_in_words(today, subject) for subject in today if subject in covering)


def time_left_outcome(policy: Policy, devices: Sequence[Device]) -> Outcome:
    return [Note(f"{device.owner_or_name} has {line}.") for device, line in time_left_lines(policy, devices)]


def describe_budgets(policy: Policy, profile: Profile) -> list[dict[str, Any]]:
    """Return a person's budgets as JSON gives them. Today's figures are None on a day with no limit."""
    today = balances(policy, profile, time.time())
    rows = []
    for subject, week in weekly_seconds(profile.budgets).items():
        balance = today.get(subject)
        rows.append(
            {
                "kind": subject.kind,
                "name": subject.name or None,
                "seconds": {DAYS[day]: week[day] for day in sorted(week)},
                "used_today": balance.used if balance else None,
                "left_today": balance.left if balance else None,
            }
        )
    return rows
