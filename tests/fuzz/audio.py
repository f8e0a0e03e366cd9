"""The checks that look at a segment's bytes without walking it raise only `ContainerError`, and end soon."""

from contextlib import suppress

from hearthgate.content.containers import ContainerError, container_of, unreadable_video
from hearthgate.filtering.video.audio_segments import is_audio
from tests.fuzz._video import box
from tests.fuzz.mp4 import fragment
from tests.fuzz.webm import cluster

MAX_BYTES = 2**16


def seeds():
    runs = box(b"trun", b"\0\0\0\1\0\0\0\4", bytes(4)) + box(b"trun", b"\0\0\7\1\0\0\0\4", bytes(52))
    yield fragment(bytes(99), box(b"tfhd", b"\0\0\0\x39", bytes(24)), runs)
    yield cluster(bytes(99))
    yield b"#EXTM3U\n#EXT-X-KEY:METHOD=NONE\n"


def check(data):
    container_of(data)
    unreadable_video(data[:512], "", "")
    with suppress(ContainerError):
        is_audio("mp4", data)
    is_audio("matroska", data)
