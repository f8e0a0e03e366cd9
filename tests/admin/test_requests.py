"""A child asks, the parent sees what a yes will do, and the child sees the answer."""

import re

import pytest

from tests.admin.family import opens, start_period
from tests.support.admin import Visitor
from tests.support.box import invoke
from tests.support.client import Client
from tests.support.documents import pdf
from tests.support.pictures import PHOTO


def ask(box, child, site, **fields):
    """Return the path that answers the request."""
    assert child.browser.post("/ask", {"site": site} | fields).status == 303
    return f"/requests/{box.json('request', 'list')[-1]['id']}"


def test_the_parent_sees_the_site_the_reason_and_the_effect(box, parent, child):
    box.run("rule", "add", "block", "maths.test", "--profile", child.name)
    ask(box, child, "maths.test", note="For <b>homework</b>")
    home = parent.words("/")
    assert f"{child.name} asks for maths.test For <b>homework</b>" in home
    assert "Why it was blocked: a parent has blocked this site." in home
    assert f"With a yes, maths.test opens for {child.name}." in home


def test_the_child_sees_a_no(box, parent, child):
    box.run("rule", "add", "block", "no.test", "--profile", child.name)
    parent.outcome(ask(box, child, "no.test"), {"answer": "no"})
    assert "The answer is no" in child.browser.words("/ask?site=no.test")
    assert not opens(box, child.address, "no.test")
    ask(box, child, "no.test")
    assert "A parent has already said no to it" in parent.words("/")


@pytest.mark.parametrize(
    ("back", "link"),
    [
        ("https://yes.test/level?n=2", "https://yes.test/level?n=2"),
        ("javascript:alert(1)", "https://yes.test/"),
        ("https://other.test/", "https://yes.test/"),
    ],
)
def test_a_yes_links_back_to_that_site_only(box, parent, child, back, link):
    box.run("rule", "add", "block", "yes.test", "--profile", child.name)
    page = child.browser.post("/ask", {"site": "yes.test", "back": back}).headers["Location"]
    box.run("request", "grant", box.json("request", "list")[-1]["id"])
    assert f'href="{link}"' in child.browser.get(page).text


def test_a_yes_to_a_service_opens_all_of_it_for_that_child(box, parent, child, sibling):
    box.run("service", "set", "block", "roblox")
    said = parent.outcome(ask(box, child, "www.roblox.com"), {"answer": "hour"})
    assert "all of Roblox opens, until" in said
    assert opens(box, child.address, "c0.rbxcdn.com")
    assert "It is blocked, but an exception opens" in parent.words(child.page)
    assert not opens(box, sibling.address, "c0.rbxcdn.com")


def test_a_yes_in_homework_hours_opens_that_service_and_no_other(box, parent, child):
    start_period(box, child, "homework")
    request = ask(box, child, "www.youtube.com")
    assert "Homework hours still block everything else" in parent.words("/")
    assert parent.post(request, {"answer": "always"}).status == 400
    parent.outcome(request, {"answer": "hour"})
    assert opens(box, child.address, "www.youtube.com")
    assert not opens(box, child.address, "www.minecraft.net")


def test_a_request_for_time_lapses_and_never_opens_the_site(box, parent, child):
    box.run("rule", "add", "block", "night.test", "--profile", child.name)
    box.run("pause", child.name)
    request = ask(box, child, "night.test")
    box.run("resume", child.name)
    assert f"{child.name} asks" not in parent.words("/")
    assert "has lapsed" in parent.post(request, {"answer": "hour"}).text
    assert not opens(box, child.address, "night.test")


def test_a_request_for_time_stands_for_every_site(box, child):
    box.run("pause", child.name)
    assert ask(box, child, "one.test") == ask(box, child, "two.test")
    assert "Your request is sent" in child.browser.words("/ask?site=one.test")
    box.run("resume", child.name)


def test_the_parent_is_told_which_list_a_site_is_on(box, parent, child, tmp_path):
    (tmp_path / "list").write_text("listed.test")
    box.run("list", "add", tmp_path / "list", "--title", "Gambling")
    ask(box, child, "listed.test")
    assert "it is on the block list “Gambling”" in parent.words("/")


def test_a_request_for_a_site_never_turns_into_more_time(box, parent, child):
    box.run("rule", "add", "block", "day.test", "--profile", child.name)
    request = ask(box, child, "day.test")
    start_period(box, child, "bedtime")
    assert "It does not open yet" in parent.outcome(request, {"answer": "hour"})
    assert not opens(box, child.address, "other.test")


def test_a_yes_for_good_yields_to_homework_hours(box, parent, child):
    box.run("service", "set", "block", "twitch", "--profile", child.name)
    parent.outcome(ask(box, child, "www.twitch.tv"), {"answer": "always"})
    assert opens(box, child.address, "www.twitch.tv")
    start_period(box, child, "homework")
    assert not opens(box, child.address, "www.twitch.tv")


def test_a_later_block_ends_a_yes_for_good(box, parent, child, sibling):
    for person in (child, sibling):
        box.run("rule", "add", "block", "later.test", "--profile", person.name)
        parent.outcome(ask(box, person, "later.test"), {"answer": "always"})
    box.run("rule", "add", "block", "later.test", "--profile", child.name)
    assert not opens(box, child.address, "later.test")
    assert "Blocked now" in child.browser.words("/ask")
    assert "Blocked now" not in sibling.browser.words("/ask")
    assert opens(box, sibling.address, "later.test")
    box.run("rule", "add", "block", "later.test")
    assert not opens(box, sibling.address, "later.test")


def test_asking_twice_is_one_request_and_answering_twice_is_refused(box, parent, child):
    request = ask(box, child, "twice.test")
    assert ask(box, child, "twice.test") == request
    parent.outcome(request, {"answer": "no"})
    again = invoke(box.state, "request", "grant", request.rpartition("/")[2])
    assert "answered already" in again.output


def test_a_names_only_device_has_a_form_that_offers_what_was_blocked(box, client):
    client.set("--mode", "names-only")
    box.change("rule", "add", "block", "seen.test")
    client.resolve("seen.test")
    client.logged(host="seen.test")
    browser = Visitor(box, secure=False)
    browser.address = client.address
    assert "Which site? Blocked just now: seen.test" in browser.words("/ask")
    assert 'href="/ask"' in browser.get("/setup").text


def test_the_pages_about_a_document_follow_the_setting(box, parent, child, origin):
    client = Client(box)
    client.address = child.address
    box.run("device", "set", child.address, "--mode", "pictures")
    box.change("profile", "set", child.name, "--documents", "block")
    refusal = client.get(origin.serve(pdf([PHOTO]))).body.decode()
    page = "/ask/document?id=" + re.search(r"id=(document-[\w-]+)", refusal)[1]
    assert "was blocked when you last tried: all documents are blocked" in child.browser.words(page)
    assert "Let it through" in parent.words("/review")
    assert "ZIP files are blocked" in parent.words("/dns/why?site=school.test")
    box.change("profile", "set", child.name, "--documents", "allow")
    assert "has been let through" in child.browser.words(page)
