"""Settings, backups, a restore at the first run, and notices in a parent's words."""

import os
import re
import time

import pytest

from hearthgate.control.messages import CA_DAMAGED, Notice, Topic
from hearthgate.maintenance.guessing import REPORTED_SECONDS
from hearthgate_admin.throttle import FREE_GUESSES
from tests.support.admin import PASSWORD, Visitor, set_password
from tests.support.box import invoke

PASSPHRASE = "a phrase for the file"


@pytest.fixture(scope="module")
def box(new_box):
    with new_box("--only", "admin") as running:
        set_password(running)
        running.run("profile", "add", "Sam", "--preset", "child")
        running.run("profile", "schedule", "Sam", "bedtime", "21:00-07:00")
        running.run("device", "set", "10.9.0.1", "--profile", "Sam")
        running.run("rule", "add", "block", "games.test")
        yield running


def setting(box, name):
    return next(row["value"] for row in box.json("setting", "list") if row["name"] == name)


def as_shown(parent):
    """The fields of the first form on Settings, as a browser would send them untouched."""
    shown = dict(re.findall(r'name="was-([\w-]+)" value="([^"]*)"', parent.get("/settings").text))
    del shown["name"]
    return shown | {f"was-{name}": value for name, value in shown.items()}


def upload(visitor, path, content, **fields):
    parts = [
        f'--edge\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n'
        for name, value in ({"csrf": visitor.csrf, "passphrase": PASSPHRASE} | fields).items()
    ]
    parts.append('--edge\r\nContent-Disposition: form-data; name="backup"; filename="b"\r\n\r\n')
    body = "".join(parts).encode() + content + b"\r\n--edge--\r\n"
    return visitor.request("POST", path, body, {"Content-Type": "multipart/form-data; boundary=edge"})


def download(parent, again=PASSPHRASE):
    return parent.post("/settings/backup", {"current": PASSWORD, "passphrase": PASSPHRASE, "again": again})


def test_a_page_left_open_erases_nothing_and_a_conflict_is_refused(box, parent):
    form = as_shown(parent)
    assert "The time zone is Asia/Tokyo" in box.run("setting", "set", "time-zone", "asia/tokyo")
    box.run("setting", "set", "unreadable-video", "none")
    assert "Activity is kept for 30 days." in parent.outcome("/settings", form | {"retention-days": "30"})
    assert (setting(box, "time-zone"), setting(box, "unreadable-video")) == ("Asia/Tokyo", [])
    refused = parent.post("/settings", form | {"time-zone": "UTC", "upstream-dns": "127.0.0.9"})
    assert "someone else has just changed the time zone" in refused.text
    assert setting(box, "upstream-dns") == []
    assert "Nothing was changed." in parent.outcome("/settings", as_shown(parent))


@pytest.mark.parametrize(
    ("name", "value", "reach", "result"),
    [
        ("unreadable-video", "bücher.test", "For everyone: video from bücher.test", "only from bücher.test"),
        ("retention-days", "1", "more than 1 day old is deleted", "kept for 1 day."),
        ("time-zone", "Pacific/Chatham", "For Sam: bedtime and homework hours move", "is Pacific/Chatham"),
        ("when-down", "allow", "nothing is filtered whenever", "stay online, unfiltered"),
        ("set-up-finished", "no", "a new device escapes", "Set-up is open"),
    ],
)
def test_a_change_says_its_reach_first_and_is_read_back(box, parent, name, value, reach, result):
    before = setting(box, name)
    assert reach in parent.question("/settings", {name: value})[0]
    assert setting(box, name) == before
    assert result in parent.outcome("/settings", {name: value})


def test_an_option_that_overrides_the_dns_servers_is_pointed_out(box, parent, new_box):
    override = "was started with orders to look names up with 127.0.0.1"
    assert override not in parent.words("/settings") + box.run("setting", "list")
    with new_box("--only", "admin", "--only", "dns", "--upstream-dns", "tcp://127.0.0.1:1") as forced:
        set_password(forced)
        visitor = Visitor(forced).sign_in()
        assert override in visitor.words("/settings")
        assert override in forced.run("setting", "list")
        assert override in forced.run("setting", "set", "upstream-dns", "127.0.0.9")
        assert override not in forced.run("setting", "set", "retention-days", "9")


def test_a_backup_needs_its_passphrase_twice(parent):
    assert "The two passphrases differ" in download(parent, again="a slip of the thumb").text


