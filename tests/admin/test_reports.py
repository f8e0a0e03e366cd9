"""Reports, from a device's traffic to the page, the command, the API and the weekly summary."""

import itertools
import json
import re
import time
import zlib
from contextlib import closing
from urllib.parse import quote

import pytest

from hearthgate.operations.weekly_summary import weekly_reports, weekly_summary
from hearthgate.store.database import open_activity, open_settings
from hearthgate.store.household.snapshot import load_policy
from tests.admin.family import add_person, start_period
from tests.support.admin import Visitor, set_password
from tests.support.box import SETTLE_SECONDS, eventually, invoke
from tests.support.client import Client
from tests.support.pages import CLEAN
from tests.support.pictures import CARD, PHOTO, fresh
from tests.support.reports import add_days

AS_PAGE = {"Sec-Fetch-Dest": "document", "Accept": "text/html"}


@pytest.fixture(scope="module")
def box(new_box):
    """Clearing the history and changing the retention would disturb the other files' tests."""
    with new_box() as running:
        set_password(running)
        running.run("setting", "set", "set-up-finished", "no")
        running.run("rule", "add", "block", "games.test", "--for", "1d")
        running.run("rule", "add", "block", "chat.test", "--for", "1d")
        yield running


def device_of(box, person):
    device = Client(box)
    device.address = person.address
    time.sleep(SETTLE_SECONDS)
    return device


@pytest.fixture
def tablet(box, child):
    return device_of(box, child)


def blocked(box, name):
    return {site["name"]: site["opened"] for site in box.json("report", name)["blocked"]}


def stored(box):
    """Every stored day and move, as text."""
    with closing(open_activity(box.state)) as db:
        days = [zlib.decompress(totals).decode() for (totals,) in db.execute("SELECT totals FROM day_totals")]
        return "".join([*days, *map(str, db.execute("SELECT * FROM zone_moves"))])


def summary(box, name_sites):
    with closing(open_settings(box.state)) as db:
        return weekly_summary(weekly_reports(db, load_policy(db), time.time()), name_sites=name_sites)


def test_a_visit_is_told_once_with_its_reason_and_never_its_path(box, parent, child, sibling, tablet):
    box.change("service", "set", "block", "tiktok", "--profile", child.name)
    tablet.resolve("www.games.test")
    assert tablet.get("https://www.games.test:443/secret-path?q=secret-search", AS_PAGE).status == 403
    tablet.get("http://chat.test/frame", {"Sec-Fetch-Dest": "iframe", "Accept": "text/html"})
    tablet.get("http://chat.test/guess", AS_PAGE | {"Sec-Purpose": "prefetch"})
    tablet.resolve("v16.tiktokcdn.com")
    assert blocked(box, child.name) == {"games.test": True, "chat.test": False, "tiktok": False}
    assert blocked(box, sibling.name) == {}
    opened, _, others = parent.words(f"{child.page}/report").partition("perhaps asked for")
    assert "A parent has blocked this site. games.test Between" in opened
    assert "A parent has blocked TikTok. TikTok Between" in others
    headline = opened.partition("Only use that passes")[0]
    assert "games.test" in headline and "A link, a pop-up" in headline
    assert "helplines are never named" in opened
    assert "games.test" in box.run("report", child.name)
    assert "games.test" in stored(box)
    assert "secret" not in stored(box)
    assert not [path for path in box.state.glob("activity.db*") if b"secret" in path.read_bytes()]


def test_what_an_idle_phone_is_refused_is_not_held_against_anyone(box, parent, child, tablet):
    for host in ("mask.icloud.com", "use-application-dns.net"):
        tablet.resolve(host)
    start_period(box, child, "bedtime")
    eventually(lambda: tablet.resolve("weather.test") == ["0.0.0.0"])
    report = box.json("report", child.name)
    assert report["blocked"] == []
    assert {"It was bedtime.", "iCloud Private Relay would go round the filter."} <= set(report["background"])
    assert "weather.test" not in stored(box)
    page = parent.words(f"{child.page}/report")
    assert f"no sign that {child.name} tried" in page and "“It was bedtime" not in page


def test_in_allow_only_mode_only_an_opened_page_is_named(box, child, tablet):
    box.change("allow-only", "on", child.name)
    tablet.resolve("telemetry.test")
    tablet.get("http://cartoons.test/", AS_PAGE)
    report = box.json("report", child.name)
    why = "It is not one of the sites that a parent has chosen."
    assert [(site["name"], site["why"]) for site in report["blocked"]] == [("cartoons.test", why)]
    assert report["background"] == [why]


