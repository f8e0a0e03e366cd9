"""A person's day or week, as the site, the command line, the API and the weekly summary all tell it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from hearthgate.control.client import save_reports
from hearthgate.errors import UserError
from hearthgate.operations.activity_search import Stretch, day_in_words, stretch_meant
from hearthgate.operations.activity_words import UNKNOWN_DEVICE, why_it_was
from hearthgate.operations.history import last_cleared
from hearthgate.policy.budget_words import left_in_words, rounded_down
from hearthgate.policy.catalogue import service_title
from hearthgate.policy.day_totals import (
    OTHER_SITES,
    Asker,
    DayTotals,
    first_kept_day,
    has_report,
    last_occasion,
    local_time,
    occasions,
)
from hearthgate.policy.decisions import Action, Cause
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Mode, Profile
from hearthgate.policy.screen_time import ONLINE, Subject, SubjectKind
from hearthgate.policy.site_categories import SITE_CATEGORIES
from hearthgate.policy.time_left import Balance, balances
from hearthgate.policy.words import counted, listed, readable_host, sentence
from hearthgate.store.activity.queries import iso_time
from hearthgate.store.activity.report_totals import ZoneMove, load_earliest, load_moves, load_totals
from hearthgate.store.database import Database, open_activity, state_dir_of

WEEK_DAYS = 7
TOP_SITES = 10
OPENED = "Blocked when opened in a browser"
ASKED_FOR = "Blocked, but perhaps asked for by an app or a page"
HELPLINES_UNNAMED = "Known helplines are never named here, so that a child can ask for help in private."


class TimeSpent(NamedTuple):
    """The time on one service, category or site."""

    name: str
    title: str
    seconds: int


class BlockedSite(NamedTuple):
    """A site or a service that was blocked for one reason."""

    name: str
    title: str
    why: str
    occasions: int
    since: datetime
    until: datetime
    """The refusals of its latest occasion lie between these, on the household's clock."""


