"""The lists that the household subscribes to, and the state of each.

`hearthgate.lists` fetches a list and compiles it into an index, which is a file that `domain_index` reads.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from cachetools.func import ttl_cache
from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.category_sources import PUBLIC_LISTS
from hearthgate.policy.domains import checked_name
from hearthgate.policy.pattern_set import ROOM_FOR_LISTS, check_room, stored_pattern
from hearthgate.policy.site_categories import ADULT, in_order
from hearthgate.policy.words import counted, readable_host
from hearthgate.store.database import settings_change, state_dir_of, write_transaction
from hearthgate.store.household.adult_blocks import BlockKind
from hearthgate.store.household.domain_index import ENTRY_BYTES, matches_its_name
from hearthgate.store.household.site_categories import categories_in_use

REFRESH_SECONDS = 24 * 3600
RETRY_SECONDS = 600
# An index that no list uses is kept this long, since it may belong to an update that is about to commit.
_ORPHAN_SECONDS = 3600
# An index that has not been written to is read through again after this long, since an SD card can decay.
_REREAD_SECONDS = 3600


class ListKind(StrEnum):
    """What happens to the domains on a list. The values are stored, and printed."""

    BLOCK = "block"
    EXCEPTIONS = "exceptions"
    """They are taken out of the blocklists, whether or not their lines start with `@@`."""
    NEVER_INTERCEPT = "never-intercept"


class DefaultList(NamedTuple):
    """A list that a new box subscribes to."""

    title: str
    kind: ListKind
    source: str


DEFAULT_LISTS = (
    DefaultList("Adult sites", ListKind.BLOCK, PUBLIC_LISTS[ADULT][0]),
    DefaultList(
        "Banks",
        ListKind.NEVER_INTERCEPT,
        "https://raw.githubusercontent.com/AdguardTeam/HttpsExclusions/master/exclusions/banks.txt",
    ),
)


class SkippedLine(NamedTuple):
    """A line of a list that the box could not use."""

    number: int
    text: str
    reason: str


@dataclass(frozen=True, slots=True)
class LoadedList:
    """The last good copy of a list. The names of its fields are stored, as the keys of its JSON."""

    file: str
    """The name of its index, in `index_folder`."""
    names: int
    """How many domains it lists."""
    exceptions: int
    skipped: Mapping[str, int]
    """How many entries were left out, by reason."""
    samples: Sequence[str] | None = None
    """A few of the domains that it covers, for the box to check itself with. An index holds only hashes.

    A copy that an earlier version loaded has None.
    """
    patterns: Sequence[str] = ()
    """The lines that an index cannot hold, such as wildcards and rules with conditions."""
    marks: int = 0
    """How many entries its index has besides the names and the exceptions."""
    skipped_lines: Sequence[SkippedLine] = ()
    """The first few lines for each kind of reason."""

    @classmethod
    def from_json(cls, text: str) -> "LoadedList":
        values = json.loads(text)
        values["skipped_lines"] = [SkippedLine(*line) for line in values.get("skipped_lines", ())]
        return cls(**values)

    @property
    def entries(self) -> int:
        return self.names + self.exceptions + len(self.patterns)

    @property
    def has_only_exceptions(self) -> bool:
        patterns = map(stored_pattern, self.patterns)
        return not self.names and all(pattern.is_exception or pattern.is_badfilter for pattern in patterns)

    def __str__(self) -> str:
        patterns = f", {counted(len(self.patterns), 'pattern')}" if self.patterns else ""
        taken = f"{counted(self.names, 'name')}{patterns} and {counted(self.exceptions, 'exception')}"
        skipped = ", ".join(f"{reason} ({count:,})" for reason, count in self.skipped.items())
        return f"took {taken}; skipped {skipped or 'nothing'}"


@dataclass(frozen=True, slots=True)
class Subscription:
    """A list, and how its fetches have gone. A failed fetch leaves the last good copy in force."""

    id: int
    """It is 0 for a list that comes with a category, to which no parent has subscribed."""
    title: str
    source: str
    """A URL, or the absolute path of a file."""
    kind: ListKind
    loaded: LoadedList | None
    updated: float | None
    """When a fetch last succeeded."""
    attempted: float | None
    """When a fetch was last tried. None makes the list due."""
    error: str | None
    """Why the last fetch failed, if it did."""
    category: str | None = None
    """The name of the site category whose list it is."""

    @property
    def key(self) -> int | str:
        """What its fetches are recorded under: its id, or else its category's name."""
        return self.id or self.category or ""

    @property
    def owners(self) -> list[int | str]:
        """What its patterns are found under. The adult category's list has both an id and a category."""
        return [owner for owner in (self.id, self.category) if owner]

    def is_due(self, now: float) -> bool:
        """Whether to fetch it. An attempt far in the future counts as old, since a wrong clock dated it."""
        wait = RETRY_SECONDS if self.error else REFRESH_SECONDS
        return self.attempted is None or abs(now - self.attempted) >= wait