def test_a_category_is_worded_and_trackers_are_never_named(box, child, sibling, tablet, tmp_path):
    (tmp_path / "general").write_text("taboola.com\nlisted.test")
    box.run("list", "add", tmp_path / "general")
    box.run("category", "set", "allow", "ads", "--profile", sibling.name)
    box.change("category", "set", "block", "gambling", "ads", "--profile", child.name)
    tablet.resolve("www.betfair.com")
    tablet.resolve("listed.test")
    tablet.resolve("ad.criteo.com")
    tablet.get("http://ad.criteo.com/click", AS_PAGE)
    report = box.json("report", child.name)
    assert [site["name"] for site in report["blocked"]] == ["betfair.com", "listed.test"]
    assert report["blocked"][0]["why"] == "The category “Gambling” is blocked."
    assert report["background"] == ["The category “Ads and trackers” is blocked."]
    device_of(box, sibling).resolve("cdn.taboola.com")
    report = box.json("report", sibling.name)
    assert report["blocked"] == []
    assert "on a block list" in report["background"][0]


def test_a_listed_host_is_not_reported_as_the_site_above_it(box, child, tablet):
    box.change("rule", "add", "block", "metrics.school.test", "--profile", child.name)
    tablet.resolve("metrics.school.test")
    assert blocked(box, child.name) == {"metrics.school.test": False}


def test_hidden_pictures_and_the_zones_moves_are_told(box, parent, child, tablet, plain_origin):
    tablet.get(plain_origin.serve(PHOTO))
    for _ in range(10):
        tablet.get(plain_origin.serve(fresh(CARD)))
    tablet.set("--zone", "trusted")
    eventually(lambda: len(box.json("report", child.name)["zone_moves"]) == 2)
    report = box.json("report", child.name)
    assert report["hidden_pictures"] == 10
    by_pictures, by_parent = report["zone_moves"]
    assert (by_pictures["from"], by_pictures["to"], by_parent["to"]) == ("neutral", "untrusted", "trusted")
    assert "had been hidden" in by_pictures["why"]
    assert by_parent["why"] == "a parent changed the settings"
    page = parent.words(f"{child.page}/report")
    assert "hid 10 pictures, counting repeats. The filter makes mistakes" in page
    assert "went from neutral to untrusted" in page


def test_a_helpline_is_not_among_the_scored_sites(box, tablet, plain_origin):
    page = {"Referer": "http://www.childline.org.uk/"}
    tablet.get(plain_origin.serve(fresh(CARD)), page)
    tablet.get(plain_origin.serve(fresh(CARD)), {"Referer": "http://gallery.test/"})
    eventually(lambda: "gallery.test" in box.run("site", "list"))
    assert "childline" not in box.run("site", "list")


def test_activity_never_offers_to_block_a_helpline(box, parent, child, tablet):
    box.change("rule", "add", "block", "childline.org.uk", "--profile", child.name)
    tablet.resolve("childline.org.uk")
    tablet.logged(host="childline.org.uk")
    (rule,) = (each for each in box.json("rule", "list") if each["domain"] == "childline.org.uk")
    box.change("rule", "remove", rule["id"])
    page = parent.get("/activity?q=childline").text
    assert "not blocked now" in page and "Block childline" not in page


def test_the_past_stays_with_the_person_when_a_device_is_handed_on(box, child, sibling, tablet):
    tablet.resolve("games.test")
    tablet.logged(host="games.test")
    tablet.set("--profile", sibling.name)
    tablet.resolve("chat.test")
    assert blocked(box, child.name) == {"games.test": False}
    assert blocked(box, sibling.name) == {"chat.test": False}
    assert f"{child.name} has no device at present." in box.json("report", child.name)["gaps"]


def test_a_merged_device_keeps_its_moves(box, child, tablet):
    phone = Client(box)
    phone.set("--profile", child.name)
    zones = itertools.cycle(("untrusted", "neutral"))

    def has_moved():
        # A zone that changes together with the owner is no move, and a busy box may see the two as one.
        phone.set("--zone", next(zones))
        return box.json("report", child.name)["zone_moves"]

    eventually(has_moved)
    tablet.set("--name", "The one that stays")
    box.change("device", "merge", phone.address, tablet.address)
    assert box.json("report", child.name)["zone_moves"][0]["device"] == box.device(tablet.address)["name"]


def test_a_report_follows_a_rename_and_goes_with_its_person(box, parent, child, tablet):
    box.change("rule", "add", "block", "leaver.test", "--profile", child.name)
    tablet.resolve("leaver.test")
    parent.outcome(child.page, {"name": "<b>Kim</b>", "was-name": child.name, "filtered": "on"})
    assert blocked(box, "<b>Kim</b>") == {"leaver.test": False}
    assert "&lt;b&gt;Kim&lt;/b&gt;" in parent.get(f"{child.page}/report").text
    assert "<b>Kim" not in parent.get(f"{child.page}/report").text
    parent.outcome(f"{child.page}/remove")
    box.run("profile", "add", "<b>Kim</b>")
    assert blocked(box, "<b>Kim</b>") == {}
    eventually(lambda: "leaver.test" not in stored(box))
    assert parent.get(f"{child.page}/report").status == 404


