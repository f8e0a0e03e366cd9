"""Backups: the settings, the certificate authority, the lists, and any chosen, compiled or learning model.

A file is the header, a 16-byte salt, and a ZIP sealed with ChaCha20-Poly1305 under a key that scrypt
makes of a passphrase. It holds no activity and no picture.
"""

import io
import secrets
import sqlite3
import time
import unicodedata
import zipfile
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from hearthgate.ca import CertificateAuthority
from hearthgate.errors import UserError
from hearthgate.operations.away import codes_after_restore
from hearthgate.policy.household import Policy
from hearthgate.policy.people import NEW_DEVICES_PROFILE
from hearthgate.policy.words import counted, listed
from hearthgate.store.connection import DamageError, as_damage
from hearthgate.store.database import (
    RECOVERED,
    REVISION_JUMP,
    Database,
    SettingsLost,
    check_integrity,
    open_activity,
    open_settings,
    state_dir_of,
    write_transaction,
)
from hearthgate.store.device_history import highest_device_id
from hearthgate.store.household.away import end_keys, load_ended_keys
from hearthgate.store.household.credentials import MIN_PASSWORD_LENGTH
from hearthgate.store.household.lists import index_folder, lists_in_use
from hearthgate.store.household.settings import keep_restore_report, renew_restore_id
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.replacement import commit_replacement, draft_replacement, finish_replacement
from hearthgate_models.edgetpu.device import compiled_path, find_compiled
from hearthgate_models.embedder import NETWORK, has_embedder
from hearthgate_models.errors import ModelError
from hearthgate_models.library import CHOICE_FILE, current_manifest, current_model

HEADER = b"Hearthgate backup 1\n"
MAX_BACKUP_BYTES = 128 * 2**20
_MAX_BACKUP_MB = MAX_BACKUP_BYTES // 2**20
_SALT_BYTES = 16
_TAG_BYTES = 16
# A fixed nonce is safe, because each file has a salt, and so a key, of its own.
_NONCE = bytes(12)
# No device has this id, so the activity log shows its lines as from an unknown device.
_NO_DEVICE = 0


class _Present(NamedTuple):
    """What settings that replace the box's must follow on from."""

    policy: Policy
    last_ids: dict[str, int]
    ended_keys: frozenset[str] = frozenset()
    is_damaged: bool = False


def make_backup(db: Database, passphrase: str) -> bytes:
    """Return a backup file's content. Raises `UserError` if it would be too large to restore."""
    if len(passphrase) < MIN_PASSWORD_LENGTH:
        raise UserError(f"A passphrase needs at least {MIN_PASSWORD_LENGTH} characters.")
    salt = secrets.token_bytes(_SALT_BYTES)
    return HEADER + salt + _cipher(passphrase, salt).encrypt(_NONCE, _pack(db), HEADER)


def restore_backup(state_dir: Path, backup: bytes, passphrase: str) -> str:
    """Replace the box's settings, CA, lists and model with a backup's: all of them, or none.

    The services may be running, and the present settings may be damaged. A bad file raises `UserError`.
    Returns a report of what came back, which the next parent to sign in is given too.
    """
    packed = _unseal(backup, passphrase)
    finish_replacement(state_dir)
    with draft_replacement(state_dir) as draft:
        made = _unpack(packed, draft)
        present = _present_settings(state_dir)
        with closing(open_settings(draft)) as restored:
            backed_up = load_policy(restored)
            end_keys(restored, present.ended_keys)
            codes = codes_after_restore(present.policy, backed_up, load_policy(restored))
            report = " ".join([_report(backed_up, made), *codes])
            keep_restore_report(restored, report)
        _replace(present, draft, delete=[] if (draft / CHOICE_FILE).exists() else [str(CHOICE_FILE)])
    return report


def start_over(state_dir: Path) -> None:
    """Give a box whose settings are lost those of a new box. Its CA stays, so devices go on trusting it."""
    present = _present_settings(state_dir)
    if not present.is_damaged:
        raise UserError("The settings are whole, so nothing was changed.")
    with draft_replacement(state_dir) as draft:
        _replace(present, draft, delete=[])


def _pack(db: Database) -> bytes:
    """Return the ZIP. It has no sessions, so that restoring it signs nobody in."""
    state_dir = state_dir_of(db)
    files = {CertificateAuthority(state_dir).path, *_chosen_model_files(state_dir)}
    # With the embedder, custom categories act at once on a new box, even one that has no internet.
    if has_embedder(state_dir):
        files.add(state_dir / NETWORK.name)
    packed = io.BytesIO()
    with closing(Database(memory=True, execute_plugins=False)) as copy:
        # One transaction reads both, so that the indexes are the ones that the copied settings name.
        with db.atomic():
            for subscription in lists_in_use(db):
                if subscription.loaded:
                    files.add(index_folder(state_dir) / subscription.loaded.file)
            db.conn.backup(copy.conn)
        check_integrity(copy)
        copy.execute("DELETE FROM sessions")
        # This early check keeps files that are too large from being read into memory at all.
        _check_size(sum(path.stat().st_size for path in files))
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            archive.writestr("settings.db", copy.conn.serialize(), zipfile.ZIP_DEFLATED)
            for path in files:
                archive.write(path, path.relative_to(state_dir))
            if compiled := _compiled_model(state_dir):
                archive.write(*compiled)
    _check_size(packed.tell())
    return packed.getvalue()


def _chosen_model_files(state_dir: Path) -> list[Path]:
    """Return the file that names the chosen model, and that model's files. The default model has none.

    Nor has one that is lost, so that the settings can still be saved. They come back with the default.
    """
    choice = state_dir / CHOICE_FILE
    if choice.exists():
        with suppress(ModelError, FileNotFoundError):
            return [choice, *current_model(state_dir).iterdir()]
    return []


