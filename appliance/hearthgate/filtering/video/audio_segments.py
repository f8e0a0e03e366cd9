"""Telling a segment of audio from one of video when there is no header to go by.

Audio has many small frames, and each can be decoded alone. Most frames of video depend on others.
"""

from collections.abc import Iterator
from itertools import islice

from hearthgate.content.containers import CLUSTER, HAS_BASE_OFFSET, read_ebml_size, track_boxes

MIN_FRAMES = 4
MAX_MEAN_FRAME_BYTES = 6000
# A stream's last segment can be a frame or two, but then it is far too small to hold a picture.
TINY_UNIT_BYTES = 1500
# This is over ten minutes of AAC. A unit that claims more is not taken for audio, which bounds the work.
MAX_FRAMES = 2**15

# The flags of a `tfhd` box say which fields follow its track's id (ISO 14496-12, 8.8.7).
_HAS_DESCRIPTION = 0x2
_HAS_DEFAULT_DURATION = 0x8
_HAS_DEFAULT_SIZE = 0x10
_HAS_DEFAULT_FLAGS = 0x20
# The flags of a `trun` box say which fields follow its count, and which each sample has (8.8.8).
_HAS_DATA_OFFSET = 0x1
_HAS_FIRST_SAMPLE_FLAGS = 0x4
_HAS_DURATIONS = 0x100
_HAS_SIZES = 0x200
_HAS_FLAGS = 0x400
_HAS_TIME_OFFSETS = 0x800
# This is one of a sample's own flags (8.8.3.1).
_NOT_A_SYNC_SAMPLE = 0x10000

# Every element directly inside a cluster has a one-byte id (RFC 9559, 5.1.3).
_LOWEST_ONE_BYTE_ID = 0x80
_SIMPLE_BLOCK = 0xA3
_BLOCK_GROUP = 0xA0
# A block's flags follow its track number and its time stamp (10.2).
_BLOCK_FLAGS_AT = 3
_KEY_FRAME = 0x80


def is_audio(container: str, unit: bytes) -> bool:
    """True if a fragment or a cluster looks like audio. Raises `DamagedContainer` for endless boxes."""
    frames = _mp4_frames(unit) if container == "mp4" else _webm_frames(unit)
    try:
        stand_alone = list(islice(frames, MAX_FRAMES + 1))
    except IndexError:
        return False
    count = len(stand_alone)
    if count > MAX_FRAMES or not all(stand_alone):
        return False
    has_many_small_frames = count >= MIN_FRAMES and len(unit) <= MAX_MEAN_FRAME_BYTES * count
    return has_many_small_frames or len(unit) < TINY_UNIT_BYTES


def _mp4_frames(unit: bytes) -> Iterator[bool]:
    """Whether each sample of a fragment can be decoded alone."""
    default_flags = 0
    for kind, start in track_boxes(unit):
        if kind == b"tfhd":
            default_flags = _default_sample_flags(unit, start)
        elif kind == b"trun":
            yield from _run_frames(unit, start, default_flags)


def _default_sample_flags(unit: bytes, start: int) -> int:
    fields = _word(unit, start)
    if not fields & _HAS_DEFAULT_FLAGS:
        return 0
    position = start + 8  # past the box's flags and the track's id
    if fields & HAS_BASE_OFFSET:
        position += 8
    position += _bytes_of(fields & (_HAS_DESCRIPTION | _HAS_DEFAULT_DURATION | _HAS_DEFAULT_SIZE))
    return _word(unit, position)


def _run_frames(unit: bytes, start: int, default_flags: int) -> Iterator[bool]:
    fields = _word(unit, start)
    # Only video has a first sample that is unlike the rest, or frames that are stored out of order.
    if fields & (_HAS_FIRST_SAMPLE_FLAGS | _HAS_TIME_OFFSETS):
        yield False
        return
    count = _word(unit, start + 4)
    first_flags_at = start + 8 + _bytes_of(fields & (_HAS_DATA_OFFSET | _HAS_DURATIONS | _HAS_SIZES))
    sample_bytes = _bytes_of(fields & (_HAS_DURATIONS | _HAS_SIZES | _HAS_FLAGS))
    for index in range(min(count, len(unit))):
        flags = _word(unit, first_flags_at + index * sample_bytes) if fields & _HAS_FLAGS else default_flags
        yield not flags & _NOT_A_SYNC_SAMPLE


def _word(data: bytes, position: int) -> int:
    return int.from_bytes(data[position : position + 4])


def _bytes_of(fields: int) -> int:
    """Each flag that is set stands for a field of four bytes."""
    return 4 * fields.bit_count()


def _webm_frames(unit: bytes) -> Iterator[bool]:
    """Whether each block of a cluster can be decoded alone. Raises `IndexError` for a cut size."""
    position, _ = read_ebml_size(unit, len(CLUSTER))
    for _ in range(MAX_FRAMES):
        if position >= len(unit) or unit[position] < _LOWEST_ONE_BYTE_ID:
            return
        kind = unit[position]
        start, size = read_ebml_size(unit, position + 1)
        if kind == _SIMPLE_BLOCK and start + _BLOCK_FLAGS_AT < len(unit):
            yield bool(unit[start + _BLOCK_FLAGS_AT] & _KEY_FRAME)
        elif kind == _BLOCK_GROUP:  # it has no key frame flag, so only its size can tell
            yield size <= MAX_MEAN_FRAME_BYTES
        position = start + size
    yield False  # what was left unread may be video
