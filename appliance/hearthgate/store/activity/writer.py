"""Writing the activity log: batched, capped, and holding hosts but never paths or search terms."""

import asyncio
import json
import logging
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

import dns.rdatatype
from sqlite_utils import Database

from hearthgate.policy.decisions import Action, Decision
from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.policy.people import SELF_CHECK_ID
from hearthgate.policy.spared_sites import is_helpline
from hearthgate.store.activity.kinds import ActivityKind as ActivityKind
from hearthgate.store.activity.lookups import Lines, LookupCounter
from hearthgate.store.connection import is_damage
from hearthgate.store.database import DAMAGED_LOG, discard_activity, open_activity, write_transaction
from hearthgate.store.device_history import merged_ids
from hearthgate.store.lookup_totals import hour_of, prune_lookup_totals

MAX_ROWS = 1_000_000
PRUNE_SECONDS = 600
TOTALS_KEPT_SECONDS = 8 * 86400

_DAY_SECONDS = 86400
_ADD = """INSERT INTO activity (time, device_id, kind, action, reason, rule, score, type, upstream,
    host, count, answer, ms) SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?,"""
_ADD_ALIKE = f"{_ADD} key, value, ?, ? FROM json_each(?)"
_ADD_RELAYED = f"""{_ADD} json_extract(value, '$[0]'), json_extract(value, '$[1]'),
    json_extract(value, '$[2]'), json_extract(value, '$[3]') FROM json_each(?)"""

log = logging.getLogger(__name__)


Batch = dict[tuple[int, ActivityKind, Decision, float | None], dict[str, int]]
"""For each device id, kind, decision and score: how often each host came up."""


