"""Custom categories: kinds of picture that a household has taught the filter to block or to allow.

A category gives each embedding a similarity, and has a threshold. The model itself never changes.
"""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.embedding import unit, vectors
from hearthgate_models.head import Floats

# Membership goes from 0 to 1 over this range of similarity, centred on a category's threshold.
THRESHOLD_RAMP = 0.01
DIRECTION_TYPE = "<f2"


@dataclass(frozen=True)
class Category(ABC):
    """One custom category. The names of its fields are the keys of its JSON."""

    name: str
    unwanted: bool  # true for a block category, and false for an allow category
    sites: Sequence[str] | None  # the sites on which it acts, or None for all
    threshold: float  # the similarity from which a picture belongs

    @abstractmethod
    def similarity(self, pictures: Floats) -> Floats:
        """Return how like the category each row of `pictures` is, from -1 to 1."""

    def combine(self, similarities: Floats, scores: Floats, protected: NDArray[np.bool_]) -> Floats:
        """Move each picture's score towards 1 (block) or 0 (allow), as far as it belongs to this category.

        An allow category leaves protected pictures as they are.
        """
        membership = np.clip(0.5 + (similarities - self.threshold) / THRESHOLD_RAMP, 0, 1)
        if self.unwanted:
            own_score = 1
        else:
            own_score = 0
            membership[protected] = 0
        return (scores + membership * (own_score - scores)).astype(np.float32)


@dataclass(frozen=True)
class LinearCategory(Category):
    """A linear model on the embedder's embeddings."""

    direction: bytes  # its weights, as a unit vector of `DIRECTION_TYPE`
    negatives_bound: float = 0.0  # the threshold that its negatives alone called for

    def similarity(self, pictures: Floats) -> Floats:
        return pictures @ self._direction

    @cached_property
    def _direction(self) -> Floats:
        return np.frombuffer(self.direction, DIRECTION_TYPE).astype(np.float32)


@dataclass(frozen=True)
class LegacyCategory(Category):
    """A set of legacy embeddings. In its JSON, `threshold` is `edge`."""

    examples: Sequence[bytes]

    def similarity(self, pictures: Floats) -> Floats:
        """Return the cosine between each row of `pictures` and the centre of the examples.

        An allow category is stricter: it averages that with the cosine to the nearest single example.
        """
        similarity: Floats = pictures @ self._centre
        if not self.unwanted:
            similarity += (pictures @ self._vectors.T).max(axis=1)
            similarity *= np.float32(0.5)
        return similarity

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
    """Take a picture's views, and yield each category that changes their worst score, with the result."""
    view_vectors = vectors(embeddings)
    view_scores = np.array(scores, np.float32)
    view_protected = np.array(protected)
    for category in categories:
        score = category.combine(category.similarity(view_vectors), view_scores, view_protected).max()
        if score != view_scores.max():
            yield category, float(score)


def serialise_categories(model_version: str, categories: Sequence[Category]) -> bytes:
    """Return the categories as JSON, or nothing if there are none. The legacy ones belong to that model."""
    if not categories:
        return b""
    legacy = []
    linear = []
    for category in categories:
        row = asdict(category)
        if isinstance(category, LegacyCategory):
            row["edge"] = row.pop("threshold")
            legacy.append(row)
        else:
            linear.append(row)
    document = {"model": model_version, "categories": legacy, "linear": linear}
    return json.dumps(document, default=lambda values: base64.b64encode(values).decode()).encode()


def parse_categories(model_version: str, content: bytes) -> list[Category]:
    """Read what `serialise_categories` wrote.

    Another model's legacy categories are dropped, because its embeddings mean nothing to this one.
    """
    if not content:
        return []
    document = json.loads(content)
    categories: list[Category] = []
    if document["model"] == model_version:
        for row in document["categories"]:
            examples = [base64.b64decode(example) for example in row["examples"]]
            categories.append(
                LegacyCategory(row["name"], row["unwanted"], row["sites"], row["edge"], examples)
            )
    for row in document.get("linear", ()):
        categories.append(LinearCategory(**row | {"direction": base64.b64decode(row["direction"])}))
    return categories
