"""What stands in for the rest of a file that a browser's own player is playing."""

import asyncio
import io
import struct

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.filtering.video.endings import bytes_of
from hearthgate.filtering.video_sessions import Ending
from hearthgate.policy.stop_notices import StopNotice
from tests.filtering.video.test_filter import received
from tests.support.clips import FRAGMENTED, clip, story
from tests.support.notices import pictures_in

PLAYED = {"Sec-Fetch-Dest": "video"}


@given(
    st.lists(st.tuples(st.integers(-5, 60), st.binary(max_size=9))), st.integers(0, 50), st.integers(0, 50)
)
def test_any_range_of_an_ending_is_that_part_of_the_whole(patches, first, size):
    async def read(position, end):
        return b"".join([piece async for piece in bytes_of(Ending(0, sorted(patches)), position, end)])

    part = asyncio.run(read(first, first + size))
    assert len(part) == size and part == asyncio.run(read(0, 100))[first : first + size]


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [("mp4", "h264", {}), ("mp4", "h264", FRAGMENTED), ("webm", "av1", {"cluster_time_limit": "1900"})],
)
def test_a_file_keeps_its_length_and_its_ranges_agree(client, origin, tmp_path, container, codec, options):
    film = clip(tmp_path, story(4, 10), container, codec, **options)
    url = origin.ranged(film)
    played = client.get(url, PLAYED).body
    assert len(played) == len(film) and pictures_in(played) == {"photo", StopNotice.STOPPED}
    for first in (3000, len(film) // 2, len(film) - 100):
        assert client.get(url, PLAYED | {"Range": f"bytes={first}-"}).body == played[first:]


def test_frames_that_lie_inside_the_index_are_not_sent_with_it(client, origin, tmp_path):
    film = clip(tmp_path, story(4, 10), "mp4")
    index_at = film.rindex(b"moov") - 4
    frames_at = film.index(b"mdat") - 4
    with av.open(io.BytesIO(film)) as opened:
        card_at = [entry.pos for entry in opened.streams.video[0].index_entries if entry.is_keyframe][2]
    # The last 16 bytes before the card become the headers of the index, and of a box in it round the card.
    start = card_at - 16
    headers = struct.pack("!I4sI4s", len(film) - start - 8, b"moov", index_at - start - 8, b"free")
    crafted = bytearray(film[:start] + headers + film[card_at:index_at] + film[index_at + 8 :])
    crafted[frames_at : frames_at + 4] = (start - frames_at).to_bytes(4)
    url = origin.ranged(bytes(crafted))
    for first in (0, start):
        assert film[card_at + 500 : card_at + 600] not in received(
            client, url, PLAYED | {"Range": f"bytes={first}-"}
        )
    client.logged(kind="video", reason="explicit video")
