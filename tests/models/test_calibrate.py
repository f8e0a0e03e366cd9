import numpy as np
import pytest

from hearthgate_models.calibrate import FALSE_BLOCK_RATES, Rate, calibrate
from hearthgate_models.decode import decode
from hearthgate_models.errors import ModelError
from hearthgate_models.photos import served_copies
from hearthgate_models.scoring import Scale
from tests.models.pictures import clouds, encode

SHIFT_BY_SIZE = {40: -2, 112: -7, 480: -5}


def population(seed, count):
    values = np.random.default_rng(seed).normal(0, 2, count)
    return [{size: [value + shift] * 2 for size, shift in SHIFT_BY_SIZE.items()} for value in values]


def test_rates_hold_on_other_photos_at_every_size(classifier):
    result = calibrate(classifier.manifest, population(1, 10_000))
    scale, others = Scale(result.manifest), population(2, 10_000)
    for size in SHIFT_BY_SIZE:
        scores = np.array([scale.score(photo[size][0], size) for photo in others])
        for zone, target in FALSE_BLOCK_RATES.items():
            assert (scores >= result.manifest.thresholds[zone]).mean() == pytest.approx(
                target, abs=0.03 * target**0.5
            )
            assert result.cross_validated[size][zone].low < target < result.cross_validated[size][zone].high


def test_a_size_that_few_photos_reach_is_left_out(classifier):
    result = calibrate(classifier.manifest, [*population(1, 300), {960: [0.0]}, {}])
    assert list(result.manifest.raw_thresholds_by_size) == list(SHIFT_BY_SIZE)


def test_identical_photos_are_refused(classifier):
    with pytest.raises(ModelError, match="too much alike"):
        calibrate(classifier.manifest, [{40: [1.0]}] * 300)


def test_wilson_interval():
    rate = Rate.of([1] * 10 + [0] * 90)
    assert (rate.value, rate.low, rate.high) == pytest.approx((0.1, 0.0552, 0.1744), abs=1e-4)


def test_copies_are_never_enlarged_and_include_the_original():
    original = encode(clouds(1, (100, 50)))
    copies = dict(served_copies(original))
    widths = {size: {decode(copy, None).width for copy in each} for size, each in copies.items()}
    assert widths == {40: {40}, 56: {56}, 80: {80}, 112: {100}}
    assert original in copies[112]
