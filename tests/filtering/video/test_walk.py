"""The walk alone, with a reader that only records what it is handed.

`walk_range` and `walk_in_ranges` assert what every walk promises: it raises only the declared exceptions,
makes few fetches, releases exactly a prefix of its input, and releases no key frame before reading it.
"""

import asyncio
import io
import random
from contextlib import suppress
from itertools import pairwise

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hearthgate.content.containers import CLUSTER, DamagedContainer
from hearthgate.filtering.video import buffer, walk
from hearthgate.filtering.video.walk import transport_stream, units
from hearthgate.scan.protocol import KeyFrame
from hearthgate.scan.video import Layout, UnreadableVideo
from tests.fuzz import mp4, mpegts, webm
from tests.fuzz._video import PES_START, Recorder, box, toy_index, walk_in_ranges, walk_range
from tests.fuzz.mp4 import FRAGMENTED_HEADER, FTYP, fragment
from tests.fuzz.webm import cluster
from tests.support.clips import FRAGMENTED, clip

CLIPS = {
    "mp4": ("mp4", {"movflags": "faststart"}),
    "mp4 with its index last": ("mp4", {}),
    "fragmented mp4": ("mp4", FRAGMENTED),
    "webm": ("webm", {"codec": "vp9", "cluster_time_limit": "1900"}),
    "live webm": ("webm", {"codec": "vp9", "cluster_time_limit": "1900", "live": "1"}),
    "mpegts": ("mpegts", {}),
}
FRAME = b"FRAMEaaaa"

places = st.integers(0, 2**20)
piece_sizes = st.lists(st.integers(1, 3000), min_size=1, max_size=4)
changes = st.lists(st.tuples(places, st.integers(0, 255)), min_size=1, max_size=4)


@pytest.fixture(scope="module", params=CLIPS)
def film(request, tmp_path_factory):
    """A container's name, and a clip in which no two key frames are alike."""
    container, options = CLIPS[request.param]
    noise = random.Random(1)
    slides = [(Image.frombytes("RGB", (4, 4), noise.randbytes(48)), 2) for _ in range(4)]
    file = clip(tmp_path_factory.mktemp("clip"), slides, container, size=(32, 32), **options)
    return {"webm": "matroska"}.get(container, container), file


def opened(container, data):
    return av.open(io.BytesIO(data), "r", container, metadata_errors="ignore")


def real_layout(container, header):
    if container == "matroska":
        return Layout(container, header, [{}], [])
    try:
        with opened(container, header) as demuxer:
            tracks = [{} for _ in demuxer.streams.video]
            keys = [
                KeyFrame(entry.pos, entry.size, 0.0, 2.0, 0)
                for stream in demuxer.streams.video
                for entry in stream.index_entries
                if entry.is_keyframe
            ]
    except av.FFmpegError as error:
        raise UnreadableVideo("it is damaged") from error
    return Layout(container, header if b"mvex" in header else b"", tracks, sorted(keys))


def key_frames(container, file):
    """Where FFmpeg, standing in for a player, finds the key frames."""
    if container == "mpegts":
        return mpegts.frames_of(file)
    frames = []
    with suppress(av.FFmpegError), opened(container, file) as demuxer:
        for packet in demuxer.demux():
            if packet.is_keyframe and packet.size and packet.stream.type == "video":
                start = file.find(bytes(packet), packet.pos)
                # FFmpeg also knows a key frame by its contents, but the walk of an MP4 goes by the index.
                listed = [entry.pos for entry in packet.stream.index_entries if entry.is_keyframe]
                if container != "mp4" or start in listed:
                    frames.append((start, start + packet.size))
    return frames


def changed(file, changes):
    result = bytearray(file)
    for place, value in changes:
        result[place % len(file)] = value
    return bytes(result)


