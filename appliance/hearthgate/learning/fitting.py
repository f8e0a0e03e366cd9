"""Fitting one category to its examples and its negatives. `training` chooses those, and checks the result.

A threshold is the highest of several lower bounds, and a higher one makes a narrower category. Every bound
comes from similarities that the fit did not see: each picture's is to the fit that leaves that picture out.
Held-out pictures have no say in any bound.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hearthgate.learning.pictures import Mask, Pictures
from hearthgate.store.learning.categories import TrainingSet
from hearthgate_models.custom_categories import (
    DIRECTION_TYPE,
    THRESHOLD_RAMP,
    Category,
    LegacyCategory,
    LinearCategory,
)
from hearthgate_models.embedding import unit, vectors
from hearthgate_models.head import Floats

# The penalty grows with the rows, so a few negatives count for much, and many do not drown the examples.
RIDGE_PENALTY_A_ROW = 0.003
# The regression's cost grows with the cube of its rows. Further negatives only help to set the threshold.
MAX_NEGATIVES_FITTED = 1000
# A threshold is raised until the category changes only this share of the negatives that it may see.
AIMED_SHARE_BLOCKED = 0.01
AIMED_SHARE_CLEARED = 0.02
# A few negatives cannot show a share so small, so a minimum stands in. Each is keyed by the least number of
# negatives that it takes. Flagged pictures are much alike, so with none an allow category starts higher.
MIN_BLOCK_THRESHOLDS = {0: 0.2, 100: 0.11}
MIN_ALLOW_THRESHOLDS = {0: 0.28, 8: 0.14, 100: 0.11}
# Fewer examples than this say little about their kind, so they match only pictures that are much like them.
FEW_EXAMPLES = 5
MUCH_ALIKE = 0.45
# Examples that are much alike make a narrow category. Each example has a similarity to the rest, and the
# threshold is at least `TIGHTNESS` times this quantile of those similarities.
ODD_EXAMPLE_QUANTILE = 0.1
TIGHTNESS = 0.7
# About 1% of other pictures are this similar to the examples alone.
PROBABLY_OF_THE_KIND = 0.25
# A site is rich in a kind if this many of its pictures match, and they are this share. Chance gives about 1%.
RICH_SITE_MATCHES = 2
RICH_SITE_SHARE = 0.1
MIN_LEGACY_BLOCK_THRESHOLD = 0.23
MIN_LEGACY_ALLOW_THRESHOLD = 0.25
THRESHOLD_DIGITS = 4


class Fit(NamedTuple):
    """A category that has yet to be checked."""

    category: Category
    example_similarities: Floats
    """Each example's similarity to the category that the rest make. A lone example has none."""
    similarities: Floats
    """Each stored picture's similarity to the category, as if the picture had had no part in the fit."""


class _Regression(NamedTuple):
    """A fitted direction, before it has a threshold. The similarities are as in `Fit`."""

    direction: Floats
    example_similarities: Floats
    similarities: Floats


def fit_allow_category(taught: TrainingSet, pictures: Pictures, negatives: Mask) -> Fit:
    regression = _regress(taught, pictures, negatives)
    bound = _allow_bound(regression.similarities, pictures, negatives)
    return _linear_fit(taught, regression, bound, negatives & ~pictures.held_out)


def fit_block_category(
    taught: TrainingSet, pictures: Pictures, negatives: Mask, caught: Mask, previous: Category | None
) -> Fit:
    """`caught` would be among the negatives, had a category in force not blocked them."""
    # A household has often seen the kind before it teaches it, and such pictures must not teach against it.
    is_other_kind = ~_matched_unopposed(taught, pictures, PROBABLY_OF_THE_KIND)
    negatives = negatives & is_other_kind
    caught = caught & is_other_kind
    regression = _regress(taught, pictures, negatives)
    seen = ~pictures.held_out
    bound = _bound_for_share(regression.similarities[seen & negatives], AIMED_SHARE_BLOCKED)
    if isinstance(previous, LinearCategory):
        # Its false blocks are among what it caught. If leaving those out could lower the threshold, each
        # training would block another share. So it falls only while, with them counted, it blocks well
        # under its share. The margin keeps chance from wearing it down.
        with_caught = _bound_for_share(
            regression.similarities[seen & (negatives | caught)], AIMED_SHARE_BLOCKED / 2
        )
        bound = max(bound, min(previous.negatives_bound, with_caught))
    return _linear_fit(taught, regression, bound, negatives & ~pictures.held_out)


def fit_legacy_category(
    taught: TrainingSet, pictures: Pictures, negatives: Mask, previous: Category | None
) -> Fit:
    examples = list(taught.examples.values())
    minimum = MIN_LEGACY_BLOCK_THRESHOLD if taught.unwanted else MIN_LEGACY_ALLOW_THRESHOLD
    category = LegacyCategory(taught.name, taught.unwanted, taught.acts_on, minimum, examples)
    left_out: list[float] = []
    for position, example in enumerate(examples):
        if rest := [*examples[:position], *examples[position + 1 :]]:
            left_out.extend(replace(category, examples=rest).similarity(vectors([example])))
    of_examples = np.array(left_out, np.float32)
    similarities = category.similarity(pictures.vectors)
    bounds = [minimum, _examples_bound(of_examples)]
    if not taught.unwanted:
        bounds.append(_allow_bound(similarities, pictures, negatives))
    # The negatives that set the threshold in force may have expired since.
    if isinstance(previous, LegacyCategory) and previous.examples == examples:
        bounds.append(previous.threshold)
    return Fit(replace(category, threshold=round(max(bounds), THRESHOLD_DIGITS)), of_examples, similarities)