def test_a_restore_says_what_came_back_once_and_only_to_a_parent(box, parent):
    backup = download(parent).body
    box.run("profile", "add", "Later", "--preset", "child")
    assert upload(parent, "/settings/restore", backup, current=PASSWORD).headers["Location"] == "/login"
    page = parent.words("/login")
    assert "A backup has been restored" in page and "Sam" not in page
    assert parent.post("/login", {"password": PASSWORD}).status == 303
    report = r"backup of \d+ \w+ \d{4} is restored. It has the settings for Sam, with 1 device, 1 rule and 0"
    assert re.search(report, parent.words("/"))
    assert "restored" not in Visitor(box).words("/login") + parent.words("/")


def test_a_new_box_is_restored_only_with_its_set_up_code(box, parent, new_box, tmp_path):
    backup = download(parent).body
    with new_box("--only", "admin") as new:
        owner = Visitor(new)
        stranger = Visitor(new)
        assert "Restore a backup" in owner.words("/start")
        assert "not the set-up code" in stranger.post("/start", {"code": "WRONG", "restore": "yes"}).text
        code = new.run("setup-code").strip()
        assert owner.post("/start", {"code": code, "restore": "yes"}).headers["Location"] == "/restore"
        assert upload(stranger, "/restore", b"x").headers["Location"] == "/start"
        assert owner.get("/settings").headers["Location"] == "/start"
        assert upload(owner, "/restore", backup).status == 403
        owner.csrf = re.search(r'name="csrf" value="(\w+)"', owner.get("/restore").text)[1]
        assert "passphrase is wrong" in upload(owner, "/restore", backup, passphrase="not the one").text
        claimant = owner.cookie
        assert upload(owner, "/restore", backup).headers["Location"] == "/login"
        new.ca_file.write_bytes(box.ca_file.read_bytes() + new.ca_file.read_bytes())
        owner.cookie = claimant
        assert owner.get("/restore").headers["Location"] == "/login"
        assert owner.post("/login", {"password": PASSWORD}).status == 303
        assert "the settings for Sam" in owner.words("/")
    (tmp_path / "backup").write_bytes(backup)
    printed = invoke(tmp_path / "state", "restore", tmp_path / "backup", "--passphrase", PASSPHRASE).stdout
    assert "the settings for Sam" in printed


def test_home_and_status_say_for_a_day_that_someone_is_guessing(box, parent):
    child = Visitor(box)
    box.change("device", "set", child.address, "--name", "Sam's phone", "--profile", "Sam")
    for _ in range(FREE_GUESSES):
        assert "guessing" not in parent.words("/")
        child.post("/login", {"password": "perhaps this one"})
    for text in (parent.words("/"), parent.words("/settings"), box.run("status")):
        assert re.search("Someone has been guessing the password.*from Sam's phone", text)
    os.utime(box.state / "password.guessed", (0, time.time() - REPORTED_SECONDS))
    assert "guessing" not in parent.words("/")


def test_a_notice_gives_a_parent_words_and_a_link_and_the_command_line_its_command(box, parent):
    box.run("setting", "set", "set-up-finished", "no")
    page = parent.get("/").text
    assert "Restart the box." in page and 'href="/welcome" aria-label="Open setup"' in page
    assert not re.search("`|<code>|hearthgate se", page)
    assert "`hearthgate serve`" in box.run("status") and "`hearthgate setting set" in box.run("status")


@pytest.mark.parametrize(
    ("fix", "advice"),
    [
        (CA_DAMAGED.fix, "A running box mends it by itself. Otherwise restore a backup."),
        ("Try 9.9.9.9. The cause is `it broke. Badly`. Then wait.", "Try 9.9.9.9. Then wait."),
        ("Run `hearthgate model build`.", "Whoever installed the box can mend this from its command line."),
    ],
)
def test_advice_leaves_out_the_sentences_for_the_command_line(fix, advice):
    assert Notice(Topic.MODEL, "", fix).advice == advice


def test_damage_is_explained_in_words(new_box):
    with new_box("--only", "admin") as box:
        set_password(box)
        parent = Visitor(box).sign_in()

        def damage(name):
            (box.state / "draft").write_bytes(b"damaged" * 1000)
            (box.state / "draft").replace(box.state / name)
            for journal in box.state.glob(f"{name}-*"):
                journal.unlink()

        damage("activity.db")
        page = parent.words("/activity")
        assert "could not use its SD card" in page and "database" not in page
        damage("settings.good")
        damage("settings.db")
        page = parent.words("/")
        assert "The box has lost its settings" in page and "Restore a backup" in page
        assert not re.search(r"`|settings\.db|database", page)
        assert "hearthgate restore" in parent.get("/api/status").text
