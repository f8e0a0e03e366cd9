"""The walk of an MPEG transport stream keeps the promises that `_video` checks."""

from itertools import pairwise

from tests.fuzz._video import PES_START, as_inputs, split_input, walk_in_ranges

MAX_BYTES = 64

PES_HEADER = b"\0\0\x01\xe0\0\0\x80\x80\x05"
PACKETS = [
    b"G\x41\0\x10" + PES_HEADER,  # a video frame starts
    b"G\x41\0\x30\x07\x50" + bytes(6) + PES_HEADER,  # the same, after an adaptation field
    b"G\x01\0\x10",  # a video frame goes on
    b"G\x41\x01\x10\0\0\x01\xc0",  # an audio frame starts
    b"G\x40\0\x10",  # a table
]


def transport_stream(kinds):
    """A packet for each index into `PACKETS`. Each is numbered, so that no two frames are alike."""
    return b"".join((PACKETS[kind] + b"%d" % number).ljust(188, b".") for number, kind in enumerate(kinds))


def frames_of(stream):
    starts = [found.start() for found in PES_START.finditer(stream)]
    return list(pairwise([*starts, len(stream)]))


def seeds():
    return as_inputs(bytes([4, 1, 2, 2, 3, 0, 2, 2, 2, 2, 2, 2, 2, 2, 3, 0]), bytes([4, *[3] * 12]))


def check(data):
    """The input is tried as it is, and with each byte standing for a whole packet."""
    raw, cuts, piece_sizes = split_input(data)
    walk_in_ranges("mpegts", raw * 40, [], cuts, piece_sizes)
    stream = transport_stream(byte % len(PACKETS) for byte in raw)
    cuts = [187 * cut for cut in cuts]
    walk_in_ranges("mpegts", stream, frames_of(stream), cuts, piece_sizes)
