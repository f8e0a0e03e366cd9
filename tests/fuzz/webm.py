"""The walk of a WebM file keeps the promises that `_video` checks."""

from hearthgate.content.containers import CLUSTER, UNIT_STARTS
from tests.fuzz._video import TOY_FRAME, as_inputs, split_input, walk_in_ranges

MAX_BYTES = 1024

HEADER = b"\x1a\x45\xdf\xa3 tracks"
TIMESTAMP = b"\xe7\x81\0"
UNKNOWN_SIZE = b"\xff"


def cluster(frame, size=None, opening=TIMESTAMP):
    block = b"\x81\0\0\x80" + frame
    body = opening + b"\xa3" + bytes([0x80 + len(block)]) + block
    return CLUSTER + (size or bytes([0x80 + len(body)])) + body


def seeds():
    return as_inputs(
        HEADER + cluster(b"FRAMEaaaa") + cluster(b"FRAMEbbbb"),
        HEADER + cluster(b"FRAMEaaaa", UNKNOWN_SIZE) + cluster(b"FRAMEbbbb", UNKNOWN_SIZE),
        HEADER + b"soun" + cluster(b"...."),
        cluster(b"....") * 3,
    )


def key_frames(file):
    """The frames that lie inside a cluster of a file with a video header."""
    first_cluster = file.find(CLUSTER)
    if first_cluster <= 0 or b"soun" in file:
        return []
    frames = []
    for frame in TOY_FRAME.finditer(file, first_cluster):
        starts = [
            found.start() for found in UNIT_STARTS["matroska"].finditer(file) if found.start() < frame.start()
        ]
        size_at = max(starts, default=first_cluster) + len(CLUSTER)
        size = file[size_at]
        if size == 0xFF or (size >= 0x80 and frame.end() <= size_at + 1 + size - 0x80):
            frames.append(frame.span())
    return frames


def check(data):
    file, cuts, piece_sizes = split_input(data)
    walk_in_ranges("matroska", file, key_frames(file), cuts, piece_sizes)
