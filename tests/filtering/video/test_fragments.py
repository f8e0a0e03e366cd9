"""Files whose frames the real reader finds only if the walk hands them over in the right form."""

import http.client
from contextlib import suppress

import pytest

from tests.support.clips import FRAGMENTED, clip, story


@pytest.mark.parametrize("flags", ["frag_keyframe+empty_moov", "frag_keyframe"])
def test_fragments_that_place_their_frames_from_the_start_of_the_file_are_scanned(
    client, origin, tmp_path, flags
):
    """Without `empty_moov`, the header also lists the frames that precede the first fragment."""
    clean = clip(tmp_path, story(8), "mp4", movflags=flags)
    assert client.get(origin.ranged(clean)).body == clean
    film = clip(tmp_path, story(8, 10), "mp4", movflags=flags)
    with suppress(http.client.IncompleteRead):
        assert client.get(origin.ranged(film)).body != film
    assert client.logged(kind="video", action="replace")["reason"].startswith("explicit video")


def test_a_range_may_end_inside_a_fragments_header(client, origin, tmp_path):
    film = clip(tmp_path, story(6), "mp4", **FRAGMENTED)
    url = origin.ranged(film)
    moof = film.rindex(b"moof")
    for end in range(moof - 2, moof + 130, 11):
        assert client.get(url, {"Range": f"bytes=0-{end - 1}"}).body == film[:end]


def test_a_range_of_a_transport_stream_may_end_before_its_first_frame(client, origin, tmp_path):
    film = clip(tmp_path, story(2), "mpegts")
    url = origin.ranged(film)
    for end in (2, 376):
        assert client.get(url, {"Range": f"bytes=0-{end - 1}"}).body == film[:end]
