"""The embeddings of pictures that went by, and their clusters. They are history, and go with it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from hearthgate.store.database import open_activity, write_transaction

MAX_EMBEDDINGS = 10_000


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


class ClusterMember(NamedTuple):
    """A picture in a cluster, without its embedding."""

    picture: str
    site: str
    text: str | None
    score: float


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


def load_clusters(state_dir: Path, model: str) -> dict[int, list[ClusterMember]]:
    """Return each cluster's members, the most typical first."""
    query = """SELECT cluster, picture, site, text, score FROM clusters JOIN embeddings
        USING (picture, model) WHERE model = ? ORDER BY cluster, likeness DESC"""
    clusters = defaultdict(list)
    with closing(open_activity(state_dir)) as db:
        for cluster, *member in db.execute(query, [model]):
            clusters[cluster].append(ClusterMember(*member))
    return dict(clusters)


def _load(state_dir: Path, clause: str, *values: object) -> list[StoredEmbedding]:
    with closing(open_activity(state_dir)) as db:
        return [
            StoredEmbedding(*row)
            for row in db.execute(f"SELECT embeddings.* FROM embeddings {clause}", values)
        ]
