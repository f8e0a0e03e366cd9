"""Finds the raw score at which each zone wrongly blocks its share of ordinary photos, at each size."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.classifier import MeasuredView
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import ZONES, Manifest
from hearthgate_models.measure import Measurement, Views
from hearthgate_models.scoring import Scale, to_score
from hearthgate_models.second_opinion import revised_score

# Trusted and neutral block these shares after the second opinion. Untrusted's is the share that the first
# network flags: to block that many after it, a quarter of all photos would need a second opinion.
FALSE_BLOCK_RATES = {"trusted": 0.004, "neutral": 0.015, "untrusted": 0.10}
# With fewer photos, not even one is expected above the trusted zone's threshold.
MIN_PHOTOS = 250
# With fewer pictures, a catch rate could be out by more than 18 points.
MIN_UNSAFE_PICTURES = 30
FOLDS = 10
FITTING_ROUNDS = 4
# The weights of a size's smaller neighbour, itself and its larger neighbour.
NEIGHBOUR_WEIGHTS = (0.25, 0.5, 0.25)
Z_95_PERCENT = 1.96
# This is below the log-odds of any view.
CLEARED_LOG_ODDS = -50.0
# A second opinion may clear so much that a zone would need a cutoff below a stricter zone's. It then gets one
# this far above, in log-odds, and wrongly blocks less than its share.
MIN_GAP = 0.5

NO_CLEARING = dict.fromkeys(ZONES, 0.0)

# A cutoff is a raw threshold in log-odds. These are keyed by the longer side, and then by the zone.
Cutoffs = dict[int, dict[str, float]]


@dataclass(frozen=True)
class Rate:
    """A share of photos, with its 95% Wilson interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, shares: Sequence[float]) -> "Rate":
        """Take, for each photo, the share of its copies that count.

        A photo's copies are alike, so together they are one trial.
        """
        value = sum(shares) / len(shares)
        spread = Z_95_PERCENT**2 / len(shares)
        centre = value + spread / 2
        margin = math.sqrt(spread * value * (1 - value) + spread**2 / 4)
        return cls(value, max(0, centre - margin) / (1 + spread), (centre + margin) / (1 + spread))

    def __str__(self) -> str:
        return f"{self.value:.2%} ({self.low:.2%} to {self.high:.2%})"


@dataclass(frozen=True)
class CalibrationResult:
    """A manifest with fitted thresholds, and the false-block rates to expect of it by size and zone."""

    manifest: Manifest
    cross_validated: Mapping[int, Mapping[str, Rate]]


class _Copies:
    """The views of many copies of photos, in flat arrays so that all are compared with cutoffs at once."""

    def __init__(self, copies: Sequence[Views]) -> None:
        self._log_odds, sides, self._second_scores = np.array([view for copy in copies for view in copy]).T
        self._log_sides = np.log(sides)
        self._first_views = np.cumsum([0, *map(len, copies[:-1])])

    def clears_any(self, clears_below: Mapping[str, float]) -> bool:
        return bool((self._second_scores < max(clears_below.values())).any())

    def margins(self, cutoffs: Cutoffs, zone: str, clears_below: float) -> NDArray[np.float64]:
        """Return how far each copy's worst view is past its cutoff, which is interpolated as in `Scale`.

        A view whose second score is under `clears_below` passes whatever the cutoff.
        """
        at_sides = np.interp(self._log_sides, np.log(list(cutoffs)), [row[zone] for row in cutoffs.values()])
        log_odds = np.where(self._second_scores < clears_below, CLEARED_LOG_ODDS, self._log_odds)
        return np.maximum.reduceat(log_odds - at_sides, self._first_views)


def calibrate(manifest: Manifest, measurements: Sequence[Measurement]) -> CalibrationResult:
    """Fit each zone's thresholds to ordinary photos. Raises `ModelError` if they are too few or too alike.

    The raw thresholds of the largest size become the zones' own, so such pictures keep their raw scores,
    unless the manifest says that it keeps its thresholds.
    """
    photos = [measurement for measurement in measurements if measurement]
    check_enough_photos(len(photos))
    counts = Counter(size for photo in photos for size in photo)
    sizes = sorted(size for size, count in counts.items() if count >= MIN_PHOTOS)
    if not sizes:
        raise ModelError(f"calibration needs at least {MIN_PHOTOS} photos that are large enough to shrink")
    clears_below = manifest.second_opinion.clears_below if manifest.second_opinion else NO_CLEARING
    rows = [
        {"longer_side": size, "thresholds": {zone: _rounded_score(row[zone]) for zone in ZONES}}
        for size, row in _fit(photos, sizes, clears_below).items()
    ]
    thresholds = manifest.thresholds if manifest.keeps_thresholds else rows[-1]["thresholds"]
    try:
        calibrated = manifest.amended(thresholds=thresholds, raw_thresholds_by_size=rows)
    except ValueError as error:
        raise ModelError("these photos score too much alike to set three zones apart; add others") from error
    return CalibrationResult(calibrated, _cross_validate(photos, sizes, clears_below))


def check_enough_photos(count: int) -> None:
    if count < MIN_PHOTOS:
        raise ModelError(f"calibration needs at least {MIN_PHOTOS} readable photos, and found {count}")


