"""Whether ordinary pictures of some groups are blocked, or flip, more often than those of others."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hearthgate_models.audit.labels import Labels
from hearthgate_models.audit.statistics import corrected, rate, rates_differ
from hearthgate_models.calibrate import Rate

# A group is too small with fewer pictures, or when fewer events are expected in it at the overall rate.
MIN_PICTURES = 30
MIN_EXPECTED_EVENTS = 5


@dataclass(frozen=True)
class Group:
    """The pictures that share one label, and the rate of a measure among them."""

    name: str
    pictures: int
    rate: Rate
    too_small: bool


@dataclass(frozen=True)
class Comparison:
    """A test of whether one measure differs between the groups in one column of the labels."""

    column: str
    measure: str
    groups: list[Group]
    p_value: float
    corrected_p_value: float


def compare_groups(
    labels: Labels, measures: Mapping[str, Mapping[Path, bool]], seed: int
) -> list[Comparison]:
    """Compare the groups in each column by each measure.

    A measure says yes or no of each picture, so a picture counts once however often it was changed.
    """
    tested = []
    for column, group_of in labels.items():
        for measure, outcomes in measures.items():
            members: dict[str, list[bool]] = {}
            for path in outcomes.keys() & group_of.keys():
                members.setdefault(group_of[path], []).append(outcomes[path])
            if not members:
                continue
            flags = {name: np.array(members[name]) for name in sorted(members)}
            overall = float(np.concatenate(list(flags.values())).mean())
            groups = [
                Group(name, len(group), rate(group), _is_too_small(len(group), overall))
                for name, group in flags.items()
            ]
            tested.append((column, measure, groups, rates_differ(list(flags.values()), seed)))
    p_values = corrected([p_value for *_, p_value in tested])
    return [Comparison(*test, p_value) for test, p_value in zip(tested, p_values, strict=True)]


def _is_too_small(pictures: int, overall_rate: float) -> bool:
    return pictures < MIN_PICTURES or pictures * overall_rate < MIN_EXPECTED_EVENTS
