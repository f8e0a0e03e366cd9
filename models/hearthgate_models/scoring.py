"""Turns class probabilities into one score and a grade."""

import math
import operator
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from hearthgate_models.manifest import ZONES, Manifest, PictureClass, ViewDiscount

# This floor keeps log-odds finite when a network is certain.
MIN_PROBABILITY = 1e-12


class ClassWeights:
    """Sums class probabilities by grade. A model may have a thousand classes, so the sums are prepared."""

    def __init__(self, classes: Sequence[PictureClass]) -> None:
        self._weights = [kind.weight for kind in classes]
        self._has_grade = {
            grade: [kind.grade == grade for kind in classes] for grade in ("safe", "racy", "explicit")
        }

    def total(self, grade: str, probabilities: Sequence[float]) -> float:
        return sum(compress(probabilities, self._has_grade[grade]))

    def log_odds(self, probabilities: Sequence[float]) -> float:
        """Return the log-odds of the weighted unsafe classes against the safe ones.

        The weights scale the odds and not the probability, so that a certainly racy picture still scores 1.
        """
        unsafe: float = sum(map(operator.mul, self._weights, probabilities))
        harmless = self.total("safe", probabilities)
        return math.log(max(unsafe, MIN_PROBABILITY) / max(harmless, MIN_PROBABILITY))


def discount(rule: ViewDiscount, share: float) -> float:
    """Return the log-odds to take from a view that stands for only this share of its picture.

    The worst of many harmless views scores higher than a single view does, so each must be surer.
    """
    return min(rule.most, -rule.per_halving * math.log2(share))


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
        by_size = manifest.raw_thresholds_by_size
        if not by_size:
            # An uncalibrated model keeps its raw scores. With a single row, the size is of no account.
            by_size = {1: manifest.thresholds}
        self._log_sides = np.log(list(by_size))
        self._raw_anchors = np.array([_rising_log_odds(row) for row in by_size.values()]).T
        self._anchors = np.array(_rising_log_odds(manifest.thresholds))

    def score(self, log_odds: float, longer_side: int) -> float:
        """Return the score of a view. Raw thresholds are interpolated between the calibrated sizes."""
        raw_anchors = [np.interp(math.log(longer_side), self._log_sides, row) for row in self._raw_anchors]
        shift = float(np.interp(log_odds, raw_anchors, self._anchors - raw_anchors))
        return to_score(log_odds + shift)


def grade(manifest: Manifest, score: float, *, racy: float, explicit: float) -> str:
    """Return the word for a score, given the total probability of the racy and the explicit classes.

    "safe" passes in every zone, and "questionable" is blocked only in the untrusted zone. A higher score is
    "racy" or "explicit", whichever group of classes is more probable.
    """
    if score < manifest.thresholds["untrusted"]:
        return "safe"
    if score < manifest.thresholds["neutral"]:
        return "questionable"
    return "racy" if racy > explicit else "explicit"


def _rising_log_odds(thresholds: Mapping[str, float]) -> list[float]:
    return [to_log_odds(thresholds[zone]) for zone in reversed(ZONES)]
