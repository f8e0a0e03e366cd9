"""Class probabilities to one score and a grade."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hearthgate_models.manifest import ZONES, Manifest, PictureClass

# Keeps log-odds finite when a network is certain.
MIN_PROBABILITY = 1e-12
# Log-odds taken from a view each time that its share of the picture halves, and the most that is taken.
DISCOUNT_PER_HALVING = 0.5
MAX_DISCOUNT = 2.0


def raw_log_odds(classes: Sequence[PictureClass], probabilities: Sequence[float]) -> float:
    """Weigh the odds, not the probability, so that a certain racy picture still reaches a score of 1."""
    pairs = list(zip(classes, probabilities, strict=True))
    unsafe = sum(each.weight * probability for each, probability in pairs)
    harmless = sum(probability for each, probability in pairs if each.grade == "safe")
    return math.log(max(unsafe, MIN_PROBABILITY) / max(harmless, MIN_PROBABILITY))


def discount(share: float) -> float:
    """The worst of many harmless views scores higher than one does, so each must be surer."""
    return min(MAX_DISCOUNT, -DISCOUNT_PER_HALVING * math.log2(share))


def to_log_odds(score: float) -> float:
    return math.log(score / (1 - score))


def to_score(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


class Scale:
    """Moves raw scores so that each zone's threshold is one number, whatever the picture's size.

    The raw thresholds for a size are carried onto the manifest's thresholds. The map is linear in log-odds
    between them and a plain shift beyond them, so it keeps the order of pictures of one size.
    """

    def __init__(self, manifest: Manifest) -> None:
        by_size = manifest.raw_thresholds_by_size or {1: manifest.thresholds}
        self._log_sides = np.log(list(by_size))
        self._raw_anchors = np.array([_rising_log_odds(row) for row in by_size.values()]).T
        self._anchors = np.array(_rising_log_odds(manifest.thresholds))

    def score(self, log_odds: float, longer_side: int) -> float:
        raw_anchors = [np.interp(math.log(longer_side), self._log_sides, row) for row in self._raw_anchors]
        return to_score(log_odds + float(np.interp(log_odds, raw_anchors, self._anchors - raw_anchors)))


def grade(manifest: Manifest, score: float, probabilities: Sequence[float]) -> str:
    """Safe passes everywhere, questionable is blocked only in untrusted, and past that the classes decide."""
    if score < manifest.thresholds["untrusted"]:
        return "safe"
    if score < manifest.thresholds["neutral"]:
        return "questionable"
    evidence = {"explicit": 0.0, "racy": 0.0}
    for each, probability in zip(manifest.classes, probabilities, strict=True):
        if each.grade in evidence:
            evidence[each.grade] += probability
    return max(evidence, key=evidence.__getitem__)


def _rising_log_odds(thresholds: Mapping[str, float]) -> list[float]:
    return [to_log_odds(thresholds[zone]) for zone in reversed(ZONES)]
