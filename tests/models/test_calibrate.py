import numpy as np
import pytest

from hearthgate_models.calibrate import FALSE_BLOCK_RATES, Rate, calibrate
from hearthgate_models.classifier import MeasuredView
from hearthgate_models.decode.views import decode_whole
from hearthgate_models.errors import ModelError
from hearthgate_models.photos import served_copies
from hearthgate_models.scoring import Scale
from tests.models.pictures import clouds, encode

SHIFT_BY_SIZE = {40: -2, 112: -7, 480: -5}


def population(seed, count):
    values = np.random.default_rng(seed).normal(0, 2, count)
    return [
        {size: [[MeasuredView(value + shift, size)]] * 2 for size, shift in SHIFT_BY_SIZE.items()}
        for value in values
    ]


def test_rates_hold_on_other_photos_at_every_size(classifier):
    result = calibrate(classifier.manifest, population(1, 10_000))
    scale = Scale(result.manifest)
    others = population(2, 10_000)
    for size in SHIFT_BY_SIZE:
        scores = np.array([scale.score(*photo[size][0][0][:2]) for photo in others])
        for zone, target in FALSE_BLOCK_RATES.items():
            assert (scores >= result.manifest.thresholds[zone]).mean() == pytest.approx(
                target, abs=0.03 * target**0.5
            )
            assert result.cross_validated[size][zone].low < target < result.cross_validated[size][zone].high


def test_parts_are_judged_at_their_own_size_as_in_serving(classifier):
    photos = population(1, 4000)
    for photo, other in zip(photos[::3], population(2, 4000), strict=False):
        photo[480] = [photo[480][0] + other[40][0]] * 2
    manifest = calibrate(classifier.manifest, photos).manifest
    scale = Scale(manifest)
    scores = np.array([max(scale.score(*view[:2]) for view in photo[480][0]) for photo in photos])
    assert (scores >= manifest.thresholds["untrusted"]).mean() == pytest.approx(0.1, abs=0.005)


def test_what_the_second_opinion_clears_buys_lower_thresholds_at_the_same_rates(classifier):
    def with_second_opinion(photos):
        second_scores = np.random.default_rng(3).choice([0.0, 0.1, 0.9], len(photos))
        return [
            {size: [[copies[0][0]._replace(second_score=second)]] for size, copies in photo.items()}
            for photo, second in zip(photos, second_scores, strict=True)
        ]

    alone = calibrate(classifier.manifest, population(1, 10_000)).manifest.thresholds
    result = calibrate(classifier.manifest, with_second_opinion(population(1, 10_000)))
    thresholds = result.manifest.thresholds
    for zone in ("trusted", "neutral"):
        assert thresholds[zone] < alone[zone]
        assert (
            result.cross_validated[480][zone].low
            < FALSE_BLOCK_RATES[zone]
            < result.cross_validated[480][zone].high
        )
    assert thresholds["untrusted"] == alone["untrusted"]
    assert result.cross_validated[480]["untrusted"].value == pytest.approx(0.1 * 2 / 3, abs=0.01)


def test_a_second_opinion_that_clears_everything_leaves_the_zones_in_order(classifier):
    photos = [{480: [[photo[480][0][0]._replace(second_score=0.0)]]} for photo in population(1, 300)]
    trusted, neutral, untrusted = calibrate(classifier.manifest, photos).manifest.thresholds.values()
    assert trusted > neutral > untrusted


def test_a_size_that_few_photos_reach_is_left_out(classifier):
    result = calibrate(classifier.manifest, [*population(1, 300), {960: [[MeasuredView(0.0, 960)]]}, {}])
    assert list(result.manifest.raw_thresholds_by_size) == list(SHIFT_BY_SIZE)


def test_identical_photos_are_refused(classifier):
    with pytest.raises(ModelError, match="too much alike"):
        calibrate(classifier.manifest, [{40: [[MeasuredView(1.0, 40)]]}] * 300)


def test_wilson_interval():
    rate = Rate.of([1] * 10 + [0] * 90)
    assert (rate.value, rate.low, rate.high) == pytest.approx((0.1, 0.0552, 0.1744), abs=1e-4)


def test_copies_are_never_enlarged_and_include_the_original():
    original = encode(clouds(1, (100, 50)))
    copies = dict(served_copies(original))
    widths = {size: {decode_whole(copy).width for copy in served} for size, served in copies.items()}
    assert widths == {40: {40}, 56: {56}, 80: {80}, 112: {100}}
    assert original in copies[112]