def suspects(measurements: Sequence[Measurement]) -> list[tuple[int, float]]:
    """Return the index and raw score of each photo that is more likely unsafe than not, the surest first."""
    raw_scores = [
        (index, max(min(to_score(view.log_odds), view.second_score) for view in _original(measurement)))
        for index, measurement in enumerate(measurements)
        if measurement
    ]
    return sorted((pair for pair in raw_scores if pair[1] > 0.5), key=lambda pair: -pair[1])


def with_measured_precisions(
    manifest: Manifest, unsafe: Sequence[Measurement]
) -> tuple[Manifest, dict[str, Rate]]:
    """Return a calibrated manifest with measured precisions, and each zone's catch rate on `unsafe`.

    Raises `ModelError` if there are too few pictures, or if the trusted zone catches none.
    """
    scale = Scale(manifest)
    originals = [_original(measurement) for measurement in unsafe if measurement]
    scores = [max(_final_score(manifest, scale, view) for view in views) for views in originals]
    if len(scores) < MIN_UNSAFE_PICTURES:
        raise ModelError(
            f"precisions need {MIN_UNSAFE_PICTURES} racy or explicit pictures, and found {len(scores)}"
        )
    caught = {zone: Rate.of([score >= manifest.thresholds[zone] for score in scores]) for zone in ZONES}
    if not caught["trusted"].value:
        raise ModelError("trusted would catch none of the racy or explicit pictures, so it has no precision")
    precisions = {
        zone: round(balanced_precision(caught[zone].value, FALSE_BLOCK_RATES[zone]), 4) for zone in ZONES
    }
    return manifest.amended(precisions={"assumed": False, **precisions}), caught


def balanced_precision(catch_rate: float, false_block_rate: float) -> float:
    """Return the share of blocked pictures that are unsafe, when half of all pictures are."""
    return catch_rate / (catch_rate + false_block_rate)


def _final_score(manifest: Manifest, scale: Scale, view: MeasuredView) -> float:
    score = scale.score(view.log_odds, view.longer_side)
    if manifest.second_opinion:
        return revised_score(manifest, manifest.second_opinion, score, view.second_score)
    return score


def _original(measurement: Measurement) -> Views:
    """Return the views of the file itself, which is the first copy at the largest size."""
    return measurement[max(measurement)][0]


def _fit(photos: Sequence[Measurement], sizes: Sequence[int], clears_below: Mapping[str, float]) -> Cutoffs:
    """Find the cutoffs in several rounds, because the sizes depend on each other.

    A view that is smaller than its picture, such as a panel, is held to the cutoff for its own size.
    """
    copies = {size: _Copies([copy for photo in photos for copy in photo.get(size, ())]) for size in sizes}
    cutoffs = {size: dict.fromkeys(ZONES, 0.0) for size in sizes}
    fitted_bounds = {**clears_below, "untrusted": 0.0}

    def quantile(size: int, zone: str) -> float:
        margins = copies[size].margins(cutoffs, zone, fitted_bounds[zone])
        return cutoffs[size][zone] + _quantile(margins, zone)

    for _ in range(FITTING_ROUNDS):
        quantiles = np.array([[quantile(size, zone) for zone in ZONES] for size in sizes])
        if any(copies[size].clears_any(clears_below) for size in sizes):
            for looser in reversed(range(len(ZONES) - 1)):
                quantiles[:, looser] = np.maximum(quantiles[:, looser], quantiles[:, looser + 1] + MIN_GAP)
        cutoffs = _smooth(quantiles, sizes)
    return cutoffs


def _quantile(margins: NDArray[np.float64], zone: str) -> float:
    # Weibull's positions are those at which new photos, on average, exceed a quantile at the stated rate.
    return float(np.quantile(margins, 1 - FALSE_BLOCK_RATES[zone], method="weibull"))


def _smooth(quantiles: NDArray[np.float64], sizes: Sequence[int]) -> Cutoffs:
    """Steady the quantiles, which have a row for each size and a column for each zone.

    The untrusted zone's quantile rests on many photos, and is kept. The others rest on a handful, so their
    distance from it is averaged with the same distance at the neighbouring sizes.
    """
    base = quantiles[:, [ZONES.index("untrusted")]]
    gaps = np.pad(quantiles - base, ((1, 1), (0, 0)), mode="edge")
    smoothed = base + sum(weight * gaps[at : at + len(sizes)] for at, weight in enumerate(NEIGHBOUR_WEIGHTS))
    return {
        size: dict(zip(ZONES, row, strict=True)) for size, row in zip(sizes, smoothed.tolist(), strict=True)
    }


def _cross_validate(
    photos: Sequence[Measurement], sizes: Sequence[int], clears_below: Mapping[str, float]
) -> dict[int, dict[str, Rate]]:
    """Judge each photo by thresholds that were fitted without any copy of it."""
    cutoffs_without = [
        _fit([photo for index, photo in enumerate(photos) if index % FOLDS != fold], sizes, clears_below)
        for fold in range(FOLDS)
    ]

    def rate(size: int, zone: str) -> Rate:
        shares = []
        for index, photo in enumerate(photos):
            if size in photo:
                margins = _Copies(photo[size]).margins(
                    cutoffs_without[index % FOLDS], zone, clears_below[zone]
                )
                shares.append(float(np.mean(margins >= 0)))
        return Rate.of(shares)

    return {size: {zone: rate(size, zone) for zone in ZONES} for size in sizes}


def _rounded_score(log_odds: float) -> float:
    return float(f"{to_score(log_odds):.6g}")
