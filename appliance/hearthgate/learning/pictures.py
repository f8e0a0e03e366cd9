"""Stored embeddings as arrays, from which training selects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hearthgate.policy.site_scores import SiteRating
from hearthgate.store.learning.embeddings import StoredEmbedding
from hearthgate_models.custom_categories import Category
from hearthgate_models.embedding import vectors
from hearthgate_models.head import Floats

Mask = NDArray[np.bool_]
"""A selection of `Pictures`, with one flag for each."""


class Pictures:
    """Embeddings of one version. A picture is flagged if its score reaches `score_threshold`."""

    def __init__(self, stored: Sequence[StoredEmbedding], score_threshold: float) -> None:
        self._score_threshold = score_threshold
        self._caught_by = np.array([picture.caught_by or "" for picture in stored])
        self.ids = np.array([picture.picture for picture in stored])
        self.sites = np.array([picture.site for picture in stored])
        self.vectors = vectors([picture.embedding for picture in stored])
        self.scores = np.array([picture.score for picture in stored], np.float32)
        self.protected = np.array([picture.protected for picture in stored], bool)
        self.sampled = np.array([picture.sampled for picture in stored], bool)
        self.from_adult_site = np.array([picture.text == SiteRating.ADULT for picture in stored])
        self.held_out = np.array([_is_held_out(picture.picture) for picture in stored])
        self.flagged = self.scores >= score_threshold

    def with_ids(self, ids: Sequence[str]) -> Mask:
        return np.isin(self.ids, ids)

    def caught_by(self, names: Sequence[str]) -> Mask:
        return np.isin(self._caught_by, names)

    def on_sites(self, sites: Sequence[str] | None) -> Mask:
        """Select the pictures from these sites. None means every site, as it does in a `Category`."""
        if sites is None:
            return np.ones_like(self.flagged)
        return np.isin(self.sites, sites)

    def changed_by(self, category: Category, similarities: Floats | None = None) -> Mask:
        """Select the pictures that a category would clear or block, if it acted on every site."""
        if similarities is None:
            similarities = category.similarity(self.vectors)
        scores = category.combine(similarities, self.scores, self.protected)
        changed: Mask = self.flagged != (scores >= self._score_threshold)
        return changed


def _is_held_out(picture_id: str) -> bool:
    """Split pictures by the last character of their hash, so that none ever changes halves."""
    return ord(picture_id[-1]) % 2 == 1
