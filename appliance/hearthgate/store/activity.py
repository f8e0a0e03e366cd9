"""The activity log: batched, capped, and holding hosts but never paths or search terms."""

import asyncio
import logging
import sqlite3
import time
from collections import Counter
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from hearthgate.policy.decisions import Decision
from hearthgate.store.database import exclusive, open_database
from hearthgate.store.schema import activity_migrations

MAX_ROWS = 1_000_000
MAX_PENDING = 100_000

log = logging.getLogger(__name__)


class Kind(StrEnum):
    CONNECTION = "connection"
    REQUEST = "request"
    PICTURE = "picture"
    BREAKAGE = "breakage"


Entry = tuple[int, Kind, str, str, str, str, float | None]


def open_activity(state_dir: Path) -> Database:
    db = open_database(state_dir / "activity.db", activity_migrations)
    db.execute("PRAGMA synchronous = NORMAL")  # a power cut may cost the last lines, not the file
    return db


def recent_activity(state_dir: Path, limit: int, device_id: int | None = None) -> list[dict[str, Any]]:
    """The newest lines, oldest first."""
    with closing(open_activity(state_dir)) as db:
        rows = db.query(
            "SELECT * FROM activity WHERE :device IS NULL OR device_id = :device ORDER BY id DESC LIMIT :n",
            {"device": device_id, "n": limit},
        )
        return list(rows)[::-1]


class ActivityLog:
    """Lines that are alike within one flush become one row with a count, which spares the card."""

    def __init__(self, state_dir: Path, max_rows: int = MAX_ROWS) -> None:
        self._state_dir = state_dir
        self._max_rows = max_rows
        self._db: Database | None = None
        self._pending: Counter[Entry] = Counter()

    def record(
        self, device_id: int, kind: Kind, host: str, decision: Decision, score: float | None = None
    ) -> None:
        if len(self._pending) < MAX_PENDING:
            self._pending[device_id, kind, host, decision.action, decision.reason, decision.rule, score] += 1

    async def flush(self) -> None:
        batch, self._pending = self._pending, Counter()
        if batch:
            try:
                await asyncio.to_thread(self._write, batch)
            except (sqlite3.Error, OSError) as error:
                log.warning("The activity log could not be written; filtering carries on: %s", error)

    def _write(self, batch: Counter[Entry]) -> None:
        self._db = db = self._db or open_activity(self._state_dir)
        now = time.time()
        with exclusive(db):
            db.conn.executemany(
                "INSERT INTO activity VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((now, *entry, count) for entry, count in batch.items()),
            )
            db.execute(
                "DELETE FROM activity WHERE id <= (SELECT max(id) FROM activity) - ?", [self._max_rows]
            )