def much_like_the_examples(taught: TrainingSet, pictures: Pictures) -> Mask:
    centre = unit(vectors(list(taught.examples.values())).mean(axis=0))
    return pictures.vectors @ centre >= MUCH_ALIKE


def on_sites_rich_in_the_kind(taught: TrainingSet, pictures: Pictures, sample: Mask) -> Mask:
    """Select the pictures of each site on which the examples alone would match much of the sample."""
    is_match = _matched_unopposed(taught, pictures, MIN_BLOCK_THRESHOLDS[0])
    matches = Counter(pictures.sites[sample & is_match])
    totals = Counter(pictures.sites[sample])
    rich = [
        site
        for site, count in matches.items()
        if count >= max(RICH_SITE_MATCHES, RICH_SITE_SHARE * totals[site])
    ]
    return pictures.on_sites(rich)


def ridge(rows: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return a ridge regression's unit direction, and each row's cosine to the one fitted without it."""
    inverse = np.linalg.inv(rows @ rows.T + RIDGE_PENALTY_A_ROW * len(rows) * np.eye(len(rows))).astype(
        np.float32
    )
    coefficients = inverse @ targets
    weights: Floats = coefficients @ rows
    # Leaving one row out changes the weights by a known amount, so nothing is solved again.
    without_each: Floats = weights - (coefficients / inverse.diagonal())[:, None] * (inverse @ rows)
    return unit(weights), (unit(without_each) * rows).sum(axis=1)


def _matched_unopposed(taught: TrainingSet, pictures: Pictures, min_threshold: float) -> Mask:
    """Select what the examples alone would match. No stored picture can sway that fit."""
    regression = _regress(taught, pictures, negatives=np.zeros_like(pictures.flagged))
    return regression.similarities >= max(min_threshold, _examples_bound(regression.example_similarities))


def _regress(taught: TrainingSet, pictures: Pictures, negatives: Mask) -> _Regression:
    examples = vectors(list(taught.examples.values()))
    # Negatives would turn the direction away from a few examples, which would then miss even their copies.
    count = MAX_NEGATIVES_FITTED if len(examples) >= FEW_EXAMPLES else 0
    # Stored pictures are in the order of their hashes, so the first are a fair sample.
    fitted = np.flatnonzero(negatives)[:count]
    rows = np.vstack([examples, pictures.vectors[fitted]])
    is_example = np.arange(len(rows)) < len(examples)
    direction, left_out = ridge(rows, is_example.astype(np.float32))
    similarities = pictures.vectors @ direction
    similarities[fitted] = np.maximum(similarities[fitted], left_out[~is_example])
    of_examples = left_out[is_example] if len(examples) > 1 else left_out[:0]
    return _Regression(direction, of_examples, similarities)


def _linear_fit(taught: TrainingSet, regression: _Regression, negatives_bound: float, negatives: Mask) -> Fit:
    direction, of_examples, similarities = regression
    minimums = MIN_BLOCK_THRESHOLDS if taught.unwanted else MIN_ALLOW_THRESHOLDS
    minimum = min(threshold for count, threshold in minimums.items() if negatives.sum() >= count)
    category = LinearCategory(
        name=taught.name,
        unwanted=taught.unwanted,
        sites=taught.acts_on,
        threshold=round(max(minimum, negatives_bound, _examples_bound(of_examples)), THRESHOLD_DIGITS),
        direction=direction.astype(DIRECTION_TYPE).tobytes(),
        negatives_bound=round(max(minimum, negatives_bound), THRESHOLD_DIGITS),
    )
    return Fit(category, of_examples, similarities)


def _examples_bound(similarities: Floats) -> float:
    bound = MUCH_ALIKE if len(similarities) < FEW_EXAMPLES else 0.0
    if len(similarities):
        bound = max(bound, TIGHTNESS * float(np.quantile(similarities, ODD_EXAMPLE_QUANTILE)))
    return bound


def _allow_bound(similarities: Floats, pictures: Pictures, negatives: Mask) -> float:
    # Protected pictures are never cleared, so the threshold need not keep them out.
    clearable = negatives & ~pictures.held_out & ~pictures.protected
    # No picture from an adult site may be in the category, even in part.
    nearest_adult = float(similarities[clearable & pictures.from_adult_site].max(initial=0))
    return max(_bound_for_share(similarities[clearable], AIMED_SHARE_CLEARED), nearest_adult + THRESHOLD_RAMP)


def _bound_for_share(similarities: Floats, share: float) -> float:
    """Return the threshold that this share of new pictures like these should reach, or 0 given none."""
    if not len(similarities):
        return 0.0
    # A new picture is as likely to fall in any of the gaps between the sorted ones, or at either end.
    return float(np.quantile(similarities, 1 - share, method="weibull")) + THRESHOLD_RAMP / 2
