"""Opening the databases, and the one way to change the settings."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlite_utils import Database as Database  # for use outside the store; see the package's note
from sqlite_utils import Migrations

from hearthgate.errors import UserError
from hearthgate.store.schema import activity_migrations, settings_migrations
from hearthgate_models.files import descriptor_of

BUSY_SECONDS = 10
DAMAGED_LOG = "activity.damaged"
"""An empty file, whose date says when a damaged log was last discarded."""


def open_database(path: Path, migrations: Migrations) -> Database:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # SQLite gives its journal files the mode of the database. Opening an existing file here would
    # drop the locks of this process's other connections.
    if not path.exists():
        path.touch(mode=0o600)
    connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    db = Database(connection, execute_plugins=False)
    try:
        db.execute("PRAGMA foreign_keys = ON")
        with closing(Database(memory=True, execute_plugins=False)) as empty:
            if len(migrations.applied(db)) > len(migrations.pending(empty)):
                raise sqlite3.NotSupportedError("it was made by a later version of Hearthgate")
        if migrations.pending(db) or db.journal_mode != "wal":
            # The switch to WAL does not wait for a busy database, so services that start together take turns.
            with descriptor_of(path.parent) as folder:
                fcntl.flock(folder, fcntl.LOCK_EX)
                with write_transaction(db):
                    migrations.apply(db)
                db.enable_wal()
    except sqlite3.Error:
        db.close()
        raise
    return db


def open_settings(state_dir: Path) -> Database:
    path = state_dir / "settings.db"
    try:
        return open_database(path, settings_migrations)
    except (sqlite3.Error, OSError) as error:
        raise UserError(f"Cannot open the settings in {path}: {error}") from error


def open_activity(state_dir: Path) -> Database:
    db = open_database(state_dir / "activity.db", activity_migrations)
    db.execute("PRAGMA synchronous = NORMAL")  # a power cut may cost the last lines, not the file
    return db


def discard_activity(state_dir: Path) -> None:
    """Services that have it open notice, and start another."""
    for suffix in ("-wal", "-shm", ""):
        (state_dir / f"activity.db{suffix}").unlink(missing_ok=True)


def check_integrity(db: Database) -> None:
    if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(verdict)


@contextmanager
def write_transaction(db: Database) -> Iterator[None]:
    """A transaction that takes the write lock first. One that reads first cannot wait for the lock."""
    if db.conn.in_transaction:  # part of a larger change, which stands or falls as a whole
        yield
        return
    db.execute("BEGIN IMMEDIATE")
    with db.conn:
        yield


@contextmanager
def change(db: Database) -> Iterator[None]:
    """A change to the settings, which running services will pick up."""
    with write_transaction(db):
        yield
        db.execute("UPDATE household SET revision = revision + 1")


def revision(db: Database) -> int:
    return int(db.execute("SELECT revision FROM household").fetchone()[0])


def state_dir_of(db: Database) -> Path:
    return Path(db.execute("SELECT file FROM pragma_database_list").fetchone()[0]).parent
