"""Writing the activity log: batched, capped, and holding hosts but never paths or search terms."""

import asyncio
import json
import logging
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path

from sqlite_utils import Database

from hearthgate.policy.decisions import Action, Decision
from hearthgate.store.database import DAMAGED_LOG, discard_activity, open_activity, write_transaction

MAX_ROWS = 1_000_000
PRUNE_SECONDS = 600

log = logging.getLogger(__name__)


class Kind(StrEnum):
    NAME = "name"
    CONNECTION = "connection"
    REQUEST = "request"
    PICTURE = "picture"
    VIDEO = "video"
    BREAKAGE = "breakage"


_Batch = dict[tuple[int, Kind, Decision, float | None], dict[str, int]]
"""For each device, kind, decision and score: how often each host came up."""


class ActivityLog:
    """Lines that are alike within one flush become one row with a count, which spares the card."""

    def __init__(
        self, state_dir: Path, retention_days: Callable[[], float], max_rows: int = MAX_ROWS
    ) -> None:
        self._state_dir, self._retention_days, self._max_rows = state_dir, retention_days, max_rows
        self._db: Database | None = None
        self._inode = 0
        self._writing = threading.Lock()
        self._pending: _Batch = {}
        self._unwritten: _Batch = {}
        self._pruned: tuple[float, float] | None = None
        self.intercepted: set[int] = set()
        """Devices that have accepted the box's certificate since the last flush."""
        self.problem: str | None = None
        self.counts: Counter[tuple[str, str]] = Counter()
        """Since this process started, by kind and action."""

    def record(
        self, device_id: int, kind: Kind, host: str, decision: Decision, score: float | None = None
    ) -> None:
        hosts = self._pending.get((device_id, kind, decision, score))
        if hosts is None:
            hosts = self._pending[device_id, kind, decision, score] = {}
        hosts[host] = hosts.get(host, 0) + 1

    async def flush(self) -> None:
        batch, intercepted, self._pending, self.intercepted = self._pending, self.intercepted, {}, set()
        for (_, kind, decision, _), hosts in batch.items():
            self.counts[kind, _columns(kind, decision)[0]] += sum(hosts.values())
        prune = (time.time() // PRUNE_SECONDS, self._retention_days())
        batch = batch or self._unwritten  # so that a quiet box learns when the trouble is over
        if not batch and prune == self._pruned:
            return
        try:
            await asyncio.to_thread(self._write, batch, intercepted, prune != self._pruned)
        except (sqlite3.Error, OSError) as error:
            if not self.problem:
                log.warning("The activity log could not be written; filtering carries on: %s", error)
            self.problem, self._unwritten = str(error), batch
        else:
            self.problem, self._unwritten, self._pruned = None, {}, prune

    def _write(self, batch: _Batch, intercepted: set[int], prune: bool) -> None:
        now, kept_seconds = time.time(), self._retention_days() * 86400
        with self._writing:
            try:
                db = self._open()
                with write_transaction(db):
                    _add_totals(db, batch, intercepted, now)
                    if kept_seconds:
                        _add_rows(db, batch, now)
                    db.execute(
                        "DELETE FROM activity WHERE id <= (SELECT max(id) FROM activity) - ?",
                        [self._max_rows],
                    )
                    if prune:
                        _prune(db, now, kept_seconds)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in (
                    sqlite3.SQLITE_CORRUPT,
                    sqlite3.SQLITE_NOTADB,
                ):
                    self._close()
                    discard_activity(self._state_dir)
                    (self._state_dir / DAMAGED_LOG).touch()
                raise

    def _open(self) -> Database:
        """Another service may have discarded the file that this one has open."""
        path = self._state_dir / "activity.db"
        if not (self._db and path.exists() and path.stat().st_ino == self._inode):
            self._close()  # first, since it holds the space that the new one needs
            self._db = open_activity(self._state_dir)
            self._inode = path.stat().st_ino
        return self._db

    def _close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None


def _add_rows(db: Database, batch: _Batch, now: float) -> None:
    db.conn.executemany(
        # One statement for many hosts: one a row would fight the event loop for the interpreter lock.
        "INSERT INTO activity SELECT NULL, ?, ?, ?, key, ?, ?, ?, ?, value FROM json_each(?)",
        (
            (now, device_id, kind, *_columns(kind, decision), score, json.dumps(hosts))
            for (device_id, kind, decision, score), hosts in batch.items()
        ),
    )


def _add_totals(db: Database, batch: _Batch, intercepted: set[int], now: float) -> None:
    seen, blocked = Counter[Kind](), Counter[Kind]()
    for (_, kind, decision, _), hosts in batch.items():
        seen[kind] += (count := sum(hosts.values()))
        blocked[kind] += count * (decision.action in (Action.REFUSE, Action.REPLACE))
    db.conn.executemany(
        """INSERT INTO totals VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET seen = seen + ?3, blocked = blocked + ?4""",
        ((int(now // 3600 * 3600), kind, count, blocked[kind]) for kind, count in seen.items()),
    )
    db.conn.executemany(
        """INSERT INTO seen VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET time = ?2, intercepted = coalesce(?3, intercepted)""",
        (
            (each, now, now if each in intercepted else None)
            for each in {key[0] for key in batch} | intercepted
        ),
    )


def _prune(db: Database, now: float, kept_seconds: float) -> None:
    # Rows are in order of time, so this reads only as far as the first one to keep.
    first_kept = db.execute(
        "SELECT id FROM activity WHERE time >= ? LIMIT 1", [now - kept_seconds]
    ).fetchone()
    db.execute("DELETE FROM activity WHERE id < ?", first_kept or [2**62])
    db.execute("DELETE FROM totals WHERE hour < ?", [now - 8 * 86400])


def _columns(kind: Kind, decision: Decision) -> tuple[str, str, str]:
    if kind is Kind.NAME and decision.action in (Action.INTERCEPT, Action.TUNNEL):
        return (
            Action.PASS,
            "allowed",
            decision.label,
        )  # how the connection will be treated is not DNS's affair
    return decision.action, decision.reason.encode(errors="replace").decode(), decision.label
