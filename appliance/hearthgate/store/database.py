"""Opening the two databases, and the transactions in which they are written."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlite_utils import Database as Database  # other packages import it from here; `store` says why
from sqlite_utils import Migrations

from hearthgate.errors import UserError
from hearthgate.store.schema import activity_migrations, settings_migrations
from hearthgate_models.files import descriptor_of

BUSY_SECONDS = 10
DAMAGED_LOG = "activity.damaged"
"""An empty file, whose date says when a damaged log was last discarded."""


def open_database(path: Path, migrations: Migrations) -> Database:
    """Open a database, creating or migrating it if need be. Only its owner can read a file made here."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The file is made first, since SQLite gives its journals the file's mode. An existing file is left
    # alone, since closing any descriptor of it drops the POSIX locks of this process's other connections.
    if not path.exists():
        path.touch(mode=0o600)
    connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    db = Database(connection, execute_plugins=False)
    try:
        db.execute("PRAGMA foreign_keys = ON")
        _check_version(db, migrations)
        if migrations.pending(db) or db.journal_mode != "wal":
            _migrate(db, migrations, path.parent)
    except sqlite3.Error:
        db.close()
        raise
    return db


def _check_version(db: Database, migrations: Migrations) -> None:
    with closing(Database(memory=True, execute_plugins=False)) as empty:
        known = migrations.pending(empty)
    if len(migrations.applied(db)) > len(known):
        raise sqlite3.NotSupportedError("it was made by a later version of Hearthgate")


def _migrate(db: Database, migrations: Migrations, folder: Path) -> None:
    # Services that start together take turns, because the switch to WAL does not wait for a busy database.
    with descriptor_of(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        with write_transaction(db):
            migrations.apply(db)
        db.enable_wal()


def open_settings(state_dir: Path) -> Database:
    """Open settings.db, or raise `UserError`."""
    path = state_dir / "settings.db"
    try:
        return open_database(path, settings_migrations)
    except (sqlite3.Error, OSError) as error:
        raise UserError(f"Cannot open the settings in {path}: {error}") from error


def open_activity(state_dir: Path) -> Database:
    """Open activity.db, or raise `sqlite3.Error` or `OSError`."""
    db = open_database(state_dir / "activity.db", activity_migrations)
    db.execute("PRAGMA synchronous = NORMAL")  # a power cut may cost the last lines, not the file
    return db


def discard_activity(state_dir: Path) -> None:
    """Delete activity.db. A service that has the file open notices at its next flush, and starts another."""
    for suffix in ("-wal", "-shm", ""):
        (state_dir / f"activity.db{suffix}").unlink(missing_ok=True)


def check_integrity(db: Database) -> None:
    """Raise `sqlite3.DatabaseError` if the file is damaged."""
    (result,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise sqlite3.DatabaseError(result)


@contextmanager
def write_transaction(db: Database) -> Iterator[None]:
    """Run a block in one transaction. Inside another transaction, the block commits or fails with that one.

    The write lock is taken at the start, since SQLite does not let a transaction that has read wait for it.
    """
    if db.conn.in_transaction:
        yield
        return
    db.execute("BEGIN IMMEDIATE")
    with db.conn:
        yield


@contextmanager
def settings_change(db: Database) -> Iterator[None]:
    """Run a block in a write transaction that raises the revision, so that services reload the policy."""
    with write_transaction(db):
        yield
        db.execute("UPDATE household SET revision = revision + 1")


def revision(db: Database) -> int:
    return int(db.execute("SELECT revision FROM household").fetchone()[0])


def state_dir_of(db: Database) -> Path:
    """Return the state folder, which is the one that holds this database's file."""
    return Path(db.execute("SELECT file FROM pragma_database_list").fetchone()[0]).parent
