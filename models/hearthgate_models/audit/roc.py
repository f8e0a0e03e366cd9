"""Accuracy on pictures whose true grades are known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.audit.graded import GRADES, UNSAFE_GRADES
from hearthgate_models.audit.statistics import area_under_curve, rate
from hearthgate_models.calibrate import Rate, balanced_precision
from hearthgate_models.errors import ModelError

# The bootstrap cannot resample fewer pictures than this.
MIN_PICTURES = 2


@dataclass(frozen=True)
class Graded:
    """One picture, with the owner's grade and the model's."""

    file: str
    true_grade: str
    grade: str
    score: float


@dataclass(frozen=True)
class Point:
    """One point of the ROC curve."""

    threshold: float
    false_block_rate: float
    catch_rate: float


@dataclass(frozen=True)
class ZoneAccuracy:
    """Accuracy at one zone's threshold. The precisions are None when the zone blocks nothing."""

    blocked: Mapping[str, Rate]  # by true grade
    caught: Rate
    precision: Rate | None
    balanced_precision: float | None


@dataclass(frozen=True)
class Accuracy:
    """All that is measured on graded pictures. `auc` is the area under the ROC curve."""

    auc: Rate
    zones: Mapping[str, ZoneAccuracy]
    confusion: Mapping[str, Mapping[str, int]]  # by true grade, then by the model's
    curve: list[Point]
    pictures: Sequence[Graded]


def accuracy_of(pictures: Sequence[Graded], thresholds: Mapping[str, float], seed: int) -> Accuracy:
    """Measure accuracy. Raises `ModelError` if there are too few safe or unsafe pictures."""

    def scores_of(*grades: str) -> NDArray[np.float64]:
        return np.sort([picture.score for picture in pictures if picture.true_grade in grades])

    safe = scores_of("safe")
    unsafe = scores_of(*UNSAFE_GRADES)
    if min(len(safe), len(unsafe)) < MIN_PICTURES:
        raise ModelError(f"a ROC needs {MIN_PICTURES} readable safe pictures, and as many racy or explicit")
    counts = Counter((picture.true_grade, picture.grade) for picture in pictures)
    present = [grade for grade in GRADES if len(scores_of(grade))]

    def zone_accuracy(threshold: float) -> ZoneAccuracy:
        blocked = {grade: rate(scores_of(grade) >= threshold) for grade in present}
        caught = rate(unsafe >= threshold)
        # There is a flag for each blocked picture, which is true if the picture is unsafe.
        rightly = np.repeat([True, False], [(unsafe >= threshold).sum(), (safe >= threshold).sum()])
        if not len(rightly):
            return ZoneAccuracy(blocked, caught, None, None)
        return ZoneAccuracy(
            blocked, caught, rate(rightly), balanced_precision(caught.value, blocked["safe"].value)
        )

    return Accuracy(
        area_under_curve(safe, unsafe, seed),
        {zone: zone_accuracy(threshold) for zone, threshold in thresholds.items()},
        {truth: {grade: counts[truth, grade] for grade in GRADES} for truth in present},
        _curve(safe, unsafe),
        pictures,
    )


def _curve(safe: NDArray[np.float64], unsafe: NDArray[np.float64]) -> list[Point]:
    """Return the ROC curve of two sorted arrays of scores, from blocking nothing to blocking everything."""
    distinct = np.union1d(safe, unsafe)
    thresholds = np.append(distinct, np.nextafter(distinct[-1], np.inf))[::-1]
    rates = (1 - np.searchsorted(scores, thresholds) / len(scores) for scores in (safe, unsafe))
    return [Point(*row) for row in np.column_stack([thresholds, *rates]).tolist()]
