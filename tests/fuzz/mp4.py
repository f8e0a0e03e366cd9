"""The walk of an MP4 file keeps the promises that `_video` checks."""

from hearthgate.content.containers import UNIT_STARTS, read_box
from hearthgate.scan.video import UnreadableVideo
from tests.fuzz._video import TOY_FRAME, as_inputs, box, split_input, toy_index, toy_layout, walk_in_ranges

MAX_BYTES = 1024

FTYP = box(b"ftyp", b"isom")
FRAGMENTED_HEADER = FTYP + box(b"moov", box(b"mvex"))


def fragment(frame, *track_boxes):
    return box(b"moof", box(b"mfhd", bytes(8)), box(b"traf", *track_boxes)) + box(b"mdat", frame)


def seeds():
    frames = box(b"mdat", b"FRAMEaaaa....FRAMEbbbb")
    fragments = fragment(b"FRAMEcccc") + fragment(b"FRAMEdddd", box(b"tfhd", b"\0\0\0\1", bytes(12)))
    audio = fragment(
        bytes(8), box(b"tfhd", b"\0\0\0\x20", bytes(8)), box(b"trun", b"\0\0\4\1\0\0\0\4", bytes(20))
    )
    return as_inputs(
        FTYP + box(b"moov", toy_index((40, 9), (53, 9))) + frames,
        FTYP + frames + box(b"moov", toy_index((20, 9), (33, 9))),
        FTYP + box(b"moov", b"mvex", toy_index((44, 9), (57, 9))) + frames + fragments,
        FRAGMENTED_HEADER + fragments + box(b"mfra"),
        box(b"styp") + audio,
    )


def top_level_boxes(file):
    """The type, start and end of each box. Like a player, this skips a box of any type."""
    position = 0
    while found := read_box(file[position : position + 4] + b"any " + file[position + 8 : position + 16]):
        yield file[position + 4 : position + 8], position, position + found.size
        position += found.size


def key_frames(file, in_ranges):
    """Where a player would find key frames: by the first index, and in the fragments that follow it."""
    boxes = list(top_level_boxes(file))
    headers = [file[start:end] for kind, start, end in boxes if kind == b"moov"]
    try:
        layout = headers and toy_layout("mp4", headers[0])
    except UnreadableVideo:
        return []
    if not layout or not layout.tracks:
        return []
    kinds = [kind for kind, _, _ in boxes]
    if b"moof" in kinds[: kinds.index(b"moov")]:
        return []
    # The first box's header is not held back, so that a player's two-byte probe costs no fetch.
    frames = [
        (key.position, key.position + key.size) for key in layout.keys if key.size and key.position >= 16
    ]
    # A range finds its fragment by a signature, so it is promised nothing if the signatures mislead.
    signatures = [found.start() for found in UNIT_STARTS["mp4"].finditer(file)]
    misleads = signatures != [start for kind, start, _ in boxes if kind == b"moof"]
    if len(headers) == 1 and layout.header and not (in_ranges and misleads):
        for previous, (kind, start, end) in zip(kinds, boxes[1:], strict=False):
            if (previous, kind) == (b"moof", b"mdat"):
                in_box = TOY_FRAME.finditer(file, start + 8, min(end, len(file)))
                frames += [found.span() for found in in_box]
    return [frame for frame in frames if frame[0] < len(file)]


def check(data):
    file, cuts, piece_sizes = split_input(data)
    walk_in_ranges("mp4", file, key_frames(file, any(cuts)), cuts, piece_sizes)
