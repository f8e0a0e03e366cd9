"""Updates that are kept, taken back, cut short and rolled back."""

import errno
import itertools
import math
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from hearthgate.gateway.away_link import INTERFACE
from hearthgate.updates import state_copy, updater, versions
from hearthgate.updates.state_copy import Loss
from hearthgate.updates.status import current_step, read_status
from hearthgate.updates.switch import INTERRUPTED
from hearthgate.updates.system_files import RETIRED
from tests.updates.mock_box import release, write_database

BOTH = ("settings", "activity")
LEAKS = {"pictures": "failed"}
STEPS = ("subprocess.Popen", "os.rename", "os.remove", "os.symlink", "os.chmod", "os.mkdir", "os.rmdir")


def roll_back(box, loss=Loss.NOTHING):
    with updater.sole_updater(box):
        updater.roll_back(box, loss)
    return read_status(box)


def is_killed(box, work, is_due):
    """Do some work in a subprocess, which is killed before the first step at which `is_due` holds."""
    pid = os.fork()
    if not pid:
        try:
            sys.addaudithook(
                lambda event, _: event in STEPS and is_due() and os.kill(os.getpid(), signal.SIGKILL)
            )
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def after_changes(box, count, since):
    """Return a check that holds once the box's files have changed so many times since a version started."""
    seen = []

    def is_due():
        started = box.root / "run/started"
        if not seen and not (started.exists() and since in started.read_text()):
            return False
        paths = [f"{top}/{name}" for top, folders, files in os.walk(box.root) for name in folders + files]
        now = {path: os.lstat(path)[:2] for path in paths if ".draft-" not in path and "progress" not in path}
        if now not in seen[-1:]:
            seen.append(now)
        return len(seen) > count

    return is_due


def boot(box):
    (box.root / "run/started").unlink(missing_ok=True)
    with updater.sole_updater(box):
        subprocess.run(["systemctl", "start", "hearthgate-dns.service"], check=True)


def test_an_update_brings_its_files_and_packages_and_only_two_versions_stay(installed):
    for unit in RETIRED:
        (installed.root / unit).write_text("[Install]\n")
    installed.update_to("1.1.0")
    status = installed.update_to("1.2.0")
    assert (status.succeeded, status.outcome) == (True, "The box was updated from version 1.1.0 to 1.2.0.")
    assert installed.running == "1.2.0"
    assert sorted(path.name for path in (installed.root / "etc/systemd/system").iterdir()) == [
        "hearthgate-dns.service",
        "hearthgate-only-1.2.0.timer",
        "recover-hearthgate.service",
    ]
    assert "packages/for-1.2.0" in installed.contents()
    assert os.access(installed.root / "usr/local/bin/hearthgate", os.X_OK)
    assert sorted(path.name[:5] for path in installed.versions.iterdir()) == ["1.1.0", "1.2.0"]
    (copy,) = installed.copies.glob("*/*.tar")
    assert b"the household" in copy.read_bytes() and b"the history" not in copy.read_bytes()
    assert installed.copies.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("traits", "why"),
    [
        ({"checks": LEAKS}, "It did not filter pictures"),
        ({"checks": {"pictures": "not checked"}}, "It did not filter pictures"),
        ({"blocked_in": []}, "Its picture model let the test picture through"),
        ({"checks": {"lists": "failed"}}, "It did not block the sites"),
        ({"checks": {"firewall": "failed"}}, "Its firewall"),
        ({"status": """echo '{"dns": true, "proxy": true}'"""}, "It did not filter pictures"),
        ({"status": "echo '[1]'"}, "did not run"),
        ({"status": "exit 1"}, "did not run"),
    ],
)
def test_a_version_that_fails_is_taken_back_with_all_that_it_changed(installed, traits, why):
    installed.update_to("1.1.0")
    (installed.root / "etc/systemd/system/hearthgate-dns.service").open("a").write("# The owner's own line\n")
    before = installed.contents()
    status = installed.update_to("2.0.0", migrates=BOTH, **traits)
    assert not status.succeeded
    assert status.outcome.startswith("Version 2.0.0 was tried and taken back.") and why in status.outcome
    assert (installed.running, installed.contents()) == ("1.1.0", before)
    assert roll_back(installed).succeeded and installed.running == "1.0.0"


def test_what_failed_before_and_a_lost_internet_do_not_condemn_an_update(bare, installed):
    outside = {"upstream": "failed", "clock": "failed", "traffic": "failed"}
    (installed.root / "internet").touch()
    assert "could not find sites" in installed.update_to("1.1.0", checks=outside).outcome
    (installed.root / "internet").unlink()
    assert installed.update_to("1.1.0", checks=outside).succeeded

    command = installed.current / "share/hearthgate/command.sh"
    command.write_text(command.read_text().replace('"lists": "passed"', '"lists": "failed"'))
    assert installed.update_to("1.2.0", checks={"lists": "failed"}).succeeded


