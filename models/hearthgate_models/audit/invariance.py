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
    """What a change does to one zone's verdicts. Each rate is a share of all the pictures."""

    flipped: Rate
    to_blocked: Rate
    to_passed: Rate
    blocked: Rate

    @classmethod
    def of(cls, before: NDArray[np.bool_], after: NDArray[np.bool_]) -> "Verdicts":
        return cls(rate(before != after), rate(~before & after), rate(before & ~after), rate(after))


@dataclass(frozen=True)
class Effect:
    """What one change does to the scores, and to each zone's verdicts."""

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
    corrected_p_values = corrected([p_value for p_value, _ in tests])
    effects = []
    for change, test, corrected_p_value in zip(scores, tests, corrected_p_values, strict=True):
        before, after = scores[change]
        p_value, rank_biserial = test
        zones = {zone: Verdicts.of(before >= limit, after >= limit) for zone, limit in thresholds.items()}
        effects.append(
            Effect(
                change=change,
                family=FAMILY_OF[change],
                pictures=len(before),
                mean_shift=float(np.mean(after - before)),
                rank_biserial=rank_biserial,
                p_value=p_value,
                corrected_p_value=corrected_p_value,
                zones=zones,
            )
        )
    return effects


def worst_verdicts(effects: Iterable[Effect], family: str, zone: str) -> Verdicts:
    """Return a zone's verdicts under whichever change of the family flips most of them."""
    candidates = (effect.zones[zone] for effect in effects if effect.family == family)
    return max(candidates, key=lambda verdicts: verdicts.flipped.value)


def over_limit(effects: Iterable[Effect], percent: float) -> list[str]:
    """Name each change and zone in which more verdicts flip than the limit allows."""
    return [
        f"{effect.change} flips {verdicts.flipped.value:.2%} in {zone}"
        for effect in effects
        for zone, verdicts in effect.zones.items()
        if verdicts.flipped.value > percent / 100
    ]