def test_nothing_is_kept_of_an_adult_and_an_unfiltered_device_is_owned_up_to(box, parent, child, tablet):
    adult = add_person(box, "adult")
    box.run("pause", adult.name)
    device_of(box, adult).get("http://grown-up.test/", AS_PAGE)
    tablet.set("--mode", "unfiltered", "--name", "Console")
    assert "Not filtered, and so not fully counted: Console." in box.json("report", child.name)["gaps"]
    assert "grown-up.test" not in stored(box)
    assert "is not filtered, so the box keeps no report" in invoke(box.state, "report", adult.name).output
    assert adult.name not in summary(box, True)
    people = parent.get("/profiles").text
    assert f'"{child.page}/report"' in people
    assert f"{adult.page}/report" not in people


def test_the_api_answers_as_the_command_does(box, child):
    add_days(box.state, child.name)
    token = {"Authorization": f"Bearer {box.run('token', 'create', 'reports').strip()}"}
    caller, path = Visitor(box), f"/api/profiles/{quote(child.name)}/report"
    for query, options in (
        ("", ""),
        ("?day=yesterday", "--day yesterday"),
        ("?day=today&week=true", "--week"),
    ):
        answer = json.loads(caller.get(path + query, token).body)
        assert answer == box.json("report", child.name, *options.split())
        assert answer["seconds"]
    assert caller.get(path).status == 401
    assert caller.get("/api/profiles/Nobody/report", token).status == 404
    for query in ("day=someday", "day=2999-01-01", "day=0001-01-01", "week=maybe"):
        assert caller.get(f"{path}?{query}", token).status == 400


def test_a_child_cannot_read_a_report(child, sibling):
    reply = Visitor(child.browser.box).get(f"{sibling.page}/report")
    assert (reply.status, reply.headers["Location"].partition("?")[0]) == (303, "/login")


def test_the_weekly_summary_names_sites_only_if_asked(box, child):
    add_days(box.state, child.name)
    plain, named = (
        summary(box, flag).partition(f"{child.name}\n")[2].partition("\n\n")[0] for flag in (False, True)
    )
    assert "online, over 6 days" in plain
    assert "Blocked when opened in a browser: 1 site." in plain
    assert "Blocked when opened in a browser: TikTok." in named
    assert "Most on" in named
    assert not [
        name for name in (".test", "tiktok", "youtube", "roblox") if name in summary(box, False).lower()
    ]


def test_browsing_is_timed_beside_the_days_budget(box, parent, child, tablet, origin):
    box.change("profile", "budget", child.name, "2h")
    tablet.get(origin.serve(CLEAN, "text/html"), AS_PAGE)
    eventually(lambda: box.json("report", child.name)["seconds"], 60, pause=0.5)
    report = box.json("report", child.name)
    assert [site["name"] for site in report["sites"]] == ["localhost"]
    assert report["budgets_today"][0]["allowed"] == 7200
    assert "of 2 hours" in parent.words(f"{child.page}/report?day=today")
    assert box.json("report", child.name, "--day", "yesterday")["budgets_today"] == []
    top_sites = parent.get(f"{child.page}/report").text.partition("Top sites")[2]
    assert float(re.search(r'width="([\d.]+)%"', top_sites)[1]) < 5


def test_clearing_the_history_leaves_nothing_on_disk_or_in_memory(
    box, parent, child, sibling, tablet, origin
):
    add_days(box.state, child.name)
    page = origin.serve(CLEAN, "text/html")
    tablet.get(page, AS_PAGE)
    tablet.resolve("games.test")
    tablet.get("http://chat.test/", AS_PAGE)
    box.run("clear-history", "--yes")
    # Once a later page has been timed, the earlier one would have been too.
    device_of(box, sibling).get(page, AS_PAGE)
    eventually(lambda: box.json("report", sibling.name)["seconds"], 60, pause=0.5)
    report = box.json("report", child.name)
    assert (report["seconds"], report["sites"], report["blocked"], report["zone_moves"]) == (0, [], [], [])
    assert ".test" not in stored(box)
    words = parent.words(f"{child.page}/report")
    assert "The history was cleared at" in words and "History cleared" in words
    assert "no record of" not in words and "Not seen" not in words


def test_what_was_in_memory_is_saved_when_the_box_stops(box, child, tablet):
    tablet.resolve("games.test")
    box.stop()
    try:
        assert blocked(box, child.name) == {"games.test": False}
    finally:
        box.start()


def test_with_no_retention_nothing_is_kept(box, parent, child, tablet):
    tablet.resolve("games.test")
    box.change("setting", "set", "retention-days", 0)
    try:
        tablet.resolve("chat.test")
        assert "set to keep no activity" in parent.words(f"{child.page}/report")
        eventually(lambda: not stored(box))
    finally:
        box.change("setting", "set", "retention-days", 7)
    assert blocked(box, child.name) == {}
