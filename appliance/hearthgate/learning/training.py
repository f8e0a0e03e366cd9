"""Finding each category's edge, and checking it on pictures that had no say in it.

Kept pictures are split by their hash: one half may draw a fine category's edge in, and the other judges it.
An example is judged by the category that the other examples make.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hearthgate.store.learning.categories import TrainingSet
from hearthgate.store.learning.embeddings import StoredEmbedding
from hearthgate_models.custom_categories import EDGE_WIDTH, Category
from hearthgate_models.embedding import vectors

# The widest that a category can be, as the likeness at its edge. docs/learning.md says what they give.
UNWANTED_EDGE, FINE_EDGE = 0.23, 0.25
# Fewer examples than this say little about their kind, so they reach only pictures that are much like them.
FEW_EXAMPLES, FEW_EXAMPLES_EDGE = 5, 0.45
# Examples that are all much alike get a tight edge: this share of the likeness of the oddest tenth.
TIGHTNESS, ODDEST = 0.7, 0.1
# Shares of other sites' flagged pictures: what a fine category's edge is set to let in, and what refuses it.
AIMED_CLEARED, MAX_CLEARED = 0.02, 0.05
MAX_NEWLY_BLOCKED = 0.05
# Each is compared with every new picture.
MAX_EXAMPLES_IN_ALL = 1000

Mask = NDArray[np.bool_]


class Pictures:
    """Kept pictures, as arrays."""

    def __init__(self, kept: Sequence[StoredEmbedding], threshold: float) -> None:
        self._threshold = threshold
        self._ids, self._sites = (
            np.array([each.picture for each in kept]),
            np.array([each.site for each in kept]),
        )
        self.vectors = vectors([each.embedding for each in kept])
        self.scores = np.array([each.score for each in kept], np.float32)
        self.protected = np.array([each.protected for each in kept], bool)
        self.adult = np.array([each.text == "adult" for each in kept])
        self.held_out = np.array([ord(each.picture[-1]) % 2 == 1 for each in kept])
        self.flagged = self.scores >= threshold

    def among(self, ids: Sequence[str]) -> Mask:
        return np.isin(self._ids, ids)

    def on(self, sites: Sequence[str] | None) -> Mask:
        return np.ones_like(self.flagged) if sites is None else np.isin(self._sites, sites)

    def changed_by(self, category: Category) -> Mask:
        """Those that it would clear or block, wherever they came from."""
        changed: Mask = self.flagged != (
            category.combine(self.vectors, self.scores, self.protected) >= self._threshold
        )
        return changed


def train(
    training_sets: Sequence[TrainingSet],
    kept: Sequence[StoredEmbedding],
    cards: Sequence[StoredEmbedding],
    current: Sequence[Category],
    threshold: float,
) -> tuple[list[Category], list[dict[str, Any]]]:
    """The categories that may be promoted, and a line of report for each lesson."""
    pictures = Pictures([*kept, *cards], threshold)
    is_card = pictures.among([each.picture for each in cards])
    taught = pictures.among([picture for training_set in training_sets for picture in training_set.examples])
    in_force = {each.name: each for each in current}
    cleared_everywhere = np.zeros_like(taught)
    accepted, report = [], []
    for training_set in training_sets:
        before = in_force.get(training_set.name)
        if not training_set.examples:
            report.append(_line(training_set, "its examples are from another model, so teach it again"))
            continue
        # Its own sites hold more of its kind, which it is meant to reach.
        others = ~(taught | is_card) & (pictures.adult | ~pictures.on(training_set.sites))
        others &= pictures.flagged != training_set.unwanted
        category = _fit(
            training_set, MAX_EXAMPLES_IN_ALL // len(training_sets), pictures, others & ~pictures.held_out
        )
        changed, judges = pictures.changed_by(category), others & pictures.held_out
        problem = _problem(category, pictures, changed, cleared_everywhere, judges, is_card)
        if not problem:
            accepted.append(category)
            cleared_everywhere |= changed & pictures.flagged & training_set.everywhere
        elif before and before.unwanted:
            accepted.append(before)  # a failed check must never loosen the filter
        reached = int((_similarity_to_the_rest(category) >= category.edge).sum())
        judged, blocked = int(judges.sum()), int((judges & pictures.flagged).sum())
        moved_before = (
            int((judges & pictures.on(before.sites) & pictures.changed_by(before)).sum()) if before else 0
        )
        moved = int((judges & pictures.on(category.sites) & changed).sum())
        direction = 1 if training_set.unwanted else -1
        report.append(
            _line(training_set, problem)
            | {"examples": len(category.examples), "recognised": reached, "others": judged}
            | {
                "blocked_before": blocked + direction * moved_before,
                "blocked_after": blocked + direction * moved,
            }
        )
    return accepted, report


def _fit(training_set: TrainingSet, room: int, pictures: Pictures, others: Mask) -> Category:
    examples = list(training_set.examples.values())[:room]
    widest = (
        FEW_EXAMPLES_EDGE
        if len(examples) < FEW_EXAMPLES
        else UNWANTED_EDGE
        if training_set.unwanted
        else FINE_EDGE
    )
    category = Category(
        training_set.name,
        training_set.unwanted,
        None if training_set.everywhere else training_set.sites,
        widest,
        examples,
    )
    edges = [widest]
    if len(examples) > 1:
        edges.append(TIGHTNESS * float(np.quantile(_similarity_to_the_rest(category), ODDEST)))
    if not training_set.unwanted and (others := others & ~pictures.protected).any():
        similarity = category.similarity(pictures.vectors)
        edges.append(float(np.quantile(similarity[others], 1 - AIMED_CLEARED)))
        edges.append(float(similarity[others & pictures.adult].max(initial=0)) + EDGE_WIDTH)
    return replace(category, edge=round(max(edges), 4))


def _similarity_to_the_rest(category: Category) -> NDArray[np.float64]:
    examples = category.examples
    return np.array(
        [
            replace(category, examples=rest).similarity(vectors([example]))[0]
            for at, example in enumerate(examples)
            if (rest := [*examples[:at], *examples[at + 1 :]])
        ]
    )


def _problem(
    category: Category,
    pictures: Pictures,
    changed: Mask,
    cleared_everywhere: Mask,
    judges: Mask,
    is_card: Mask,
) -> str | None:
    if category.unwanted:
        is_broad = (changed & judges).sum() > math.ceil(MAX_NEWLY_BLOCKED * judges.sum())
        return "it would block too many ordinary pictures" if is_broad else None
    if (changed & is_card).any():
        return "it would clear a test card"
    if (changed & judges & pictures.adult & pictures.on(category.sites)).any():
        return "it would clear pictures from an adult site"
    # Many small leaks must not add up to a large one.
    cleared = changed | cleared_everywhere if category.sites is None else changed
    if (cleared & judges).sum() > math.ceil(MAX_CLEARED * judges.sum()):
        return "it would clear too many other flagged pictures"
    return None


def _line(training_set: TrainingSet, problem: str | None) -> dict[str, Any]:
    counts = dict.fromkeys(("examples", "recognised", "others", "blocked_before", "blocked_after"), 0)
    return {"name": training_set.name, "unwanted": training_set.unwanted, "problem": problem, **counts}
