"""What is left of a person's daily budgets, and which of them cover a host."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from hearthgate.policy.catalogue import service_of
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device, Profile
from hearthgate.policy.screen_time import ONLINE, Subject, SubjectKind
from hearthgate.policy.site_categories import categories_of
from hearthgate.policy.time_budgets import HELD, Account, GameServer, Ledger

# A held device may be any child's, and its time cannot be charged to a child who may not have used it. So
# held devices get no more than it takes to ask a parent, or a new MAC would be a second budget.
HELD_SECONDS = 15 * 60


class Balance(NamedTuple):
    """How one budget stands today, in seconds."""

    used: int
    allowed: int
    is_raised: bool = False
    """A parent has given more time than the budget itself allows."""

    @property
    def left(self) -> int:
        return max(0, self.allowed - self.used)


def balances(
    policy: Policy, profile: Profile, now: float, *, is_held: bool = False
) -> Mapping[Subject, Balance]:
    """Return the balance of each budget that a person has today."""
    if not profile.budgets:
        return {}
    return _balances(profile, is_held, policy.ledger, int(now // 60), policy.time_zone)


def balances_of(policy: Policy, device: Device, now: float) -> Mapping[Subject, Balance]:
    return balances(policy, device.profile, now, is_held=device.is_held)


def usable(today: Mapping[Subject, Balance], subject: Subject) -> int:
    """Return the seconds that can still be spent on a subject. They come out of all time online too."""
    return min(today[each].left for each in (subject, ONLINE) if each in today)


def is_out_of_time(policy: Policy, device: Device, now: float) -> bool:
    """Whether the budget for all time online has run out."""
    balance = balances_of(policy, device, now).get(ONLINE)
    return balance is not None and not balance.left


def spent_on(policy: Policy, device: Device, host: str, now: float) -> list[Subject]:
    """Return the subjects that cover a host, and whose budgets have run out."""
    spent = [subject for subject, balance in balances_of(policy, device, now).items() if not balance.left]
    if not spent:
        return []
    game_host = policy.ledger.game_hosts.get(GameServer(device.id, host))
    covering = {ONLINE, *subjects_of(policy, game_host or host)}
    return [subject for subject in spent if subject in covering]


def subjects_of(policy: Policy, host: str) -> set[Subject]:
    """Return the service and the categories that time on a host counts for."""
    subjects = {Subject(SubjectKind.CATEGORY, name) for name in categories_of(policy, host)}
    if service := service_of(host):
        subjects.add(Subject(SubjectKind.SERVICE, service.name))
    return subjects


def is_metered(device: Device) -> bool:
    """Adults' time is their own. So is an ownerless device's, unless it is held or has a budget."""
    return device.is_held or bool(device.profile.budgets) or (device.profile.filtered and device.has_owner)


def account_holder(device: Device) -> int:
    """Return the profile id under which the ledger keeps a device's time."""
    return HELD if device.is_held or device.profile.id is None else device.profile.id


def day_of(now: float, time_zone: tzinfo | None) -> date:
    return datetime.fromtimestamp(now, time_zone).date()


def next_midnight(now: float, time_zone: tzinfo | None) -> float:
    return datetime.combine(day_of(now, time_zone) + timedelta(days=1), time(), time_zone).timestamp()


@lru_cache(maxsize=256)
def _balances(
    profile: Profile, is_held: bool, ledger: Ledger, minute: int, time_zone: tzinfo | None
) -> dict[Subject, Balance]:
    today = day_of(minute * 60, time_zone)
    day = ledger.day_in_force(today)

    def balance(profile_id: int, subject: Subject, seconds: int) -> Balance:
        extra = ledger.extra.get(Account(day, profile_id, subject), 0)
        used = ledger.used_by(profile_id, subject, today)
        return Balance(used, seconds + extra, is_raised=extra > 0)

    found: dict[Subject, Balance] = {}
    for budget in sorted(profile.budgets, key=lambda budget: budget.subject.sort_key()):
        if budget.weekday == day.weekday():
            own = balance(budget.profile_id, budget.subject, budget.seconds)
            other = found.get(budget.subject, own)
            found[budget.subject] = min(own, other, key=lambda candidate: candidate.left)
    if is_held:
        return {
            subject: balance(HELD, subject, min(HELD_SECONDS, own.left)) for subject, own in found.items()
        }
    return found
