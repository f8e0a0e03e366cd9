"""Reading the activity log, and clearing it."""

import csv
import io
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from sqlite_utils import Database

from hearthgate.store.database import discard_activity, open_activity, write_transaction

Row = dict[str, Any]

# A search reads this many rows at a go, so that a rare word never makes a page slow.
SEARCH_STRIDE = 250_000
BATCH_ROWS = 1000
CSV_COLUMNS = ("time", "device", "kind", "host", "action", "count", "score", "reason", "rule")


class Search(NamedTuple):
    text: str = ""
    device_id: int | None = None
    only_blocked: bool = False


class Found(NamedTuple):
    rows: list[Row]
    """Newest first."""
    older: int | None
    """Where to carry on from, if there is more to search."""


class Seen(NamedTuple):
    time: float
    intercepted: float | None
    """When it last accepted the box's certificate."""


def search_activity(db: Database, search: Search, limit: int, before: int | None = None) -> Found:
    oldest, newest = db.execute(
        "SELECT (SELECT min(id) FROM activity), (SELECT max(id) FROM activity)"
    ).fetchone()
    if newest is None:
        return Found([], None)
    before = min(before or newest + 1, newest + 1)
    floor = before - SEARCH_STRIDE
    query, values = _matching(search, floor, before)
    rows = list(db.query(f"SELECT * {query} ORDER BY id DESC LIMIT {limit:d}", values))
    stop = rows[-1]["id"] if len(rows) == limit else floor
    return Found(rows, stop if stop > oldest else None)


def all_activity(db: Database, search: Search) -> Iterator[Row]:
    """Newest first."""
    found = search_activity(db, search, BATCH_ROWS)
    yield from found.rows
    while found.older:
        found = search_activity(db, search, BATCH_ROWS, found.older)
        yield from found.rows


def latest_activity(db: Database, search: Search, count: int, after: int, up_to: int) -> Iterator[list[Row]]:
    """The last `count` lines between two ids, oldest first. No lock is held between batches."""
    query, values = _matching(search, after + 1, up_to + 1)
    (values["floor"],) = db.execute(
        f"SELECT min(id) FROM (SELECT id {query} ORDER BY id DESC LIMIT {count:d})", values
    ).fetchone()
    while values["floor"] and (
        rows := list(db.query(f"SELECT * {query} ORDER BY id LIMIT {BATCH_ROWS}", values))
    ):
        yield rows
        values["floor"] = rows[-1]["id"] + 1


def _matching(search: Search, floor: int, before: int) -> tuple[str, dict[str, Any]]:
    conditions = [
        "id >= :floor AND id < :before",
        *(["instr(host, :text)"] if search.text else []),
        *(["device_id = :device"] if search.device_id is not None else []),
        *(["action IN ('refuse', 'replace')"] if search.only_blocked else []),
    ]
    values = {
        "floor": floor,
        "before": before,
        "text": search.text.strip().lower(),
        "device": search.device_id,
    }
    return f"FROM activity WHERE {' AND '.join(conditions)}", values


def readable(row: Row, names: Mapping[int, str], zone: tzinfo | None = None) -> Row:
    moment = datetime.fromtimestamp(row["time"]).astimezone(zone).isoformat(timespec="seconds")
    return row | {"time": moment, "device": names.get(row["device_id"], "unknown device")}


def as_csv(rows: Iterable[Row], header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([CSV_COLUMNS] * header)
    writer.writerows([_inert(row[column]) for column in CSV_COLUMNS] for row in rows)
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@") else value


def hourly_totals(db: Database, since: float) -> list[tuple[int, str, int, int]]:
    """The start of each hour, the kind, how many were seen and how many of those were blocked."""
    return db.execute("SELECT hour, kind, seen, blocked FROM totals WHERE hour >= ?", [since]).fetchall()


def last_seen(db: Database) -> dict[int, Seen]:
    return {device_id: Seen(*times) for device_id, *times in db.execute("SELECT * FROM seen")}


def newest_id(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM activity").fetchone()[0])


def reassign_history(state_dir: Path, new_ids: Mapping[int, int]) -> None:
    """Move the lines of some devices to other ids."""
    with closing(open_activity(state_dir)) as db, write_transaction(db):
        db.conn.create_function("new_id", 1, new_ids.get)
        db.execute("UPDATE activity SET device_id = new_id(device_id) WHERE new_id(device_id) IS NOT NULL")
        db.execute("DELETE FROM seen WHERE new_id(device_id) IS NOT NULL")


def delete_history(state_dir: Path) -> None:
    try:
        with closing(open_activity(state_dir)) as db:
            with write_transaction(db):
                for table in ("activity", "totals", "sites", "embeddings"):
                    db.execute(f"DELETE FROM {table}")
            # Deleted rows would otherwise stay readable in the files.
            db.vacuum()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.DatabaseError:  # deleting rows takes a sound file and free space
        discard_activity(state_dir)
