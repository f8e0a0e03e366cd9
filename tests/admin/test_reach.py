"""A tap that loosens says for whom, what and how long before it acts, and every exception can be undone."""

import re

import pytest

from tests.admin.family import add_person, opens, start_period
from tests.support.admin import Visitor
from tests.support.pictures import CARD


def test_a_service_can_go_back_to_the_same_as_everyone(box, parent, child):
    parent.outcome("/services", {"profile": child.name, "twitch": "block"})
    parent.outcome("/services", {"profile": child.name, "twitch": "", "was-twitch": "block"})
    assert opens(box, child.address, "twitch.tv")
    parent.outcome("/services", {"twitch": "block"})
    assert not opens(box, child.address, "twitch.tv")


def test_the_command_line_can_do_the_same(box, child):
    box.run("service", "set", "allow", "spotify", "--profile", child.name)
    assert f"still opens for {child.name}" in box.run("service", "set", "block", "spotify")
    box.run("service", "set", "usual", "spotify", "--profile", child.name)
    assert not opens(box, child.address, "spotify.com")


def test_a_row_of_a_platform_reaches_only_its_own_host(box, parent, child):
    row = {"host": "www.google.com", "device": child.device_id}
    asked, _ = parent.question("/rules", row | {"kind": "block"})
    assert asked == f"For {child.name}: www.google.com is blocked, for good."
    parent.outcome("/rules", row | {"kind": "block"})
    assert opens(box, child.address, "classroom.google.com")
    assert not opens(box, child.address, "www.google.com")


def test_allowing_from_the_row_of_an_ownerless_device_is_for_it_alone(box, parent, child):
    box.run("rule", "add", "block", "row.test")
    television = Visitor(box).address
    box.run("device", "set", television, "--mode", "names-only")
    row = {"host": "row.test", "device": box.device(television)["id"], "kind": "allow"}
    assert parent.question("/rules", row)[0] == f"For {television}: row.test opens, for good."
    assert not opens(box, television, "row.test")
    parent.outcome("/rules", row)
    assert opens(box, television, "row.test") and not opens(box, child.address, "row.test")


def test_allowing_a_way_round_the_filter_is_warned_of(box, parent, child):
    asked, _ = parent.question("/rules", {"host": "dns.google", "device": child.device_id, "kind": "allow"})
    assert "This is a way round the filter" in asked
    assert not opens(box, child.address, "dns.google")


def test_taking_a_device_from_its_owner_says_what_it_loses(box, parent, child):
    start_period(box, child, "bedtime")
    box.run("rule", "add", "block", "own.test", "--profile", child.name)
    asked, _ = parent.question(child.device_page, {"profile": "", "was-profile": child.name})
    assert "there is no bedtime" in asked and "the block on own.test is lifted" in asked
    assert box.device(child.address)["profile"] == child.name


def test_a_removed_persons_devices_are_held_and_not_freed(box, parent, child, sibling):
    box.run("rule", "add", "block", "held.test", "--profile", sibling.name)
    assert "held as new devices" in parent.question(f"{child.page}/remove")[0]
    parent.outcome(f"{child.page}/remove")
    assert box.device(child.address)["waiting"]
    assert box.json("explain", child.address, "held.test")["action"] == "refuse"


@pytest.mark.parametrize(
    ("typed", "understood", "choices"),
    [
        ("m.youtube.com/watch?v=x", "only a part of YouTube", ["All of YouTube", "Only m.youtube.com"]),
        ("google.com/url?q=https://foo.com/a", "That link leads to foo.com", ["Yes, do it"]),
        ("https//foo.com", "That was read as foo.com", ["Yes, do it"]),
        ("com", "every site whose name ends in .com", ["Yes, do it"]),
    ],
)
def test_a_pasted_address_shows_what_was_understood(box, parent, child, typed, understood, choices):
    asked, offered = parent.question("/rules", {"site": typed, "kind": "block", "profile": child.name})
    assert understood in asked and f"For {child.name}:" in asked
    assert list(offered) == choices
    assert child.name not in box.run("rule", "list")


