"""Grouping kept pictures by how alike they are."""

import math
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

from hearthgate.errors import UserError
from hearthgate.learning.jobs import MAX_CLUSTERS
from hearthgate.store.learning.embeddings import StoredEmbedding
from hearthgate_models.embedding import unit, vectors
from hearthgate_models.head import Floats

DIMENSIONS = 48
COUNTS_TRIED = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
# A count is tried only if its clusters would average this many pictures.
MIN_MEAN_SIZE = 4
SILHOUETTE_SAMPLE = 1500
STARTS = 3
# All the embeddings at once, as floats, would not fit in the admin service's share of a 1 GB Pi.
ROWS_AT_ONCE = 2000


def cluster(kept: Sequence[StoredEmbedding], count: int | None = None) -> dict[str, tuple[int, float]]:
    """Each picture's cluster and its likeness to the centre. They count from 1, the highest scoring first."""
    distinct = len({each.embedding for each in kept})
    if not distinct:
        raise UserError("No pictures have been kept yet. They gather as the household browses.")
    if count is not None and not 1 <= count <= (most := min(distinct, MAX_CLUSTERS)):
        raise UserError(f"The number of clusters must be from 1 to {most}.")
    counts = [count] if count else [each for each in COUNTS_TRIED if each * MIN_MEAN_SIZE <= distinct] or [1]
    embeddings = [each.embedding for each in kept]
    points = _reduced(embeddings) if distinct > DIMENSIONS else vectors(embeddings)
    best, *others = fits = [KMeans(each, n_init=STARTS, random_state=0).fit(points) for each in counts]
    if others:
        best = max(
            fits,
            key=lambda fit: silhouette_score(
                points, fit.labels_, sample_size=SILHOUETTE_SAMPLE, random_state=0
            ),
        )
    labels, scores = best.labels_, np.array([each.score for each in kept])
    order = sorted(set(labels), key=lambda label: -scores[labels == label].mean())
    similarity = (points * unit(best.cluster_centers_)[labels]).sum(axis=1)
    return {
        each.picture: (order.index(label) + 1, float(alike))
        for each, label, alike in zip(kept, labels, similarity, strict=True)
    }


def _reduced(embeddings: Sequence[bytes]) -> Floats:
    sample = embeddings[:: math.ceil(len(embeddings) / ROWS_AT_ONCE)]
    pca = PCA(DIMENSIONS, copy=False, svd_solver="randomized", random_state=0).fit(vectors(sample))
    starts = range(0, len(embeddings), ROWS_AT_ONCE)
    return unit(np.vstack([pca.transform(vectors(embeddings[at : at + ROWS_AT_ONCE])) for at in starts]))