class ActivityLog:
    """Counts decisions in memory, and writes them out at each flush.

    Decisions that are alike within one flush become one line with a count, which spares the SD card.
    A failure to write never reaches the caller: it shows in `problem`, and lines may be lost meanwhile.
    """

    def __init__(
        self, state_dir: Path, retention_days: Callable[[], float], max_rows: int = MAX_ROWS
    ) -> None:
        self._state_dir = state_dir
        self._retention_days = retention_days
        self._max_rows = max_rows
        self._db: Database | None = None
        self._inode = 0
        self._flushing = asyncio.Lock()
        self._writing = threading.Lock()  # The thread of a flush that was cancelled writes on.
        self._pending: Batch = {}
        self._unwritten: list[Lines] = []
        self.lookups = LookupCounter()
        """DNS records here, since its lines have more to say."""
        self._pruned_for: tuple[float, float] | None = None
        self.intercepted: set[int] = set()
        """The ids of the devices that have accepted the box's certificate since the last flush."""
        self.listeners: list[Callable[[Batch], None]] = []
        """Each is given every batch once, as it is flushed."""
        self.is_logged: Callable[[int], bool] = lambda _: True
        """Whether a device's lines are kept. If not, they count only in the totals."""
        self.problem: str | None = None
        """Why the last write failed, if it did."""
        self.counts: Counter[tuple[str, str]] = Counter()
        """How many decisions have been flushed since this process started, by kind and action."""

    def record_failure(self, device_id: int, host: str, failure: InterceptionFailure) -> None:
        self.record(device_id, ActivityKind.INTERCEPTION_FAILURE, host, failure.decision)

    def record(
        self, device_id: int, kind: ActivityKind, host: str, decision: Decision, score: float | None = None
    ) -> None:
        """Count one decision. This runs for every request, so it touches only memory."""
        hosts = self._pending.get((device_id, kind, decision, score))
        if hosts is None:
            hosts = {}
            self._pending[device_id, kind, decision, score] = hosts
        hosts[host] = hosts.get(host, 0) + 1

    async def flush(self) -> None:
        """Write what has been recorded, and drop the lines that are past their retention if that is due."""
        async with self._flushing:
            await self._flush()

    async def forget(self) -> None:
        """Leave nothing recorded so far to be written later, not even the lines of a write that failed."""
        async with self._flushing:
            await self._flush()
            self._unwritten = []

    async def _flush(self) -> None:
        recorded = self.lookups.take()
        for (device_id, kind, decision, score), hosts in self._pending.items():
            recorded.append(Lines(device_id, kind, decision, hosts, score))
        # The box's checks of itself are left out here, so that `record` pays nothing for them.
        recorded = [lines for lines in recorded if lines.device_id != SELF_CHECK_ID]
        batch = _as_batch(recorded)
        intercepted = self.intercepted - {SELF_CHECK_ID}
        self._pending = {}
        self.intercepted = set()
        for (_, kind, decision, _), hosts in batch.items():
            action, _, _ = _decision_columns(kind, decision)
            self.counts[kind, action] += sum(hosts.values())
        for listener in self.listeners:
            listener(batch)
        if not recorded:
            # What failed is tried again, so that even a quiet box learns when the trouble is over.
            recorded = self._unwritten
        # Pruning is due once in each period, and at once when the retention changes.
        period_and_retention = (time.time() // PRUNE_SECONDS, self._retention_days())
        prune = period_and_retention != self._pruned_for
        if not (recorded or intercepted or prune):
            return
        try:
            await asyncio.to_thread(self._write, recorded, intercepted, prune)
        except (sqlite3.Error, OSError) as error:
            if not self.problem:
                log.warning("The activity log could not be written; filtering carries on: %s", error)
            self.problem = str(error)
            self._unwritten = recorded
        else:
            self.problem = None
            self._unwritten = []
            self._pruned_for = period_and_retention

    def _write(self, recorded: list[Lines], intercepted: set[int], prune: bool) -> None:
        """Write a batch in one transaction. A damaged file is discarded, so that the next write succeeds."""
        now = time.time()
        kept_seconds = self._retention_days() * _DAY_SECONDS
        with self._writing:
            try:
                db = self._open()
                with write_transaction(db):
                    # A device may have been merged into another since its lines were recorded.
                    new_ids = merged_ids(db)
                    _add_totals(db, recorded, now)
                    _note_seen(db, recorded, intercepted, new_ids, now)
                    if kept_seconds:
                        _add_lines(db, self._logged(recorded, new_ids), new_ids, now)
                    _keep_newest(db, self._max_rows)
                    if prune:
                        _prune(db, now, kept_seconds)
            except sqlite3.DatabaseError as error:
                if is_damage(error):
                    self._close()
                    discard_activity(self._state_dir)
                    (self._state_dir / DAMAGED_LOG).touch()
                raise

    def _logged(self, recorded: list[Lines], new_ids: dict[int, int]) -> list[Lines]:
        return [lines for lines in recorded if self.is_logged(new_ids.get(lines.device_id, lines.device_id))]

    def _open(self) -> Database:
        """Return the connection, opening another if some other process has discarded its file."""
        path = self._state_dir / "activity.db"
        if not (self._db and path.exists() and path.stat().st_ino == self._inode):
            # The old file is closed first, since on a full disk it holds the space that the new one needs.
            self._close()
            self._db = open_activity(self._state_dir)
            self._inode = path.stat().st_ino
        return self._db

    def _close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None


def _as_batch(recorded: list[Lines]) -> Batch:
    batch: Batch = {}
    for device_id, kind, decision, hosts, score, *_ in recorded:
        if merged := batch.get((device_id, kind, decision, score)):
            for host, count in hosts.items():
                merged[host] = merged.get(host, 0) + count
        else:
            batch[device_id, kind, decision, score] = dict(hosts)
    return batch


def _add_lines(db: Database, recorded: list[Lines], new_ids: dict[int, int], now: float) -> None:
    # One statement inserts many hosts. A statement for each would fight the event loop for the GIL.
    for lines in recorded:
        query_type = None if lines.type is None else dns.rdatatype.RdataType.to_text(lines.type)
        shared = [
            now,
            new_ids.get(lines.device_id, lines.device_id),
            lines.kind,
            *_decision_columns(lines.kind, lines.decision),
            lines.score,
            query_type,
            lines.upstream,
        ]
        hosts = _to_log(lines.decision, lines.hosts)
        if lines.answers:
            answers = [line for line in lines.answers if line[0] in hosts]
            db.execute(_ADD_RELAYED, [*shared, json.dumps(answers)])
        else:
            milliseconds = None if lines.type is None else 0
            db.execute(_ADD_ALIKE, [*shared, lines.answer, milliseconds, json.dumps(hosts)])


def _to_log(decision: Decision, hosts: Mapping[str, int]) -> Mapping[str, int]:
    """Leave helplines out, since even a line with no name would stand out.

    A refusal stays, so that a parent can see that help was out of reach, and open it.
    """
    if decision.action is Action.REFUSE:
        return hosts
    return {host: count for host, count in hosts.items() if not is_helpline(host)}


def _add_totals(db: Database, recorded: list[Lines], now: float) -> None:
    seen = Counter[ActivityKind]()
    blocked = Counter[ActivityKind]()
    for _, kind, decision, hosts, *_ in recorded:
        count = sum(hosts.values())
        seen[kind] += count
        if decision.action in (Action.REFUSE, Action.REPLACE):
            blocked[kind] += count
    hour = hour_of(now)
    db.conn.executemany(
        """INSERT INTO totals VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET seen = seen + ?3, blocked = blocked + ?4""",
        ((hour, kind, count, blocked[kind]) for kind, count in seen.items()),
    )


def _note_seen(
    db: Database, recorded: list[Lines], intercepted: set[int], new_ids: dict[int, int], now: float
) -> None:
    device_ids = {lines.device_id for lines in recorded} | intercepted
    db.conn.executemany(
        """INSERT INTO seen VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET time = ?2, intercepted = coalesce(?3, intercepted)""",
        (
            (new_ids.get(device_id, device_id), now, now if device_id in intercepted else None)
            for device_id in device_ids
        ),
    )


def _keep_newest(db: Database, count: int) -> None:
    db.execute("DELETE FROM activity WHERE id <= (SELECT max(id) FROM activity) - ?", [count])


def _prune(db: Database, now: float, kept_seconds: float) -> None:
    # Lines are in order of time, so this reads only as far as the first one to keep.
    query = "SELECT id FROM activity WHERE time >= ? LIMIT 1"
    first_kept = db.execute(query, [now - kept_seconds]).fetchone()
    if first_kept:
        db.execute("DELETE FROM activity WHERE id < ?", first_kept)
    else:
        db.execute("DELETE FROM activity")
    db.execute("DELETE FROM totals WHERE hour < ?", [now - TOTALS_KEPT_SECONDS])
    prune_lookup_totals(db, now, is_history_kept=bool(kept_seconds))


def _decision_columns(kind: ActivityKind, decision: Decision) -> tuple[Action, str, str]:
    """Return the values of the `action`, `reason` and `rule` columns."""
    if kind is ActivityKind.LOOKUP and decision.action in (Action.INTERCEPT, Action.TUNNEL):
        # A lookup is simply allowed. How a later connection would be treated is the proxy's business.
        return Action.PASS, "allowed", decision.label
    # A reason may quote bytes from the network as lone surrogates, which SQLite cannot store.
    reason = decision.reason.encode(errors="replace").decode()
    return decision.action, reason, decision.label
