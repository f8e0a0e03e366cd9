"""Reading video in a worker.

Each demuxer is named outright and fed from memory, so that FFmpeg can never follow a playlist to a file or
a URL. Only key frames are decoded, since they need no other frame.
"""

import io
import math
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import Image

from hearthgate.content.containers import EMPTY_CLUSTER
from hearthgate.policy.frames import is_safe_everywhere
from hearthgate.policy.scans import SAMPLE_SECONDS, Sample
from hearthgate.scan.protocol import (
    FramePatches,
    IndexVideo,
    KeyFrame,
    MakeNotice,
    NoticeMade,
    PatchFrames,
    ScoreKeyFrame,
    ScoreVideoUnit,
    Track,
    VideoIndex,
    VideoJob,
    VideoReply,
    VideoSamples,
    VideoUnreadable,
)
from hearthgate.scan.sandboxed.notices import build_notice, patch_frames, spans_in, usual_spans
from hearthgate.scan.sandboxed.pictures import thumbnail_of
from hearthgate_models.classifier import Assessment, Classifier
from hearthgate_models.decode.regions import has_parts
from hearthgate_models.errors import ModelError, PictureError

MAX_FRAME_PIXELS = 7680 * 4320
# Frames are scaled down to this before they are scored, which leaves room to trim black bars.
SCORED_SIDE = 640
# A frame that holds several pictures keeps this much, so that each cell of a 5 x 5 fills the network's input.
COLLAGE_SIDE = 1920
CODECS = {"h264", "hevc", "vp8", "vp9", "av1", "libdav1d", "mpeg4", "mpeg2video"}
# A transport stream's sample rate is known only from its sound, and a notice's silence must have the same.
AUDIO_CODECS = ("aac", "mp3float", "mp2", "ac3", "eac3")
# A unit's header is at its start, and is looked for in this many bytes.
UNIT_HEADER_BYTES = 2**16
# One reply carries no more thumbnails than this. A video has nearly always been stopped by then.
MAX_THUMBNAILS = 64

_ENCRYPTED = re.compile(rb"stsd.{12}encv", re.DOTALL)
# A track header is one of two sizes, and its matrix starts 44 bytes from its end (ISO 14496-12, 8.3.2).
_TRACK_HEADER = re.compile(rb"\0\0\0([\x5c\x68])tkhd")
_MATRIX_FROM_END = 44
# This reads the whole parts of the matrix's first two values, which are the cosine and sine of the rotation.
_MATRIX_START = struct.Struct("!hxxhxx")
_ROTATIONS = {
    (0, 1): Image.Transpose.ROTATE_270,
    (0, -1): Image.Transpose.ROTATE_90,
    (-1, 0): Image.Transpose.ROTATE_180,
}


class _Unreadable(Exception):
    """The video cannot be scanned, for a reason that is worth telling the viewer."""


@dataclass(slots=True)
class _DemuxedTrack:
    """What one pass over a unit has found of one video track."""

    key_packets: list[Any] = field(default_factory=list)
    last_packet: Any = None
    end: int = 0
    """When its last frame ends, in the track's time base."""


def run_video_job(classifier: Classifier, job: VideoJob, data: bytes) -> VideoReply:
    try:
        match job:
            case IndexVideo():
                return _index(job.container, data)
            case ScoreKeyFrame():
                return VideoSamples(list(_score_key_frame(classifier, job, data)))
            case ScoreVideoUnit():
                return VideoSamples(list(_with_few_thumbnails(score_unit(classifier, job, data))))
            case MakeNotice():
                return _notice(job, data)
            case PatchFrames():
                with _open("mp4", data) as index:
                    return FramePatches(patch_frames(job, index))
    except _Unreadable as error:
        return VideoUnreadable(str(error))
    except (av.FFmpegError, PictureError, ModelError, ValueError):
        return VideoUnreadable("it is damaged or encrypted")


