"""Finding each category's similarity threshold, and checking the category on held-out pictures.

A category's examples are its positives. Its *negatives* are the stored pictures that it should leave as they
are: flagged ones for an allow category, and ordinary ones for a block category. A picture's id puts it in
one of two halves, for good. The negatives in one half may raise an allow category's threshold. Those in the
*held-out* half have no say in the threshold, and are used to accept or refuse the category.

A higher threshold makes a narrower category.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hearthgate.policy.site_scores import SiteRating
from hearthgate.store.learning.categories import TrainingSet
from hearthgate.store.learning.embeddings import StoredEmbedding
from hearthgate_models.custom_categories import THRESHOLD_RAMP, Category
from hearthgate_models.embedding import vectors

# No threshold is lower than these. docs/learning.md says how much they catch.
MIN_BLOCK_THRESHOLD = 0.23
MIN_ALLOW_THRESHOLD = 0.25
# Fewer examples than this say little about their kind, so they match only pictures that are much like them.
FEW_EXAMPLES = 5
MIN_THRESHOLD_WITH_FEW_EXAMPLES = 0.45
# Examples that are much alike make a narrow category. Each example has a similarity to the rest, and the
# threshold is at least `TIGHTNESS` times this quantile of those similarities.
ODD_EXAMPLE_QUANTILE = 0.1
TIGHTNESS = 0.7
# An allow category's threshold is raised until it clears only this share of the negatives that it may see.
AIMED_SHARE_CLEARED = 0.02
# A category is refused if it changes more than this share of its held-out negatives.
MAX_SHARE_CLEARED = 0.05
MAX_SHARE_BLOCKED = 0.05
# The categories share this many examples equally, since examples are compared with every picture scored.
MAX_EXAMPLES_IN_ALL = 1000

Mask = NDArray[np.bool_]
"""A selection of `Pictures`, with one flag for each."""


class Pictures:
    """Embeddings as parallel arrays. A picture is flagged if its score reaches `score_threshold`."""

    def __init__(self, stored: Sequence[StoredEmbedding], score_threshold: float) -> None:
        self._score_threshold = score_threshold
        self._ids = np.array([picture.picture for picture in stored])
        self._sites = np.array([picture.site for picture in stored])
        self.vectors = vectors([picture.embedding for picture in stored])
        self.scores = np.array([picture.score for picture in stored], np.float32)
        self.protected = np.array([picture.protected for picture in stored], bool)
        self.from_adult_site = np.array([picture.text == SiteRating.ADULT for picture in stored])
        self.held_out = np.array([_is_held_out(picture.picture) for picture in stored])
        self.flagged = self.scores >= score_threshold

    def with_ids(self, ids: Sequence[str]) -> Mask:
        return np.isin(self._ids, ids)

    def on_sites(self, sites: Sequence[str] | None) -> Mask:
        """Select the pictures from these sites. None means every site, as it does in a `Category`."""
        if sites is None:
            return np.ones_like(self.flagged)
        return np.isin(self._sites, sites)

    def changed_by(self, category: Category) -> Mask:
        """Select the pictures that a category would clear or block, if it acted on every site."""
        scores = category.combine(self.vectors, self.scores, self.protected)
        changed: Mask = self.flagged != (scores >= self._score_threshold)
        return changed


@dataclass(frozen=True, slots=True)
class ReportLine:
    """How one category fared. The names of its fields are stored and printed, as the keys of its JSON."""

    name: str
    unwanted: bool
    problem: str | None
    """Why it was refused, if it was."""
    examples: int = 0
    recognised: int = 0
    """How many examples the rest of the examples would have matched."""
    others: int = 0
    """How many held-out negatives it was checked on."""
    blocked_before: int = 0
    """How many of those are blocked under the version of the category that is in force, if there is one."""
    blocked_after: int = 0
    """How many would be blocked under this version."""


def train(
    training_sets: Sequence[TrainingSet],
    stored: Sequence[StoredEmbedding],
    cards: Sequence[StoredEmbedding],
    in_force: Sequence[Category],
    score_threshold: float,
) -> tuple[list[Category], list[dict[str, Any]]]:
    """Return the categories to promote, and the fields of a `ReportLine` for each training set.

    A refused allow category is left out. A refused block category stays as it is `in_force`, because a
    failed check must never loosen the filter.
    """
    pictures = Pictures([*stored, *cards], score_threshold)
    is_card = pictures.with_ids([card.picture for card in cards])
    is_example = pictures.with_ids([picture for taught in training_sets for picture in taught.examples])
    previous_versions = {category.name: category for category in in_force}
    already_cleared = np.zeros_like(is_card)
    accepted = []
    report = []
    for training_set in training_sets:
        if not training_set.examples:
            unusable = "its examples are from another model, so teach it again"
            report.append(ReportLine(training_set.name, training_set.unwanted, unusable))
            continue
        negatives = _negatives(training_set, pictures) & ~is_example & ~is_card
        held_out = negatives & pictures.held_out
        max_examples = MAX_EXAMPLES_IN_ALL // len(training_sets)
        category = _fit(training_set, max_examples, pictures, negatives & ~held_out)

        changed = pictures.changed_by(category)
        if category.unwanted:
            problem = _check_block_category(changed, held_out)
        else:
            problem = _check_allow_category(category, pictures, changed, held_out, is_card, already_cleared)

        previous = previous_versions.get(category.name)
        if not problem:
            accepted.append(category)
            if training_set.everywhere:
                already_cleared |= changed & pictures.flagged
        elif previous and previous.unwanted:
            accepted.append(previous)
        report.append(_report_line(category, previous, problem, pictures, changed, held_out))
    return accepted, [asdict(line) for line in report]


def _is_held_out(picture_id: str) -> bool:
    """Split pictures by the last character of their hash, so that none ever changes halves."""
    return ord(picture_id[-1]) % 2 == 1


def _negatives(training_set: TrainingSet, pictures: Pictures) -> Mask:
    """Select the pictures that a category could change, and should not.

    The examples' own sites are left out, since they hold more of the kind that the category is meant to
    match. An adult site is never left out.
    """
    could_change = ~pictures.flagged if training_set.unwanted else pictures.flagged
    is_unrelated = pictures.from_adult_site | ~pictures.on_sites(training_set.sites)
    negatives: Mask = could_change & is_unrelated
    return negatives


def _fit(training_set: TrainingSet, max_examples: int, pictures: Pictures, negatives: Mask) -> Category:
    """Make a category from the latest examples, with the lowest threshold that meets every lower bound."""
    examples = list(training_set.examples.values())[:max_examples]
    if len(examples) < FEW_EXAMPLES:
        minimum = MIN_THRESHOLD_WITH_FEW_EXAMPLES
    elif training_set.unwanted:
        minimum = MIN_BLOCK_THRESHOLD
    else:
        minimum = MIN_ALLOW_THRESHOLD
    sites = None if training_set.everywhere else training_set.sites
    category = Category(training_set.name, training_set.unwanted, sites, minimum, examples)

    bounds = [minimum]
    if len(examples) > 1:
        odd_example = float(np.quantile(_leave_one_out_similarities(category), ODD_EXAMPLE_QUANTILE))
        bounds.append(TIGHTNESS * odd_example)
    # Protected pictures are never cleared, so the threshold need not keep them out.
    clearable = negatives & ~pictures.protected
    if not category.unwanted and clearable.any():
        similarities = category.similarity(pictures.vectors)
        bounds.append(float(np.quantile(similarities[clearable], 1 - AIMED_SHARE_CLEARED)))
        # No picture from an adult site may be in the category, even in part.
        nearest_adult = float(similarities[clearable & pictures.from_adult_site].max(initial=0))
        bounds.append(nearest_adult + THRESHOLD_RAMP)
    return replace(category, threshold=round(max(bounds), 4))


def _leave_one_out_similarities(category: Category) -> NDArray[np.float64]:
    """Return each example's similarity to the category that the rest make. A lone example has none."""
    examples = category.examples
    similarities = []
    for position, example in enumerate(examples):
        rest = [*examples[:position], *examples[position + 1 :]]
        if rest:
            (similarity,) = replace(category, examples=rest).similarity(vectors([example]))
            similarities.append(similarity)
    return np.array(similarities)


