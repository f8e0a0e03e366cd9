"""What the Lists page, Home and the command line say of lists, which are served on loopback."""

import html
import socket
from contextlib import closing

import pytest
import trustme

from hearthgate.store.database import open_settings
from hearthgate.store.household.lists import DEFAULT_LISTS
from tests.support.admin import Visitor, set_password
from tests.support.box import invoke
from tests.support.origin import Origin


@pytest.fixture(scope="module")
def box(new_box):
    with new_box("--only", "admin") as running:
        set_password(running)
        running.run("profile", "add", "Sam")
        yield running


@pytest.fixture
def parent(box):
    for row in box.json("list", "show"):
        box.run("list", "remove", row["id"])
    return Visitor(box).sign_in()


def read(parent, path="/lists"):
    return html.unescape(parent.get(path).text)


def test_a_failed_update_shows_at_once_and_says_that_the_old_copy_applies(box, parent):
    with Origin() as origin:
        added = box.run("list", "add", origin.serve(b"adult.test\n"), "--title", "Ours")
    assert "blocks 1 site for everyone" in added and "1 names" not in added
    result = invoke(box.state, "list", "update", "Ours")
    for text in (result.stderr, read(parent), read(parent, "/"), invoke(box.state, "status").stdout):
        assert "“Ours” did not update: it could not be downloaded, because its server could not be" in text
        assert "still applies" in text and "ssl:" not in text
    assert "tries again every 10 minutes" in read(parent)


def test_a_box_that_is_offline_promises_no_download(new_box):
    with new_box("--only", "dns", "--only", "admin") as offline:
        set_password(offline)
        offline.run("category", "set", "block", "dating")
        with Origin() as origin:
            offline.run("list", "add", origin.serve(b"adult.test\n"), "--title", "Ours")
        invoke(offline.state, "list", "update", "Ours")
        parent = Visitor(offline).sign_in()
        for text in (read(parent), read(parent, "/"), invoke(offline.state, "status").stdout):
            assert "orders to download no lists" in text
            assert "tries again" not in text and "The box fetches them" not in text


def test_a_download_that_has_collapsed_does_not_replace_the_list(box, parent, plain_origin):
    whole = "".join(f"site{number}.test\n" for number in range(500))
    box.run("list", "add", plain_origin.serve(whole.encode(), path="/list"), "--title", "Ours")
    plain_origin.serve(b"example.test\n", path="/list")
    assert "shrunk from 500 sites to 1" in invoke(box.state, "list", "update", "Ours").stderr
    assert box.json("explain", "10.0.0.1", "site7.test")["action"] == "refuse"


def test_each_cause_is_given_in_plain_words(tmp_path, plain_origin, monkeypatch):
    monkeypatch.setattr("hearthgate.lists.update.SILENCE_SECONDS", 1)
    with (
        Origin(trustme.CA().issue_cert("localhost")) as untrusted,
        socket.create_server(("127.0.0.1", 0)) as mute,
    ):
        for source, cause in {
            untrusted.serve(b"a.test"): "certificate is not trusted",
            plain_origin.serve(b"", status=404): "has no list at that address",
            plain_origin.raw(b"nonsense\r\n\r\n"): "sent something unreadable",
            f"http://127.0.0.1:{mute.getsockname()[1]}/": "took too long",
        }.items():
            assert cause in invoke(tmp_path, "list", "add", source).stderr


def test_removing_or_switching_off_a_blocklist_says_its_reach_first(box, parent, plain_origin):
    box.run("list", "add", plain_origin.serve(b"adult.test\n"), "--title", "Ours")
    [row] = box.json("list", "show")
    off = {f"was-list-{row['id']}": "on"}
    question = parent.post("/profiles/1", off | {"ask": "yes"})
    assert "For Sam: the sites on Ours are no longer blocked, for good." in question.text
    parent.post("/profiles/1", off)
    assert "blocks 1 site for everyone who is filtered, except Sam." in read(parent, "/profiles/1")

    remove = f"/lists/{row['id']}/remove"
    assert "For everyone: the sites on Ours are no longer blocked" in parent.post(remove, {"ask": "yes"}).text
    assert box.json("list", "show") == [row]
    parent.post(remove)
    assert "removed already" in parent.post(remove).text
    assert "“Ours” is removed." in read(parent) and "No block list is in force" in read(parent, "/")
    assert "list restore-defaults" in box.run("status") and "list restore-defaults" not in read(parent, "/")


