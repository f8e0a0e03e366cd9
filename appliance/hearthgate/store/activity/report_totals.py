"""What reports are made from: a row of totals for each person and day, and the moves of their zones.

A person is known by their `history_key`, since a restore can give their id to someone else. Days are stored
in ISO 8601, and come first in each key, so that one day's rows share their pages and old days are a range.
"""

import json
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from sqlite_utils import Database

from hearthgate.policy.day_totals import Asker, Blocking, DayTotals, first_kept_day, local_time
from hearthgate.policy.household import Policy
from hearthgate.policy.screen_time import Subject, SubjectKind
from hearthgate.policy.zones import Zone
from hearthgate.store.connection import as_damage

# Past this many moves of one person's zones in a day, the earliest are dropped.
MAX_MOVES = 50
# A change of time zone can put the household's clock back by up to 26 hours.
_MOST_AHEAD = timedelta(days=2)


class PersonDay(NamedTuple):
    """Whose totals, and of which day on the household's clock."""

    day: date
    history_key: str


class ZoneMove(NamedTuple):
    """One change of the zone in which a device's pictures are judged."""

    time: float
    device_id: int
    before: Zone
    after: Zone
    why: str


def add_totals(db: Database, batch: Mapping[PersonDay, DayTotals]) -> None:
    """Merge totals into the stored ones. A row that gains nothing is not written."""
    for (day, history_key), added in batch.items():
        totals = load_totals(db, history_key, [day]).get(day, DayTotals())
        totals.merge(added)
        db.execute(
            """INSERT INTO day_totals VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET totals = ?3 WHERE totals != ?3""",
            [day.isoformat(), history_key, _encode(totals)],
        )


def add_moves(db: Database, moves: Iterable[tuple[PersonDay, ZoneMove]]) -> None:
    for (day, history_key), move in moves:
        key = [day.isoformat(), history_key]
        db.execute("INSERT INTO zone_moves VALUES (?, ?, ?, ?, ?, ?, ?)", [*key, *move])
        db.execute(
            """DELETE FROM zone_moves WHERE rowid IN (SELECT rowid FROM zone_moves
                WHERE day = ? AND person = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
            [*key, MAX_MOVES],
        )


def load_totals(db: Database, history_key: str, days: Sequence[date]) -> dict[date, DayTotals]:
    """Return a person's totals for those of the days that have any, oldest first."""
    query = """SELECT day, totals FROM day_totals
        WHERE day IN (SELECT value FROM json_each(?)) AND person = ? ORDER BY day"""
    rows = db.execute(query, [json.dumps(days, default=str), history_key])
    return {date.fromisoformat(day): _decode(stored) for day, stored in rows}


def load_earliest(db: Database, history_key: str, first_day: date) -> DayTotals | None:
    """Return the totals of a person's first day that has any, from a given day on."""
    query = "SELECT totals FROM day_totals WHERE day >= ? AND person = ? ORDER BY day LIMIT 1"
    row = db.execute(query, [first_day.isoformat(), history_key]).fetchone()
    return _decode(row[0]) if row else None


def load_moves(db: Database, history_key: str, days: Sequence[date]) -> list[ZoneMove]:
    """Return the moves of a person's zones on some days, oldest first."""
    query = """SELECT time, device_id, before, after, why FROM zone_moves
        WHERE day IN (SELECT value FROM json_each(?)) AND person = ? ORDER BY time, rowid"""
    rows = db.execute(query, [json.dumps(days, default=str), history_key])
    return [
        ZoneMove(time, device_id, Zone(before), Zone(after), why)
        for time, device_id, before, after, why in rows
    ]


class Kept(NamedTuple):
    """Which rows may stay."""

    first_day: date
    last_day: date
    history_keys: Collection[str]

    @classmethod
    def under(cls, policy: Policy, now: float, *, is_clock_right: bool = False) -> "Kept":
        """Days in the future go only if the clock is known to be right, since it may be behind."""
        last_day = local_time(policy, now).date() + _MOST_AHEAD if is_clock_right else date.max
        history_keys = [profile.history_key for profile in policy.profiles.values()]
        return cls(first_kept_day(policy, now), last_day, history_keys)


def prune_reports(db: Database, kept: Kept) -> None:
    """Delete the days that may not stay, and all the days of people who are gone."""
    for table in ("day_totals", "zone_moves"):
        db.execute(
            f"""DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table}
                WHERE day NOT BETWEEN ? AND ? OR person NOT IN (SELECT value FROM json_each(?)))""",
            [kept.first_day.isoformat(), kept.last_day.isoformat(), json.dumps(kept.history_keys)],
        )


def _encode(totals: DayTotals) -> bytes:
    """Return compressed JSON. A row is written whole at each save, so even a full one should fit a page."""
    fields = {
        "seconds": [[*subject, seconds] for subject, seconds in totals.seconds.items()],
        "hours": list(totals.seconds_by_hour.items()),
        "blocked": [[*blocking, sites] for blocking, sites in totals.blocked.items()],
        "pictures": totals.hidden_pictures,
        "videos": totals.stopped_videos,
        "documents": totals.refused_documents,
        "first_seen": totals.first_seen,
        "timed": totals.is_timed,
        "clock_doubted": totals.is_clock_doubted,
    }
    return zlib.compress(json.dumps(fields, separators=(",", ":")).encode())


def _decode(stored: bytes) -> DayTotals:
    with as_damage(zlib.error):
        fields = json.loads(zlib.decompress(stored))
    return DayTotals(
        seconds=Counter({Subject(SubjectKind(kind), name): spent for kind, name, spent in fields["seconds"]}),
        seconds_by_hour=Counter(dict(fields["hours"])),
        blocked={
            Blocking(Asker(asker), label, reason): sites for asker, label, reason, sites in fields["blocked"]
        },
        hidden_pictures=fields["pictures"],
        stopped_videos=fields["videos"],
        refused_documents=fields.get("documents", 0),
        first_seen=fields["first_seen"],
        is_timed=fields["timed"],
        is_clock_doubted=fields["clock_doubted"],
    )
