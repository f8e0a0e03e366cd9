"""The Activity page, its CSV and `hearthgate log`."""

import csv
import html
import io
import re
import time
from contextlib import closing
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.operations.activity import ENTRIES_A_PAGE
from hearthgate.operations.activity_search import stretch_meant, text_meant
from hearthgate.store.activity.queries import ActivitySearch, all_activity
from hearthgate.store.database import open_activity
from tests.support.admin import Visitor, set_password
from tests.support.box import invoke
from tests.support.client import Client

TOKYO = ZoneInfo("Asia/Tokyo")
INSERT = "INSERT INTO activity VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, 1, NULL, NULL, NULL, NULL)"


@pytest.fixture(scope="module")
def box(new_box):
    with new_box("--only", "admin", "--only", "dns") as running:
        set_password(running)
        running.run("setting", "set", "time-zone", "Asia/Tokyo")
        running.run("profile", "add", "Sam", "--preset", "child")
        running.run("device", "set", "10.9.0.1", "--name", "=Tablet", "--profile", "Sam")
        yield running


@pytest.fixture
def parent(box):
    box.run("clear-history", "--yes")
    return Visitor(box).sign_in()


def at(days_ago, hour, minute=0):
    day = datetime.now(TOKYO) - timedelta(days=days_ago)
    return day.replace(hour=hour, minute=minute, second=0, microsecond=0).timestamp()


def log(box, *lines, kind="name", action="pass", reason="allowed", rule=""):
    device_id = box.device("10.9.0.1")["id"]
    with closing(open_activity(box.state)) as db, db.atomic():
        db.conn.executemany(
            INSERT, [(when, device_id, kind, host, action, reason, rule) for when, host in lines]
        )


def rows(page):
    """Return the text of each row, and of each heading."""
    parts = re.findall(r"<li>.*?</li>|<h2>.*?</h2>", page.text, re.S)
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", " ", part)).split()) for part in parts]


def link(page, text):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{text}<', page.text)[1])


def test_yesterday_evening_is_one_tap_away_and_the_csv_and_the_command_agree(box, parent):
    log(box, (at(1, 17, 59), "early.test"), (at(1, 18), "game.test"), (at(1, 23, 59), "game.test"))
    log(box, *((at(0, 0), f"{number}.today.test") for number in range(1500)))
    evening = link(parent.get("/activity"), "Yesterday evening")
    heading, row = rows(parent.get(evening))
    assert heading.startswith("Yesterday, ") and heading.endswith(": evening")
    assert row == "game.test Allowed 18:00 to 23:59 · =Tablet · 2 times Block"
    export = parent.get(evening.replace("/activity", "/activity.csv"))
    table = list(csv.DictReader(io.StringIO(export.body.decode("utf-8-sig"))))
    assert [(line["Time"][11:], line["Device"], line["What happened"]) for line in table] == [
        ("23:59:00", "'=Tablet", "Allowed"),
        ("18:00:00", "'=Tablet", "Allowed"),
    ]
    options = ("log", "--day", "yesterday", "--time-of-day", "evening")
    assert [(line["host"], line["action"]) for line in box.json(*options)] == [("game.test", "pass")] * 2
    assert box.run(*options, "--csv").startswith('"time","device","kind","host","action","count","score",')


def test_repeats_fold_within_a_day_and_no_line_is_lost_between_pages(box, parent):
    log(box, (at(2, 9), "again.test"), (at(1, 9), "again.test"))
    hosts = [f"{number // 3}.many.test" for number in range(3 * ENTRIES_A_PAGE + 30)]
    log(box, *((at(1, 10), host) for host in hosts))
    first = parent.get("/activity")
    second = parent.get(link(first, "Look further back"))
    assert len(rows(first)) == 1 + ENTRIES_A_PAGE and "Look further back" not in second.text
    assert sum("3 times" in row for row in rows(first) + rows(second)) == len(hosts) // 3
    assert [row.startswith("again.test") for row in rows(second)[-3:]] == [True, False, True]


def test_stored_labels_punycode_and_errors_are_put_into_words(box, parent):
    line = (at(1, 9), "xn--bcher-kva.test")
    log(box, line, action="refuse", reason="another proxy would go round the filter", rule="side door")
    log(box, line, action="refuse", reason="a parent has blocked this site", rule=f"rule 3: block {line[1]}")
    log(box, line, action="fail", reason="The site cannot be reached: a.test: ssl:<ssl.SSLContext object>")
    log(box, line, action="tunnel", reason="exempt from interception", rule="built in: app store")
    shown = " ".join(rows(parent.get("/activity?q=B%C3%BCch")))
    for text in (shown, parent.get("/activity.csv").text, box.run("log")):
        assert not re.search("side door|xn--|SSLContext|interception|refuse", text)
        assert "(the rule for bücher.test)" in text and "Pictures there were not checked (app store)." in text
    assert box.json("log")[0]["rule"] == "side door"


def test_a_pasted_address_finds_its_site(box, parent):
    log(box, (at(1, 9), "www.youtube.com"), (at(1, 9), "other.test"))
    page = parent.get("/activity?q=https://m.youtube.com/watch%3Fv%3Dx")
    assert [row.split()[0] for row in rows(page)[1:]] == ["www.youtube.com"]
    assert "contain <strong>youtube.com<" in page.text
    assert len(box.json("log", "--search", "https://m.youtube.com/watch?v=x")) == 1


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" RobLox ", "roblox"),
        ("www.", "www."),
        ("https//foo.com", "foo.com"),
        ("https://www.google.com/url?q=https://a.example.org/b", "a.example.org"),
        ("https://m.me/x", "m.me"),
        ("https://bücher.example/", "xn--bcher-kva.example"),
        ("///", "///"),
    ],
)
def test_what_a_search_means(typed, meant):
    assert text_meant(typed) == meant


