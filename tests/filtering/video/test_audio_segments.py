from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from hearthgate.content.containers import CLUSTER, DamagedContainer
from hearthgate.filtering.video.audio_segments import MAX_FRAMES, is_audio
from tests.fuzz import audio
from tests.fuzz._video import box
from tests.fuzz.mp4 import fragment


def run_of(count):
    return box(b"trun", bytes(4), count.to_bytes(4))


def test_a_fragment_that_claims_endless_frames_is_not_audio():
    """Counting every frame of every run here would run into the suite's time limit."""
    assert is_audio("mp4", fragment(bytes(2**16), run_of(100)))
    assert not is_audio("mp4", fragment(bytes(2**20), run_of(2**32 - 1) * 5000))


def test_a_fragment_of_endless_boxes_is_not_audio():
    with suppress(DamagedContainer):
        assert not is_audio("mp4", fragment(b"", run_of(1) * 10**5))


def test_a_cluster_of_endless_elements_is_not_audio():
    blocks = b"\xa3\x85\x81\0\0\x80." * 100
    assert is_audio("matroska", CLUSTER + b"\xff" + blocks)
    assert not is_audio("matroska", CLUSTER + b"\xff" + blocks + b"\xec\x80" * MAX_FRAMES)


@given(st.sampled_from(list(audio.seeds())), st.dictionaries(st.integers(0, 250), st.integers(0, 255)))
def test_damage_raises_nothing_undeclared(seed, changes):
    damaged = bytes(changes.get(position, byte) for position, byte in enumerate(seed))
    audio.check(damaged)
