"""The set-up code, the password, sessions and API tokens. Only the code is stored as it is."""

import hashlib
import hmac
import re
import secrets
import time
import unicodedata
from contextlib import suppress

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.domains import checked_name
from hearthgate.store.database import write_transaction

MIN_PASSWORD_LENGTH = 10
SESSION_SECONDS = 12 * 3600
MIN_CODE_LENGTH = 8
_CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # none that look alike

# OWASP's smallest Argon2id setting, which a 1 GB Pi can spare.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)


def is_claimed(db: Database) -> bool:
    return _secret(db, "password") is not None


def setup_code(db: Database) -> str | None:
    """The code that claims the box, made on first use. None once the box is claimed."""
    with write_transaction(db):
        if not is_claimed(db) and not _secret(db, "setup-code"):
            letters = "".join(secrets.choice(_CODE_LETTERS) for _ in range(MIN_CODE_LENGTH))
            choose_setup_code(db, f"{letters[:4]}-{letters[4:]}")
        return _secret(db, "setup-code")


def choose_setup_code(db: Database, code: str) -> None:
    if len(_plain_code(code)) < MIN_CODE_LENGTH:
        raise UserError(f"A set-up code needs at least {MIN_CODE_LENGTH} letters or digits.")
    db.execute("REPLACE INTO secrets VALUES ('setup-code', ?)", [code])


def is_setup_code(db: Database, attempt: str) -> bool:
    code = setup_code(db)
    return code is not None and hmac.compare_digest(_plain_code(code), _plain_code(attempt))


def set_password(db: Database, password: str) -> None:
    """Ends every session, and spends the set-up code."""
    if len(password) < MIN_PASSWORD_LENGTH:
        raise UserError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters. Three words work well.")
    hashed = _hasher.hash(unicodedata.normalize("NFKC", password))
    with write_transaction(db):
        db.execute("REPLACE INTO secrets VALUES ('password', ?)", [hashed])
        db.execute("DELETE FROM secrets WHERE name = 'setup-code'")
        db.execute("DELETE FROM sessions")


def is_password(db: Database, attempt: str) -> bool:
    if hashed := _secret(db, "password"):
        with suppress(VerificationError):
            return _hasher.verify(hashed, unicodedata.normalize("NFKC", attempt))
    return False


def start_session(db: Database) -> str:
    token, now = secrets.token_urlsafe(), time.time()
    with write_transaction(db):
        db.execute("DELETE FROM sessions WHERE expires < ?", [now])
        db.execute("INSERT INTO sessions VALUES (?, ?)", [_digest(token), now + SESSION_SECONDS])
    return token


def is_session(db: Database, token: str) -> bool:
    query = "SELECT 1 FROM sessions WHERE digest = ? AND expires - ? BETWEEN 0 AND ?"
    return bool(db.execute(query, [_digest(token), time.time(), SESSION_SECONDS + 60]).fetchone())


def end_session(db: Database, token: str) -> None:
    db.execute("DELETE FROM sessions WHERE digest = ?", [_digest(token)])


def create_token(db: Database, name: str) -> str:
    """Replaces any token of the same name."""
    token = secrets.token_urlsafe()
    db.execute("REPLACE INTO tokens VALUES (?, ?, ?)", [checked_name(name), _digest(token), time.time()])
    return token


def revoke_token(db: Database, name: str) -> None:
    if not db.execute("DELETE FROM tokens WHERE name = ?", [name]).rowcount:
        raise UserError(f"There is no token {name!r}.")


def all_tokens(db: Database) -> list[tuple[str, float]]:
    return db.execute("SELECT name, created FROM tokens ORDER BY name").fetchall()


def is_token(db: Database, token: str) -> bool:
    return bool(db.execute("SELECT 1 FROM tokens WHERE digest = ?", [_digest(token)]).fetchone())


def _secret(db: Database, name: str) -> str | None:
    row = db.execute("SELECT value FROM secrets WHERE name = ?", [name]).fetchone()
    return str(row[0]) if row else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _plain_code(code: str) -> bytes:
    return re.sub(r"\W", "", code).upper().encode()