def test_a_row_shows_the_rule_that_was_just_made_and_can_remove_it(box, parent):
    client = Client(box)
    client.set("--profile", "Sam")
    client.resolve("www.fresh.test")
    device_id = client.logged(host="fresh.test")["device_id"]
    page = "/activity?q=fresh.test"
    parent.post("/rules", {"host": "www.fresh.test", "device": device_id, "kind": "block"})
    assert rows(parent.get(page))[1].endswith("Now blocked for Sam, for good. Remove rule")
    assert client.resolve("www.fresh.test") == ["0.0.0.0"]
    client.logged(host="fresh.test", action="refuse")
    assert rows(parent.get(page))[1].endswith("fresh.test). Lookup details A: 0.0.0.0 (blocked) Allow")
    parent.post(re.search(r'formaction="(/rules/\d+/remove)"', parent.get(page).text)[1])
    blocked, allowed = rows(parent.get(page))[1:]
    assert blocked.endswith("not blocked now. Block") and "Now" not in allowed


def test_a_refused_request_for_a_stopped_video_is_no_hidden_picture(box, parent):
    for kind in ("video", "request"):
        log(box, (at(1, 20), "clips.test"), kind=kind, action="replace", reason="all video is blocked")
    (row,) = rows(parent.get("/activity"))[1:]
    assert row.startswith("clips.test Video stopped")
    assert "Picture hidden" not in box.run("log")


@pytest.mark.parametrize(
    ("rule", "reason", "told"),
    [
        ("pause", "the internet is paused", "The internet was paused."),
        ("schedule", "it is homework time", "It was homework time."),
        ("budget youtube", "today's time for YouTube is used up", "The day's time for YouTube was used up."),
    ],
)
def test_a_time_limit_is_told_in_the_past_tense(box, parent, rule, reason, told):
    log(box, (at(1, 22), "late.test"), action="refuse", reason=reason, rule=rule)
    assert told in rows(parent.get("/activity"))[1]


def test_no_rule_is_offered_where_none_would_act(box, parent):
    log(box, (at(1, 22), "late.test"), action="refuse", reason="it is bedtime", rule="schedule")
    log(box, (at(1, 22), "odd.test"), action="refuse", reason="the TLS hello is not valid: too short")
    log(box, (at(1, 22), "hearthgate.home.arpa"), (at(1, 22), "not a host"))
    page = parent.get("/activity")
    assert len(rows(page)) == 5 and 'action="/rules"' not in page.text


@pytest.mark.parametrize("day", ["soon", "2026-02-30", "0001-01-01", "9999-12-31"])
def test_a_day_that_is_none_is_refused(box, parent, day):
    assert "is not a day" in parent.get(f"/activity?day={day}").text
    assert "is not a day" in invoke(box.state, "log", "--day", day).stderr


def test_a_stretch_follows_the_clock_on_the_wall():
    london = ZoneInfo("Europe/London")
    breakfast = datetime(2026, 10, 26, 8, tzinfo=london).timestamp()
    start, end = stretch_meant("yesterday", "", breakfast, london).span
    assert end - start == 25 * 3600
    assert stretch_meant("", "evening", breakfast, london).day == date(2026, 10, 25)
    assert stretch_meant("", "morning", breakfast, london).day == date(2026, 10, 26)


@pytest.fixture(scope="module")
def log_with_a_wrong_clock(tmp_path_factory):
    """The clock falls far behind, is put right, leaps ahead, and is put right again. Some lines are gone."""
    errors = {1: -10_000, 3: 10_000}
    times = [20_000 + number + errors.get(number // 600, 0) for number in range(3000)]
    with closing(open_activity(tmp_path_factory.mktemp("log"))) as db:
        with db.atomic():
            db.conn.executemany(INSERT, [(when, 1, "name", "a.test", "pass", "", "") for when in times])
            db.execute("DELETE FROM activity WHERE id BETWEEN 100 AND 200")
        yield db


@given(st.sampled_from([10_500, 20_000, 21_100, 22_300, 31_700]), st.integers(0, 700), st.integers(1, 300))
def test_a_span_finds_exactly_its_lines_whatever_the_clock_did(log_with_a_wrong_clock, start, offset, length):
    db = log_with_a_wrong_clock
    span = (start + offset, start + offset + length)
    wanted = db.execute("SELECT id FROM activity WHERE time >= ? AND time < ? ORDER BY id DESC", span)
    assert [(line["id"],) for line in all_activity(db, ActivitySearch(span=span))] == wanted.fetchall()


def test_an_old_span_is_found_without_reading_the_rest_of_the_log(tmp_path):
    now = time.time()
    with closing(open_activity(tmp_path)) as db:
        with db.atomic():
            lines = ((now + number, 1, "name", "a.test", "pass", "", "") for number in range(100_000))
            db.conn.executemany(INSERT, lines)
        thousands_of_steps = []
        db.conn.set_progress_handler(lambda: thousands_of_steps.append(1), 1000)
        assert len(list(all_activity(db, ActivitySearch(span=(now + 500, now + 600))))) == 100
    assert len(thousands_of_steps) < 30
