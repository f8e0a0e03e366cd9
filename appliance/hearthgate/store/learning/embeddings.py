"""The embeddings of pictures that went by, and their clusters. They are history, and go with it."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from hearthgate.control.transport import ask
from hearthgate.store.database import open_activity, write_transaction

MAX_EMBEDDINGS = 10_000
PICTURES_SHOWN = 8


class StoredEmbedding(NamedTuple):
    picture: str
    model: str
    site: str
    text: str | None
    """`adult` or `clean`, if the site's words left no doubt."""
    score: float
    """The model's own."""
    protected: bool
    time: float
    embedding: bytes


def save_embeddings(state_dir: Path, batch: Iterable[StoredEmbedding], kept_seconds: float) -> None:
    with closing(open_activity(state_dir)) as db, write_transaction(db):
        db.conn.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?, ?, ?, ?, ?, ?)", batch)
        db.execute(
            """DELETE FROM embeddings WHERE time <= ?
            OR rowid IN (SELECT rowid FROM embeddings ORDER BY time DESC LIMIT -1 OFFSET ?)""",
            [time.time() - kept_seconds, MAX_EMBEDDINGS],
        )


def load_embeddings(state_dir: Path, model: str) -> list[StoredEmbedding]:
    return _load(state_dir, "WHERE model = ? ORDER BY picture", model)


def embeddings_of(state_dir: Path, picture: str) -> list[StoredEmbedding]:
    """One for each model that has seen it."""
    return _load(state_dir, "WHERE picture = ?", picture)


def cluster_members(state_dir: Path, model: str, cluster: int) -> list[StoredEmbedding]:
    clause = "JOIN clusters USING (picture, model) WHERE model = ? AND cluster = ? ORDER BY likeness"
    return _load(state_dir, clause, model, cluster)


def save_clusters(state_dir: Path, model: str, members: Mapping[str, tuple[int, float]]) -> None:
    """Each picture's cluster, and its likeness to that cluster's centre."""
    with closing(open_activity(state_dir)) as db, write_transaction(db):
        db.execute("DELETE FROM clusters")
        db.conn.executemany(
            "INSERT INTO clusters SELECT picture, model, ?, ? FROM embeddings "
            "WHERE picture = ? AND model = ?",
            [(*place, picture, model) for picture, place in members.items()],
        )


def describe_clusters(state_dir: Path, model: str) -> list[dict[str, Any]]:
    in_memory = set(ask(state_dir, "proxy", "thumbnails") or ())
    clusters = defaultdict(list)
    with closing(open_activity(state_dir)) as db:
        query = """SELECT cluster, picture, site, text, score FROM clusters JOIN embeddings
            USING (picture, model) WHERE model = ? ORDER BY cluster, likeness DESC"""
        for row in db.query(query, [model]):
            clusters[row["cluster"]].append(row)
    return [
        {
            "cluster": number,
            "pictures": len(rows),
            "sites": [site for site, _ in Counter(row["site"] for row in rows).most_common()],
            "from_adult_sites": sum(row["text"] == "adult" for row in rows),
            "mean_score": fmean(row["score"] for row in rows),
            "top_score": max(row["score"] for row in rows),
            "thumbnails": [row["picture"] for row in rows if row["picture"] in in_memory][:PICTURES_SHOWN],
        }
        for number, rows in clusters.items()
    ]


def _load(state_dir: Path, clause: str, *values: object) -> list[StoredEmbedding]:
    ask(state_dir, "proxy", "save_embeddings")
    with closing(open_activity(state_dir)) as db:
        return [
            StoredEmbedding(*row)
            for row in db.execute(f"SELECT embeddings.* FROM embeddings {clause}", values)
        ]