def score_unit(classifier: Classifier, job: ScoreVideoUnit, data: bytes) -> Iterator[Sample]:
    with _open(job.container, data) as opened:
        streams = _video_streams(opened)
        demuxed = _demux(opened, streams)
        for stream in streams:
            if job.container == "mp4":
                _check_key_frames_inside(stream, len(data))
            found = demuxed[stream.index]
            packets = found.key_packets
            if job.is_cut and packets and packets[-1] is found.last_packet:
                packets.pop()
            tick = float(stream.time_base or 0)
            times = [(packet.pts or 0) * tick for packet in packets]
            for index, seconds in _choose_key_frames(times, found.end * tick, job.after):
                track = _track(stream, data[:UNIT_HEADER_BYTES])
                key_frame = ScoreKeyFrame(track, times[index], seconds, job.blocks_from)
                packet = bytes(packets[index])
                yield from _score_key_frame(classifier, key_frame, packet, refuse_corrupt=job.header_is_guess)


def _with_few_thumbnails(samples: Iterator[Sample]) -> Iterator[Sample]:
    thumbnails = 0
    for sample in samples:
        if sample.thumbnail:
            thumbnails += 1
        yield sample if thumbnails <= MAX_THUMBNAILS else sample._replace(thumbnail=b"")


def _notice(job: MakeNotice, segment: bytes) -> NoticeMade:
    if not segment:
        return NoticeMade(build_notice(job, usual_spans(job)))
    with _open(job.container, segment, AUDIO_CODECS) as opened:
        return NoticeMade(build_notice(job, spans_in(job, opened)))


def _open(container: str, data: bytes, more_codecs: Iterable[str] = ()) -> InputContainer:
    # Probing would decode frames, so it gets no codec. A transport stream has no header, and only a codec can
    # say what its tracks hold, but that need not decode a frame either.
    codecs = ",".join([*CODECS, *more_codecs]) if container == "mpegts" else "none"
    options = {"protocol_whitelist": "none", "codec_whitelist": codecs}
    return av.open(
        io.BytesIO(data),
        "r",
        container,
        options={"skip_frame": "all"},
        container_options=options,
        # Titles are not always in UTF-8, and by default PyAV then refuses the file.
        metadata_errors="ignore",
    )


def _video_streams(opened: InputContainer) -> list[VideoStream]:
    """Return the video streams, less any cover art."""
    cover_art = av.stream.Disposition.attached_pic
    return [stream for stream in opened.streams.video if not stream.disposition & cover_art]


def _demux(opened: InputContainer, streams: list[VideoStream]) -> dict[int, _DemuxedTrack]:
    demuxed = {stream.index: _DemuxedTrack() for stream in streams}
    if not streams:
        return demuxed  # Given no streams, PyAV would demux them all.
    for packet in opened.demux(streams):
        if packet.size:
            track = demuxed[packet.stream.index]
            track.end = max(track.end, (packet.pts or 0) + (packet.duration or 0))
            track.last_packet = packet
            if packet.is_keyframe:
                track.key_packets.append(packet)
    return demuxed


def _check_key_frames_inside(stream: VideoStream, unit_bytes: int) -> None:
    """A fragment may list frames that lie beyond it. The demuxer skips those, but a player shows them."""
    for entry in stream.index_entries:
        if entry.is_keyframe and not 0 <= entry.pos <= unit_bytes - entry.size:
            raise _Unreadable("a key frame lies outside its fragment")


def _index(container: str, header: bytes) -> VideoIndex:
    readable = header + EMPTY_CLUSTER if container == "matroska" else header
    tracks = []
    keys: list[KeyFrame] = []
    with _open(container, readable) as opened:
        for number, stream in enumerate(_video_streams(opened)):
            if _ENCRYPTED.search(header):
                raise _Unreadable("it is encrypted")
            tracks.append(_track(stream, header))
            if container == "mp4":
                keys += _indexed_key_frames(stream, number)
    return VideoIndex(tracks, sorted(keys))