def test_the_whole_service_can_be_taken_in_place_of_one_host(box, parent, child):
    form = {"site": "m.youtube.com/watch?v=x", "kind": "block", "profile": child.name}
    _, choices = parent.question("/rules", form)
    assert "YouTube is blocked" in parent.outcome("/rules", form | choices["All of YouTube"])
    assert not opens(box, child.address, "youtu.be")
    assert not opens(box, child.address, "www.youtube.com")


@pytest.mark.parametrize(
    ("page", "fields", "reach"),
    [
        ("page", {"was-safe_search": "on"}, "SafeSearch is off, for good"),
        ("page", {"was-filtered": "on"}, "nothing is filtered, for good"),
        ("page", {"video": "allow"}, "video is not checked, for good"),
        ("page", {"documents": "allow"}, "documents are not checked, for good"),
        ("page", {"zone": "trusted"}, "judged in the trusted zone"),
        ("page", {"pass_apps": "on"}, "apps that reject the certificate are not checked"),
        ("device_page", {"mode": "names-only"}, "pictures on secure sites are not checked, for good"),
    ],
)
def test_each_looser_setting_asks_first_and_changes_nothing(box, parent, child, page, fields, reach):
    before = (box.json("profile", "list"), box.device(child.address)["mode"])
    assert reach in parent.question(getattr(child, page), fields)[0]
    assert (box.json("profile", "list"), box.device(child.address)["mode"]) == before


def test_zones_are_explained_where_they_are_chosen(parent, child):
    for path in ("/devices", child.device_page, child.page):
        assert "A zone is how sure the box must be before it hides a picture." in parent.words(path)


def test_a_stricter_setting_does_not_ask(parent, child):
    assert parent.post(child.page, {"video": "block", "ask": "yes"}).status == 303


def test_review_mode_asks_first_and_shows_on_home(parent, child):
    path = f"{child.device_page}/review"
    assert "hidden pictures show faintly, until" in parent.question(path, {"minutes": 15})[0]
    notice = f"Review mode is on for {child.address}"
    assert notice not in parent.words("/")
    parent.outcome(path, {"minutes": 15})
    assert notice in parent.words("/")


def test_a_bedtime_of_22_hours_is_questioned(parent, child):
    hours = {"bedtime-0-start": "09:00", "bedtime-0-end": "07:00"}
    assert "22 hours" in parent.question(f"{child.page}/schedule", hours)[0]


def undo_all(box, parent, person):
    keys = [row["key"] for row in box.json("exception", "list") if row["for"] == person.name]
    return " ".join(parent.outcome("/exceptions/undo", {"key": key}) for key in keys)


def test_undo_brings_back_the_block_that_an_exception_replaced(box, parent, child):
    own = ("--profile", child.name)
    for kind in ("block", "allow", "allow"):
        box.run("rule", "add", kind, "back.test", *own)
    for treatment in ("block", "exempt", "allow"):
        box.run("service", "set", treatment, "minecraft", *own)
    box.run("rule", "add", "allow", "free.test", *own)
    hosts = ("back.test", "minecraft.net", "free.test")
    assert all(opens(box, child.address, host) for host in hosts)
    said = undo_all(box, parent, child)
    assert [opens(box, child.address, host) for host in hosts] == [False, False, True]
    assert f"For {child.name}: back.test is now blocked." in said and "free.test is now blocked" not in said
    assert f"For {child.name}: Minecraft is blocked" in said


def test_commands_say_when_a_block_has_come_back(box, child):
    own = ("--profile", child.name)
    for kind in ("block", "allow"):
        box.run("rule", "add", kind, "again.test", *own)
        box.run("category", "set", kind, "gambling", *own)
    (rule,) = (row for row in box.json("rule", "list") if row["domain"] == "again.test")
    assert f"For {child.name}: again.test is now blocked." in box.run("rule", "remove", rule["id"])
    (key,) = (row["key"] for row in box.json("exception", "list") if row["for"] == child.name)
    assert re.search(rf"For {child.name}: .*ambling.* is blocked", box.run("exception", "undo", key))