@settings(max_examples=40)
@given(st.lists(places, max_size=4), piece_sizes)
def test_a_clip_is_released_whole_however_it_is_cut(film, cuts, sizes):
    container, file = film
    frames = key_frames(container, file)
    assert len(frames) >= 4
    cuts = [cut % len(file) for cut in cuts]
    outcomes = walk_in_ranges(container, file, frames, cuts, sizes, read_layout=real_layout)
    assert b"".join(outcome.cleared for outcome in outcomes) == file


@settings(max_examples=60)
@given(changes, st.lists(places, max_size=2), piece_sizes)
def test_a_damaged_clip_releases_no_key_frame_unread(film, changes, cuts, sizes):
    container, original = film
    file = changed(original, changes)
    frames = set(key_frames(container, file)) & set(key_frames(container, original))
    cuts = [cut % len(file) for cut in cuts]
    # Damage can split a frame. The walk then stops there, and has read as much of it as was released.
    [outcome] = walk_in_ranges(container, file, [], [], sizes, read_layout=real_layout)
    if outcome.error:
        released = len(outcome.cleared)
        frames = [(start, min(end, released)) for start, end in frames if start < released]
    walk_in_ranges(container, file, frames, [], sizes, read_layout=real_layout)
    # A range finds its units by their signatures, so only the other promises hold once those are damaged.
    walk_in_ranges(container, file, [], cuts, sizes, read_layout=real_layout)


@pytest.mark.parametrize("target", [mp4, webm, mpegts], ids=["mp4", "webm", "mpegts"])
@given(seed=places, changes=changes)
def test_the_fuzz_targets_hold_near_their_seeds(target, seed, changes):
    seeds = list(target.seeds())
    target.check(changed(seeds[seed % len(seeds)], changes))


def spans_of(file, *frames):
    return [(file.index(frame), file.index(frame) + len(frame)) for frame in frames]


@pytest.mark.parametrize("kind", [b"mdat", b"free", b"uuid"])
@pytest.mark.parametrize("lookahead", [0, 2**20])
async def test_frames_ahead_of_their_index_are_read_whatever_box_they_lie_in(kind, lookahead, monkeypatch):
    monkeypatch.setattr(walk.mp4, "MAX_LOOKAHEAD_BYTES", lookahead)
    file = FTYP + box(kind, FRAME) + box(b"moov", toy_index((20, 9)))
    assert await walk_range("mp4", Recorder(file), spans_of(file, FRAME)) == (file, None)


async def test_a_second_index_does_not_replace_the_first():
    file = FTYP + box(b"moov", toy_index((48, 9))) + box(b"moov", b"soun") + box(b"mdat", FRAME)
    assert await walk_range("mp4", Recorder(file), spans_of(file, FRAME)) == (file, None)


async def test_a_header_that_takes_in_a_fragment_does_not_clear_it():
    file = FTYP + box(b"moov", box(b"mvex"), fragment(FRAME))
    outcome = await walk_range("mp4", Recorder(file), spans_of(file, FRAME))
    assert isinstance(outcome.error, DamagedContainer)


async def test_an_index_with_no_key_frame_does_not_clear_the_file():
    file = FTYP + box(b"moov", toy_index()) + box(b"mdat", FRAME)
    outcome = await walk_range("mp4", Recorder(file), spans_of(file, FRAME))
    assert isinstance(outcome.error, DamagedContainer)


async def test_noise_that_looks_like_a_huge_box_does_not_clear_what_follows():
    file = FRAGMENTED_HEADER + b"some noise" + fragment(FRAME)
    outcome = await walk_range("mp4", Recorder(file), spans_of(file, FRAME))
    assert isinstance(outcome.error, DamagedContainer)


@pytest.mark.parametrize("header", [FTYP, FRAGMENTED_HEADER])
async def test_bytes_that_are_not_a_box_do_not_clear_what_follows(header):
    file = header + box(b"\0\0\0\0") + FRAGMENTED_HEADER + fragment(FRAME)
    outcome = await walk_range("mp4", Recorder(file), spans_of(file, FRAME))
    assert isinstance(outcome.error, DamagedContainer)