# Until it starts, a broken version takes the same steps as a good one.
@pytest.mark.parametrize(("checks", "since"), [(None, "1.0.0"), (LEAKS, "2.0.0")], ids=["good", "broken"])
def test_a_kill_at_every_step_leaves_one_whole_version_after_the_next_boot(
    installed, tmp_path, checks, since, monkeypatch
):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # A kill loses nothing that has been written.
    wheel = release(installed.wheels, "2.0.0", checks=checks, migrates=BOTH)
    pristine = shutil.copytree(installed.root, tmp_path / "pristine", symlinks=True)
    whole = {"1.0.0": installed.contents()}
    installed.install(wheel)
    whole.setdefault(installed.running, installed.contents())
    outcomes = set()
    for count in itertools.count(1):
        shutil.rmtree(installed.root)
        shutil.copytree(pristine, installed.root, symlinks=True)
        if not is_killed(installed, lambda: installed.install(wheel), after_changes(installed, count, since)):
            break
        assert not current_step(installed)
        boot(installed)
        assert installed.contents() == whole[installed.running], count
        assert read_status(installed).succeeded == (installed.running == "2.0.0")
        assert len(list(installed.versions.iterdir())) == 1 + (installed.running == "2.0.0")
        assert not installed.journal.exists() and not list(installed.copies.glob("*/history.tar"))
        outcomes.add(read_status(installed).outcome.split(".")[0])
    assert count > 15
    assert "Version 2" in outcomes and (checks or "The update was not made" in outcomes)


def test_the_rescue_copy_needs_no_version_to_work(installed):
    before = installed.contents()
    is_migrated = lambda: b"later" in (installed.state / "settings.db").read_bytes()  # noqa: E731
    assert is_killed(installed, lambda: installed.update_to("2.0.0", migrates=BOTH), is_migrated)
    shutil.rmtree(installed.current)
    code = (
        "import pathlib, sys; sys.path.insert(0, sys.argv[1]); from hearthgate.updates.__main__ import *; "
        "main(Layout(pathlib.Path(sys.argv[2])), ['recover'])"
    )
    subprocess.run([sys.executable, "-I", "-S", "-c", code, installed.rescue, installed.root], check=True)
    assert (installed.running, installed.contents()) == ("1.0.0", before)
    assert INTERRUPTED in read_status(installed).outcome


def test_a_rollback_keeps_later_settings_that_the_old_version_can_open(installed):
    before = installed.contents()
    installed.update_to("2.0.0")
    write_database(installed.state / "settings.db", "a new bedtime")
    assert roll_back(installed).outcome == "The box went back from version 2.0.0 to 1.0.0."
    assert (installed.root / "ip.log").read_text() == f"link delete {INTERFACE}\n"
    after = installed.contents()
    assert b"a new bedtime" in after.pop("var/lib/hearthgate/settings.db")[0]
    assert after.items() < before.items() and len(after) == len(before) - 1
    with pytest.raises(updater.UpdateError, match="no earlier version"):
        roll_back(installed)


@pytest.mark.parametrize(
    ("migrates", "loss", "kept"),
    [(BOTH, Loss.SETTINGS, "the key"), (["activity"], Loss.HISTORY, "a new key")],
)
def test_a_rollback_loses_only_what_has_been_accepted(installed, migrates, loss, kept):
    installed.update_to("2.0.0", migrates=migrates)
    (installed.state / "ca.pem").write_text("a new key")
    before = installed.contents()
    assert f"cannot open today's {loss}" in roll_back(installed).outcome
    assert (installed.running, installed.contents()) == ("2.0.0", before)
    assert roll_back(installed, loss).succeeded
    assert (installed.running, (installed.state / "ca.pem").read_text()) == ("1.0.0", kept)
    assert b"the household" in (installed.state / "settings.db").read_bytes()
    assert not (installed.state / "activity.db").exists()


def test_a_link_in_the_state_folder_is_copied_as_a_link(installed, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/file").write_text("not the box's")
    (installed.state / "lists").symlink_to(tmp_path / "elsewhere")
    assert "taken back" in installed.update_to("2.0.0", checks=LEAKS).outcome
    assert (installed.state / "lists").is_symlink()
    assert (tmp_path / "elsewhere/file").read_text() == "not the box's"


def test_an_update_needs_room_and_runs_alone(installed, monkeypatch):
    with updater.sole_updater(installed), pytest.raises(updater.Busy):
        installed.update_to("2.0.0")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50 * 10**6))
    assert "free on the SD card, which has 50 MB" in installed.update_to("2.0.0").outcome
    assert installed.running == "1.0.0"


@pytest.mark.parametrize(("module", "step"), [(versions, "build"), (state_copy, "copy_state")])
def test_an_update_that_fills_the_card_is_ended_and_gives_the_room_back(installed, monkeypatch, module, step):
    before = installed.contents()
    capacity = math.inf

    def used():
        return sum(path.lstat().st_size for path in installed.home.rglob("*"))

    def sync_if_it_fits(_):
        if used() > capacity:
            raise OSError(errno.ENOSPC, "No space left on device")

    def fill_the_card(*_, **__):
        nonlocal capacity
        (installed.work / "filler").write_bytes(bytes(100_000))
        capacity = used()
        raise updater.UpdateError("The SD card may be full.")

    monkeypatch.setattr(os, "fsync", sync_if_it_fits)
    monkeypatch.setattr(module, step, fill_the_card)
    assert "was not made. The SD card may be full." in installed.update_to("2.0.0").outcome
    assert (installed.running, installed.contents()) == ("1.0.0", before)
    assert not any(path.exists() for path in (installed.work, installed.reserve, installed.journal))


@pytest.mark.parametrize(
    ("name", "why"), [("hearthgate-2.0.0-py3-none-any.whl", "is damaged"), ("notes.txt", "is not a wheel")]
)
def test_a_file_that_is_no_release_changes_nothing(installed, tmp_path, name, why):
    before = installed.contents()
    (tmp_path / name).write_text("half a download")
    assert why in installed.install(tmp_path / name).outcome
    assert (installed.running, installed.contents()) == ("1.0.0", before)
