"""The statistical tests. They come from SciPy, and each gives an answer where SciPy leaves it undefined."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from hearthgate_models.calibrate import Rate

SIGNIFICANCE = 0.05
# Differences that are equal but for rounding must tie.
DECIMALS = 12
BOOTSTRAP_RESAMPLES = 999


def rate(flags: NDArray[np.bool_]) -> Rate:
    return Rate.of(flags.tolist())


def signed_rank(differences: NDArray[np.float64]) -> tuple[float, float]:
    """Return Wilcoxon's two-sided p-value, and the rank-biserial correlation, from -1 to 1."""
    rounded = differences.round(DECIMALS)
    moved = rounded[rounded != 0]
    if not len(moved):
        return 1.0, 0.0
    ranks = stats.rankdata(np.abs(moved))
    return float(stats.wilcoxon(moved).pvalue), float(ranks @ np.sign(moved) / ranks.sum())


def rates_differ(groups: Sequence[NDArray[np.bool_]], seed: int) -> float:
    """Return the p-value of Fisher's exact test, which holds for rare events.

    With more than two groups, the p-value is estimated by sampling.
    """
    table = np.array([[flags.sum(), (~flags).sum()] for flags in groups])
    if len(groups) < 2 or not table.sum(axis=0).all():
        return 1.0
    method = stats.MonteCarloMethod(rng=np.random.default_rng(seed)) if len(groups) > 2 else None
    return float(stats.fisher_exact(table, method=method).pvalue)


def corrected(p_values: Sequence[float]) -> list[float]:
    """Apply Benjamini and Yekutieli's correction, which allows for tests that share their pictures."""
    if not p_values:
        return []
    return [float(p_value) for p_value in stats.false_discovery_control(p_values, method="by")]


def area_under_curve(safe: NDArray[np.float64], unsafe: NDArray[np.float64], seed: int) -> Rate:
    """Return the chance that an unsafe picture outscores a safe one, with a bootstrap interval."""

    def area(low: NDArray[np.float64], high: NDArray[np.float64], axis: int = -1) -> NDArray[np.float64]:
        wins = stats.mannwhitneyu(high, low, axis=axis, method="asymptotic").statistic
        return np.asarray(wins / (low.shape[axis] * high.shape[axis]))

    interval = stats.bootstrap(
        (safe, unsafe), area, n_resamples=BOOTSTRAP_RESAMPLES, batch=100, method="percentile", rng=seed
    ).confidence_interval
    return Rate(float(area(safe, unsafe)), float(interval.low), float(interval.high))
