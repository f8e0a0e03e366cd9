"""Just enough of MP4, WebM and MPEG-TS to cut a stream where a sandboxed worker can read it.

A unit is the least that can be read with only the file's header beside it: an MP4 fragment (a `moof` box
and its `mdat`), or a WebM cluster. This code reads hostile bytes outside the sandbox, so it decodes nothing.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_UNIT_BYTES = 64 * 2**20
# A `moof` holds a few boxes for each track, or at worst one for each frame.
MAX_INNER_BOXES = 2**13

BOX_HEADER_BYTES = 8
LONG_BOX_HEADER_BYTES = 16
TS_PACKET_BYTES = 188
CLUSTER = b"\x1f\x43\xb6\x75"
EMPTY_CLUSTER = CLUSTER + b"\x83\xe7\x81\0"
"""FFmpeg finishes reading a WebM header only when it meets a cluster."""

# Two values of a box's size field are special (ISO 14496-12, 4.2).
_RUNS_TO_THE_END = 0
_HAS_LONG_SIZE = 1
_LARGER_THAN_ANY_FILE = 2**62
_BOX_TYPE = re.compile(rb"[ -~]{4}")
_SAMPLE_TABLE = re.compile(rb"stts|stss|ctts|stsc|stsz|stz2|stco|co64")
# This flag of a `tfhd` box says that its frames are placed from the start of the file (8.8.7).
HAS_BASE_OFFSET = 0x1
# This is the id of a Void element, and the mark of a size in seven more bytes (RFC 8794, 11.3.2).
_LONG_VOID = b"\xec\x01"

_MP4 = re.compile(rb"\0\0..(?:ftyp|styp|sidx|emsg|prft|free|skip|wide)|\0...(?:moof|moov|mdat)", re.DOTALL)
_WEBM = re.compile(rb"\x1a\x45\xdf\xa3|" + CLUSTER)
_TS = re.compile(rb"G[\0-\x1f\x40-\x5f](?:.{186}G.{187}G|[\0\x11].{185}(?:\Z|G))", re.DOTALL)
# These are FLV, AVI, MPEG program streams, Windows Media and Ogg Theora.
_UNREAD_CONTAINER = re.compile(
    rb"FLV\x01|RIFF....AVI |\0\0\x01\xba|0&\xb2u\x8ef\xcf\x11|OggS.{24,200}\x80theora", re.DOTALL
)
# These are an ID3 tag, a frame of AAC or MP3, a frame of AC-3, and WebVTT.
_SOUND_OR_SUBTITLES = re.compile(rb"ID3[\2-\4]|\xff[\xf0-\xfb]|\x0b\x77|(?:\xef\xbb\xbf)?WEBVTT")
# These are the boxes and the elements with which a header or an index opens.
_HEADER_OR_INDEX = re.compile(rb"....(?:ftyp|moov|sidx)|\x1a\x45\xdf\xa3|\x1c\x53\xbb\x6b", re.DOTALL)

# A cluster opens with its time stamp or a checksum, which tells it from the same four bytes in a frame.
_CLUSTER_START = re.compile(
    CLUSTER + rb"(?:[\x80-\xff]|[\x40-\x7f].|[\x20-\x3f]..|[\x10-\x1f].{3}|[\x08-\x0f].{4}"
    rb"|[\x04-\x07].{5}|[\x02\x03].{6}|\x01.{7})(?:\xe7[\x81-\x88]|\xbf\x84)",
    re.DOTALL,
)
UNIT_STARTS = {"mp4": re.compile(rb"\0...moof\0\0\0\x10mfhd", re.DOTALL), "matroska": _CLUSTER_START}
"""The signature that opens a unit, by container."""
UNIT_SIGNATURE_BYTES = 16
"""No match of `UNIT_STARTS` is longer."""

TS_FRAME_START = re.compile(rb"\0\0\x01[\xe0-\xef]..[\x80-\x8f][\0\x80\xc0][\0-\x1f]", re.DOTALL)
"""The header of a video PES packet (ISO 13818-1, 2.4.3.6), in enough detail that audio does not match it."""


class ContainerError(Exception):
    """A video cannot be read. The message says why, in words for a parent."""


class UnitTooLarge(ContainerError):
    """A unit, a header or a frame would take more than `MAX_UNIT_BYTES` to hold."""

    def __init__(self) -> None:
        super().__init__(f"a part of it is over {MAX_UNIT_BYTES >> 20} MB")


class DamagedContainer(ContainerError):
    """The structure of a file does not show where its frames are."""

    def __init__(self) -> None:
        super().__init__("it is damaged or encrypted")


def container_of(start: bytes) -> str | None:
    """FFmpeg's name for the container that a body opens with, if it is one of the three."""
    for name, signature in (("mp4", _MP4), ("matroska", _WEBM), ("mpegts", _TS)):
        if signature.match(start):
            return name
    return None


def unreadable_video(start: bytes, declared_type: str, target: str) -> str | None:
    """Why a body that is in none of the containers is taken for video all the same, or None."""
    if "yt-ump" in declared_type:
        return "it is in YouTube's own framing"
    is_segment = target.partition("?")[0].endswith((".ts", ".m4s")) and not declared_type.startswith("audio/")
    if start and (declared_type.startswith("video/") or is_segment or _UNREAD_CONTAINER.match(start)):
        return "it is encrypted, or in a format that is not read"
    return None


