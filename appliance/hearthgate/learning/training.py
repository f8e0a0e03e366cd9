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

from hearthgate.store.learning.categories import Lesson
from hearthgate.store.learning.embeddings import Kept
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

    def __init__(self, kept: Sequence[Kept], threshold: float) -> None:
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
    lessons: Sequence[Lesson],
    kept: Sequence[Kept],
    cards: Sequence[Kept],
    current: Sequence[Category],
    threshold: float,
) -> tuple[list[Category], list[dict[str, Any]]]:
    """The categories that may be promoted, and a line of report for each lesson."""
    pictures = Pictures([*kept, *cards], threshold)
    is_card = pictures.among([each.picture for each in cards])
    taught = pictures.among([picture for lesson in lessons for picture in lesson.examples])
    in_force = {each.name: each for each in current}
    cleared_everywhere = np.zeros_like(taught)
    accepted, report = [], []
    for lesson in lessons:
        before = in_force.get(lesson.name)
        if not lesson.examples:
            report.append(_line(lesson, "its examples are from another model, so teach it again"))
            continue
        # Its own sites hold more of its kind, which it is meant to reach.
        others = ~(taught | is_card) & (pictures.adult | ~pictures.on(lesson.sites))
        others &= pictures.flagged != lesson.unwanted
        category = _fit(lesson, MAX_EXAMPLES_IN_ALL // len(lessons), pictures, others & ~pictures.held_out)
        changed, judges = pictures.changed_by(category), others & pictures.held_out
        problem = _problem(category, pictures, changed, cleared_everywhere, judges, is_card)
        if not problem:
            accepted.append(category)
            cleared_everywhere |= changed & pictures.flagged & lesson.everywhere
        elif before and before.unwanted:
            accepted.append(before)  # a failed check must never loosen the filter
        reached = int((_likeness_to_the_rest(category) >= category.edge).sum())
        judged, blocked = int(judges.sum()), int((judges & pictures.flagged).sum())
        moved_before = (
            int((judges & pictures.on(before.sites) & pictures.changed_by(before)).sum()) if before else 0
        )
        moved = int((judges & pictures.on(category.sites) & changed).sum())
        direction = 1 if lesson.unwanted else -1
        report.append(
            _line(lesson, problem)
            | {"examples": len(category.examples), "recognised": reached, "others": judged}
            | {
                "blocked_before": blocked + direction * moved_before,
                "blocked_after": blocked + direction * moved,
            }
        )
    return accepted, report


def _fit(lesson: Lesson, room: int, pictures: Pictures, others: Mask) -> Category:
    examples = list(lesson.examples.values())[:room]
    widest = (
        FEW_EXAMPLES_EDGE if len(examples) < FEW_EXAMPLES else UNWANTED_EDGE if lesson.unwanted else FINE_EDGE
    )
    category = Category(
        lesson.name, lesson.unwanted, None if lesson.everywhere else lesson.sites, widest, examples
    )
    edges = [widest]
    if len(examples) > 1:
        edges.append(TIGHTNESS * float(np.quantile(_likeness_to_the_rest(category), ODDEST)))
    if not lesson.unwanted and (others := others & ~pictures.protected).any():
        likeness = category.likeness(pictures.vectors)
        edges.append(float(np.quantile(likeness[others], 1 - AIMED_CLEARED)))
        edges.append(float(likeness[others & pictures.adult].max(initial=0)) + EDGE_WIDTH)
    return replace(category, edge=round(max(edges), 4))


def _likeness_to_the_rest(category: Category) -> NDArray[np.float64]:
    examples = category.examples
    return np.array(
        [
            replace(category, examples=rest).likeness(vectors([example]))[0]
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


def _line(lesson: Lesson, problem: str | None) -> dict[str, Any]:
    counts = dict.fromkeys(("examples", "recognised", "others", "blocked_before", "blocked_after"), 0)
    return {"name": lesson.name, "unwanted": lesson.unwanted, "problem": problem, **counts}
