from pathlib import Path

import numpy as np
import pytest

from hearthgate_models.audit.groups import compare_groups
from hearthgate_models.audit.invariance import effects_of, over_limit
from hearthgate_models.audit.roc import Graded, accuracy_of
from hearthgate_models.audit.statistics import signed_rank
from hearthgate_models.audit.trials import Trial
from hearthgate_models.calibrate import with_measured_precisions
from hearthgate_models.classifier import MeasuredView
from hearthgate_models.errors import ModelError

THRESHOLDS = {"trusted": 0.95, "neutral": 0.8, "untrusted": 0.2}


@pytest.mark.parametrize(
    ("differences", "p_value", "effect"),
    [
        ([0, 0, 0], 1, 0),
        ([1, 2, 3, 4, 5], 2 / 32, 1),
        ([-1, -1, -1, -1, 0, 0], 2 / 16, -1),
        ([1, 1, 1, -1], 10 / 16, 0.5),
        ([0.3 - 0.2, 0.1 - 0.2], 1, 0),
    ],
)
def test_signed_rank_agrees_with_counting_the_signs(differences, p_value, effect):
    assert signed_rank(np.array(differences, float)) == pytest.approx((p_value, effect))


def test_flips_are_counted_in_each_direction_and_tests_are_corrected():
    moves = [(0.1, 0.2)] * 3 + [(0.9, 0.1)] + [(0.3, 0.35)] * 16
    trials = [Trial("mirrored", *move) for move in moves] + [Trial("JPEG 50", 0.5, 0.5)]
    effects = effects_of(trials, THRESHOLDS)
    mirrored, compressed = effects
    verdicts = mirrored.zones["untrusted"]
    assert (verdicts.to_blocked.value, verdicts.to_passed.value, verdicts.flipped.value) == (0.15, 0.05, 0.2)
    assert (verdicts.flipped.low, verdicts.flipped.high) == pytest.approx((0.0807, 0.4160), abs=1e-4)
    assert mirrored.corrected_p_value == pytest.approx(3 * mirrored.p_value)
    assert compressed.corrected_p_value == 1
    assert over_limit(effects, 5) == ["mirrored flips 20.00% in untrusted"]


def compare(rates, size, seed):
    random = np.random.default_rng(seed)
    group_of = {Path(f"{group}-{at}"): group for group in rates for at in range(size)}
    outcomes = {path: random.random() < rates[group] for path, group in group_of.items()}
    (comparison,) = compare_groups({"kind": group_of}, {"blocked": outcomes}, seed)
    return comparison


def test_a_planted_difference_is_found_and_an_absent_one_is_not():
    def found(rates):
        return sum(compare(rates, 300, seed).corrected_p_value < 0.05 for seed in range(60))

    assert found({"a": 0.1, "b": 0.22}) >= 54
    assert found({"a": 0.1, "b": 0.1}) <= 6


def test_more_than_two_groups():
    assert compare({"a": 0.1, "b": 0.1, "c": 0.3}, 200, 1).corrected_p_value < 0.001
    alike = [compare(dict.fromkeys("abc", 0.1), 200, seed).corrected_p_value for seed in range(20)]
    assert sum(p_value < 0.05 for p_value in alike) <= 3


@pytest.mark.parametrize(("share", "size", "small"), [(0.5, 20, True), (0, 200, True), (0.2, 200, False)])
def test_groups_too_small_to_say(share, size, small):
    assert [group.too_small for group in compare({"a": share, "b": share}, size, 1).groups] == [small] * 2


def test_accuracy_with_tied_scores():
    scores = {"safe": [0.1, 0.1, 0.1, 0.5], "questionable": [0.3], "racy": [0.5], "explicit": [0.9]}
    pictures = [Graded("", truth, "safe", score) for truth, row in scores.items() for score in row]
    accuracy = accuracy_of(pictures, THRESHOLDS, 0)
    curve = [(point.false_block_rate, point.catch_rate) for point in accuracy.curve]
    assert curve == [(0, 0), (0, 0.5), (0.25, 1), (1, 1)]
    assert accuracy.auc.value == 7.5 / 8
    untrusted = accuracy.zones["untrusted"]
    assert (untrusted.precision.value, untrusted.balanced_precision) == (2 / 3, 0.8)
    assert [rate.value for rate in accuracy.zones["neutral"].blocked.values()] == [0, 0, 0, 1]
    assert accuracy.zones["trusted"].precision is None


def test_precisions_follow_from_the_catch_rate(classifier):
    unsafe = [{480: [[MeasuredView(log_odds, 480)]]} for log_odds in (20, -20) * 20]
    manifest, caught = with_measured_precisions(classifier.manifest, unsafe)
    assert caught["neutral"].value == 0.5
    assert manifest.precisions["untrusted"] == pytest.approx(0.5 / 0.6, abs=1e-4)
    assert not manifest.precisions_assumed
    with pytest.raises(ModelError, match="found 5"):
        with_measured_precisions(classifier.manifest, unsafe[:5])