def test_allowing_a_service_for_everyone_keeps_a_childs_own_block(box, parent, child, sibling):
    box.run("category", "set", "usual", "social", "--profile", sibling.name)
    box.run("service", "set", "block", "tiktok")
    box.run("service", "set", "block", "tiktok", "--profile", child.name)
    form = {"site": "tiktok.com", "kind": "allow", "whole-service": "yes"}
    assert f"still blocked for {child.name}" in parent.outcome("/rules", form)
    assert opens(box, sibling.address, "tiktok.com") and not opens(box, child.address, "tiktok.com")


def test_a_merge_brings_a_pause_along_and_no_exception(box, parent, child):
    box.run("rule", "add", "block", "merged.test")
    television = Visitor(box).address
    box.run("device", "set", television, "--mode", "names-only")
    device_id = box.device(television)["id"]
    assert (
        "pictures on secure sites are not checked"
        in (parent.question(f"{child.device_page}/merge", {"into": device_id})[0])
    )
    parent.outcome("/rules", {"host": "merged.test", "device": device_id, "kind": "allow"})
    box.run("pause", television)
    parent.outcome(f"/devices/{device_id}/merge", {"into": child.device_id})
    assert box.device(child.address)["paused"]
    box.run("resume", child.name)
    assert not opens(box, child.address, "merged.test")


def test_forgetting_a_paused_device_says_that_its_pause_ends(box, parent, child):
    box.run("pause", child.name)
    assert "Its pause ends" in parent.question(f"{child.device_page}/forget")[0]
    box.run("resume", child.name)


def test_review_follows_a_merge(box, parent, child, client, origin):
    client.join("child")
    client.get(origin.serve(CARD))
    client.logged(kind="picture")
    box.run("device", "merge", client.address, child.address)
    review = parent.words("/review")
    assert child.address in review and "forgotten" not in review and "cannot be shown" not in review


def test_welcome_asks_before_it_gives_a_device_to_an_adult(box, parent, child):
    adult = add_person(box, "adult")
    assert "nothing is filtered" in parent.question("/welcome", {f"profile-{child.device_id}": adult.name})[0]
    assert parent.post("/welcome", {"add": "yes", "name": " "}).status == 400


def test_a_bedtime_after_midnight_is_questioned(parent, child):
    hours = {"bedtime-6-start": "00:30", "bedtime-6-end": "07:00"}
    assert "follows Saturday evening" in parent.question(f"{child.page}/schedule", hours)[0]


def test_a_persons_page_lists_every_exception_and_undoes_each(box, parent):
    child = add_person(box)
    box.run("pause", child.name)
    own = ("--profile", child.name)
    for command in (
        ("rule", "add", "allow", "one.test", "--for", "1h", *own),
        ("rule", "add", "never-intercept", "two.test", *own),
        ("service", "set", "exempt", "zoom", *own),
        ("service", "set", "allow", "netflix", *own),
        ("profile", "set", child.name, "--no-safe-search", "--video", "allow", "--pass-apps"),
        ("device", "set", child.address, "--mode", "names-only", "--zone", "trusted"),
        ("extra-time", child.name, "30m"),
    ):
        box.run(*command)

    def keys():
        listed = [row for row in box.json("exception", "list") if row["for"] in (child.name, child.address)]
        shown = re.findall(r'name="key" value="([^"]+)"', parent.get(child.page).text)
        assert {row["key"] for row in listed} <= set(shown)
        return [row["key"] for row in listed]

    assert len(keys()) == 10
    for key in keys():
        assert "That exception has ended" in parent.outcome("/exceptions/undo", {"key": key})
    assert keys() == []
    box.run("resume", child.name)
