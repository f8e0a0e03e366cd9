"""The results of training. The latest is in force, and those before it are kept to go back to."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.store.database import change, open_settings

KEPT_TRAININGS = 5
_DROP_LATEST = "DELETE FROM overlays WHERE id = (SELECT max(id) FROM overlays)"


def categories_in_force(db: Database) -> bytes:
    row = db.execute("SELECT content FROM overlays ORDER BY id DESC LIMIT 1").fetchone()
    return row[0] if row else b""


def load_categories_in_force(state_dir: Path) -> bytes:
    if not (state_dir / "settings.db").exists():  # scanning a file should not set up a household
        return b""
    with closing(open_settings(state_dir)) as db:
        return categories_in_force(db)


def promote(db: Database, model: str, content: bytes, report: Sequence[Mapping[str, Any]]) -> None:
    with change(db):
        if content == categories_in_force(db):  # so that going back always changes something
            db.execute(_DROP_LATEST)
        db.execute(
            "INSERT INTO overlays VALUES (NULL, ?, ?, ?, ?)",
            [time.time(), model, json.dumps(report), content],
        )
        # The oldest goes, so past it there is only the model's own judgement to go back to.
        db.execute(
            "DELETE FROM overlays WHERE id NOT IN (SELECT id FROM overlays ORDER BY id DESC LIMIT ?)",
            [KEPT_TRAININGS],
        )


def roll_back(db: Database) -> None:
    with change(db):
        if not db.execute(_DROP_LATEST).rowcount:
            raise UserError("There is no training to undo.")


def last_training(db: Database) -> dict[str, Any] | None:
    row = next(db.query("SELECT time, model, report FROM overlays ORDER BY id DESC LIMIT 1"), None)
    return row and row | {"report": json.loads(row["report"])}


class LiveCategories:
    """The overlay in force, read again only when the settings have changed."""

    def __init__(self, state_dir: Path, revision: Callable[[], int]) -> None:
        self._state_dir, self._revision = state_dir, revision
        self._read_at: int | None = None
        self._content = b""

    def __call__(self) -> bytes:
        if (revision := self._revision()) != self._read_at:
            if (
                content := load_categories_in_force(self._state_dir)
            ) != self._content:  # or else the scanner's copy is shared
                self._content = content
            self._read_at = revision
        return self._content