def test_an_exempt_list_says_its_reach_when_added_or_switched_on(box, parent, plain_origin):
    form = {"source": plain_origin.serve(b"bank.test\n"), "kind": "never-intercept", "title": "Ours"}
    reach = "pictures and video on the sites on Ours are not checked"
    assert reach in parent.post("/lists", form | {"ask": "yes"}).text
    assert box.json("list", "show") == []
    parent.post("/lists", form)
    assert "does nothing until the box has fetched it" in read(parent)
    box.run("list", "update", "Ours")
    assert invoke(box.state, "list", "switch", "Ours", "off", "--profile", "Sam").stderr == ""
    assert reach in invoke(box.state, "list", "switch", "Ours", "on", "--profile", "Sam").stderr


def test_the_default_lists_can_be_put_back(box, parent, tmp_path):
    """Nothing is fetched, since this box runs no scheduler."""
    assert "Put back Adult sites" in read(parent)
    parent.post("/lists", DEFAULT_LISTS[0]._asdict() | {"ask": "yes"})
    assert "Put back Adult sites" not in read(parent) and "Put back Banks" in read(parent)
    assert "“Banks”" in box.run("list", "restore-defaults")
    query = "SELECT title, kind, source FROM lists"
    with closing(open_settings(tmp_path)) as new, closing(open_settings(box.state)) as restored:
        assert restored.execute(query).fetchall() == new.execute(query).fetchall()


def test_home_says_that_a_list_has_become_a_notice(box, parent, plain_origin):
    box.run("list", "add", plain_origin.serve(b"adult.test\n", path="/list"), "--title", "Ours")
    plain_origin.serve(b"This list has moved to\nhttps://new.test/\n", path="/list")
    invoke(box.state, "list", "update", "Ours")
    assert "“Ours” did not update: it reads as a notice" in read(parent, "/")


def test_skipped_lines_are_shown_as_text(box, parent, plain_origin):
    box.run("list", "add", plain_origin.serve(b"a.test\nb.test <script>alert(1)</script>\n"))
    (listed,) = box.json("list", "show")
    path = f"/lists/skipped?list={listed['id']}"
    assert path in read(parent)
    assert "Line 2" in parent.words(path) and "It is not a domain." in parent.words(path)
    assert "<script>alert" not in parent.get(path).text


def test_a_list_of_exceptions_says_its_reach_before_it_is_added(box, parent):
    fields = {"source": "https://lists.test/allow.txt", "kind": "exceptions"}
    question, _ = parent.question("/lists", fields)
    assert "For everyone:" in question and "can open an adult site" in question
    assert not box.json("list", "show")
    assert "Once the box has fetched it" in parent.outcome("/lists", fields)


def test_patterns_are_added_shown_and_undone_on_the_site(box, parent):
    patterns = ["*.ads.*", r"/^ad[0-9]+\./", "||x.example^$dnstype=AAAA", "||y.example^$dnsrewrite=10.0.0.1"]
    for pattern in patterns:
        assert f"matches {pattern}" in parent.outcome("/rules", {"site": pattern, "kind": "block"})
        assert pattern in read(parent, "/rules")
    question, _ = parent.question("/rules", {"site": "*school*", "kind": "allow"})
    assert "every name that matches *school* opens" in question and "adult sites" in question
    assert "leads to 10.0.0.1" in read(parent, "/profiles/1")
    for rule in box.json("rule", "list"):
        assert "is removed" in parent.outcome(f"/rules/{rule['id']}/remove")


def test_the_whole_house_page_shows_a_rewrite_as_one(box, parent):
    box.change("rule", "add", "block", "||moved.test^$dnsrewrite=10.0.0.9", "--whole-house")
    page = parent.get("/adults").text
    box.change("rule", "remove", "||moved.test^$dnsrewrite=10.0.0.9")
    assert "Sent elsewhere" in page
