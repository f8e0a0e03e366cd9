"""Reading video in a worker. Demuxers are named and fed from memory, so none can follow a playlist."""

import io
import json
import re
import struct
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import Image

from hearthgate.policy.video import SAMPLE_SECONDS, Sample
from hearthgate.scan.protocol import VIDEO_REQUEST
from hearthgate_models.classifier import Assessment, Classifier
from hearthgate_models.errors import ModelError, PictureError

MAX_FRAME_PIXELS = 7680 * 4320
# Frames are scaled to this before scoring, which leaves room to trim black bars.
SCORED_SIDE = 640
CODECS = {"h264", "hevc", "vp8", "vp9", "av1", "libdav1d", "mpeg4", "mpeg2video"}

_EMPTY_CLUSTER = b"\x1f\x43\xb6\x75\x83\xe7\x81\0"  # FFmpeg reads a header only up to one
_ENCRYPTED = re.compile(rb"stsd.{12}encv", re.DOTALL)
_TURNS = {
    (0, 1): Image.Transpose.ROTATE_270,
    (0, -1): Image.Transpose.ROTATE_90,
    (-1, 0): Image.Transpose.ROTATE_180,
}


class _Unreadable(Exception):
    pass


class _File:
    """`BytesIO` would copy the bytes."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._data, self._position = data, 0

    def read(self, size: int) -> bytes:
        piece = bytes(self._data[self._position : self._position + size])
        self._position += len(piece)
        return piece

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: len(self._data)}[whence]
        self._position = max(0, start + offset)
        return self._position

    def tell(self) -> int:
        return self._position


def answer(classifier: Classifier, request: bytes) -> dict[str, Any]:
    end = request.find(b"\n")
    line, data = request[len(VIDEO_REQUEST) : end], memoryview(request)[end + 1 :]
    try:
        job, options = json.loads(line)
        if job == "index":
            return _index(data, **options)
        return {"samples": list((_key_frame if job == "frame" else samples_of)(classifier, data, **options))}
    except _Unreadable as error:
        return {"error": str(error)}
    except (av.FFmpegError, PictureError, ModelError, ValueError):
        return {"error": "it is damaged or encrypted"}


def _open(data: bytes | memoryview, container: str) -> InputContainer:
    # Probing would decode a frame only to learn what is not needed here.
    options = {
        "protocol_whitelist": "none",
        "codec_whitelist": "none" if container != "mpegts" else ",".join(CODECS),
    }
    # Titles are not always in UTF-8, and by default PyAV then refuses the file.
    return av.open(_File(data), "r", container, container_options=options, metadata_errors="ignore")


def _video_streams(opened: InputContainer) -> list[VideoStream]:
    return [
        each for each in opened.streams.video if not each.disposition & av.stream.Disposition.attached_pic
    ]


def _index(data: bytes | memoryview, container: str) -> dict[str, Any]:
    """The video tracks of a header, and for a plain MP4 where the key frames worth scoring are."""
    with _open(b"".join((data, _EMPTY_CLUSTER)) if container == "matroska" else data, container) as opened:
        tracks, keys = [], []
        for number, stream in enumerate(_video_streams(opened)):
            if _ENCRYPTED.search(data):
                raise _Unreadable("it is encrypted")
            tracks.append(_track(stream, data))
            tick = float(stream.time_base or 0)
            entries = (
                [(e.timestamp * tick, e) for e in stream.index_entries if e.is_keyframe]
                if container == "mp4"
                else []
            )
            chosen = _spaced([time for time, _ in entries], (stream.duration or 0) * tick)
            keys += [
                (entries[at][1].pos, entries[at][1].size, entries[at][0], seconds, number)
                for at, seconds in chosen
            ]
        return {"tracks": tracks, "keys": sorted(keys)}


def _track(stream: VideoStream, header: bytes | memoryview) -> dict[str, Any]:
    context = stream.codec_context
    if context is None or context.name not in CODECS:
        raise _Unreadable("its codec is not supported")
    return {"codec": context.name, "setup": (context.extradata or b"").hex(), "turn": _turn(header)}


def _turn(header: bytes | memoryview) -> int | None:
    """Phones store a frame lying down, with a matrix in its track's header (ISO 14496-12, 8.3.2)."""
    for found in re.finditer(rb"\0\0\0([\x5c\x68])tkhd", header):
        matrix = found.start() + found[1][0] - 44
        if len(header) >= matrix + 8 and (turn := _TURNS.get(struct.unpack_from("!hxxh", header, matrix))):
            return int(turn)
    return None


def _spaced(times: list[float], end: float, after: float | None = None) -> list[tuple[int, float]]:
    """Which of the key frames to score, and how many seconds each then stands for."""
    chosen = []
    for at, time in enumerate(times):
        if after is None or abs(time - after) >= SAMPLE_SECONDS:
            chosen.append(at)
            after = time
    ends = [*(times[at] for at in chosen[1:]), end]
    return [(at, max(SAMPLE_SECONDS, until - times[at])) for at, until in zip(chosen, ends, strict=False)]


def _key_frame(
    classifier: Classifier,
    packet: bytes | memoryview,
    track: dict[str, Any],
    time: float,
    seconds: float,
    strict: bool = False,
) -> Iterator[Sample]:
    decoder = av.CodecContext.create(track["codec"], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata = bytes.fromhex(track["setup"]) or None
    decoder.thread_count = 1
    decoder.options = {
        "max_pixels": str(MAX_FRAME_PIXELS),
        "flags2": "+showall",
        "skip_loop_filter": "all",
    }
    frames = [*decoder.decode(av.Packet(packet)), *decoder.decode(None)]
    if not frames or (strict and frames[0].is_corrupt):
        raise _Unreadable("a key frame cannot be decoded")
    shrink = max(1, max(frames[0].width, frames[0].height) / SCORED_SIDE)
    size = {"width": round(frames[0].width / shrink), "height": round(frames[0].height / shrink)}
    picture = frames[0].to_image(**size, interpolation="AREA")  # type: ignore[no-untyped-call]
    if track["turn"] is not None:
        picture = picture.transpose(Image.Transpose(track["turn"]))
    picture.save(bitmap := io.BytesIO(), "BMP")  # so that a frame takes the same path as any picture
    if isinstance(result := classifier.assess(bitmap.getvalue()), Assessment):
        yield Sample(time, seconds, result.score, result.grade)


def samples_of(
    classifier: Classifier,
    data: bytes | memoryview,
    container: str,
    after: float | None = None,
    cut: bool = False,
    strict: bool = False,
) -> Iterator[Sample]:
    """A header with a fragment or a cluster, or a stretch of a transport stream. `cut` ends mid-packet."""
    with _open(data, container) as opened:
        streams = _video_streams(opened)
        keys: dict[int, list[Any]] = {stream.index: [] for stream in streams}
        ends, last = dict.fromkeys(keys, 0), {}
        for packet in opened.demux(streams) if streams else ():
            if packet.size:
                index = packet.stream.index
                ends[index], last[index] = (
                    max(ends[index], (packet.pts or 0) + (packet.duration or 0)),
                    packet,
                )
                if packet.is_keyframe:
                    keys[index].append(packet)
        for stream in streams:
            whole = [each for each in keys[stream.index] if not (cut and each is last[stream.index])]
            tick = float(stream.time_base or 0)
            times = [(packet.pts or 0) * tick for packet in whole]
            for at, seconds in _spaced(times, ends[stream.index] * tick, after):
                track = _track(stream, data[: 2**16])
                yield from _key_frame(classifier, bytes(whole[at]), track, times[at], seconds, strict)
