import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.policy.frames import should_stop
from hearthgate.policy.scans import SAMPLE_SECONDS, Sample

UNSAFE, CLEAN, THRESHOLD = 0.97, 0.1, 0.95


def stops(scores, step):
    samples = [Sample(number * step, step, score, "") for number, score in enumerate(scores)]
    return any(should_stop(samples[:count], THRESHOLD, certain=0.999) for count in range(1, len(samples) + 1))


@given(st.sampled_from([SAMPLE_SECONDS, 2, 2.5, 3, 4, 5]), st.floats(20, 40))
def test_a_ten_second_stretch_is_stopped_wherever_it_falls(step, start):
    assert stops([UNSAFE if start <= number * step < start + 10 else CLEAN for number in range(40)], step)


@pytest.mark.parametrize("run", [1, 2, 3])
def test_a_few_doubtful_slides_do_not_stop_a_long_show(run):
    assert not stops(([CLEAN] * 10 + [UNSAFE] * run) * 20, 2)


def test_a_short_clip_and_a_certain_frame_are_stopped_at_once():
    assert stops([UNSAFE], 2) and stops([CLEAN] * 10 + [1.0], 2)
