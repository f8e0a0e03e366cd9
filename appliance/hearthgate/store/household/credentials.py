"""The set-up code, the password, sessions and API tokens.

The first parent *claims* the box by giving its set-up code and choosing a password. The code is stored in
the clear, since the box must be able to show it. Everything else is stored as a hash.

A browser or a device that has signed in is *familiar* until the password changes. That lets nobody in, but
spares it the wait that a stranger's guessing causes.
"""

import hashlib
import hmac
import re
import secrets
import time
import unicodedata
from contextlib import suppress
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.domains import checked_name
from hearthgate.policy.grants import CLOCK_SLACK_SECONDS
from hearthgate.store.database import write_transaction

MIN_PASSWORD_LENGTH = 10
SESSION_SECONDS = 12 * 3600
MIN_CODE_LENGTH = 8
# This many browsers are kept familiar, and as many devices.
MAX_FAMILIAR = 20
# Letters and digits that look alike are left out.
_CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"

# This is OWASP's minimum for Argon2id, whose 19 MiB a 1 GB Pi can spare.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)


def is_claimed(db: Database) -> bool:
    return _secret(db, "password") is not None


def setup_code(db: Database) -> str | None:
    """Return the code that claims the box, making it on first use. Return None once the box is claimed."""
    with write_transaction(db):
        if not is_claimed(db) and not _secret(db, "setup-code"):
            letters = "".join(secrets.choice(_CODE_LETTERS) for _ in range(MIN_CODE_LENGTH))
            choose_setup_code(db, f"{letters[:4]}-{letters[4:]}")
        return _secret(db, "setup-code")


def choose_setup_code(db: Database, code: str) -> None:
    if len(_plain_code(code)) < MIN_CODE_LENGTH:
        raise UserError(f"A set-up code needs at least {MIN_CODE_LENGTH} letters or digits.")
    with write_transaction(db):
        db.execute("REPLACE INTO secrets VALUES ('setup-code', ?)", [code])


def is_setup_code(db: Database, attempt: str) -> bool:
    code = setup_code(db)
    return code is not None and hmac.compare_digest(_plain_code(code), _plain_code(attempt))


def start_claim(db: Database) -> str:
    """Return a token for a browser that has given the set-up code. It replaces any earlier one."""
    token = secrets.token_urlsafe()
    with write_transaction(db):
        db.execute("REPLACE INTO secrets VALUES ('claimant', ?)", [_digest(token)])
    return token


def is_claimant(db: Database, token: str) -> bool:
    """Whether a token is from `start_claim`, and the box has still not been claimed."""
    return not is_claimed(db) and _secret(db, "claimant") == _digest(token)


def set_password(db: Database, password: str) -> None:
    """Set the password, end every session, make nobody familiar, and delete the set-up code."""
    if len(password) < MIN_PASSWORD_LENGTH:
        raise UserError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters. Three words work well.")
    hashed = _hasher.hash(unicodedata.normalize("NFKC", password))
    with write_transaction(db):
        db.execute("REPLACE INTO secrets VALUES ('password', ?)", [hashed])
        db.execute("DELETE FROM secrets WHERE name IN ('setup-code', 'claimant') OR name LIKE 'familiar-%'")
        db.execute("DELETE FROM sessions")


def is_password(db: Database, attempt: str) -> bool:
    if hashed := _secret(db, "password"):
        with suppress(VerificationError):
            return _hasher.verify(hashed, unicodedata.normalize("NFKC", attempt))
    return False


def start_session(db: Database) -> str:
    """Return the token of a new session, and drop the sessions that have expired."""
    token = secrets.token_urlsafe()
    now = time.time()
    with write_transaction(db):
        db.execute("DELETE FROM sessions WHERE expires < ?", [now])
        db.execute("INSERT INTO sessions VALUES (?, ?)", [_digest(token), now + SESSION_SECONDS])
    return token


def is_session(db: Database, token: str) -> bool:
    """Whether a session is live. One that ends too far ahead is not, since a wrong clock dated it."""
    longest = SESSION_SECONDS + CLOCK_SLACK_SECONDS
    query = "SELECT 1 FROM sessions WHERE digest = ? AND expires - ? BETWEEN 0 AND ?"
    return bool(db.execute(query, [_digest(token), time.time(), longest]).fetchone())


def end_session(db: Database, token: str) -> None:
    with write_transaction(db):
        db.execute("DELETE FROM sessions WHERE digest = ?", [_digest(token)])


def make_familiar(db: Database, kind: Literal["browser", "device"], name: str) -> None:
    with write_transaction(db):
        db.execute("REPLACE INTO secrets VALUES (?, ?)", [f"familiar-{kind}-{_digest(name)}", kind])
        db.execute(
            """DELETE FROM secrets WHERE rowid IN
            (SELECT rowid FROM secrets WHERE name LIKE ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
            [f"familiar-{kind}-%", MAX_FAMILIAR],
        )


def is_familiar(db: Database, kind: Literal["browser", "device"], name: str) -> bool:
    return _secret(db, f"familiar-{kind}-{_digest(name)}") is not None


def create_token(db: Database, name: str) -> str:
    """Return a new API token. Raises `UserError` if the name is taken, since that token may be in use."""
    name = checked_name(name)
    token = secrets.token_urlsafe()
    with write_transaction(db):
        if db.execute("SELECT 1 FROM tokens WHERE name = ?", [name]).fetchone():
            raise UserError(
                f"There is a token called {name!r} already. Revoke it first, or choose another name."
            )
        db.execute("INSERT INTO tokens VALUES (?, ?, ?)", [name, _digest(token), time.time()])
    return token


def revoke_token(db: Database, name: str) -> None:
    with write_transaction(db):
        if not db.execute("DELETE FROM tokens WHERE name = ?", [name]).rowcount:
            raise UserError(f"There is no token {name!r}.")


def all_tokens(db: Database) -> list[tuple[str, float]]:
    """Return each API token's name, and when it was made."""
    return db.execute("SELECT name, created FROM tokens ORDER BY name").fetchall()


def is_token(db: Database, token: str) -> bool:
    return bool(db.execute("SELECT 1 FROM tokens WHERE digest = ?", [_digest(token)]).fetchone())


def _secret(db: Database, name: str) -> str | None:
    row = db.execute("SELECT value FROM secrets WHERE name = ?", [name]).fetchone()
    return str(row[0]) if row else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _plain_code(code: str) -> bytes:
    """Drop the case, spaces and punctuation, which a person may type differently."""
    return re.sub(r"\W", "", code).upper().encode()
