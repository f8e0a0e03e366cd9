"""Whether a person's devices are allowed online, paused or at bedtime, until when, and what can be done."""

import time
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hearthgate.errors import UserError
from hearthgate.operations.budgets import time_left_lines, time_left_outcome
from hearthgate.operations.outcomes import Note, Outcome, page_of
from hearthgate.policy.admission import cut_off
from hearthgate.policy.budget_words import subject_title
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device
from hearthgate.policy.screen_time import ONLINE, Subject
from hearthgate.policy.still_open import still_open
from hearthgate.policy.time_left import balances_of
from hearthgate.policy.time_limits import Limit, has_limit_between, limit_at, next_change
from hearthgate.policy.words import listed, time_in_words
from hearthgate.store.database import Database
from hearthgate.store.household import pauses
from hearthgate.store.household.snapshot import load_policy

EXTRA_SECONDS = 1800
# A limit that starts later than this is not worth a mention.
_SOON_SECONDS = 20 * 3600

_STATES = {
    # The policy says what a device may do. It may be switched off, or never have been seen.
    None: "allowed online",
    Limit.PAUSE: "paused",
    Limit.BEDTIME: "at bedtime",
    Limit.BUDGET: "out of time",
    Limit.HOMEWORK: "in homework hours",
}
_STARTS = {
    Limit.PAUSE: "when the pause comes back",
    Limit.BEDTIME: "when it is bedtime",
    Limit.BUDGET: "when there is no time left",
    Limit.HOMEWORK: "when it is homework time",
}


class TimeState(NamedTuple):
    """The limit that a device is under, if any, and words for it such as "paused until 15:00"."""

    limit: Limit | None
    words: str


@dataclass(frozen=True, slots=True)
class TimeStatus:
    """How some devices stand. Each flag says whether a button would do anything."""

    states: dict[TimeState, list[Device]]
    """The devices by their state. Usually they share one."""
    still_open: dict[str, list[Device]]
    """The devices that are cut off, by what they can still reach, such as "FaceTime and school.example"."""
    can_pause: bool
    can_resume: bool
    can_extend: bool
    can_end_extra: bool
    spent: dict[Subject, str]
    """The titles of the services and categories that have run out, while other time is left."""
    time_left: list[str]
    """What is left of each of their people's budgets."""
    given: int
    """A figure that grows whenever they are given more time."""


def time_status(policy: Policy, devices: Sequence[Device]) -> TimeStatus:
    (status,) = time_statuses(policy, [devices])
    return status


def time_statuses(policy: Policy, groups: Iterable[Sequence[Device]]) -> list[TimeStatus]:
    """Return a status for each group of devices."""
    now = time.time()
    openings = _StillOpen(policy, now)
    return [_status(policy, devices, openings.by_titles(devices), now) for devices in groups]


def _status(
    policy: Policy, devices: Sequence[Device], open_by_titles: dict[str, list[Device]], now: float
) -> TimeStatus:
    states = defaultdict(list)
    for device in devices:
        limit = limit_at(policy, device, now)
        states[TimeState(limit, _state_in_words(policy, device, limit, now))].append(device)
    limits = {state.limit for state in states}
    extra_ends = [device.extra_time.end(now) for device in devices]
    budgets = [each for device in devices for each in balances_of(policy, device, now).items()]
    raised = [balance.allowed for _, balance in budgets if balance.is_raised]
    is_running_out = any(subject == ONLINE and balance.left < EXTRA_SECONDS for subject, balance in budgets)
    extra_until = int(max(filter(None, extra_ends), default=0))
    return TimeStatus(
        states=dict(states),
        still_open=open_by_titles,
        can_pause=any(now >= device.paused_until for device in devices)
        and bool(limits & {None, Limit.HOMEWORK}),
        # A held device's pause is other people's.
        can_resume=any(now < device.own_pause_until for device in devices),
        can_extend=is_running_out
        or any(
            has_limit_between(policy, device, ends or now, (ends or now) + EXTRA_SECONDS)
            for device, ends in zip(devices, extra_ends, strict=True)
        ),
        can_end_extra=bool(extra_until or raised),
        spent={
            subject: subject_title(subject)
            for subject, balance in budgets
            if balance.allowed and not balance.left and limits <= {None, Limit.HOMEWORK}
        },
        time_left=[line for _, line in time_left_lines(policy, devices)],
        given=extra_until + sum(raised),
    )


