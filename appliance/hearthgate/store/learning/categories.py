"""The categories that a parent has named, with their examples. They are settings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.domains import MAX_NAME_LENGTH
from hearthgate.store.database import state_dir_of, write_transaction
from hearthgate.store.learning.embeddings import StoredEmbedding, cluster_members

MAX_CATEGORIES = 50
MAX_EXAMPLES = 100


class TrainingSet(NamedTuple):
    """A category as it was taught, with its examples for one model, the latest first."""

    name: str
    unwanted: bool
    everywhere: bool
    sites: list[str]
    examples: dict[str, bytes]


def teach(
    db: Database, name: str, examples: Sequence[StoredEmbedding], *, unwanted: bool, everywhere: bool
) -> int:
    """Add to a category, which is made if it is new. Returns how many of the examples it can use."""
    name = name.strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UserError(f"A category needs a name of at most {MAX_NAME_LENGTH} characters.")
    usable = [each for each in examples if unwanted or not (each.protected or each.text == "adult")]
    if not usable:
        raise UserError("What is surely explicit, or comes from an adult site, cannot be taught as fine.")
    with write_transaction(db):
        db.execute("INSERT OR IGNORE INTO categories VALUES (?, ?, ?)", [name, unwanted, unwanted])
        if db["categories"].count > MAX_CATEGORIES:
            raise UserError(f"There can be {MAX_CATEGORIES} categories at most. Remove one first.")
        if db.execute("SELECT unwanted FROM categories WHERE name = ?", [name]).fetchone()[0] != unwanted:
            raise UserError(f"{name} is already marked {'fine' if unwanted else 'unwanted'}.")
        if everywhere:
            widen(db, name, True)
        db.conn.executemany(
            "REPLACE INTO examples VALUES (?, ?, ?, ?, ?)",
            [(name, each.picture, each.model, each.site, each.embedding) for each in usable[-MAX_EXAMPLES:]],
        )
        db.execute(
            """DELETE FROM examples WHERE rowid IN
            (SELECT rowid FROM examples WHERE category = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
            [name, MAX_EXAMPLES],
        )
    return min(len(usable), MAX_EXAMPLES)


def name_cluster(
    db: Database, model: str, cluster: int, name: str, *, unwanted: bool, everywhere: bool
) -> int:
    if not (members := cluster_members(state_dir_of(db), model, cluster)):
        raise UserError(f"There is no cluster {cluster}. The pictures may have been grouped again since.")
    return teach(db, name, members, unwanted=unwanted, everywhere=everywhere)


def widen(db: Database, name: str, everywhere: bool) -> None:
    _change_one(db, name, "UPDATE categories SET everywhere = unwanted OR ? WHERE name = ?", everywhere)


def remove_category(db: Database, name: str) -> None:
    _change_one(db, name, "DELETE FROM categories WHERE name = ?")


def load_training_sets(db: Database, model: str) -> list[TrainingSet]:
    training_sets = []
    for name, unwanted, everywhere in db.execute("SELECT * FROM categories ORDER BY rowid").fetchall():
        query = "SELECT picture, site, embedding FROM examples WHERE category = ? AND model = ?"
        rows = db.execute(f"{query} ORDER BY rowid DESC", [name, model]).fetchall()
        sites = sorted({site for _, site, _ in rows if site})
        examples = {picture: embedding for picture, _, embedding in rows}
        training_sets.append(TrainingSet(name, bool(unwanted), bool(everywhere), sites, examples))
    return training_sets


def describe_categories(db: Database, model: str) -> list[dict[str, Any]]:
    return [each._asdict() | {"examples": len(each.examples)} for each in load_training_sets(db, model)]


def _change_one(db: Database, name: str, statement: str, *values: object) -> None:
    with write_transaction(db):
        if not db.execute(statement, [*values, name]).rowcount:
            raise UserError(f"No category is called {name!r}.")
