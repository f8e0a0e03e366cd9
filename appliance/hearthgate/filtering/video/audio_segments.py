"""Telling a segment of audio from one of video with no header to go by.

Every frame of audio stands alone, and they are many and small. Video has frames that lean on others.
"""

import re
from collections.abc import Iterator

MIN_FRAMES = 4
MAX_MEAN_FRAME_BYTES = 6000

_NOT_A_SYNC_SAMPLE = 0x10000  # ISO 14496-12, 8.8.3.1
_SIMPLE_BLOCK, _BLOCK_GROUP, _KEY_FRAME = 0xA3, 0xA0, 0x80


def is_audio(container: str, unit: bytes) -> bool:
    try:
        frames = [*(_mp4_frames if container == "mp4" else _webm_frames)(unit)]
    except IndexError:
        return False
    # A stream's last segment can be a frame or two, but then it is far too small to hold a picture.
    is_many_small = len(frames) >= MIN_FRAMES and len(unit) <= MAX_MEAN_FRAME_BYTES * len(frames)
    return all(frames) and (is_many_small or len(unit) < 1500)


def _mp4_frames(unit: bytes) -> Iterator[bool]:
    """Whether each sample stands alone (ISO 14496-12, 8.8.7 and 8.8.8)."""
    moof, default = unit[: int.from_bytes(unit[:4])], 0

    def number(at: int) -> int:
        return int.from_bytes(moof[at : at + 4])

    for box in re.finditer(rb"tfhd|trun", moof):
        flags, at = number(box.end()), box.end() + 8
        if box[0] == b"tfhd":
            default = number(at + 8 * (flags & 1) + 4 * (flags & 0x1A).bit_count()) if flags & 0x20 else 0
            continue
        if flags & 0x804:  # a first sample unlike the rest, or frames out of order
            yield False
        at += 4 * (flags & 0x305).bit_count()
        for index in range(min(number(box.end() + 4), len(unit))):
            own = number(at + index * 4 * (flags & 0xF00).bit_count()) if flags & 0x400 else default
            yield not own & _NOT_A_SYNC_SAMPLE


def _webm_frames(unit: bytes) -> Iterator[bool]:
    """A cluster's children all have one-byte ids (RFC 9559, 5.1.3)."""
    at, _ = _size(unit, 4)
    while at < len(unit) and unit[at] >= 0x80:
        kind, (body, size) = unit[at], _size(unit, at + 1)
        if kind == _SIMPLE_BLOCK and body + 3 < len(unit):
            yield bool(unit[body + 3] & _KEY_FRAME)
        elif kind == _BLOCK_GROUP:
            yield size <= MAX_MEAN_FRAME_BYTES
        at = body + size


def _size(data: bytes, at: int) -> tuple[int, int]:
    width = 9 - data[at].bit_length()
    return at + width, int.from_bytes(data[at : at + width]) & ((1 << 7 * width) - 1)
