"""Finds the raw score at which each zone wrongly blocks its share of ordinary photos, at each size."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import ZONES, Manifest
from hearthgate_models.measure import Measurement, Views
from hearthgate_models.scoring import Scale, to_score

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
        self._log_odds, sides = np.array([view for copy in copies for view in copy]).T
        self._log_sides = np.log(sides)
        self._first_views = np.cumsum([0, *map(len, copies[:-1])])

    def margins(self, cutoffs: Cutoffs, zone: str) -> NDArray[np.float64]:
        """Return how far each copy's worst view is past its cutoff, which is interpolated as in `Scale`."""
        at_sides = np.interp(self._log_sides, np.log(list(cutoffs)), [row[zone] for row in cutoffs.values()])
        return np.maximum.reduceat(self._log_odds - at_sides, self._first_views)


def calibrate(manifest: Manifest, measurements: Sequence[Measurement]) -> CalibrationResult:
    """Fit each zone's thresholds to ordinary photos. Raises `ModelError` if they are too few or too alike.

    The raw thresholds of the largest size become the zones' own, so such pictures keep their raw scores.
    """
    photos = [measurement for measurement in measurements if measurement]
    counts = Counter(size for photo in photos for size in photo)
    sizes = sorted(size for size, count in counts.items() if count >= MIN_PHOTOS)
    if not sizes:
        raise ModelError(f"calibration needs at least {MIN_PHOTOS} readable photos, and found {len(photos)}")
    rows = [
        {"longer_side": size, "thresholds": {zone: _rounded_score(row[zone]) for zone in ZONES}}
        for size, row in _fit(photos, sizes).items()
    ]
    try:
        calibrated = manifest.amended(thresholds=rows[-1]["thresholds"], raw_thresholds_by_size=rows)
    except ValueError as error:
        raise ModelError("these photos score too much alike to set three zones apart; add others") from error
    return CalibrationResult(calibrated, _cross_validate(photos, sizes))


def with_measured_precisions(
    manifest: Manifest, unsafe: Sequence[Measurement]
) -> tuple[Manifest, dict[str, Rate]]:
    """Return a calibrated manifest with measured precisions, and each zone's catch rate on `unsafe`.

    Raises `ModelError` if there are too few pictures, or if the trusted zone catches none.
    """
    scale = Scale(manifest)
    originals = [_original(measurement) for measurement in unsafe if measurement]
    scores = [max(scale.score(*view) for view in views) for views in originals]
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


def _original(measurement: Measurement) -> Views:
    """Return the views of the file itself, which is the first copy at the largest size."""
    return measurement[max(measurement)][0]


def _fit(photos: Sequence[Measurement], sizes: Sequence[int]) -> Cutoffs:
    """Find the cutoffs in several rounds, because the sizes depend on each other.

    A view that is smaller than its picture, such as a panel, is held to the cutoff for its own size.
    """
    copies = {size: _Copies([copy for photo in photos for copy in photo.get(size, ())]) for size in sizes}
    cutoffs = {size: dict.fromkeys(ZONES, 0.0) for size in sizes}
    for _ in range(FITTING_ROUNDS):
        quantiles = [
            [cutoffs[size][zone] + _quantile(copies[size].margins(cutoffs, zone), zone) for zone in ZONES]
            for size in sizes
        ]
        cutoffs = _smooth(np.array(quantiles), sizes)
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


def _cross_validate(photos: Sequence[Measurement], sizes: Sequence[int]) -> dict[int, dict[str, Rate]]:
    """Judge each photo by thresholds that were fitted without any copy of it."""
    cutoffs_without = [
        _fit([photo for index, photo in enumerate(photos) if index % FOLDS != fold], sizes)
        for fold in range(FOLDS)
    ]

    def rate(size: int, zone: str) -> Rate:
        return Rate.of(
            [
                float(np.mean(_Copies(photo[size]).margins(cutoffs_without[index % FOLDS], zone) >= 0))
                for index, photo in enumerate(photos)
                if size in photo
            ]
        )

    return {size: {zone: rate(size, zone) for zone in ZONES} for size in sizes}


def _rounded_score(log_odds: float) -> float:
    return float(f"{to_score(log_odds):.6g}")