def index_folder(state_dir: Path) -> Path:
    return state_dir / "lists"


def is_remote(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def canonical_source(text: str) -> str:
    """Return a URL as it is, and a file as an absolute path."""
    text = text.strip()
    if is_remote(text):
        return text
    return str(Path(text.removeprefix("file://")).expanduser().resolve())


def all_subscriptions(db: Database) -> list[Subscription]:
    """Return every list. One whose index is missing or cut short counts as not loaded."""
    adult = adult_list_id(db)
    rows = db.query("SELECT * FROM lists")
    return [_subscription(db, row, ADULT if row["id"] == adult else None) for row in rows]


def category_lists(db: Database) -> list[Subscription]:
    """Return the lists of the categories in use. The adult category's is among the subscriptions instead."""
    stored = {row.pop("category"): row for row in db.query("SELECT * FROM category_lists")}
    found = []
    for category in in_order(categories_in_use(db) - {ADULT}):
        row = dict.fromkeys(("source", "loaded", "updated", "attempted", "error")) | stored.get(
            category.name, {}
        )
        if source := row["source"] or next(iter(PUBLIC_LISTS.get(category.name, ())), None):
            row |= {"id": 0, "title": category.title, "source": source, "kind": ListKind.BLOCK}
            found.append(_subscription(db, row, category.name))
    return found


def lists_in_use(db: Database) -> list[Subscription]:
    """Return every list that is kept up to date."""
    return [*all_subscriptions(db), *category_lists(db)]


def adult_list_id(db: Database) -> int | None:
    """Return the id of the adult category's list, unless a parent has removed it."""
    query = "SELECT max(id) FROM lists WHERE source = ? AND kind = ?"
    list_id: int | None = db.execute(query, [PUBLIC_LISTS[ADULT][0], ListKind.BLOCK]).fetchone()[0]
    return list_id


def set_category_source(db: Database, name: str, source: str | None) -> None:
    """Give a category a list of the household's own, or with None its public one. The old copy is dropped."""
    with settings_change(db):
        db.execute("REPLACE INTO category_lists (category, source) VALUES (?, ?)", [name, source])


def find_list_in_use(db: Database, reference: str) -> Subscription:
    """Return a subscription as `find_subscription` does, or the list of the category with this name."""
    by_name = {listed.category: listed for listed in category_lists(db)}
    return by_name.get(reference) or find_subscription(db, reference)


def missing_defaults(db: Database) -> list[DefaultList]:
    """Return the default lists that have been removed, or changed to another kind."""
    present = set(db.execute("SELECT source, kind FROM lists").fetchall())
    return [default for default in DEFAULT_LISTS if (default.source, default.kind) not in present]


def find_subscription(db: Database, reference: str) -> Subscription:
    """Return the list with this number, title or source. A number wins, since a title can be anything."""
    subscriptions = all_subscriptions(db)
    wanted = reference.strip().lower()
    for subscription in subscriptions:
        if wanted == str(subscription.id):
            return subscription
    matches = [
        subscription
        for subscription in subscriptions
        if wanted == subscription.title.lower() or canonical_source(reference) == subscription.source
    ]
    if not matches:
        raise UserError(f"There is no list {reference!r}. `hearthgate list show` shows them all.")
    if len(matches) > 1:
        raise UserError(
            f"Several lists are called {reference!r}. Give its number, from `hearthgate list show`."
        )
    return matches[0]


def subscribe(db: Database, source: str, kind: ListKind, title: str | None = None) -> int:
    """Add a list, without fetching it, and return its id.

    Subscribing to a source again changes its kind, and its title if one is given, but keeps what was loaded.
    """
    if title:
        title = checked_name(title)
    values = {"title": title, "guess": _title_for(source), "source": source, "kind": ListKind(kind)}
    with settings_change(db):
        row = db.execute(
            """INSERT INTO lists (title, source, kind) VALUES (coalesce(:title, :guess), :source, :kind)
            ON CONFLICT (source) DO UPDATE SET kind = :kind, title = coalesce(:title, title) RETURNING id""",
            values,
        ).fetchone()
    return int(row[0])


def unsubscribe(db: Database, reference: str) -> None:
    with settings_change(db):
        list_id = find_subscription(db, reference).id
        db.table("lists").delete(list_id)
        db.execute("DELETE FROM adult_blocks WHERE kind = ? AND name = ?", [BlockKind.LIST, str(list_id)])


def request_refresh(db: Database) -> None:
    """Make every list due, for the running service to fetch."""
    with write_transaction(db):
        db.execute("UPDATE lists SET attempted = NULL")
        db.execute("UPDATE category_lists SET attempted = NULL")


def request_repair(db: Database, subscription: Subscription) -> None:
    """Make one list due, unless it is due already, has just been fetched again, or is waiting to retry."""
    if subscription.attempted is not None and not subscription.error:
        with write_transaction(db):
            table, column = _place(subscription.key)
            db.execute(
                f"UPDATE {table} SET attempted = NULL WHERE {column} = ? AND attempted = ?",
                [subscription.key, subscription.attempted],
            )


def has_damaged_index(state_dir: Path, loaded: LoadedList) -> bool:
    """Hold an index against its checksum. This may read all of the file, and raises `OSError`."""
    index = index_folder(state_dir) / loaded.file
    return not _matches_its_name(index, index.stat().st_ctime_ns)


def record_success(db: Database, state_dir: Path, key: int | str, loaded: LoadedList) -> None:
    """Put a fresh copy of a list in force, and delete the old indexes that no list uses.

    Raises `UserError`, and changes nothing, if the box has no room for its patterns beside the others'.
    """
    now = time.time()
    with settings_change(db):
        others = [other.loaded for other in _lists_with_copies(db) if other.loaded and other.key != key]
        check_room(ROOM_FOR_LISTS, [line for copy in (loaded, *others) for line in copy.patterns])
        _record(db, key, loaded=json.dumps(asdict(loaded)), updated=now, attempted=now, error=None)
    in_use = {subscription.loaded.file for subscription in lists_in_use(db) if subscription.loaded}
    for path in index_folder(state_dir).iterdir():
        if path.name not in in_use and now - path.stat().st_mtime > _ORPHAN_SECONDS:
            path.unlink(missing_ok=True)


def record_failure(db: Database, key: int | str, error: str) -> None:
    with write_transaction(db):
        _record(db, key, attempted=time.time(), error=error)


def _lists_with_copies(db: Database) -> Iterator[Subscription]:
    """Yield the lists in use, and those of categories that could be put back in use without a fetch."""
    yield from all_subscriptions(db)
    for row in db.query("SELECT * FROM category_lists"):
        category = row.pop("category")
        yield _subscription(db, row | {"id": 0, "title": category, "kind": ListKind.BLOCK}, category)


def _place(key: int | str) -> tuple[str, str]:
    """Return the table that holds the state of the list with this key, and its column of keys."""
    return ("category_lists", "category") if isinstance(key, str) else ("lists", "id")


def _record(db: Database, key: int | str, **values: object) -> None:
    if isinstance(key, str):
        db.execute("INSERT OR IGNORE INTO category_lists (category) VALUES (?)", [key])
    table, column = _place(key)
    assignments = ", ".join(f"{name} = ?" for name in values)
    db.execute(f"UPDATE {table} SET {assignments} WHERE {column} = ?", [*values.values(), key])


def _subscription(db: Database, row: dict[str, Any], category: str | None) -> Subscription:
    loaded = LoadedList.from_json(row["loaded"]) if row["loaded"] else None
    if loaded and not _is_intact(index_folder(state_dir_of(db)) / loaded.file, loaded):
        loaded = None
        # The list is due at once, unless its last fetch failed and it is waiting to retry.
        if not row["error"]:
            row["attempted"] = None
    row |= {"kind": ListKind(row["kind"]), "loaded": loaded}
    return Subscription(**row, category=category)


def _title_for(source: str) -> str:
    if not is_remote(source):
        return Path(source).name
    with suppress(ValueError):
        parts = urlsplit(source)
        if parts.hostname:
            return f"{readable_host(parts.hostname)}: {Path(parts.path).name}"
    raise UserError(f"{source!r} is not a web address.")


@ttl_cache(ttl=_REREAD_SECONDS)
def _matches_its_name(index: Path, _changed: int) -> bool:
    return matches_its_name(index)


def _is_intact(index: Path, loaded: LoadedList) -> bool:
    entries = loaded.names + loaded.exceptions + loaded.marks
    return index.exists() and index.stat().st_size == ENTRY_BYTES * entries
