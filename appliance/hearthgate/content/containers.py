"""Just enough of MP4, WebM and MPEG-TS to cut a stream where a worker can read it."""

import re
from typing import NamedTuple

MAX_UNIT_BYTES = 64 * 2**20
TS_PACKET_BYTES = 188
CLUSTER = b"\x1f\x43\xb6\x75"

_MP4 = re.compile(rb"\0\0..(?:ftyp|styp|sidx|emsg|prft|free|skip|wide)|\0...(?:moof|moov|mdat)", re.DOTALL)
_WEBM = re.compile(rb"\x1a\x45\xdf\xa3|" + CLUSTER)
_TS = re.compile(rb"G[\0-\x1f\x40-\x5f](?:.{186}G.{187}G|[\0\x11].{185}(?:\Z|G))", re.DOTALL)
# FLV, AVI, MPEG program streams, Windows Media and Ogg Theora.
_UNREAD_CONTAINER = re.compile(
    rb"FLV\x01|RIFF....AVI |\0\0\x01\xba|0&\xb2u\x8ef\xcf\x11|OggS.{24,200}\x80theora", re.DOTALL
)
_BOX_TYPE = re.compile(rb"[ -~]{4}")
# A cluster opens with its time stamp or a checksum, which tells it from the same four bytes in a frame.
_CLUSTER_START = re.compile(
    CLUSTER + rb"(?:[\x80-\xff]|[\x40-\x7f].|[\x20-\x3f]..|[\x10-\x1f].{3}|[\x08-\x0f].{4}|\x01.{7})"
    rb"(?:\xe7[\x81-\x88]|\xbf\x84)",
    re.DOTALL,
)
UNIT_STARTS = {"mp4": re.compile(rb"\0...moof\0\0\0\x10mfhd", re.DOTALL), "matroska": _CLUSTER_START}


class ContainerError(Exception):
    pass


class UnitTooLarge(ContainerError):
    def __init__(self) -> None:
        super().__init__(f"a part of it is over {MAX_UNIT_BYTES >> 20} MB")


def container_of(start: bytes) -> str | None:
    """By FFmpeg's name for it."""
    for name, signature in (("mp4", _MP4), ("matroska", _WEBM), ("mpegts", _TS)):
        if signature.match(start):
            return name
    return None


def unreadable_video(start: bytes, declared_type: str, target: str) -> str | None:
    """Why a body that is in none of the containers is taken for video all the same."""
    if start.startswith(b"#EXTM3U"):
        is_locked = re.search(rb"#EXT-X-KEY:(?!.*METHOD=NONE)", start) and not re.search(
            rb"\.(?:aac|mp3|m4a)\b", start
        )
        return "its segments are encrypted" if is_locked else None
    if "yt-ump" in declared_type:
        return "it is in YouTube's own framing"
    is_segment = target.partition("?")[0].endswith((".ts", ".m4s")) and not declared_type.startswith("audio/")
    if start and (declared_type.startswith("video/") or is_segment or _UNREAD_CONTAINER.match(start)):
        return "it is encrypted, or in a format that is not read"
    return None


class Box(NamedTuple):
    type: bytes
    size: int


def read_box(head: bytes) -> Box | None:
    """None at the end, or where the bytes are not a box."""
    size, kind = int.from_bytes(head[:4]), head[4:8]
    size = {0: 2**62, 1: int.from_bytes(head[8:16])}.get(size, size)
    return Box(kind, size) if size >= 8 and _BOX_TYPE.fullmatch(kind) else None