async def test_a_range_reads_the_frames_that_a_fragmented_header_lists():
    file = FTYP + box(b"moov", b"mvex", toy_index((40, 9))) + box(b"mdat", FRAME) + fragment(b"FRAMEbbbb")
    assert await walk_range("mp4", Recorder(file), spans_of(file, FRAME), first=35) == (file[35:], None)


async def test_overlapping_key_frames_are_not_fetched_one_by_one():
    keys = [(position, 9000) for position in range(5000, 6000)]
    file = FTYP + box(b"moov", toy_index(*keys)) + box(b"mdat", bytes(20_000))
    assert isinstance((await walk_range("mp4", Recorder(file), first=7000)).error, DamagedContainer)


async def test_a_key_frame_that_is_listed_twice_is_read_once():
    file = FTYP + box(b"moov", toy_index((40, 9), (40, 9))) + box(b"mdat", FRAME)
    recorder = Recorder(file)
    assert await walk_range("mp4", recorder) == (file, None)
    assert recorder.handed == [FRAME]


async def test_a_large_header_is_not_read_again_for_endless_tiny_units(monkeypatch):
    monkeypatch.setattr(units, "FREE_HEADER_BYTES", 0)
    monkeypatch.setattr(units, "MAX_HEADER_RATIO", 10)
    file = webm.HEADER + bytes(10_000) + cluster(b"") * 1000
    recorder = Recorder(file)
    assert "header is too large" in str((await walk_range("matroska", recorder)).error)
    assert sum(map(len, recorder.handed)) <= 11 * len(file)


@pytest.mark.parametrize("first", [0, 20])
async def test_a_cluster_that_opens_in_an_unusual_way_is_read(first):
    file = webm.HEADER + cluster(FRAME, opening=b"\xec\x80" + webm.TIMESTAMP)
    assert file.index(CLUSTER) < 20 < file.index(FRAME)
    assert await walk_range("matroska", Recorder(file), spans_of(file, FRAME), first) == (file[first:], None)


@pytest.mark.parametrize(("container", "unit"), [("mp4", fragment), ("matroska", cluster)])
async def test_a_range_of_whole_units_is_read_to_its_last_frame_with_no_fetch(container, unit):
    units = [unit(FRAME * 200 if container == "mp4" else FRAME + b"%d" % number) for number in range(3)]
    header = FRAGMENTED_HEADER if container == "mp4" else webm.HEADER
    file = header + b"".join(units)
    end = len(file) - len(units[-1])
    recorder = Recorder(file)
    await walk_range(container, recorder, end=end)
    assert [handed.endswith(sent) for handed, sent in zip(recorder.handed, units, strict=False)] == [True] * 2
    assert recorder.fetches == []


async def test_a_stream_that_ends_just_after_a_stretch_has_its_last_frame_read(monkeypatch):
    file = mpegts.transport_stream([4, 0, 2, 2, 0, 2, 2])
    monkeypatch.setattr(transport_stream, "TS_STRETCH_BYTES", len(file))
    assert await walk_range("mpegts", Recorder(file), mpegts.frames_of(file)) == (file, None)


async def test_a_frame_that_is_longer_than_the_overlap_is_read_whole(monkeypatch):
    monkeypatch.setattr(transport_stream, "TS_STRETCH_BYTES", 1000)
    monkeypatch.setattr(transport_stream, "TS_OVERLAP_BYTES", 500)
    file = mpegts.transport_stream([4, 0, *[2] * 30, 0, 2])
    frames = list(pairwise(found.start() for found in PES_START.finditer(file)))
    assert await walk_range("mpegts", Recorder(file), frames, piece_sizes=[100]) == (file, None)


async def test_a_walk_that_never_waits_gives_way_to_other_tasks(monkeypatch):
    monkeypatch.setattr(buffer, "TURN_SECONDS", 0)
    other = asyncio.create_task(asyncio.sleep(0))
    await walk_range("mp4", Recorder(FRAGMENTED_HEADER + box(b"free") * 100))
    assert other.done()
