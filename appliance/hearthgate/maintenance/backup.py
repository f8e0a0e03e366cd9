"""Backups: the settings, the certificate authority, the lists and any chosen model, under a passphrase.

A file is the header, a 16-byte salt, and a ZIP sealed with ChaCha20-Poly1305 under a key from scrypt.
It holds no activity and no picture.
"""

import io
import secrets
import sqlite3
import tempfile
import unicodedata
import zipfile
from contextlib import closing, suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from hearthgate.ca import CertificateAuthority
from hearthgate.errors import UserError
from hearthgate.policy.domains import canonical_mac
from hearthgate.policy.household import Device, Policy
from hearthgate.store.activity.queries import reassign_history
from hearthgate.store.database import Database, check_integrity, open_settings, revision, state_dir_of
from hearthgate.store.household.credentials import MIN_PASSWORD_LENGTH
from hearthgate.store.household.lists import all_subscriptions, index_folder
from hearthgate.store.household.settings import renew_restore_id
from hearthgate.store.household.snapshot import load_policy
from hearthgate_models.files import move_into_place
from hearthgate_models.library import CHOICE_FILE

HEADER = b"Hearthgate backup 1\n"
MAX_BACKUP_BYTES = 128 * 2**20
_SALT_BYTES = _TAG_BYTES = 16
_NONCE = bytes(12)  # each file has a key of its own


def make_backup(db: Database, passphrase: str) -> bytes:
    if len(passphrase) < MIN_PASSWORD_LENGTH:
        raise UserError(f"A passphrase needs at least {MIN_PASSWORD_LENGTH} characters.")
    salt = secrets.token_bytes(_SALT_BYTES)
    return HEADER + salt + _cipher(passphrase, salt).encrypt(_NONCE, _pack(db), HEADER)


def restore_backup(db: Database, backup: bytes, passphrase: str) -> None:
    """Everything is tried in a scratch folder first, so a bad file changes nothing."""
    state_dir = state_dir_of(db)
    with tempfile.TemporaryDirectory(dir=state_dir) as folder:
        scratch = Path(folder)
        _unpack(_unseal(backup, passphrase), scratch)
        # Lists and models are named by their content, so they do nothing until something points to them.
        for path in [*index_folder(scratch).glob("*"), *(scratch / CHOICE_FILE).parent.glob("*/*")]:
            _install(path.relative_to(scratch), scratch, state_dir)
        with closing(open_settings(scratch)) as restored:
            _replace_settings(db, restored)
        # Only now, and by renaming, so that a disk that fills leaves the old box whole.
        _install(Path("ca.pem"), scratch, state_dir)
        if (scratch / CHOICE_FILE).exists():
            _install(CHOICE_FILE, scratch, state_dir)
        else:
            (state_dir / CHOICE_FILE).unlink(missing_ok=True)


def _pack(db: Database) -> bytes:
    state_dir, packed = state_dir_of(db), io.BytesIO()
    files = {CertificateAuthority(state_dir).path}
    if (choice := state_dir / CHOICE_FILE).exists():
        files |= {choice, *choice.with_name(choice.read_text().strip()).iterdir()}
    with closing(Database(memory=True, execute_plugins=False)) as copy:
        with db.atomic():  # one moment's state, whatever is being written
            files |= {
                index_folder(state_dir) / each.loaded.file for each in all_subscriptions(db) if each.loaded
            }
            db.conn.backup(copy.conn)
        check_integrity(copy)
        copy.execute("DELETE FROM sessions")
        _insist_on_room(sum(path.stat().st_size for path in files))
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            archive.writestr("settings.db", copy.conn.serialize(), zipfile.ZIP_DEFLATED)
            for path in files:
                archive.write(path, path.relative_to(state_dir))
    _insist_on_room(packed.tell())
    return packed.getvalue()


def _insist_on_room(packed_bytes: int) -> None:
    if len(HEADER) + _SALT_BYTES + packed_bytes + _TAG_BYTES > MAX_BACKUP_BYTES:
        raise UserError(
            f"The backup would be over {MAX_BACKUP_BYTES >> 20} MB, too large to restore. Remove a list."
        )


def _unpack(packed: bytes, scratch: Path) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            if not {"settings.db", "ca.pem"} <= set(archive.namelist()):
                raise ValueError("a part is missing")
            archive.extractall(scratch)
        CertificateAuthority(scratch)
        with closing(open_settings(scratch)) as restored:
            check_integrity(restored)
            load_policy(restored)
    except (zipfile.BadZipFile, sqlite3.DatabaseError, ValueError) as error:
        raise UserError(f"The backup is damaged: {error}.") from error


def _install(name: Path, scratch: Path, state_dir: Path) -> None:
    (scratch / name).chmod(0o600)
    (state_dir / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    move_into_place(scratch / name, state_dir / name)


def _replace_settings(db: Database, restored: Database) -> None:
    """The log stays, and knows devices by id. No device may come by another's lines."""
    before, after = Policy(), load_policy(restored)
    with suppress(sqlite3.DatabaseError):  # damage may be the reason for restoring
        before = load_policy(db)
    restored.execute("UPDATE household SET revision = ?", [revision(db) + 1000])
    renew_restore_id(restored)
    query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'devices'"
    last_id = max(each.execute(query).fetchone()[0] for each in (db, restored))
    restored.execute("DELETE FROM sqlite_sequence WHERE name = 'devices'")
    restored.execute("INSERT INTO sqlite_sequence VALUES ('devices', ?)", [last_id])
    restored.conn.backup(db.conn)
    new_ids = {
        old: new
        for old, device in before.devices.items()
        if (new := _id_in(after, device)) != old and (new or old in after.devices)
    }
    if new_ids:
        with suppress(sqlite3.Error):  # the activity log reports what ails its file
            reassign_history(state_dir_of(db), new_ids)


def _id_in(policy: Policy, device: Device) -> int:
    """0 if it is not there. An IP address does not make one device of two MACs."""
    for address in reversed(device.addresses):  # MACs first
        if (other := policy.devices.get(policy.device_ids.get(address, 0))) and (
            canonical_mac(address) or not (device.has_mac and other.has_mac)
        ):
            return other.id
    return 0


def _unseal(backup: bytes, passphrase: str) -> bytes:
    if len(backup) > MAX_BACKUP_BYTES:
        raise UserError(f"That file is over {MAX_BACKUP_BYTES >> 20} MB, and no backup is.")
    if not backup.startswith(HEADER):
        raise UserError("That file is not a backup that this version of Hearthgate can read.")
    sealed_from = len(HEADER) + _SALT_BYTES
    try:
        return _cipher(passphrase, backup[len(HEADER) : sealed_from]).decrypt(
            _NONCE, memoryview(backup)[sealed_from:], HEADER
        )
    except InvalidTag:
        raise UserError("The passphrase is wrong, or the file is damaged.") from None


def _cipher(passphrase: str, salt: bytes) -> ChaCha20Poly1305:
    typed = unicodedata.normalize("NFKC", passphrase).encode()
    return ChaCha20Poly1305(Scrypt(salt, length=32, n=2**15, r=8, p=3).derive(typed))
