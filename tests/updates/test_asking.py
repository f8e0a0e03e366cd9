"""Releases in a real git repository, asked for by the command and by the admin site."""

import os
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.operations.updates import update_notices, update_view
from hearthgate.updates import releases, updater
from hearthgate.updates.__main__ import _note_repository
from hearthgate.updates.commands import UpdateError
from hearthgate.updates.releases import is_newer, public_address
from hearthgate.updates.status import Flag, announce, change_status, raised_flags, read_status
from tests.support.admin import Visitor, set_password
from tests.support.box import Box, invoke
from tests.updates.mock_box import release


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def serve(box):
    with updater.sole_updater(box):
        updater.serve(box)


@pytest.fixture
def publish(installed, tmp_path, monkeypatch):
    """Tags a commit that holds a ready wheel, which spares building one."""
    monkeypatch.setattr(
        releases, "_build_wheel", lambda _, checkout, is_offline: next(checkout.glob("*.whl"))
    )
    folder = tmp_path / "repository"
    folder.mkdir()
    git(folder, "init")
    installed.repository.parent.mkdir()
    installed.repository.write_text(f"\ufeff {folder}\r\n")

    def publish(tag, number=None, **traits):
        for wheel in folder.glob("*.whl"):
            wheel.unlink()
        release(folder, number or tag[1:], **traits)
        git(folder, "add", "--all")
        git(folder, "commit", "--allow-empty", "-m", tag)
        git(folder, "tag", "-a", "-m", tag, tag)

    return publish


@pytest.mark.parametrize(
    "remote",
    [
        "https://forge.example/a/b.git",
        " https://me:se@cret@forge.example/a/b.git?token=secret#x\n",
        "git@forge.example:a/b.git",
        "ssh://git@forge.example:2222/a/b.git",
    ],
)
def test_a_remote_loses_its_credentials(remote):
    assert public_address(remote) == "https://forge.example/a/b.git"


@pytest.mark.parametrize(
    "remote",
    [
        "http://forge.example/a",
        "git://forge.example/a",
        "ext::sh -c x",
        "--upload-pack=x",
        "../a",
        "https://[",
    ],
)
def test_an_address_that_is_not_authenticated_is_refused(remote):
    with pytest.raises(UpdateError, match="must be an https"):
        public_address(remote)


@given(*[st.tuples(*[st.integers(0, 12)] * 3)] * 2)
def test_versions_are_ordered_by_their_numbers(first, second):
    one, other = (".".join(map(str, parts)) for parts in (first, second))
    assert is_newer(one, other) == (first > second)
    assert is_newer(one, f"{other}rc1") == is_newer(one, f"{other}.dev3") == (first >= second)


def test_the_repository_is_the_checkouts_origin_until_another_is_given(bare, tmp_path, capsys):
    git(tmp_path, "init")
    _note_repository(bare, tmp_path, "")
    assert "has not been told where" in capsys.readouterr().out and not bare.repository.exists()
    git(tmp_path, "remote", "add", "origin", "https://me:secret@forge.example/a")
    _note_repository(bare, tmp_path, "")
    assert bare.repository.read_text() == "https://forge.example/a\n"
    for address in ("https://other.example/b", ""):
        _note_repository(bare, tmp_path, address)
        assert bare.repository.read_text() == "https://other.example/b\n"


def test_a_flag_gets_the_newest_release_whatever_is_written_in_it(installed, publish):
    for tag in ("v0.9.0", "v1.0.0", "v2.0.0rc1"):
        publish(tag)
    (installed.state / Flag.APPLY).write_text("v0.9.0")
    serve(installed)
    assert (installed.running, read_status(installed).outcome) == ("1.0.0", "")

    for tag in ("v1.10.0", "v1.9.0"):
        publish(tag)
    (installed.state / Flag.APPLY / "v1.9.0").mkdir(parents=True)
    serve(installed)
    assert (installed.running, raised_flags(installed)) == ("1.10.0", [])

    publish("v3.0.0", "0.5.0")
    (installed.state / Flag.APPLY).touch()
    serve(installed)
    assert installed.running == "1.10.0" and "mislabelled" in read_status(installed).outcome


def test_the_command_checks_and_says_what_stands_in_its_way(installed, publish, tmp_path):
    assert "with pip" in invoke(tmp_path, "update").output
    publish("v1.1.0")
    assert invoke(installed.state, "update").output.splitlines() == [
        "This is Hearthgate 1.0.0.",
        "Version 1.1.0 is available.",
        "`hearthgate update apply` installs it.",
    ]
    assert "is not a wheel, a folder or a release" in invoke(installed.state, "update", "apply", "new").output
    assert "has to be downloaded" in invoke(installed.state, "update", "apply", "--offline").output
    installed.options.parent.mkdir()
    installed.options.write_text("# SERVE_OPTIONS=--offline\n")
    assert invoke(installed.state, "update", "check").exit_code == 0
    installed.options.write_text('SERVE_OPTIONS="--workers 2 --offline"\n')
    assert "set to download nothing" in invoke(installed.state, "update", "check").output
    installed.repository.unlink()
    assert str(installed.repository) in invoke(installed.state, "update", "apply").output