def _indexed_key_frames(stream: VideoStream, track_number: int) -> Iterator[KeyFrame]:
    tick = float(stream.time_base or 0)
    entries = [entry for entry in stream.index_entries if entry.is_keyframe]
    times = [entry.timestamp * tick for entry in entries]
    for index, seconds in _choose_key_frames(times, (stream.duration or 0) * tick):
        yield KeyFrame(entries[index].pos, entries[index].size, times[index], seconds, track_number)


def _track(stream: VideoStream, header: bytes) -> Track:
    context = stream.codec_context
    if context is None or context.name not in CODECS:
        raise _Unreadable("its codec is not supported")
    return Track(context.name, context.extradata or b"", _rotation(header))


def _rotation(header: bytes) -> int | None:
    """Return how to turn a frame upright. Phones store it as the sensor saw it, with a rotation matrix."""
    for found in _TRACK_HEADER.finditer(header):
        matrix = found.start() + ord(found[1]) - _MATRIX_FROM_END
        if len(header) >= matrix + _MATRIX_START.size:
            cosine, sine = _MATRIX_START.unpack_from(header, matrix)
            if (cosine, sine) in _ROTATIONS:
                return int(_ROTATIONS[cosine, sine])
    return None


def _choose_key_frames(times: list[float], end: float, after: float | None = None) -> list[tuple[int, float]]:
    """Return the index of each key frame to score, and how many seconds it then stands for."""
    chosen = []
    for index, time in enumerate(times):
        if after is None or abs(time - after) >= SAMPLE_SECONDS:
            chosen.append(index)
            after = time
    ends = [*(times[index] for index in chosen[1:]), end]
    return [
        (index, max(SAMPLE_SECONDS, until - times[index])) for index, until in zip(chosen, ends, strict=False)
    ]


def _score_key_frame(
    classifier: Classifier, job: ScoreKeyFrame, packet: bytes, *, refuse_corrupt: bool = False
) -> Iterator[Sample]:
    """Yield the frame's sample, unless the frame is too small to show anything."""
    # As a bitmap, a frame takes the same path through the classifier as any picture.
    bitmap = io.BytesIO()
    _decode(job.track, packet, refuse_corrupt).save(bitmap, "BMP")
    result = classifier.assess(bitmap.getvalue(), job.blocks_from)
    if isinstance(result, Assessment):
        sample = Sample(job.time, job.seconds, result.score, result.grade)
        is_safe = is_safe_everywhere(sample, classifier.manifest)
        yield sample if is_safe else sample._replace(thumbnail=thumbnail_of(result.pixels))


def _decode(track: Track, packet: bytes, refuse_corrupt: bool) -> Image.Image:
    decoder = av.CodecContext.create(track.codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata = track.extradata or None
    decoder.thread_count = 1
    decoder.options = {
        "max_pixels": str(MAX_FRAME_PIXELS),
        "flags2": "+showall",
        "skip_loop_filter": "all",
    }
    frames = [*decoder.decode(av.Packet(packet)), *decoder.decode(None)]
    if not frames or (refuse_corrupt and frames[0].is_corrupt):
        raise _Unreadable("a key frame cannot be decoded")
    frame = frames[0]
    picture = _scaled(frame, SCORED_SIDE)
    if picture.width < frame.width and has_parts(picture, math.ceil(frame.width / picture.width)):
        picture = _scaled(frame, COLLAGE_SIDE)
    if track.rotation is not None:
        picture = picture.transpose(Image.Transpose(track.rotation))
    return picture


def _scaled(frame: av.VideoFrame, max_side: int) -> Image.Image:
    shrink = max(1, max(frame.width, frame.height) / max_side)
    picture: Image.Image = frame.to_image(  # type: ignore[no-untyped-call]
        width=round(frame.width / shrink), height=round(frame.height / shrink), interpolation="AREA"
    )
    return picture
