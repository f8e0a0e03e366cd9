"""Building a segment that shows a notice, in a worker.

A player goes by its manifest, so the new segment has the tracks, codecs and times of the one that it
replaces. None of that one's frames or sound is copied: the picture is a stored key frame, shown over and
over, and the sound is silence.
"""

import io
import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import av
from av.container import InputContainer, OutputContainer

from hearthgate.content.notices import CLIPS, STILLS
from hearthgate.policy.stop_notices import StopNotice
from hearthgate.scan.protocol import MakeNotice, PatchFrames

FRAMES_PER_SECOND = 4
# Each frame is a key frame of a few kilobytes, so a long notice has fewer of them a second.
MAX_FRAMES = 24
# These bound the work and the size of the reply, whatever times a segment claims.
MAX_SECONDS = 120
MAX_TRACKS = 4
MAX_SAMPLE_RATE = 96_000
# This is a minute or more of a track. A player that gets further meets zeros, and ends with an error.
MAX_PATCHED_FRAMES = 4000
# The stored clips number their frames modulo this, so that so many of them can be repeated without a gap.
FRAME_NUMBERS = 16
NAL_LENGTH_BYTES = 4
AUDIO_FRAME_SAMPLES = 1024

_AUDIO_ENCODERS = {"opus": "libopus", "mp3": "libmp3lame"}
_MUXERS = {
    "mp4": (
        "mp4",
        {
            "movflags": "frag_custom+empty_moov+default_base_moof+frag_discont+skip_trailer",
            "use_stream_ids_as_track_ids": "1",
            "use_editlist": "0",
        },
    ),
    "matroska": ("webm", {"live": "1", "cluster_size_limit": str(2**24), "cluster_time_limit": "30000"}),
    "mpegts": ("mpegts", {"mpegts_copyts": "1"}),
}


class TrackSpan(NamedTuple):
    """One track of the segment that is replaced, and when it starts and ends, in seconds."""

    codec: str
    id: int
    time_base: Fraction
    start: Fraction
    end: Fraction
    sample_rate: int = 0
    """Zero for video."""
    layout: str = "stereo"


def spans_in(job: MakeNotice, segment: InputContainer) -> list[TrackSpan]:
    """Raises `ValueError` if the segment has no frames, or a codec that is not known."""
    starts: dict[Any, int] = {}
    ends: dict[Any, int] = {}
    for packet in segment.demux():
        stream = packet.stream
        if packet.size and packet.pts is not None and stream.type in ("video", "audio"):
            starts[stream] = min(starts.get(stream, packet.pts), packet.pts)
            ends[stream] = max(ends.get(stream, packet.pts), packet.pts + (packet.duration or 0))
    if not 0 < len(starts) <= MAX_TRACKS or not all(stream.codec_context for stream in starts):
        raise ValueError("no tracks to copy")
    spans = []
    for stream in sorted(starts, key=lambda stream: stream.index):
        context = stream.codec_context
        start = max(0, starts[stream]) * stream.time_base
        end = min(ends[stream] * stream.time_base, start + MAX_SECONDS)
        if job.seconds:
            end = start + Fraction(job.seconds)
        span = TrackSpan(context.codec.canonical_name, stream.id, stream.time_base, start, end)
        if stream.type == "audio":
            layout = _layout_of(context)
            span = span._replace(
                sample_rate=min(context.sample_rate or 48_000, MAX_SAMPLE_RATE), layout=layout
            )
        spans.append(span)
    return spans


def usual_spans(job: MakeNotice) -> list[TrackSpan]:
    """Return the tracks to use when the original's are unknown: H.264 and AAC, which every player has."""
    start = Fraction(job.start).limit_denominator(1000)
    seconds = Fraction(min(max(job.seconds, 1 / FRAMES_PER_SECOND), MAX_SECONDS)).limit_denominator(1000)
    times = (Fraction(1, 90_000), start, start + seconds)
    spans = []
    if job.has_video:
        spans.append(TrackSpan("h264", 0x100, *times))
    if job.has_audio:
        spans.append(TrackSpan("aac", 0x101, *times, 48_000))
    return spans


def build_notice(job: MakeNotice, spans: list[TrackSpan]) -> bytes:
    """Raises `ValueError` or `av.FFmpegError` if a track's codec cannot be written."""
    muxer, options = _MUXERS[job.container]
    options = options | {"avoid_negative_ts": "disabled"}
    for span in spans:
        if job.container == "mp4" and not span.sample_rate:
            options["video_track_timescale"] = str(span.time_base.denominator)
    segment = io.BytesIO()
    with (
        av.open(io.BytesIO(STILLS[job.notice]), "r", "matroska") as stills,
        av.open(segment, "w", muxer, container_options=options) as output,
    ):
        packets: list[Any] = []
        for span in spans:
            packets += _silence(output, span) if span.sample_rate else _stills(output, span, stills)
        output.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return segment.getvalue()


