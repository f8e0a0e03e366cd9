"""Runs a `VideoWalk` with no scanner or origin behind it, and checks what every walk promises.

The reader here decodes nothing. It records the bytes that it is handed, and it reads a toy header, so that
a fuzzer can choose a layout: `soun` makes it audio, `mvex` makes it fragmented, `fail` makes it unreadable,
and `keys` is followed by the position and the size of each key frame, in two bytes each.
"""

import asyncio
import re
import struct
from itertools import cycle, pairwise
from typing import NamedTuple
from unittest import mock

from hearthgate.content.containers import MAX_UNIT_BYTES, ContainerError, UnitTooLarge
from hearthgate.filtering.video.buffer import VideoBuffer
from hearthgate.filtering.video.walk import WALKS, transport_stream, units
from hearthgate.policy.scans import Sample
from hearthgate.scan.protocol import KeyFrame
from hearthgate.scan.video import Layout, UnreadableVideo

MAX_FETCHES = 40
# The walk's steps are made small, so that a small file takes several.
SMALL_STEP_BYTES, SMALL_STRETCH_BYTES = 256, 1024
TOY_FRAME = re.compile(rb"FRAME[a-z]{4}")
PES_START = re.compile(rb"\0\0\x01\xe0\0\0\x80")
PES_HEADER_BYTES = 9

_LOOP = asyncio.new_event_loop()


def box(kind, *contents):
    body = b"".join(contents)
    return (8 + len(body)).to_bytes(4) + kind + body


def toy_index(*keys):
    return b"keys" + b"".join(struct.pack("!HH", *key) for key in keys)


def toy_layout(container, header):
    if b"fail" in header:
        raise UnreadableVideo("it is damaged")
    if b"soun" in header:
        return Layout(container, header, [], [])
    table = header.partition(b"keys")[2] if container == "mp4" else b""
    pairs = struct.iter_unpack("!HH", table[: len(table) // 4 * 4])
    keys = sorted(KeyFrame(position, size, 0.0, 2.0, 0) for position, size in pairs)
    has_units = container != "mp4" or b"mvex" in header
    return Layout(container, header if has_units else b"", [{}], keys)


class Recorder:
    """Stands in for the reader, the watcher and the origin of one file."""

    def __init__(self, file, read_layout=toy_layout, guesses=()):
        self.file = file
        self.handed = []
        self.fetches = []
        self._read_layout = read_layout
        self._guesses = list(guesses)

    async def read_at(self, position, size):
        assert position >= 0 and size > 0, "no Range header can ask for that"
        if size > MAX_UNIT_BYTES:
            raise UnitTooLarge
        self.fetches.append((position, size))
        return self.file[position : position + size]

    async def layout(self, container, header):
        return self._read_layout(container, bytes(header))

    async def key_frame(self, layout, key, packet):
        assert key in layout.keys
        self.handed.append(bytes(packet))
        return [Sample(key.time, key.seconds, 0.0, "safe")]

    async def unit(self, container, parts, after, *, is_cut=False, header_is_guess=False):
        unit = b"".join(parts)
        if is_cut and container == "mpegts":  # The real reader leaves out the last frame of such a unit.
            unit = unit[: max((found.start() for found in PES_START.finditer(unit)), default=None)]
        elif is_cut:
            unit = unit[:-1]
        self.handed.append(unit)
        return []

    def see(self, samples):
        pass

    def found(self, layout):
        pass

    def heard_audio(self):
        pass

    def likely_layouts(self, container):
        return self._guesses


class Outcome(NamedTuple):
    cleared: bytes
    """What the walk released."""
    error: Exception | None


async def walk_range(container, recorder, frames=(), first=0, end=None, piece_sizes=(2**16,)):
    """Walk one range of a file. `frames` are the start and the end of each key frame in the file."""
    file = recorder.file
    wanted = file[first:end]
    fetched_before = len(recorder.fetches)

    async def pieces():
        position = 0
        for size in cycle(piece_sizes):
            if position >= len(wanted):
                return
            yield wanted[position : position + size]
            position += size

    async def hold(size):
        pass

    source = VideoBuffer(pieces(), first, hold, is_part=first + len(wanted) < len(file))
    unchecked = sorted((frame for frame in frames if frame[1] > first), reverse=True)
    cleared = bytearray()
    error = None
    try:
        async for piece in WALKS[container](source, recorder.read_at, recorder, recorder).pieces():
            assert piece
            cleared += piece
            while unchecked and unchecked[-1][0] < first + len(cleared):
                frame = file[slice(*unchecked.pop())]
                assert any(frame in handed for handed in recorder.handed), "a key frame was released unread"
    except (UnreadableVideo, ContainerError) as declared:
        error = declared

    # A household can let unreadable video pass, so the rest must still flow after an error.
    rest = b"".join([piece async for piece in source.flow()])
    assert cleared + rest == wanted
    if error is None:  # the filter releases whatever a finished walk leaves
        assert not [frame for frame in unchecked if frame[0] < first + len(wanted)]
    assert len(recorder.fetches) - fetched_before <= MAX_FETCHES
    return Outcome(bytes(cleared), error)


def walk_in_ranges(container, file, frames, cuts=(), piece_sizes=(2**16,), **options):
    """Walk each range between the cuts, with nothing remembered from one to the next."""
    outcomes = []
    for first, end in pairwise(sorted({0, *cuts, len(file)})):
        recorder = Recorder(file, **options)
        due = frames
        if container == "mpegts":  # a frame that a range cuts short is read as far as it is released
            due = [(start, min(stop, end)) for start, stop in frames if start + PES_HEADER_BYTES <= end]
        with (
            mock.patch.object(units, "HEADER_STEP_BYTES", SMALL_STEP_BYTES),
            mock.patch.object(transport_stream, "TS_STRETCH_BYTES", SMALL_STRETCH_BYTES),
        ):
            outcomes.append(
                _LOOP.run_until_complete(walk_range(container, recorder, due, first, end, piece_sizes))
            )
        assert len(recorder.handed) <= 8 + len(file), "the reader was asked too often"
    return outcomes


def split_input(data):
    """A fuzzer's input is a piece size, two places to cut ranges at, and then the file."""
    piece_size, *cuts = struct.unpack("!BHH", data[:5].ljust(5, b"\0"))
    file = data[5:]
    return file, [cut for cut in cuts if cut < len(file)], [1 + piece_size]


def as_inputs(*files):
    """Each file whole, and in three ranges."""
    for file in files:
        yield struct.pack("!BHH", 255, 0, 0) + file
        yield struct.pack("!BHH", 6, len(file) // 2, len(file) - 5) + file
