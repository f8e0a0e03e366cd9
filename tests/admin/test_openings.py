"""Several windows, what stays open and allow-only mode, in the site's forms and in the API."""

import json
import re
from urllib.parse import quote

import pytest

from tests.admin.family import opens, start_period
from tests.support.admin import words_of
from tests.support.box import invoke


@pytest.fixture
def child(child):
    child.id = child.page.rpartition("/")[2]
    return child


@pytest.fixture
def api(box, parent, child):
    token = box.run("token", "create", child.name).split()[-1]

    def call(path, body=None, status=200):
        path = path.replace("NAME", quote(child.name))
        text = None if body is None else json.dumps(body)
        reply = parent.request("POST" if text else "GET", path, text, {"Authorization": f"Bearer {token}"})
        assert reply.status == status, reply.text
        return json.loads(reply.body)

    return call


def week_form(parent, person):
    return dict(
        re.findall(
            r'name="((?:was-)?(?:bedtime|homework)-[^"]+)"[^>]* value="(.*?)"', parent.get(person.page).text
        )
    )


def mondays(box, person):
    (profile,) = [row for row in box.json("profile", "list") if row["name"] == person.name]
    return [f"{each['start']}-{each['end']}" for each in profile["schedule"] if each["day"] == "monday"]


def test_the_week_always_has_room_for_one_more_window(box, parent, child):
    for row, hour in (("", 16), ("-1", 19), ("-2", 10)):
        form = week_form(parent, child)
        assert form[f"homework-0{row}-start"] == ""
        form |= {f"homework-0{row}-start": f"{hour}:00", f"homework-0{row}-end": f"{hour}:45"}
        assert f"{hour}:00 to {hour}:45 on Monday" in parent.outcome(f"{child.page}/schedule", form)
    assert mondays(box, child) == ["10:00-10:45", "16:00-16:45", "19:00-19:45"]
    form = week_form(parent, child) | {"homework-0-1-start": "", "homework-0-1-end": ""}
    assert "no longer covers 45 minutes" in parent.question(f"{child.page}/schedule", form)[0]
    assert "Removed: 16:00 to 16:45 on Monday." in parent.outcome(f"{child.page}/schedule", form)


def test_the_usual_hours_keep_one_row_when_a_day_has_an_earlier_window(box, parent, child):
    box.run("profile", "schedule", child.name, "homework", "16-17", "--days", "weekdays")
    box.run("profile", "schedule", child.name, "homework", "7-8", "--days", "mon")
    form = week_form(parent, child)
    assert [form[f"homework-{day}-start"] for day in range(5)] == ["16:00"] * 5
    unfolded = re.findall(r'<details open>.*?name="(homework-[^"]+)"', parent.get(child.page).text, re.S)
    assert unfolded == ["homework-0-1-start"]


def test_a_page_left_open_overwrites_no_window_that_it_did_not_show(box, parent, child):
    form = week_form(parent, child) | {"homework-0-start": "16:00", "homework-0-end": "17:00"}
    box.run("profile", "schedule", child.name, "homework", "8-9")
    assert "someone else has just changed Monday's homework" in words_of(
        parent.post(f"{child.page}/schedule", form).text
    )
    assert mondays(box, child) == ["08:00-09:00"]


def test_keeping_a_site_open_asks_first_shows_in_a_pause_and_can_be_undone(box, parent, child):
    form = {"person": child.id, "name": "school.test"}
    question, _ = parent.question("/stay-open", form)
    assert question == (
        f"For {child.name}: school.test stays open at bedtime, in a pause and when time is used up, for good."
    )
    assert box.json("stay-open", "list", "--profile", child.name) == []
    parent.outcome("/stay-open", form)
    said = parent.outcome(f"{child.page}/time", {"action": "pause"})
    assert f"Still open for {child.name}: school.test." in said
    assert "Still open: school.test" in parent.words("/")
    assert "You can use school.test." in child.browser.words("/ask?site=games.test")
    (key,) = re.findall(
        r'name="key" value="(rule-\d+)">\s*<button aria-label="Undo: school', parent.get(child.page).text
    )
    parent.outcome("/exceptions/undo", {"key": key})
    assert not opens(box, child.address, "school.test")


def test_a_part_of_a_service_offers_the_whole(box, parent, child):
    form = {"person": child.id, "name": "khanacademy.org"}
    _, choices = parent.question("/stay-open", form)
    whole = form | choices["All of Khan Academy"]
    assert "all of Khan Academy stays open" in parent.question("/stay-open", whole)[0]
    parent.outcome("/stay-open", form | {"whole-service": whole["whole-service"]})
    start_period(box, child, "bedtime")
    assert opens(box, child.address, "cdn.kastatic.org")


