"""Both schemas, as migrations. A released migration is never edited; add another."""

from sqlite_utils import Database, Migrations

settings_migrations = Migrations("settings")
activity_migrations = Migrations("activity")


def _run(db: Database, script: str) -> None:
    # `executescript` would commit the migration's transaction.
    for statement in script.split(";"):
        db.execute(statement)


@settings_migrations()
def devices_and_zones(db: Database) -> None:
    _run(
        db,
        """
        CREATE TABLE household (revision INTEGER NOT NULL) STRICT;
        INSERT INTO household VALUES (1);
        CREATE TABLE devices (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE COLLATE NOCASE,
            mode TEXT NOT NULL DEFAULT 'pictures',
            zone TEXT,
            floor TEXT,
            style TEXT,
            review_until REAL NOT NULL DEFAULT 0
        ) STRICT;
        CREATE TABLE addresses (
            address TEXT PRIMARY KEY,
            device_id INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE
        ) STRICT;
        CREATE TABLE zone_states (
            device_id INTEGER PRIMARY KEY REFERENCES devices ON DELETE CASCADE,
            zone TEXT NOT NULL,
            since REAL NOT NULL,
            why TEXT NOT NULL,
            recent TEXT NOT NULL,
            seen_in_zone INTEGER NOT NULL
        ) STRICT;
        CREATE TABLE rules (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            kind TEXT NOT NULL,
            domain TEXT NOT NULL
        ) STRICT
        """,
    )


@activity_migrations()
def activity(db: Database) -> None:
    _run(
        db,
        """
        CREATE TABLE activity (
            id INTEGER PRIMARY KEY,
            time REAL NOT NULL,
            device_id INTEGER NOT NULL,
            kind TEXT NOT NULL,
            host TEXT NOT NULL,
            action TEXT NOT NULL,
            reason TEXT NOT NULL,
            rule TEXT NOT NULL,
            score REAL,
            count INTEGER NOT NULL
        ) STRICT;
        CREATE INDEX breakage ON activity (time) WHERE kind = 'breakage'
        """,
    )
