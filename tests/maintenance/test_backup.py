import json
import os
import stat
from contextlib import closing

import pytest

from hearthgate.ca import CertificateAuthority
from hearthgate.maintenance import backup
from hearthgate.store.database import open_settings
from hearthgate.store.household.access_requests import KEPT_SECONDS, add_access_request
from hearthgate.store.household.snapshot import load_policy
from hearthgate_models.files import atomic_write
from hearthgate_models.library import CHOICE_FILE, current_model
from tests.store.lines import add_lines
from tests.support.box import invoke
from tests.support.system import needs, small_disk

PASSPHRASE = ("--passphrase", "correct horse")


def owners(state):
    return {line["host"]: line["device"] for line in json.loads(invoke(state, "log", "--json").stdout)}


def test_no_device_inherits_anothers_history(tmp_path):
    old = tmp_path / "old"
    new = tmp_path / "new"
    for state, numbers in ((old, (1, 2)), (new, (2, 3, 4))):
        for number in numbers:
            invoke(state, "device", "set", f"10.0.0.{number}", "--name", f"phone {number}")
    for device_id, host in enumerate(("two.test", "three.test", "four.test", "forgotten.test"), 1):
        add_lines(new, host, device_id=device_id)
    invoke(new, "device", "set", "10.0.0.5", "--name", "gone")
    invoke(new, "device", "forget", "gone")
    invoke(old, "backup", tmp_path / "backup", *PASSPHRASE)
    invoke(new, "restore", tmp_path / "backup", *PASSPHRASE)
    for number in (6, 7):
        invoke(new, "device", "set", f"10.0.0.{number}", "--zone", "auto")
    assert owners(new) == {"two.test": "phone 2"} | dict.fromkeys(
        ("three.test", "four.test", "forgotten.test"), "unknown device"
    )


@needs("mount", root=True)
def test_a_restore_onto_a_full_disk_changes_nothing(tmp_path):
    with closing(open_settings(tmp_path / "old")) as db:
        db.execute("INSERT INTO overlays VALUES (1, 0, '', '[]', randomblob(1500000))")
    invoke(tmp_path / "old", "backup", tmp_path / "backup", *PASSPHRASE)
    state = tmp_path / "new"
    state.mkdir()
    with small_disk(state, 1):
        invoke(state, "profile", "add", "Sam")
        before = CertificateAuthority(state).pem
        assert "No space" in invoke(state, "restore", tmp_path / "backup", *PASSPHRASE).stderr
        assert CertificateAuthority(state).pem == before
        assert "Sam" in invoke(state, "profile", "list").stdout


def test_whatever_is_backed_up_is_small_enough_to_restore(tmp_path, monkeypatch):
    file = tmp_path / "backup"
    invoke(tmp_path, "backup", file, *PASSPHRASE)
    sealed = file.read_bytes()
    monkeypatch.setattr(backup, "MAX_BACKUP_BYTES", len(sealed) - 1)
    assert "That file is over" in invoke(tmp_path, "restore", file, *PASSPHRASE).stderr
    assert "too large to restore" in invoke(tmp_path, "backup", file, *PASSPHRASE).stderr
    monkeypatch.setattr(backup, "MAX_BACKUP_BYTES", len(sealed))
    assert invoke(tmp_path, "restore", file, *PASSPHRASE).exit_code == 0


def test_damaged_settings_are_not_backed_up(tmp_path):
    with closing(open_settings(tmp_path)) as db:
        (end,) = db.execute(
            "SELECT rootpage * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'rules'"
        ).fetchone()
    with (tmp_path / "settings.db").open("r+b") as file:
        file.seek(end - 4096)
        file.write(b"damaged")
    (tmp_path / "settings.good").unlink()
    assert "are lost" in invoke(tmp_path, "backup", tmp_path / "backup", *PASSPHRASE).stderr
    assert not (tmp_path / "backup").exists()


def test_a_backup_never_takes_the_place_of_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not an ordinary file" in invoke(tmp_path, "backup", tmp_path / "pipe", *PASSPHRASE).stderr


def test_a_written_file_is_synced_and_then_its_folder(tmp_path, monkeypatch):
    is_folder = []
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: is_folder.append(stat.S_ISDIR(os.fstat(descriptor).st_mode))
    )
    atomic_write(tmp_path / "file", b"content")
    assert is_folder == [False, True]


def test_a_chosen_model_comes_back_for_its_owner_alone(tmp_path):
    for name, content in {"models/current": b"chosen", "models/chosen/network": b"weights"}.items():
        atomic_write(tmp_path / "old" / name, content)
    invoke(tmp_path / "old", "backup", tmp_path / "backup", *PASSPHRASE)
    invoke(tmp_path / "new", "restore", tmp_path / "backup", *PASSPHRASE)
    assert (current_model(tmp_path / "new") / "network").read_bytes() == b"weights"
    files = [path for path in (tmp_path / "new").rglob("*") if path.is_file()]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


@pytest.mark.parametrize("choice", ["gone", ""])
def test_a_lost_model_does_not_keep_the_settings_from_being_saved(tmp_path, choice):
    old = tmp_path / "old"
    invoke(old, "profile", "add", "Sam")
    (old / CHOICE_FILE).parent.mkdir(exist_ok=True)
    (old / CHOICE_FILE).write_text(choice)
    assert invoke(old, "backup", tmp_path / "backup", *PASSPHRASE).exit_code == 0
    assert "Sam" in invoke(tmp_path / "new", "restore", tmp_path / "backup", *PASSPHRASE).stdout
    assert not (tmp_path / "new" / CHOICE_FILE).exists()


def test_upkeep_deletes_the_requests_that_are_no_longer_shown(tmp_path):
    invoke(tmp_path, "device", "set", "10.0.0.1", "--name", "Tablet")
    with closing(open_settings(tmp_path)) as db:
        for host in ("old.test", "new.test"):
            add_access_request(db, load_policy(db).devices[1], host, "a private note")
        db.execute("UPDATE wishes SET time = time - ? WHERE host = 'old.test'", [KEPT_SECONDS + 1])
        invoke(tmp_path, "upkeep")
        assert db.execute("SELECT host FROM wishes").fetchall() == [("new.test",)]