def test_the_rollback_command_asks_before_it_loses_settings(installed):
    code = (
        "import sys, pathlib; from hearthgate.updates import judge, __main__ as m; judge.PAUSE_SECONDS = 0; "
    )
    code += 'm.main(m.Layout(pathlib.Path(sys.argv[1])), ["serve"])'
    (installed.root / "service.sh").write_text(f"exec {sys.executable} -c '{code}' \"$ROOT\"")
    installed.update_to("2.0.0", migrates=["settings"])
    refused = invoke(installed.state, "update", "rollback", input="n\n")
    assert "Every change since is lost" in refused.output and installed.running == "2.0.0"
    agreed = invoke(installed.state, "update", "rollback", input="y\n")
    assert agreed.output.endswith("The box went back from version 2.0.0 to 1.0.0.\n")
    assert (agreed.exit_code, installed.running) == (0, "1.0.0")


def test_the_settings_page_asks_follows_and_tells_how_it_ended(installed, publish):
    for path in installed.state.iterdir():
        path.unlink()
    publish("v2.0.0", checks={"pictures": "failed"})
    with Box(installed.state, "--only", "admin") as site:
        set_password(site)
        parent = Visitor(site).sign_in()
        assert "Update now" not in parent.words("/settings") and not raised_flags(installed)
        parent.post("/settings/updates/check")
        looking = parent.get("/settings").text
        assert "data-reload" in looking and "Looking for" in looking and "switched on" not in looking
        assert "already busy" in parent.post("/settings/updates/apply").text
        serve(installed)
        assert "Version 2.0.0 is available. The box looked just now. Update now" in parent.words("/settings")
        assert "Version 2.0.0 is available." in parent.words("/")
        parent.post("/settings/updates/apply", {"source": "v0.1.0"})
        assert (installed.state / Flag.APPLY).read_bytes() == b""
        announce(installed, "Copying the settings.")
        assert "Copying the settings. Leave the box switched on" in parent.words("/settings")
    serve(installed)
    with Box(installed.state, "--only", "admin") as parent.box:
        page = parent.words("/settings")
        assert "Version 2.0.0 was tried and taken back. It did not filter pictures as it should." in page
        assert "wait for a later one" in page and "Update now" not in page
        home = parent.words("/")
        assert "Version 2.0.0 was tried and taken back." in home and "is available" not in home
        installed.repository.unlink()
        assert "has not been told where" in parent.post("/settings/updates/check").text
        assert "For whoever installed the box Write the repository's address" in parent.words("/settings")


def look(box):
    (box.state / Flag.CHECK).touch()
    serve(box)
    return update_view(box.state).finding


def test_a_look_that_fails_suggests_the_internet_and_names_the_earlier_find(installed, publish, tmp_path):
    publish("v1.0.0")
    assert look(installed) == "Hearthgate is up to date."
    publish("v1.1.0")
    look(installed)
    installed.repository.write_text(str(tmp_path / "gone"))
    finding = look(installed)
    assert "internet is working" in finding and "An earlier look found version 1.1.0." in finding


def test_a_request_that_root_has_missed_says_to_restart(installed):
    (installed.state / Flag.CHECK).touch()
    os.utime(installed.state / Flag.CHECK, (0, 0))
    assert "Restart it" in update_view(installed.state).step


def test_months_without_a_look_that_got_through_bring_a_reminder(installed, publish):
    def notes():
        return [(notice.problem, notice.is_fault) for notice in update_notices(installed.state)]

    publish("v1.0.0")
    assert not notes()
    long_ago = time.time() - 100 * 86400
    os.utime(installed.link, (long_ago, long_ago), follow_symlinks=False)
    change_status(installed, answered=long_ago, checked=time.time(), check_problem="No answer.")
    assert notes() == [("It is time to look for a new version.", False)]
    look(installed)
    assert not notes()


@pytest.mark.parametrize("hours_ahead", [0, 12])
def test_the_image_restarts_only_at_three_in_the_households_night(tmp_path, monkeypatch, hours_ahead):
    class Fixed(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2027, 1, 4, 18 - hours_ahead, 20, tzinfo=UTC).astimezone(zone)

    monkeypatch.setattr("hearthgate.cli.update.datetime", Fixed)
    invoke(tmp_path, "setting", "set", "time-zone", "Asia/Tokyo")
    assert invoke(tmp_path, "update", "is-night").exit_code == bool(hours_ahead)