def _compiled_model(state_dir: Path) -> tuple[Path, Path] | None:
    """Return the Coral's file for the model in use, and its name in a backup, if there is one."""
    # A damaged model must not keep the settings from being saved.
    with suppress(ModelError):
        manifest = current_manifest(state_dir)
        if path := find_compiled(state_dir, manifest):
            return path, compiled_path(Path(), manifest)
    return None


def _check_size(packed_bytes: int) -> None:
    if len(HEADER) + _SALT_BYTES + packed_bytes + _TAG_BYTES > MAX_BACKUP_BYTES:
        raise UserError(f"The backup would be over {_MAX_BACKUP_MB} MB, too large to restore. Remove a list.")


def _unpack(packed: bytes, draft: Path) -> float:
    """Extract a backup, check that its CA and its settings load, and return when it was made."""
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            if not {"settings.db", "ca.pem"} <= set(archive.namelist()):
                raise ValueError("a part is missing")
            archive.extractall(draft)
            # A ZIP's dates are in the system's time zone.
            made = datetime(*archive.getinfo("settings.db").date_time).timestamp()
        CertificateAuthority(draft)
        with closing(open_settings(draft)) as restored:
            load_policy(restored)
    except SettingsLost as error:
        raise UserError(f"The backup is damaged: {error.__cause__}.") from error
    except (zipfile.BadZipFile, sqlite3.DatabaseError, ValueError) as error:
        raise UserError(f"The backup is damaged: {error}.") from error
    return made


def _report(policy: Policy, made: float) -> str:
    day = datetime.fromtimestamp(made, policy.time_zone)
    people = [profile.name for profile in policy.profiles.values() if profile.name != NEW_DEVICES_PROFILE]
    rules = [rule for rule in policy.all_rules() if rule.is_in_force(time.time())]
    things = [
        counted(len(policy.devices), "device"),
        counted(len(rules), "rule"),
        counted(len(policy.blocklists), "block list"),
    ]
    whose = f"the settings for {listed(people)}" if people else "no people"
    destinations = [destination.name for destination in policy.alerts.destinations]
    alerts = f" Alerts go to {listed(destinations)}." if destinations else ""
    return (
        f"The backup of {day.day} {day:%B %Y} is restored. It has {whose}, with {listed(things)}. "
        f"The password, the tokens and the certificate are the backup's too.{alerts}"
    )


def _replace(present: _Present, draft: Path, delete: list[str]) -> None:
    """Make a draft's settings follow on from the present ones, and put the draft in force.

    The activity log stays, and it knows devices by id. No device may inherit another's lines, so the lines
    are moved to the ids that the new settings use, and no id that has been used is given out again.
    """
    before = present.policy
    with closing(open_settings(draft)) as db:
        after = load_policy(db)
        last_ids = {table: max(last, present.last_ids.get(table, 0)) for table, last in _last_ids(db).items()}
        with write_transaction(db):
            db.execute("UPDATE household SET revision = revision + ?", [before.revision + REVISION_JUMP])
            renew_restore_id(db)
            for table, last_id in last_ids.items():
                db.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])
                db.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table, last_id])
    new_ids = _new_device_ids(before, after)
    commit_replacement(draft, is_damaged=present.is_damaged, delete=[*delete, RECOVERED], new_ids=new_ids)


def _present_settings(state_dir: Path) -> _Present:
    try:
        with closing(open_settings(state_dir)) as db, as_damage(ValueError, LookupError, TypeError):
            return _Present(load_policy(db), _last_ids(db), load_ended_keys(db))
    except (SettingsLost, DamageError):
        return _Present(Policy(), {"devices": _last_logged_id(state_dir)}, is_damaged=True)


def _last_ids(db: Database) -> dict[str, int]:
    """Return the last id that was given to a device, and to a peer, whose id is its address."""
    query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?"
    return {table: int(db.execute(query, [table]).fetchone()[0]) for table in ("devices", "peers")}


def _last_logged_id(state_dir: Path) -> int:
    with suppress(sqlite3.Error), closing(open_activity(state_dir)) as log:
        return highest_device_id(log)
    return 0


def _new_device_ids(before: Policy, after: Policy) -> dict[int, int]:
    """Return the id to which each device's lines must move, by its old id, leaving out those that stay."""
    new_ids = {}
    for old_id, device in before.devices.items():
        # The newest addresses are last, and are tried first.
        same = after.same_device(device.addresses[::-1])
        if same is None:
            # The backup lacks this device. Its lines can stay, unless its id belongs to another device there.
            if old_id in after.devices:
                new_ids[old_id] = _NO_DEVICE
        elif same.id != old_id:
            new_ids[old_id] = same.id
    return new_ids


def _unseal(backup: bytes, passphrase: str) -> bytes:
    if len(backup) > MAX_BACKUP_BYTES:
        raise UserError(f"That file is over {_MAX_BACKUP_MB} MB, and no backup is.")
    if not backup.startswith(HEADER):
        raise UserError("That file is not a backup that this version of Hearthgate can read.")
    salt_end = len(HEADER) + _SALT_BYTES
    salt = backup[len(HEADER) : salt_end]
    sealed = memoryview(backup)[salt_end:]
    try:
        return _cipher(passphrase, salt).decrypt(_NONCE, sealed, HEADER)
    except InvalidTag:
        raise UserError("The passphrase is wrong, or the file is damaged.") from None


def _cipher(passphrase: str, salt: bytes) -> ChaCha20Poly1305:
    # Keyboards encode accents differently, so the passphrase is normalised.
    typed = unicodedata.normalize("NFKC", passphrase).encode()
    return ChaCha20Poly1305(Scrypt(salt, length=32, n=2**15, r=8, p=3).derive(typed))