@pytest.mark.parametrize("path", ["/stay-open", "/allow-only/add", "/allow-only/remove"])
@pytest.mark.parametrize("name", ["", "schol", "<b>x</b>"])
def test_a_name_that_is_no_site_or_service_is_refused(parent, child, path, name):
    reply = parent.post(path, {"person": child.id, "name": name})
    assert reply.status == 400 and "<b>" not in reply.text


def test_allow_only_says_its_reach_and_a_childs_request_adds_a_choice(box, parent, child):
    switch = f"{child.page}/allow-only"
    assert "no site opens until you choose some" in parent.question(switch, {"on": "true"})[0]
    assert opens(box, child.address, "games.test")
    parent.outcome(switch, {"on": "true"})
    starfall = {"person": child.id, "name": "Starfall"}
    assert "all of Starfall opens, for good" in parent.question("/allow-only/add", starfall)[0]
    parent.outcome("/allow-only/add", starfall)

    page = child.browser.words("/ask?site=pbskids.org")
    assert "it is not one of the sites that a parent has chosen" in page and "You can use Starfall." in page
    child.browser.post("/ask", {"site": "pbskids.org", "note": ""})
    assert f"With a yes, all of PBS Kids opens for {child.name}" in parent.words("/")
    (request,) = [row for row in box.json("request", "list") if "pbskids.org" in row.values()]
    parent.outcome(f"/requests/{request['id']}", {"answer": "always"})
    assert opens(box, child.address, "image.pbs.org") and not opens(box, child.address, "games.test")
    assert "Stop choosing PBS Kids" in parent.get(child.page).text

    parent.outcome("/allow-only/remove", {"person": child.id, "name": "pbs-kids", "kind": "service"})
    assert not opens(box, child.address, "pbskids.org")
    assert "sites that you have not chosen open too" in parent.question(switch, {"on": "false"})[0]


def test_the_api_edits_the_week(api):
    path = "/api/profiles/NAME/schedule"
    api(path, {"period": "homework", "hours": "16-17", "days": "mon"})
    api(path, {"period": "homework", "hours": "19-20", "days": "mon"})
    assert [window["start"] for window in api(path)["schedule"]] == ["16:00", "19:00"]
    reply = api(path, {"period": "homework", "hours": "16-17", "edit": "remove"})
    assert "Removed: 16:00 to 17:00 on Monday." in reply["outcome"] and len(reply["schedule"]) == 1
    assert "span of hours" in api(path, {"period": "homework"}, 400)["error"]
    api("/api/profiles/nobody/schedule", status=404)


def test_the_api_keeps_a_site_open_and_sets_allow_only(box, api, child):
    school = {"name": "school.test", "profile": child.name}
    (row,) = api("/api/stay-open", school | {"open": True, "minutes": 30})["stay_open"]
    assert row["until"] and api("/api/stay-open?profile=NAME")["stay_open"] == [row]
    assert api("/api/stay-open", school | {"open": False})["stay_open"] == []
    assert "open must be" in api("/api/stay-open", school, 400)["error"]

    assert api("/api/profiles/NAME/allow-only", {"on": True})["on"]
    api("/api/profiles/NAME/chosen", {"name": "starfall", "chosen": True})
    assert [row["title"] for row in api("/api/profiles/NAME/allow-only")["chosen"]] == ["Starfall"]
    assert opens(box, child.address, "starfall.com") and not opens(box, child.address, "school.test")
    assert api("/api/profiles/NAME/chosen", {"name": "starfall", "chosen": False})["chosen"] == []


def test_the_api_refuses_more_minutes_than_a_date_can_hold(box, api, child):
    for path, fields in {
        "/api/stay-open": {"name": "school.test", "open": True},
        "/api/blocking": {"on": False},
        f"/api/devices/{child.address}/pause": {"paused": True},
    }.items():
        assert "minutes must be at most" in api(path, fields | {"minutes": 10**14}, 400)["error"]
    assert box.json("stay-open", "list", "--profile", child.name) == []


def test_what_is_still_open_leaves_out_a_device_that_a_pattern_names(tmp_path):
    for command in (
        "profile add Sam",
        "device set 10.0.0.1 --name phone --profile Sam",
        "device set 10.0.0.2 --name tablet --profile Sam",
        "stay-open add school.test --profile Sam",
        "rule add block ||school.test^$client=tablet",
    ):
        assert invoke(tmp_path, *command.split()).exit_code == 0
    assert "Still open for phone: school.test." in invoke(tmp_path, "pause", "Sam").stdout
