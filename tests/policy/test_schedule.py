from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.errors import UserError
from hearthgate.policy.schedule import (
    Period,
    Window,
    extended,
    parse_clock,
    parse_days,
    parse_duration,
    parse_hours,
    period_at,
)

LONDON = ZoneInfo("Europe/London")
NIGHTLY = [Window(Period.BEDTIME, day, time(20, 30), time(7)) for day in range(7)]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def minutes_in_force(windows, start, hours):
    return [minute for minute in range(hours * 60) if period_at(windows, utc(start) + 60 * minute, LONDON)]


@pytest.mark.parametrize(
    ("noon", "hours"), [("2027-01-09T12", 10.5), ("2027-03-27T12", 9.5), ("2027-10-30T12", 11.5)]
)
def test_a_night_follows_the_wall_clock_across_daylight_saving(noon, hours):
    minutes = minutes_in_force(NIGHTLY, noon, 24)
    assert len(minutes) == minutes[-1] - minutes[0] + 1 == hours * 60


@pytest.mark.parametrize("midnight", ["2027-03-27T22", "2027-10-30T22"])
def test_a_window_that_starts_in_the_changing_hour_is_unbroken(midnight):
    minutes = minutes_in_force([Window(Period.BEDTIME, 6, time(1, 30), time(7))], midnight, 12)
    assert len(minutes) == minutes[-1] - minutes[0] + 1


@given(st.integers(0, 6), st.times(), st.times(), st.datetimes(datetime(2027, 1, 1), datetime(2027, 2, 1)))
def test_a_window_belongs_to_the_day_that_it_starts_on(day, start, end, moment):
    today, yesterday = (each.weekday() == day for each in (moment, moment - timedelta(1)))
    now = moment.time()
    expected = (
        (today and start <= now < end)
        if start < end
        else (today and now >= start) or (yesterday and now < end)
    )
    assert (
        bool(
            period_at([Window(Period.HOMEWORK, day, start, end)], moment.replace(tzinfo=UTC).timestamp(), UTC)
        )
        == expected
    )


@pytest.mark.parametrize(("asked", "until"), [("20:20", "21:00"), ("20:45", "21:15"), ("12:00", "12:30")])
def test_thirty_more_minutes_are_thirty_more(asked, until):
    now = utc(f"2027-01-09T{asked}")
    first = extended(0, 1800, NIGHTLY, now, LONDON)
    assert first == utc(f"2027-01-09T{until}")
    assert extended(first, 1800, NIGHTLY, now, LONDON) == first + 1800


def test_days_times_and_lengths_as_people_type_them():
    assert parse_days("Sun - Thurs") == [0, 1, 2, 3, 6]
    assert parse_days("weekends, wed") == [2, 5, 6]
    assert {parse_clock(text) for text in ("20:30", "8:30pm", "8.30 PM", "2030")} == {time(20, 30)}
    assert {parse_clock(text) for text in ("12am", "24:00", "0")} == {time(0)}
    assert {parse_duration(text) for text in ("90", "90m", "1h30m", "1.5 hours", "90 mins")} == {5400}


@given(
    st.sampled_from([parse_days, parse_clock, parse_duration]),
    st.text("0123456789:.,- amphdsunoe", max_size=9),
)
def test_anything_else_is_a_clear_error(parse, text):
    try:
        assert parse(text) is not None
    except UserError as error:
        assert "Write" in str(error)


@pytest.mark.parametrize("text", ["9pm-7am", "21-7", "21:00\u20137AM", "9 PM - 07:00"])
def test_hours_that_leave_no_doubt(text):
    assert parse_hours(text) == (time(21), time(7))
