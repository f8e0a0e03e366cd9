"""Bedtimes and homework hours, by the household's wall clock."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from hearthgate.errors import UserError
from hearthgate.policy.words import length_in_words

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MINUTES_A_DAY = 24 * 60
MAX_DURATION_SECONDS = 3650 * 86400

_DAY_GROUPS = {
    "daily": "mon-sun",
    "all": "mon-sun",
    "weekdays": "mon-fri",
    "weekends": "sat-sun",
    "schoolnights": "sun-thu",
}
_GROUPS_IN_WORDS = {
    (0, 1, 2, 3, 4, 5, 6): "every day",
    (0, 1, 2, 3, 4): "on weekdays",
    (0, 1, 2, 3, 6): "from Sunday to Thursday",
    (5, 6): "at weekends",
}
_CLOCK = re.compile(r"(?P<hour>\d{1,2})(?:[:.]?(?P<minute>\d{2}))?\s*(?P<half>am|pm)?")
_HALF_STARTS = {"am": 0, "pm": 12}
_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*(second|sec|s|minute|min|m|hour|hr|h|day|d|week|w|)s?\s*")
_UNIT_SECONDS = {"s": 1, "m": 60, "": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Period(StrEnum):
    """A kind of scheduled time. Where two overlap, the first here wins."""

    BEDTIME = "bedtime"
    """Everything is blocked, but for what stays open."""
    HOMEWORK = "homework"
    """Games, social networks and other distractions are blocked."""


_LONGEST_USUAL_MINUTES = {Period.BEDTIME: 15 * 60, Period.HOMEWORK: 10 * 60}


class Window(NamedTuple):
    """A period on one day of each week. It ends on the next day if `end` is not after `start`."""

    period: Period
    weekday: int
    """The day on which it starts. Monday is 0."""
    start: time
    end: time

    @property
    def minutes(self) -> int:
        return (_minute_of_day(self.end) - _minute_of_day(self.start)) % MINUTES_A_DAY

    @property
    def covers(self) -> range:
        """Its minutes, counted from the start of its own day."""
        first = _minute_of_day(self.start)
        return range(first, first + self.minutes)


class Span(NamedTuple):
    """One occurrence of a window, in seconds since the epoch."""

    period: Period
    start: float
    end: float


def spans(windows: Collection[Window], now: float, time_zone: tzinfo | None) -> Sequence[Span]:
    """Return the occurrences that start yesterday, today or tomorrow.

    Working in instants keeps a window whole when the clocks go back in the middle of it.
    """
    return _spans_around(datetime.fromtimestamp(now, time_zone).date(), tuple(windows), time_zone)


@lru_cache(maxsize=256)
def _spans_around(today: date, windows: tuple[Window, ...], time_zone: tzinfo | None) -> Sequence[Span]:
    found = []
    for offset in (-1, 0, 1):
        day = today + timedelta(days=offset)
        for window in windows:
            if window.weekday == day.weekday():
                last_day = day if window.start < window.end else day + timedelta(days=1)
                start = datetime.combine(day, window.start, time_zone)
                end = datetime.combine(last_day, window.end, time_zone)
                found.append(Span(window.period, start.timestamp(), end.timestamp()))
    return found


def period_at(windows: Collection[Window], now: float, time_zone: tzinfo | None) -> Period | None:
    current = {span.period for span in spans(windows, now, time_zone) if span.start <= now < span.end}
    return next((period for period in Period if period in current), None)


def weekly_minutes(windows: Collection[Window], period: Period) -> set[int]:
    """Return the minutes of the week that a period covers, counted from the start of Monday."""
    minutes: set[int] = set()
    for window in windows:
        if window.period is period:
            first = window.weekday * MINUTES_A_DAY + _minute_of_day(window.start)
            minutes.update(
                minute % (len(DAYS) * MINUTES_A_DAY) for minute in range(first, first + window.minutes)
            )
    return minutes


def doubt_about(period: Period, hours: tuple[time, time]) -> str | None:
    """Return a question about a window that is so long, or starts so early, that it may be a mistake."""
    start, end = hours
    minutes = Window(period, 0, start, end).minutes
    if minutes <= _LONGEST_USUAL_MINUTES[period]:
        if period is Period.BEDTIME and start < end <= time(12):
            return (
                f"A bedtime at {start:%H:%M} starts on that day's own morning, so Sunday's follows "
                "Saturday evening. For school nights, set it from Monday to Friday. Is this right?"
            )
        return None
    length = length_in_words(minutes)
    return f"{period.title()} from {start:%H:%M} to {end:%H:%M} lasts {length}. Is that what you mean?"


def _minute_of_day(moment: time) -> int:
    return 60 * moment.hour + moment.minute


def extended(
    until: float, seconds: float, windows: Collection[Window], now: float, time_zone: tzinfo | None
) -> float:
    """Return when extra time ends, if so many seconds are added to what lasts `until` then.

    Time that is granted just before a window starts counts from that start, or it would be wasted.
    """
    base = max(now, until)
    if period_at(windows, base, time_zone):
        return base + seconds
    starts = [span.start for span in spans(windows, base, time_zone) if base < span.start <= base + seconds]
    return min(starts, default=base) + seconds


def days_in_words(weekdays: Iterable[int]) -> str:
    days = tuple(sorted(weekdays))
    names = [DAYS[day].title() for day in days]
    each_day = f"on {', '.join(names[:-1])}{' and ' if names[1:] else ''}{names[-1]}"
    return _GROUPS_IN_WORDS.get(days, each_day)


def parse_days(text: str) -> list[int]:
    """Return the weekdays in `mon-fri`, `sat,sun`, `weekdays`, `weekends`, `school nights` or `daily`."""
    tidied = re.sub(r"\s*[-\u2013]\s*", "-", text.lower()).strip(", ")
    tidied = re.sub(r"school[\s-]nights", "schoolnights", tidied)
    days: set[int] = set()
    for part in re.split(r"[,\s]+", tidied):
        first, _, last = _DAY_GROUPS.get(part, part).partition("-")
        start = _weekday(first)
        length = (_weekday(last or first) - start) % 7 + 1
        days.update((start + step) % 7 for step in range(length))
    return sorted(days)


def _weekday(name: str) -> int:
    for number, day in enumerate(DAYS):
        if len(name) >= 2 and day.startswith(name):
            return number
    raise UserError(f"{name!r} is not a day. Write days like mon-fri or sat,sun.")


def parse_clock(text: str) -> time:
    """Read a time of day, such as `20:30`, `8:30pm` or `24:00`."""
    if found := _CLOCK.fullmatch(text.strip().lower()):
        hour = int(found["hour"])
        minute = int(found["minute"] or 0)
        half = found["half"]
        if minute < 60 and half and 1 <= hour <= 12:
            return time(hour % 12 + _HALF_STARTS[half], minute)
        if minute < 60 and not half and (hour, minute) <= (24, 0):
            return time(hour % 24, minute)
    raise UserError(f"{text!r} is not a time of day. Write it like 20:30 or 8:30pm.")


def parse_hours(text: str) -> tuple[time, time]:
    """Read a start and an end, such as `20:30-7:00` or `4pm-6pm`."""
    start, dash, end = text.lower().replace("\u2013", "-").partition("-")
    if not dash:
        raise UserError(f"{text!r} is not a span of hours. Write it like 20:30-7:00.")
    hours = parse_clock(start), parse_clock(end)
    # By itself the 4 of 4-6pm is four in the morning, which nobody means.
    uses_am_or_pm = "m" in start + end
    for written, moment in zip((start.strip(), end.strip()), hours, strict=True):
        is_ambiguous = "m" not in written and 1 <= moment.hour <= 12 and not written.startswith("0")
        if uses_am_or_pm and is_ambiguous:
            raise UserError(f"Say whether {written} is am or pm, as in 4pm-6pm.")
    return hours


def parse_duration(text: str) -> float:
    """Return the seconds in `30m`, `1h30m`, `2 days`, or a bare number of minutes."""
    rest = text.strip().lower()
    seconds = 0.0
    while found := _DURATION.match(rest):
        amount, unit = found.groups()
        seconds += float(amount) * _UNIT_SECONDS[unit[:1]]
        rest = rest[found.end() :]
    if rest or not 0 < seconds <= MAX_DURATION_SECONDS:
        raise UserError(f"{text!r} is not a length of time. Write it like 30m, 2h or 7d.")
    return seconds
