"""Asking the workers about video, in the terms that the video filter uses."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from hearthgate.policy.scans import Sample
from hearthgate.scan.current import CurrentScanner
from hearthgate.scan.pool import NoReply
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
    VideoSamples,
    VideoUnreadable,
)

Parts = Sequence[bytes | memoryview]

_Expected = TypeVar("_Expected", VideoIndex, VideoSamples, NoticeMade, FramePatches)
# Only a fragmented MP4 has this box in its header (ISO 14496-12, 8.8.1).
_FRAGMENTED = re.compile(b"mvex")


class UnreadableVideo(Exception):
    """The video is of a kind that cannot be scanned, such as one under DRM. The message says why."""


class ScannerFailure(Exception):
    """No worker answered. That says nothing of the video, so no setting lets it pass."""


class Layout(NamedTuple):
    """What a video's header says."""

    container: str
    header: bytes
    """The bytes to put before each unit. A plain MP4 has no units, so this is empty."""
    tracks: list[Track]
    """The video tracks. With none, the file is audio."""
    keys: list[KeyFrame]
    """The key frames to score in a plain MP4, in order of position."""


class VideoReader:
    """Has the workers read one device's video. Each method may raise either exception above."""

    def __init__(self, scanners: CurrentScanner, owner: int, blocks_from: Callable[[], float]) -> None:
        """`blocks_from` gives the score from which a frame is unsafe now, and so needs a second opinion."""
        self._scanners = scanners
        self._owner = owner
        self._blocks_from = blocks_from

    async def layout(self, container: str, header: bytes | memoryview) -> Layout:
        index = await self._ask(IndexVideo(container), [header], VideoIndex)
        has_units = container != "mp4" or _FRAGMENTED.search(header)
        return Layout(container, bytes(header) if has_units else b"", index.tracks, index.keys)

    async def key_frame(self, layout: Layout, key: KeyFrame, packet: bytes | memoryview) -> list[Sample]:
        job = ScoreKeyFrame(layout.tracks[key.track], key.time, key.seconds, self._blocks_from())
        return (await self._ask(job, [packet], VideoSamples)).samples

    async def unit(
        self,
        container: str,
        parts: Parts,
        after: float | None,
        *,
        is_cut: bool = False,
        header_is_guess: bool = False,
    ) -> list[Sample]:
        """Score the unit that the parts make when joined. `ScoreVideoUnit` explains the arguments."""
        job = ScoreVideoUnit(container, after, is_cut, header_is_guess, self._blocks_from())
        return (await self._ask(job, parts, VideoSamples)).samples

    async def notice(self, job: MakeNotice, parts: Parts = ()) -> bytes:
        return (await self._ask(job, parts, NoticeMade)).segment

    async def frame_patches(self, job: PatchFrames, index: bytes) -> list[tuple[int, bytes]]:
        return (await self._ask(job, [index], FramePatches)).patches

    async def _ask(self, job: VideoJob, parts: Parts, expected: type[_Expected]) -> _Expected:
        reply = await self._scanners.scanner.video(job, b"".join(parts), self._owner)
        if isinstance(reply, expected):
            return reply
        if isinstance(reply, VideoUnreadable):
            raise UnreadableVideo(reply.why)
        raise ScannerFailure(reply.why if isinstance(reply, NoReply) else "the scanner gave no answer")
