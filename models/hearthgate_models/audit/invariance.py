"""What each change does to scores, and to each zone's verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.audit.changes import FAMILY_OF
from hearthgate_models.audit.statistics import corrected, rate, signed_rank
from hearthgate_models.audit.trials import Trial
from hearthgate_models.calibrate import Rate


@dataclass(frozen=True)
class Verdicts:
    """Each is a share of all the pictures."""

    flipped: Rate
    to_blocked: Rate
    to_passed: Rate
    blocked: Rate

    @classmethod
    def of(cls, before: NDArray[np.bool_], after: NDArray[np.bool_]) -> "Verdicts":
        return cls(rate(before != after), rate(~before & after), rate(before & ~after), rate(after))


@dataclass(frozen=True)
class Effect:
    change: str
    family: str
    pictures: int
    mean_shift: float
    rank_biserial: float
    p_value: float
    corrected_p_value: float
    zones: Mapping[str, Verdicts]


def effects_of(trials: Iterable[Trial], thresholds: Mapping[str, float]) -> list[Effect]:
    by_change = defaultdict(list)
    for trial in trials:
        by_change[trial.change].append((trial.before, trial.after))
    scores = {change: np.array(by_change[change]).T for change in FAMILY_OF if change in by_change}
    tests = [signed_rank(after - before) for before, after in scores.values()]
    return [
        Effect(
            change,
            FAMILY_OF[change],
            len(before),
            float(np.mean(after - before)),
            rank_biserial,
            p_value,
            corrected_p_value,
            {zone: Verdicts.of(before >= limit, after >= limit) for zone, limit in thresholds.items()},
        )
        for (change, (before, after)), (p_value, rank_biserial), corrected_p_value in zip(
            scores.items(), tests, corrected([p_value for p_value, _ in tests]), strict=True
        )
    ]


def over_limit(effects: Iterable[Effect], percent: float) -> list[str]:
    """Name each change and zone in which more verdicts flip than the limit allows."""
    return [
        f"{effect.change} flips {verdicts.flipped.value:.2%} in {zone}"
        for effect in effects
        for zone, verdicts in effect.zones.items()
        if verdicts.flipped.value > percent / 100
    ]