def time_outcome(db: Database, who: pauses.DeviceGroup) -> Outcome:
    """Say how some devices stand, after a pause, a resumption or a change of their extra time."""
    policy = load_policy(db)
    devices_meant = [policy.devices[device_id] for device_id in who.device_ids]
    status = time_status(policy, devices_meant)
    notes = []
    for (limit, words), devices in status.states.items():
        names = [who.name] if len(status.states) == 1 else names_within(policy, devices)
        text = f"{listed(names)} {'is' if len(names) == 1 else 'are'} {words}."
        if limit and all(device.is_held for device in devices):
            text += " A new device keeps every child's hours and pauses until you say whose it is."
        is_overridden = limit is not None and (limit is not Limit.PAUSE or devices[0].is_held)
        notes.append(Note(text, page_of(devices[0]) if is_overridden else None))
    for titles, devices in status.still_open.items():
        whom = listed(names_within(policy, devices))
        notes.append(Note(f"Still open for {whom}: {titles}.", f"{page_of(devices[0])}#stay-open"))
    return [*notes, *time_left_outcome(policy, devices_meant)]


def give_extra_time(db: Database, who: pauses.DeviceGroup, seconds: float) -> Outcome:
    if pauses.grant_extra_time(db, who, seconds):
        return time_outcome(db, who)
    return [Note("There is no pause, bedtime or homework time to put off."), *time_outcome(db, who)]


def give_more_of(db: Database, who: pauses.DeviceGroup, subject: Subject, seconds: float) -> Outcome:
    """Add to one budget for today, and to nothing else."""
    if not pauses.raise_budgets(db, who, subject, seconds):
        raise UserError(f"{who.name} has no limit on {subject_title(subject)} today.")
    return time_outcome(db, who)


def names_within(policy: Policy, devices: Sequence[Device]) -> list[str]:
    """Name each device by its owner if all that person's devices are among these, and else by itself."""
    ids = {device.id for device in devices}
    split = {device.profile.id for device in policy.devices.values() if device.id not in ids}
    names = (device.name if device.profile.id in split else device.owner_or_name for device in devices)
    return list(dict.fromkeys(names))


class _StillOpen:
    """Says what devices that are cut off can reach. The policy is asked once for all that it treats alike."""

    def __init__(self, policy: Policy, now: float) -> None:
        self._policy = policy
        self._now = now
        self._titles: dict[object, list[str]] = {}

    def by_titles(self, devices: Sequence[Device]) -> dict[str, list[Device]]:
        found = defaultdict(list)
        for device in devices if self._policy.stay_open_rules else ():
            if cut_off(self._policy, device, self._now) and (titles := self._titles_for(device)):
                found[listed(titles)].append(device)
        return dict(found)

    def _titles_for(self, device: Device) -> list[str]:
        likeness = (device.profile, device.mode, device.id if device.id in self._singled_out else None)
        if likeness not in self._titles:
            self._titles[likeness] = [named.title for named in still_open(self._policy, device, self._now)]
        return self._titles[likeness]

    @cached_property
    def _singled_out(self) -> Container[object]:
        """The ids of the devices that have rules of their own. A pattern's `$client` may name any."""
        policy = self._policy
        if policy.patterns and policy.patterns.names_clients:
            return policy.devices
        return {rule.device_id for rule in policy.all_rules()}


def _state_in_words(policy: Policy, device: Device, limit: Limit | None, now: float) -> str:
    change = next_change(policy, device, now)
    state = _STATES[limit]
    if limit is Limit.BUDGET and (change is None or change.limit is Limit.BEDTIME):
        return f"{state} for today"
    if change is None:
        return f"{state} until you resume" if now < device.own_pause_until and limit else state
    if limit is None and change.moment - now > _SOON_SECONDS and not device.extra_time.holds(now):
        return state
    state += f" until {time_in_words(change.moment, now, policy.time_zone)}"
    return f"{state}, {_STARTS[change.limit]}" if change.limit else state