def is_sound_or_subtitles(segment: bytes) -> bool:
    """Whether an HLS segment is bare audio or text, with no video further in for a player to find."""
    return _SOUND_OR_SUBTITLES.match(segment) is not None and not _has_units(segment)


def is_header_or_index(segment: bytes) -> bool:
    """Whether a segment of MP4 or WebM only describes frames, and holds none."""
    return _HEADER_OR_INDEX.match(segment) is not None and not _has_units(segment) and b"mdat" not in segment


def _has_units(data: bytes) -> bool:
    return any(signature.search(data) for signature in (*UNIT_STARTS.values(), TS_FRAME_START))


class Box(NamedTuple):
    """The header of an MP4 box. The size counts the header too."""

    type: bytes
    size: int


def read_box(head: bytes) -> Box | None:
    """The box that these bytes open, or None if they are too few or are not a box."""
    size = int.from_bytes(head[:4])
    kind = head[4:BOX_HEADER_BYTES]
    if size == _RUNS_TO_THE_END:
        size = _LARGER_THAN_ANY_FILE
    elif size == _HAS_LONG_SIZE and len(head) >= LONG_BOX_HEADER_BYTES:
        size = int.from_bytes(head[BOX_HEADER_BYTES:LONG_BOX_HEADER_BYTES])
    return Box(kind, size) if size >= BOX_HEADER_BYTES and _BOX_TYPE.fullmatch(kind) else None


def track_boxes(fragment: bytes | memoryview) -> Iterator[tuple[bytes, int]]:
    """The type of each box that describes a track of an MP4 fragment, and where its contents start.

    Raises `DamagedContainer` if there are too many.
    """
    moof_end = min(len(fragment), int.from_bytes(fragment[:4]))
    position = BOX_HEADER_BYTES
    for _ in range(MAX_INNER_BOXES):
        box = read_box(bytes(fragment[position : position + LONG_BOX_HEADER_BYTES]))
        if box is None or position >= moof_end:
            return
        if box.type == b"traf":  # it holds one track's boxes, so it is entered and not skipped
            position += BOX_HEADER_BYTES
        else:
            yield box.type, position + BOX_HEADER_BYTES
            position += box.size
    raise DamagedContainer


def moved_fragment(fragment: memoryview, distance: int) -> list[bytes | memoryview]:
    """The parts of an MP4 fragment as it must read once it lies `distance` bytes later in a file.

    A fragment may place its frames from the start of the file. If it were moved without its offsets, a
    reader would find no frame in it.
    """
    parts: list[bytes | memoryview] = []
    copied = 0
    for kind, start in track_boxes(fragment):
        flags = int.from_bytes(fragment[start : start + 4])
        field = slice(start + 8, start + 16)  # it follows the flags and the track's id
        if kind == b"tfhd" and flags & HAS_BASE_OFFSET and copied <= field.start:
            base_offset = (int.from_bytes(fragment[field]) + distance) % 2**64
            parts += [bytes(fragment[copied : field.start]), base_offset.to_bytes(8)]
            copied = field.stop
    # The rest is copied, since a second view would keep the caller's buffer from being resized.
    return [*parts, bytes(fragment[copied:])] if parts else [fragment]


def without_sample_tables(header: bytes) -> bytes:
    """An MP4 header that lists no frames of its own.

    A fragmented file's header may list the frames that precede the first fragment. A reader that is given
    the header and one fragment would look for those frames, and give up before it came to the fragment's.
    """
    return _SAMPLE_TABLE.sub(b"free", header)


def declared_size(container: str, unit: bytes | memoryview) -> int | None:
    """How long a unit says that it is. None if it does not say, or if too little of it is here to tell."""
    if container == "matroska":
        if len(unit) < UNIT_SIGNATURE_BYTES:
            return None
        start, size = read_ebml_size(unit, len(CLUSTER))
        is_unknown = size == _ebml_value_mask(start - len(CLUSTER))  # live streams set every bit
        return None if is_unknown else start + size
    size = 0
    for _ in range(MAX_INNER_BOXES):
        box = read_box(bytes(unit[size : size + LONG_BOX_HEADER_BYTES]))
        if box is None:
            break
        size += box.size
        if box.type == b"mdat":
            return size if size < _LARGER_THAN_ANY_FILE else None
    return None


def filler_header(container: str, size: int) -> bytes:
    """The start of a box or an element that players skip, and that takes `size` bytes with this header."""
    if container == "mp4":
        return _HAS_LONG_SIZE.to_bytes(4) + b"free" + size.to_bytes(8)
    return _LONG_VOID + (size - len(_LONG_VOID) - 7).to_bytes(7)


def read_ebml_size(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """Where an element's contents start, and how long they are, from its size field (RFC 8794, 4).

    Raises `IndexError` if the position is past the end.
    """
    width = 9 - data[position].bit_length()  # one byte, and another for each leading zero
    return position + width, int.from_bytes(data[position : position + width]) & _ebml_value_mask(width)


def _ebml_value_mask(width: int) -> int:
    return (1 << 7 * width) - 1