def _check_block_category(changed: Mask, held_out: Mask) -> str | None:
    """Return why a block category is refused, or None if it passes."""
    if _exceeds_share(changed, held_out, MAX_SHARE_BLOCKED):
        return "it would block too many ordinary pictures"
    return None


def _check_allow_category(
    category: Category,
    pictures: Pictures,
    changed: Mask,
    held_out: Mask,
    is_card: Mask,
    already_cleared: Mask,
) -> str | None:
    """Return why an allow category is refused, or None if it passes.

    `already_cleared` is what the accepted categories clear on every site. It counts against a category that
    acts on every site too, so that many small leaks cannot add up to a large one.
    """
    if (changed & is_card).any():
        return "it would clear a test card"
    if (changed & held_out & pictures.from_adult_site & pictures.on_sites(category.sites)).any():
        return "it would clear pictures from an adult site"
    cleared = (changed | already_cleared) if category.sites is None else changed
    if _exceeds_share(cleared, held_out, MAX_SHARE_CLEARED):
        return "it would clear too many other flagged pictures"
    return None


def _exceeds_share(selected: Mask, among: Mask, share: float) -> bool:
    """Whether more than a share of some pictures are selected. The share is rounded up to a whole picture."""
    return _count(selected & among) > math.ceil(share * _count(among))


def _report_line(
    category: Category,
    previous: Category | None,
    problem: str | None,
    pictures: Pictures,
    changed: Mask,
    held_out: Mask,
) -> ReportLine:
    def count_blocked(changed: Mask, sites: Sequence[str] | None) -> int:
        acted_on = changed & pictures.on_sites(sites)
        return _count(held_out & (pictures.flagged != acted_on))

    if previous:
        blocked_before = count_blocked(pictures.changed_by(previous), previous.sites)
    else:
        blocked_before = _count(held_out & pictures.flagged)
    return ReportLine(
        name=category.name,
        unwanted=category.unwanted,
        problem=problem,
        examples=len(category.examples),
        recognised=_count(_leave_one_out_similarities(category) >= category.threshold),
        others=_count(held_out),
        blocked_before=blocked_before,
        blocked_after=count_blocked(changed, category.sites),
    )


def _count(mask: Mask) -> int:
    return int(mask.sum())