@dataclass(frozen=True)
class Report:
    """What one person did on one day, or in seven."""

    policy: Policy
    profile: Profile
    now: float
    days: Sequence[date]
    totals: Mapping[date, DayTotals]
    """By day, oldest first. A day that is past its retention is left out, and one with no record is empty."""
    moves: Sequence[ZoneMove]
    first_seen: float | None
    """When the earliest record that is kept of the person began."""
    last_cleared: float | None
    """When the history was last cleared."""

    @property
    def today(self) -> date:
        return local_time(self.policy, self.now).date()

    @property
    def is_week(self) -> bool:
        return len(self.days) > 1

    @property
    def title(self) -> str:
        if not self.is_week:
            return day_in_words(self.days[0], self.today)
        first, last = (f"{day.day} {day:%B}" for day in (self.days[0], self.days[-1]))
        return f"{first} to {last}"

    @property
    def span(self) -> tuple[float, float]:
        """When it starts and ends, in Unix time."""
        first, last = (Stretch(day, "", self.policy.time_zone) for day in (self.days[0], self.days[-1]))
        return first.span[0], last.span[1]

    @property
    def shortfall(self) -> str:
        """A sentence on the days that the retention leaves out, if there are any."""
        days = self.policy.settings.retention_days
        if len(self.totals) == len(self.days):
            return ""
        if not days:
            return "The box is set to keep no activity, so there is nothing to report."
        covered = f"this covers only {len(self.totals)} of the {len(self.days)} days"
        return (
            f"Activity is kept for {counted(days, 'day')}, so {covered if self.totals else 'this is gone'}."
        )

    @property
    def cleared(self) -> datetime | None:
        """When the history was cleared, if that took anything from these days."""
        if not self.last_cleared or self.last_cleared > self.now:
            return None
        cleared = local_time(self.policy, self.last_cleared)
        return cleared if any(day <= cleared.date() for day in self.totals) else None

    @property
    def gaps(self) -> list[str]:
        """A sentence on each reason for which this may be less than the whole truth."""
        gaps = [self.shortfall] if self.shortfall else []
        return [*gaps, *self.own_gaps]

    @property
    def own_gaps(self) -> Iterator[str]:
        """The gaps that are this person's, and not the whole household's."""
        if not self.totals:
            return
        name = self.profile.name
        devices = self.policy.devices_of(self.profile.id)
        if not devices:
            yield f"{name} has no device at present."
        if unfiltered := [device.name for device in devices if device.mode is Mode.UNFILTERED]:
            yield f"Not filtered, and so not fully counted: {listed(unfiltered)}."
        if self.cleared:
            yield f"The history was cleared at {_in_full(self.cleared)}, so all that came before is gone."
        elif self.first_seen:
            first = local_time(self.policy, self.first_seen)
            # On the oldest day that is kept, the record began only because earlier days have been deleted.
            if first.date() >= self.days[0] and first.date() > first_kept_day(self.policy, self.now):
                yield f"The box has no record of {name} from before {_in_full(first)}."
        if any(totals.is_clock_doubted for totals in self.totals.values()):
            yield "The box's clock had not been confirmed, so some time may be under the wrong day or hour."

    @property
    def seconds_by_day(self) -> dict[date, int | None]:
        """A day on which no traffic came through the box has None: the time is unknown, and not nil."""
        return {
            day: totals.seconds[ONLINE] if totals.is_timed else None for day, totals in self.totals.items()
        }

    @property
    def words_by_day(self) -> dict[date, str]:
        """Each day's time, or else why it is unknown."""
        last_lost = self.cleared.date() if self.cleared else date.min
        return {
            day: "history cleared" if seconds is None and day <= last_lost else spent_in_words(seconds)
            for day, seconds in self.seconds_by_day.items()
        }

    @property
    def seconds_by_hour(self) -> list[int]:
        return [sum(totals.seconds_by_hour[hour] for totals in self.totals.values()) for hour in range(24)]

    @property
    def seconds(self) -> int:
        return sum(filter(None, self.seconds_by_day.values()))

    @property
    def time_online(self) -> str:
        """A sentence on the time in all."""
        if self.cleared and not self.seconds:
            if self.cleared.date() > self.days[-1]:
                return "Time online is unknown, because the history was cleared."
            return "No time online has been counted since the history was cleared."
        if not any(totals.is_timed for totals in self.totals.values()):
            return "Time online is unknown: the box has no record of traffic passing through it."
        if not self.seconds:
            return "No time online was counted."
        words = f"{sentence(spent_in_words(self.seconds))} online"
        days_used = sum(1 for seconds in self.seconds_by_day.values() if seconds)
        if days_used > 1:
            average = spent_in_words(self.seconds // days_used)
            return f"{words}, over {days_used} days: {average} a day on average."
        return f"{words}."

    @property
    def balances(self) -> Mapping[Subject, Balance]:
        """How each budget stands, if today is included. What an earlier day allowed is not kept."""
        return balances(self.policy, self.profile, self.now) if self.today in self.days else {}

    @property
    def time_left(self) -> list[str]:
        return [f"{sentence(left_in_words(self.balances, subject))}." for subject in self.balances]

    @property
    def services(self) -> list[TimeSpent]:
        return self._time_on(SubjectKind.SERVICE)

    @property
    def categories(self) -> list[TimeSpent]:
        return self._time_on(SubjectKind.CATEGORY)

    @property
    def top_sites(self) -> list[TimeSpent]:
        """A service has its own figure here too, and not just the seconds in which it led the traffic."""
        by_name = {spent.name: spent for spent in (*self._time_on(SubjectKind.SITE), *self.services)}
        return sorted(by_name.values(), key=lambda spent: -spent.seconds)[:TOP_SITES]

    @cached_property
    def opened(self) -> list[BlockedSite]:
        """The blocked sites that a browser opened as a page."""
        return self._blocked(Asker.BROWSER)

    @cached_property
    def asked_for(self) -> list[BlockedSite]:
        """The other blocked sites. The person may have tried them, or an app or a page may have."""
        opened = {site.name for site in self.opened} - {OTHER_SITES}
        return [site for site in self._blocked(Asker.UNKNOWN) if site.name not in opened]

    @property
    def background(self) -> list[str]:
        """The reasons for which traffic was refused that any idle device makes."""
        whys = {
            why_it_was(Action.REFUSE, reason, label)
            for totals in self.totals.values()
            for asker, label, reason in totals.blocked
            if asker is Asker.BACKGROUND
        }
        return sorted(whys)

    @property
    def hidden_pictures(self) -> int:
        return sum(totals.hidden_pictures for totals in self.totals.values())

    @property
    def stopped_videos(self) -> int:
        return sum(totals.stopped_videos for totals in self.totals.values())

    @property
    def refused_documents(self) -> int:
        return sum(totals.refused_documents for totals in self.totals.values())

    @property
    def hidden(self) -> str:
        """A sentence on the pictures, videos and documents that the filter kept back, if there were any."""
        deeds = [
            deed.format(counted(count, noun))
            for deed, count, noun in (
                ("hid {}", self.hidden_pictures, "picture"),
                ("stopped {}", self.stopped_videos, "video"),
                ("found pictures to hide in {}", self.refused_documents, "document"),
            )
            if count
        ]
        # A few pictures on a page that is often opened would otherwise read as a great many.
        repeats = ", counting repeats" if max(self.hidden_pictures, self.stopped_videos) > 1 else ""
        return f"The filter {listed(deeds)}{repeats}." if deeds else ""

    def device_name(self, move: ZoneMove) -> str:
        device = self.policy.devices.get(move.device_id)
        return device.name if device else UNKNOWN_DEVICE

    def when(self, moment: datetime) -> str:
        return f"{moment:%H:%M on %A}" if self.is_week else f"{moment:%H:%M}"

    def occasions_in_words(self, site: BlockedSite) -> str:
        """Say when a site was refused. One occasion can hold several tries, so this never says "once"."""
        day = f" on {site.since:%A}" if self.is_week else ""
        span = f"between {site.since:%H:%M} and {site.until:%H:%M}{day}"
        return f"{site.occasions} occasions, the last {span}" if site.occasions > 1 else sentence(span)

    def move_in_words(self, move: ZoneMove) -> str:
        when = self.when(local_time(self.policy, move.time))
        change = f"went from {move.before} to {move.after}"
        return f"At {when}, {self.device_name(move)} {change}: {move.why}."

    def as_json(self) -> dict[str, Any]:
        """Return what `report --json` prints and the API sends. docs/reports.md describes each key."""
        return {
            "profile": self.profile.name,
            "first_day": self.days[0].isoformat(),
            "last_day": self.days[-1].isoformat(),
            "gaps": self.gaps,
            "seconds": self.seconds,
            "days": [
                {"day": day.isoformat(), "seconds": spent} for day, spent in self.seconds_by_day.items()
            ],
            "hours": self.seconds_by_hour,
            "budgets_today": [
                {
                    "kind": subject.kind,
                    "name": subject.name or None,
                    "allowed": balance.allowed,
                    "left": balance.left,
                }
                for subject, balance in self.balances.items()
            ],
            "services": [spent._asdict() for spent in self.services],
            "categories": [spent._asdict() for spent in self.categories],
            "sites": [spent._asdict() for spent in self.top_sites],
            "blocked": [
                site._asdict()
                | {
                    "since": self._iso(site.since.timestamp()),
                    "until": self._iso(site.until.timestamp()),
                    "opened": is_opened,
                }
                for is_opened, sites in ((True, self.opened), (False, self.asked_for))
                for site in sites
            ],
            "background": self.background,
            "hidden_pictures": self.hidden_pictures,
            "stopped_videos": self.stopped_videos,
            "refused_documents": self.refused_documents,
            "zone_moves": [
                {
                    "time": self._iso(move.time),
                    "device": self.device_name(move),
                    "from": move.before,
                    "to": move.after,
                    "why": move.why,
                }
                for move in self.moves
            ],
        }

    def _iso(self, moment: float) -> str:
        return iso_time(moment, self.policy.time_zone)

    @cached_property
    def _by_subject(self) -> Counter[Subject]:
        return sum((totals.seconds for totals in self.totals.values()), Counter[Subject]())

    def _time_on(self, kind: SubjectKind) -> list[TimeSpent]:
        return [
            TimeSpent(subject.name, _title(subject), spent)
            for subject, spent in self._by_subject.most_common()
            if subject.kind is kind
        ]

    def _last_occasion(self, day: date, stretches: int) -> tuple[datetime, datetime]:
        """Return the span of a day's last occasion, less any part before the record or yet to come."""
        midnight = datetime.combine(day, time(), self.policy.time_zone)
        since, until = (midnight + offset for offset in last_occasion(stretches))
        first_seen = self.totals[day].first_seen
        if since.timestamp() < first_seen < until.timestamp():
            since = local_time(self.policy, first_seen)
        next_minute = 60 * (self.now // 60 + 1)
        if since.timestamp() < next_minute < until.timestamp():
            until = local_time(self.policy, next_minute)
        return since, until

    def _blocked(self, wanted: Asker) -> list[BlockedSite]:
        """Return the sites that one kind of asker was refused, by reason, and then the most refused first.

        A subscribed list comes last, since it may be full of trackers that every page asks for.
        """
        by_lists = set()
        days = defaultdict[tuple[str, str], Counter[date]](Counter)
        for day, totals in self.totals.items():
            for (asker, label, reason), sites in totals.blocked.items():
                if asker is wanted:
                    why = why_it_was(Action.REFUSE, reason, label)
                    if Cause.of_label(label) is Cause.LIST:
                        by_lists.add(why)
                    for name, stretches in sites.items():
                        days[name, why][day] |= stretches
        blocked = []
        for (name, why), by_day in days.items():
            last_day = max(by_day)
            span = self._last_occasion(last_day, by_day[last_day])
            title = "Other sites" if name == OTHER_SITES else _title(Subject(SubjectKind.SITE, name))
            blocked.append(BlockedSite(name, title, why, sum(map(occasions, by_day.values())), *span))
        return sorted(
            blocked,
            key=lambda site: (
                site.why in by_lists,
                site.why,
                site.name == OTHER_SITES,
                -site.occasions,
                site.title,
            ),
        )


def person_report(
    db: Database, policy: Policy, profile: Profile, now: float, *, day: str = "", is_week: bool = False
) -> Report:
    """Return the report of a day, or of the seven days that end with it. With no day, it is the last seven.

    Raises `UserError` if the day is not valid or has yet to come, or if the profile has no report.
    """
    if not has_report(profile):
        why = "is for devices that have no owner yet" if profile.filtered else "is not filtered"
        raise UserError(f"“{profile.name}” {why}, so the box keeps no report.")
    stretch = stretch_meant(day.strip() or "today", "", now, policy.time_zone)
    assert stretch
    if stretch.day > local_time(policy, now).date():
        raise UserError(f"{stretch.day} has yet to come.")
    (report,) = load_reports(
        db, policy, [profile], now, stretch.day, 1 if day.strip() and not is_week else WEEK_DAYS
    )
    return report


def spent_in_words(seconds: int | None) -> str:
    return "not seen" if seconds is None else rounded_down(seconds)


def load_reports(
    db: Database, policy: Policy, people: Sequence[Profile], now: float, last_day: date, length: int
) -> list[Report]:
    days = [last_day - timedelta(days=ago) for ago in reversed(range(length))]
    first_kept = first_kept_day(policy, now)
    kept = [day for day in days if day >= first_kept]
    state_dir = state_dir_of(db)
    save_reports(state_dir)
    cleared = last_cleared(state_dir)
    reports = []
    with closing(open_activity(state_dir)) as activity:
        for profile in people:
            totals = {day: DayTotals() for day in kept} | load_totals(activity, profile.history_key, kept)
            moves = load_moves(activity, profile.history_key, kept)
            earliest = load_earliest(activity, profile.history_key, first_kept)
            first_seen = earliest.first_seen if earliest else None
            reports.append(Report(policy, profile, now, days, totals, moves, first_seen, cleared))
    return reports


def _in_full(moment: datetime) -> str:
    return f"{moment:%H:%M on %A} {moment.day} {moment:%B}"


def _title(subject: Subject) -> str:
    if subject.kind is SubjectKind.CATEGORY and subject.name in SITE_CATEGORIES:
        return SITE_CATEGORIES[subject.name].title
    return readable_host(service_title(subject.name))
