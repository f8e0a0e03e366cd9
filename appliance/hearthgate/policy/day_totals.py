"""One person's day, as their report tells it: where the time went, and what was blocked.

A visit to a blocked site is refused many times over, as lookups, connections and retries, and partly in
another process. So refusals are never counted. Each marks a five-minute *stretch* of the day, and stretches
that touch make one *occasion*. Marking a stretch twice changes nothing, so totals can be merged in any order.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from hearthgate.policy.admission import admit
from hearthgate.policy.catalogue import service_of
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import site_of
from hearthgate.policy.household import Policy
from hearthgate.policy.list_matching import ADS
from hearthgate.policy.people import NEW_DEVICES_PROFILE, Device, Profile
from hearthgate.policy.screen_time import ONLINE, Subject, SubjectKind
from hearthgate.policy.site_categories import ADULT, categories_of
from hearthgate.policy.tunnels import ANOTHER_PROXY

STRETCH_MINUTES = 5
# Past this many sites in a day, those with the least time are dropped.
MAX_TIMED_SITES = 100
# Past this many sites in a day for one reason and asker, the rest are put under `OTHER_SITES`. So a flood
# from a page or an app cannot hide a page that was opened, or a site that was blocked for another reason.
MAX_BLOCKED_SITES = 50
OTHER_SITES = ""
# Past this many reasons in a day, further ones are left to the activity log.
MAX_REASONS = 200


class Asker(StrEnum):
    """What asked for something that was blocked, as far as the box can tell. The values are stored."""

    BROWSER = "browser"
    """A browser opened it as a page."""
    UNKNOWN = "unknown"
    """An app, a part of another page, or a browser whose requests the box cannot read."""
    BACKGROUND = "background"
    """As unknown, but for a reason that refuses an idle device all day. No site or time is kept."""


class Blocking(NamedTuple):
    """Why some sites were blocked, and what asked for them."""

    asker: Asker
    label: str
    reason: str

    @property
    def in_background(self) -> "Blocking":
        return self._replace(asker=Asker.BACKGROUND)


@dataclass(slots=True)
class DayTotals:
    """The totals of one person and one day of the household's clock. Their size is bounded."""

    seconds: Counter[Subject] = field(default_factory=Counter)
    seconds_by_hour: Counter[int] = field(default_factory=Counter)
    blocked: dict[Blocking, dict[str, int]] = field(default_factory=dict)
    """For each site, a bit for each stretch in which it was refused."""
    hidden_pictures: int = 0
    stopped_videos: int = 0
    refused_documents: int = 0
    first_seen: float = math.inf
    """When the box first saw one of the person's devices, in Unix time."""
    is_timed: bool = False
    """Their traffic came through the box. Lookups alone say nothing about time online."""
    is_clock_doubted: bool = False
    """Some of the time was counted while nothing vouched for the box's clock."""

    def add_time(self, subject: Subject, seconds: int, hour: int) -> None:
        self.is_timed = True
        self.seconds[subject] += seconds
        if subject == ONLINE:
            self.seconds_by_hour[hour] += seconds
        elif len(self.seconds) > 4 * MAX_TIMED_SITES:
            self._drop_least_used_sites()

    def add_reason(self, blocking: Blocking) -> dict[str, int]:
        """Note that something was blocked for a reason, and return that reason's sites."""
        if len(self.blocked) < MAX_REASONS:
            return self.blocked.setdefault(blocking, {})
        return self.blocked.get(blocking, {})

    def add_blocked(self, blocking: Blocking, site: str, stretches: int) -> None:
        sites = self.add_reason(blocking)
        if site not in sites and len(sites) >= MAX_BLOCKED_SITES:
            site = OTHER_SITES
        sites[site] = sites.get(site, 0) | stretches

    def merge(self, other: "DayTotals") -> None:
        self.seconds.update(other.seconds)
        self._drop_least_used_sites()
        self.seconds_by_hour.update(other.seconds_by_hour)
        for blocking, sites in other.blocked.items():
            self.add_reason(blocking)
            for site, stretches in sites.items():
                self.add_blocked(blocking, site, stretches)
        self.hidden_pictures += other.hidden_pictures
        self.stopped_videos += other.stopped_videos
        self.refused_documents += other.refused_documents
        self.first_seen = min(self.first_seen, other.first_seen)
        self.is_timed |= other.is_timed
        self.is_clock_doubted |= other.is_clock_doubted

    def _drop_least_used_sites(self) -> None:
        sites = [subject for subject, _ in self.seconds.most_common() if subject.kind is SubjectKind.SITE]
        for site in sites[MAX_TIMED_SITES:]:
            del self.seconds[site]


def has_report(profile: Profile) -> bool:
    """Whether totals are kept. An adult's browsing is their own, and new devices are no one person's."""
    return profile.filtered and profile.id is not None and profile.name != NEW_DEVICES_PROFILE


def local_time(policy: Policy, now: float) -> datetime:
    return datetime.fromtimestamp(now, policy.time_zone)


def first_kept_day(policy: Policy, now: float) -> date:
    """Return the oldest day of which no part is past the retention. With no retention, that is tomorrow."""
    return local_time(policy, now).date() - timedelta(days=policy.settings.retention_days - 1)


def stretch_at(moment: datetime) -> int:
    return 1 << (60 * moment.hour + moment.minute) // STRETCH_MINUTES


def occasions(stretches: int) -> int:
    """Count the stretches that do not follow on from another."""
    return _beginnings(stretches).bit_count()


def last_occasion(stretches: int) -> tuple[timedelta, timedelta]:
    """Return when the latest occasion's stretches begin and end, as times since midnight."""
    length = timedelta(minutes=STRETCH_MINUTES)
    return length * (_beginnings(stretches).bit_length() - 1), length * stretches.bit_length()


def _beginnings(stretches: int) -> int:
    return stretches & ~(stretches << 1)


def blocking_of(decision: Decision, *, is_page: bool) -> Blocking | None:
    """Return how a refusal is reported, or None if it comes of a fault or a limit and not of a setting."""
    cause = decision.cause
    if cause is Cause.DEFAULT:
        return None
    if cause is Cause.CATEGORY and decision.detail == ADS:
        asker = Asker.BACKGROUND
    elif is_page:
        asker = Asker.BROWSER
    elif cause.shuts_out or (cause is Cause.FILTER_BYPASS and decision != ANOTHER_PROXY):
        asker = Asker.BACKGROUND
    else:
        asker = Asker.UNKNOWN
    # A reason can start by naming a CNAME, of which there is no end.
    reason = decision.reason_without_alias
    # Each site is listed, so the rules need not be told apart.
    return Blocking(asker, cause.value if cause is Cause.RULE else decision.label, reason)


def is_advertising(policy: Policy, blocking: Blocking, host: str) -> bool:
    """Whether a host that was refused for some other reason is known as an advert or a tracker.

    A page that was opened, an adult site and a site that a parent named are worth telling even so.
    """
    if blocking.asker is Asker.BROWSER or Cause.of_label(blocking.label) is Cause.RULE:
        return False
    categories = categories_of(policy, host)
    return ADS in categories and ADULT not in categories


def blocked_site(policy: Policy, device: Device, host: str, now: float) -> str:
    """Name a refused host by its service or its site, but only if that is refused as well.

    A visit then has one name, and a listed host under google.com is never reported as Google.
    """
    service = service_of(host)
    if service and admit(policy, device, service.domains[0], now).action is Action.REFUSE:
        return service.name
    site = site_of(host)
    if site == host or admit(policy, device, site, now).action is Action.REFUSE:
        return site
    return host.removeprefix("www.")
