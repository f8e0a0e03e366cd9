"""Bedtimes and homework hours, by the household's wall clock."""

import re
from collections.abc import Iterable
from datetime import datetime, time, timedelta, tzinfo
from enum import StrEnum
from typing import NamedTuple

from hearthgate.errors import UserError

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {"daily": "mon-sun", "all": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_CLOCK = re.compile(r"(\d{1,2})(?:[:.]?(\d{2}))?\s*(am|pm)?")
_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*(second|sec|s|minute|min|m|hour|hr|h|day|d|week|w|)s?\s*")
_UNIT_SECONDS = {"s": 1, "m": 60, "": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Period(StrEnum):
    BEDTIME = "bedtime"
    HOMEWORK = "homework"


class Window(NamedTuple):
    period: Period
    weekday: int
    """The day that it starts on; Monday is 0. It ends on the next if `end` is not after `start`."""
    start: time
    end: time


def spans(windows: Iterable[Window], now: float, zone: tzinfo | None) -> list[tuple[Period, float, float]]:
    """The instants of the windows that start yesterday, today or tomorrow.

    Working in instants keeps a window whole when the clocks go back in the middle of it.
    """
    today = datetime.fromtimestamp(now, zone).date()
    return [
        (
            window.period,
            datetime.combine(day, window.start, zone).timestamp(),
            datetime.combine(day + timedelta(window.end <= window.start), window.end, zone).timestamp(),
        )
        for day in (today + timedelta(offset) for offset in (-1, 0, 1))
        for window in windows
        if window.weekday == day.weekday()
    ]


def period_at(windows: Iterable[Window], now: float, zone: tzinfo | None) -> Period | None:
    current = {period for period, start, end in spans(windows, now, zone) if start <= now < end}
    return next((period for period in Period if period in current), None)


def extended(
    until: float, seconds: float, windows: Iterable[Window], now: float, zone: tzinfo | None
) -> float:
    """When extra time ends. Granted just before a window opens, it counts from the opening."""
    base = max(now, until)
    starts = [start for _, start, _ in spans(windows, base, zone) if base < start <= base + seconds]
    return seconds + (base if period_at(windows, base, zone) else min(starts, default=base))


def parse_days(text: str) -> list[int]:
    """`mon-fri`, `sun-thu`, `sat,sun`, `weekdays`, `weekends` or `daily`."""
    days: set[int] = set()
    for part in re.split(r"[,\s]+", re.sub(r"\s*[-\u2013]\s*", "-", text.lower()).strip(", ")):
        first, _, last = _DAY_GROUPS.get(part, part).partition("-")
        start, end = _weekday(first), _weekday(last or first)
        days.update((start + step) % 7 for step in range((end - start) % 7 + 1))
    return sorted(days)


def _weekday(name: str) -> int:
    for number, day in enumerate(DAYS):
        if len(name) >= 2 and day.startswith(name):
            return number
    raise UserError(f"{name!r} is not a day. Write days like mon-fri or sat,sun.")


def parse_clock(text: str) -> time:
    if found := _CLOCK.fullmatch(text.strip().lower()):
        hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
        if minute < 60 and (1 <= hour <= 12 if half else hour * 60 + minute <= 24 * 60):
            return time(hour % 12 + 12 * (half == "pm") if half else hour % 24, minute)
    raise UserError(f"{text!r} is not a time of day. Write it like 20:30 or 8:30pm.")


def parse_hours(text: str) -> tuple[time, time]:
    """`20:30-7:00` or `4pm-6pm`."""
    start, dash, end = text.lower().replace("\u2013", "-").partition("-")
    if not dash:
        raise UserError(f"{text!r} is not a span of hours. Write it like 20:30-7:00.")
    hours = parse_clock(start), parse_clock(end)
    # By itself the 4 of 4-6pm is four in the morning, which nobody means.
    for edge, moment in zip((start.strip(), end.strip()), hours, strict=True):
        if "m" in start + end and "m" not in edge and 1 <= moment.hour <= 12 and not edge.startswith("0"):
            raise UserError(f"Say whether {edge} is am or pm, as in 4pm-6pm.")
    return hours


def parse_duration(text: str) -> float:
    """Seconds, from `30m`, `1h30m`, `2 days`, or a bare number of minutes."""
    rest, seconds = text.strip().lower(), 0.0
    while found := _DURATION.match(rest):
        seconds, rest = seconds + float(found[1]) * _UNIT_SECONDS[found[2][:1]], rest[found.end() :]
    if rest or not 0 < seconds <= 3650 * 86400:
        raise UserError(f"{text!r} is not a length of time. Write it like 30m, 2h or 7d.")
    return seconds
