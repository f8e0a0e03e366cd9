"""The lists that the household subscribes to, and the state of each."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.domains import checked_name
from hearthgate.store.database import change, state_dir_of, write_transaction

REFRESH_SECONDS = 24 * 3600
RETRY_SECONDS = 600
# An index that nothing names may belong to an update that is about to commit.
_ORPHAN_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Loaded:
    file: str
    names: int
    exceptions: int
    skipped: Mapping[str, int]

    def __str__(self) -> str:
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        return f"took {self.names:,} names and {self.exceptions:,} exceptions; skipped {skipped or 'nothing'}"


@dataclass(frozen=True, slots=True)
class Subscription:
    id: int
    title: str
    source: str
    kind: str
    """`block`, or `never-intercept`."""
    loaded: Loaded | None
    updated: float | None
    attempted: float | None
    error: str | None

    def is_due(self, now: float) -> bool:
        wait = RETRY_SECONDS if self.error else REFRESH_SECONDS
        return self.attempted is None or abs(now - self.attempted) >= wait


def index_folder(state_dir: Path) -> Path:
    return state_dir / "lists"


def is_remote(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def canonical_source(text: str) -> str:
    text = text.strip()
    return text if is_remote(text) else str(Path(text.removeprefix("file://")).expanduser().resolve())


def all_subscriptions(db: Database) -> list[Subscription]:
    """A list whose index is lost, as after a restore, counts as never loaded, and so is due."""
    folder, found = index_folder(state_dir_of(db)), []
    for row in db.query("SELECT * FROM lists"):
        loaded = row["loaded"] and Loaded(**json.loads(row["loaded"]))
        if loaded and not _is_whole(folder / loaded.file, loaded):
            loaded, row["attempted"] = None, row["error"] and row["attempted"]
        row["loaded"] = loaded
        found.append(Subscription(**row))
    return found


def find_subscription(db: Database, reference: str) -> Subscription:
    subscriptions, wanted = all_subscriptions(db), reference.strip().lower()
    # A number comes first, since a title can be anything.
    found = [each for each in subscriptions if wanted == str(each.id)] or [
        each
        for each in subscriptions
        if wanted == each.title.lower() or canonical_source(reference) == each.source
    ]
    if len(found) > 1:
        raise UserError(
            f"Several lists are called {reference!r}. Give its number, from `hearthgate list show`."
        )
    if found:
        return found[0]
    raise UserError(f"There is no list {reference!r}. `hearthgate list show` shows them all.")


def subscribe(db: Database, source: str, kind: str, title: str | None = None) -> int:
    """Subscribing again changes the kind and the title, and keeps what was loaded."""
    with change(db):
        row = db.execute(
            """INSERT INTO lists (title, source, kind) VALUES (coalesce(:title, :guess), :source, :kind)
            ON CONFLICT (source) DO UPDATE SET kind = :kind, title = coalesce(:title, title) RETURNING id""",
            {
                "title": title and checked_name(title),
                "guess": _title_for(source),
                "source": source,
                "kind": kind,
            },
        ).fetchone()
    return int(row[0])


def unsubscribe(db: Database, reference: str) -> None:
    with change(db):
        db.table("lists").delete(find_subscription(db, reference).id)


def request_refresh(db: Database) -> None:
    """Make every list due, for the running service to fetch."""
    with write_transaction(db):
        db.execute("UPDATE lists SET attempted = NULL")


def record_success(db: Database, state_dir: Path, list_id: int, loaded: Loaded) -> None:
    now = time.time()
    with change(db):
        db.execute(
            "UPDATE lists SET loaded = ?, updated = ?, attempted = ?, error = NULL WHERE id = ?",
            [json.dumps(asdict(loaded)), now, now, list_id],
        )
    in_use = {each.loaded.file for each in all_subscriptions(db) if each.loaded}
    for path in index_folder(state_dir).iterdir():
        if path.name not in in_use and now - path.stat().st_mtime > _ORPHAN_SECONDS:
            path.unlink(missing_ok=True)


def record_failure(db: Database, list_id: int, error: str) -> None:
    with write_transaction(db):
        db.execute("UPDATE lists SET attempted = ?, error = ? WHERE id = ?", [time.time(), error, list_id])


def _title_for(source: str) -> str:
    if not is_remote(source):
        return Path(source).name
    with suppress(ValueError):
        if (parts := urlsplit(source)).hostname:
            return f"{parts.hostname}: {Path(parts.path).name}"
    raise UserError(f"{source!r} is not a web address.")


def _is_whole(index: Path, loaded: Loaded) -> bool:
    return index.exists() and index.stat().st_size == 8 * (loaded.names + loaded.exceptions)
