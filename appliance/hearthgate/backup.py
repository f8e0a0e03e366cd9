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
from contextlib import closing
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from hearthgate.authority import Authority
from hearthgate.errors import UserError
from hearthgate.files import write_whole
from hearthgate.store.credentials import MIN_PASSWORD_LENGTH
from hearthgate.store.database import Database, open_settings, revision, state_dir_of
from hearthgate.store.settings import store_setting
from hearthgate.store.snapshot import load_policy
from hearthgate.store.subscriptions import all_subscriptions
from hearthgate_models.library import CHOICE_FILE

HEADER = b"Hearthgate backup 1\n"
MAX_BACKUP_BYTES = 128 * 2**20
_SALT_BYTES = 16
_NONCE = bytes(12)  # each file has a key of its own


def make_backup(db: Database, passphrase: str) -> bytes:
    if len(passphrase) < MIN_PASSWORD_LENGTH:
        raise UserError(f"A passphrase needs at least {MIN_PASSWORD_LENGTH} characters.")
    state_dir, packed = state_dir_of(db), io.BytesIO()
    Authority(state_dir)
    with (
        closing(Database(memory=True, execute_plugins=False)) as copy,
        zipfile.ZipFile(packed, "w") as archive,
    ):
        db.conn.backup(copy.conn)  # one moment's state, whatever is being written
        copy.execute("DELETE FROM sessions")
        archive.writestr("settings.db", copy.conn.serialize(), zipfile.ZIP_DEFLATED)
        for path in _other_files(db, state_dir):
            archive.write(path, path.relative_to(state_dir))
    salt = secrets.token_bytes(_SALT_BYTES)
    return HEADER + salt + _cipher(passphrase, salt).encrypt(_NONCE, packed.getvalue(), HEADER)


def restore_backup(db: Database, backup: bytes, passphrase: str) -> None:
    """Everything is tried in a scratch folder first, so a bad file changes nothing."""
    state_dir = state_dir_of(db)
    with tempfile.TemporaryDirectory(dir=state_dir) as folder:
        scratch = Path(folder)
        try:
            with zipfile.ZipFile(io.BytesIO(_unseal(backup, passphrase))) as archive:
                if not {"settings.db", "ca.pem"} <= set(archive.namelist()):
                    raise ValueError("a part is missing")
                archive.extractall(scratch)
            Authority(scratch)
            with closing(open_settings(scratch)) as restored:
                load_policy(restored)
                restored.execute("UPDATE household SET revision = ?", [revision(db) + 1000])
                store_setting(restored, "restored", secrets.token_hex(4))
                files = _other_files(restored, scratch)
                if not (scratch / CHOICE_FILE).exists():
                    (state_dir / CHOICE_FILE).unlink(missing_ok=True)
                for path in files:
                    write_whole(state_dir / path.relative_to(scratch), path.read_bytes())
                restored.conn.backup(db.conn)
        except (zipfile.BadZipFile, sqlite3.DatabaseError, ValueError) as error:
            raise UserError(f"The backup is damaged: {error}.") from error


def _other_files(db: Database, state_dir: Path) -> list[Path]:
    """In an order in which they can be put back while the box runs."""
    files = [
        state_dir / "lists" / name
        for name in {each.loaded.file for each in all_subscriptions(db) if each.loaded}
    ]
    if (choice := state_dir / CHOICE_FILE).exists():
        files += [*choice.with_name(choice.read_text().strip()).iterdir(), choice]
    return [*files, state_dir / "ca.pem"]


def _unseal(backup: bytes, passphrase: str) -> bytes:
    if not backup.startswith(HEADER):
        raise UserError("That file is not a backup that this version of Hearthgate can read.")
    sealed_from = len(HEADER) + _SALT_BYTES
    try:
        return _cipher(passphrase, backup[len(HEADER) : sealed_from]).decrypt(
            _NONCE, backup[sealed_from:], HEADER
        )
    except InvalidTag:
        raise UserError("The passphrase is wrong, or the file is damaged.") from None


def _cipher(passphrase: str, salt: bytes) -> ChaCha20Poly1305:
    typed = unicodedata.normalize("NFKC", passphrase).encode()
    return ChaCha20Poly1305(Scrypt(salt, length=32, n=2**15, r=8, p=3).derive(typed))
