"""The activity log: batched, capped, and holding hosts but never paths or search terms."""

import asyncio
import json
import logging
import sqlite3
import time
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from hearthgate.policy.decisions import Action, Decision
from hearthgate.store.database import exclusive, open_database
from hearthgate.store.schema import activity_migrations

MAX_ROWS = 1_000_000

log = logging.getLogger(__name__)


class Kind(StrEnum):
    NAME = "name"
    CONNECTION = "connection"
    REQUEST = "request"
    PICTURE = "picture"
    BREAKAGE = "breakage"


_Batch = dict[tuple[int, Kind, Decision, float | None], dict[str, int]]
"""For each device, kind, decision and score: how often each host came up."""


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
        self._pending: _Batch = {}

    def record(
        self, device_id: int, kind: Kind, host: str, decision: Decision, score: float | None = None
    ) -> None:
        hosts = self._pending.get((device_id, kind, decision, score))
        if hosts is None:
            hosts = self._pending[device_id, kind, decision, score] = {}
        hosts[host] = hosts.get(host, 0) + 1

    async def flush(self) -> None:
        batch, self._pending = self._pending, {}
        if batch:
            try:
                await asyncio.to_thread(self._write, batch)
            except (sqlite3.Error, OSError) as error:
                log.warning("The activity log could not be written; filtering carries on: %s", error)

    def _write(self, batch: _Batch) -> None:
        self._db = db = self._db or open_activity(self._state_dir)
        now = time.time()
        with exclusive(db):
            db.conn.executemany(
                # One statement for many hosts: one a row would fight the event loop for the interpreter lock.
                "INSERT INTO activity SELECT NULL, ?, ?, ?, key, ?, ?, ?, ?, value FROM json_each(?)",
                (
                    (now, device_id, kind, *_columns(kind, decision), score, json.dumps(hosts))
                    for (device_id, kind, decision, score), hosts in batch.items()
                ),
            )
            db.execute(
                "DELETE FROM activity WHERE id <= (SELECT max(id) FROM activity) - ?", [self._max_rows]
            )


def _columns(kind: Kind, decision: Decision) -> tuple[str, str, str]:
    if kind is Kind.NAME and decision.action in (Action.INTERCEPT, Action.TUNNEL):
        return Action.PASS, "allowed", decision.rule  # how the connection will be treated is not DNS's affair
    return decision.action, decision.reason.encode(errors="replace").decode(), decision.rule