def _stills(output: OutputContainer, span: TrackSpan, stills: InputContainer) -> Iterator[Any]:
    packets = (packet for packet in stills.demux() if packet.size)
    still = next((each for each in packets if each.stream.codec.canonical_name == span.codec), None)
    if still is None:
        raise ValueError("no notice in this codec")
    stream = output.add_stream_from_template(still.stream, opaque=True)
    stream.id = span.id
    count = min(max(1, math.ceil((span.end - span.start) * FRAMES_PER_SECOND)), MAX_FRAMES)
    step = (span.end - span.start) / count
    for number in range(count):
        start = round((span.start + number * step) / span.time_base)
        end = round((span.start + (number + 1) * step) / span.time_base)
        packet = _packet(stream, bytes(still), start, end - start, span.time_base)
        # In WebM each key frame would open a cluster, and players guess the length of a cluster's last frame.
        packet.is_keyframe = number == 0 or output.format.name != "webm"
        yield packet


def _silence(output: OutputContainer, span: TrackSpan) -> Iterator[Any]:
    """One frame of silence is encoded, and repeated."""
    stream = _audio_stream(output, span.codec, span.sample_rate, span.layout)
    stream.id = span.id
    quiet = _silent_frame(stream)
    size = stream.codec_context.frame_size or AUDIO_FRAME_SAMPLES
    first = round(span.start * span.sample_rate)
    for number in range(max(1, round((span.end - span.start) * span.sample_rate / size))):
        yield _packet(stream, quiet, first + number * size, size, Fraction(1, span.sample_rate))


def _audio_stream(output: OutputContainer, codec: str, sample_rate: int, layout: str) -> Any:
    stream: Any = output.add_stream(_AUDIO_ENCODERS.get(codec, codec), sample_rate)
    stream.layout = layout
    stream.codec_context.open()
    return stream


def _layout_of(context: Any) -> str:
    return "mono" if context.layout.nb_channels == 1 else "stereo"


def _silent_frame(stream: Any) -> bytes:
    """An encoder's first frames may carry its name, so a later one is taken."""
    encoder = stream.codec_context
    frame = av.AudioFrame(
        encoder.format.name, encoder.layout, 4 * (encoder.frame_size or AUDIO_FRAME_SAMPLES)
    )
    frame.sample_rate = encoder.sample_rate
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return bytes([*encoder.encode(frame), *encoder.encode(None)][2])


def _packet(stream: Any, data: bytes, time: int, duration: int, time_base: Fraction) -> Any:
    packet = av.Packet(data)
    packet.stream = stream
    packet.time_base = time_base
    packet.pts = time
    packet.dts = time
    packet.duration = duration
    packet.is_keyframe = True
    return packet


def patch_frames(job: PatchFrames, index: InputContainer) -> list[tuple[int, bytes]]:
    """Return what to put in the place of each frame of a plain MP4, from a position on.

    The rest of each place is left as zeros, which H.264 and AAC decoders skip. Raises `ValueError` for other
    codecs, and if the notice's key frame does not fit.
    """
    patches: list[tuple[int, bytes]] = []
    for stream in index.streams:
        places = (entry for entry in stream.index_entries if entry.pos >= job.position)
        if stream.type not in ("video", "audio"):
            continue
        context: Any = stream.codec_context
        codec = context.codec.canonical_name if context else None
        if codec == "h264" and _has_four_byte_lengths(context.extradata or b""):
            patches += _video_patches(job.notice, list(islice(places, MAX_PATCHED_FRAMES)))
        elif codec == "aac":
            with av.open(io.BytesIO(), "w", "mp4") as output:
                quiet = _silent_frame(_audio_stream(output, "aac", 48_000, _layout_of(context)))
            fitting = (entry for entry in islice(places, MAX_PATCHED_FRAMES) if entry.size >= len(quiet))
            patches += [(entry.pos, quiet) for entry in fitting]
        else:
            raise ValueError("no notice in this codec")
    return patches


def _has_four_byte_lengths(configuration: bytes) -> bool:
    """The low bits of an `avcC` box's fifth byte give the size of each NAL unit's length field, less one."""
    return len(configuration) > 4 and configuration[4] % 4 == NAL_LENGTH_BYTES - 1


def _video_patches(notice: StopNotice, places: list[Any]) -> Iterator[tuple[int, bytes]]:
    """The notice's key frame goes first. The clip's other frames change nothing, and are tiny."""
    with av.open(io.BytesIO(CLIPS[notice]), "r", "mp4") as clip:
        key, *rest = (bytes(packet) for packet in clip.demux() if packet.size)
    frames = chain([key] if places and places[0].is_keyframe else [], cycle(rest[:FRAME_NUMBERS]))
    for place, frame in zip(places, frames, strict=False):
        if place.size >= len(frame):
            yield place.pos, _stretched(frame, place.size)
        elif frame is key:
            raise ValueError("the notice does not fit")
        else:
            return


def _stretched(frame: bytes, size: int) -> bytes:
    """Return a frame whose last NAL unit takes in the zeros that follow it, up to a size."""
    last = 0
    end = 0
    while end < len(frame):
        last = end
        end = last + NAL_LENGTH_BYTES + int.from_bytes(frame[last : last + NAL_LENGTH_BYTES])
    length = (size - last - NAL_LENGTH_BYTES).to_bytes(NAL_LENGTH_BYTES)
    return frame[:last] + length + frame[last + NAL_LENGTH_BYTES :]
