"""The categories that a household has added beside the model's own, which stay as they are."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.embedding import unit, vectors
from hearthgate_models.head import Floats
from hearthgate_models.manifest import Manifest

# Membership goes from 0 to 1 over this much likeness, centred on a category's edge.
EDGE_WIDTH = 0.01
CONFIDENTLY_EXPLICIT = 0.8


@dataclass(frozen=True)
class Category:
    name: str
    unwanted: bool
    sites: Sequence[str] | None
    """Where it acts. None is everywhere."""
    edge: float
    examples: Sequence[bytes]

    def similarity(self, pictures: Floats) -> Floats:
        """The cosine to the examples' centre. To be fine, a picture must also be near one of them."""
        similarity: Floats = pictures @ self._centre
        if not self.unwanted:
            similarity += (pictures @ self._vectors.T).max(axis=1)
            similarity *= np.float32(0.5)
        return similarity

    def combine(self, pictures: Floats, scores: Floats, protected: NDArray[np.bool_]) -> Floats:
        """Weigh the model's scores against this category's own, 1 or 0, by each picture's membership."""
        membership = np.clip(0.5 + (self.similarity(pictures) - self.edge) / EDGE_WIDTH, 0, 1)
        if not self.unwanted:
            membership[protected] = 0
        return (scores + membership * (self.unwanted - scores)).astype(np.float32)

    @cached_property
    def _vectors(self) -> Floats:
        return vectors(self.examples)

    @cached_property
    def _centre(self) -> Floats:
        return unit(vectors(self.examples).mean(axis=0))


def changed_scores(
    categories: Sequence[Category],
    embeddings: Sequence[bytes],
    scores: Sequence[float],
    protected: Sequence[bool],
) -> Iterator[tuple[Category, float]]:
    """Given a picture's views, each category that changes the worst score among them, and to what."""
    views = vectors(embeddings), np.array(scores, np.float32), np.array(protected)
    for category in categories:
        if (score := category.combine(*views).max()) != views[1].max():
            yield category, float(score)


def is_protected(manifest: Manifest, score: float, classes: Mapping[str, float]) -> bool:
    """No category may clear what the model is sure of."""
    explicit = sum(classes[each.name] for each in manifest.classes if each.grade == "explicit")
    return explicit >= CONFIDENTLY_EXPLICIT or score >= manifest.thresholds["trusted"]


def serialise_categories(model_version: str, categories: Sequence[Category]) -> bytes:
    rows = [
        asdict(each) | {"examples": [base64.b64encode(example).decode() for example in each.examples]}
        for each in categories
    ]
    return json.dumps({"model": model_version, "categories": rows}).encode() if rows else b""


def parse_categories(model_version: str, content: bytes) -> list[Category]:
    """One model's embeddings mean nothing to another, so its overlay is then empty."""
    if not content or (overlay := json.loads(content))["model"] != model_version:
        return []
    return [
        Category(**row | {"examples": [*map(base64.b64decode, row["examples"])]})
        for row in overlay["categories"]
    ]
