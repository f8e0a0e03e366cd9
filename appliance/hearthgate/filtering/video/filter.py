"""Screening video for one device: when it is stopped, and what a stop looks like."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from pathlib import Path

from hearthgate.content.containers import MAX_UNIT_BYTES, ContainerError, UnitTooLarge, container_of
from hearthgate.content.pieces import streamed
from hearthgate.filtering.body import SniffedBody, with_new_body
from hearthgate.filtering.memory_budget import Lease
from hearthgate.filtering.pictures import PictureGate
from hearthgate.filtering.refetch import read_range
from hearthgate.filtering.video.buffer import VideoBuffer
from hearthgate.filtering.video.sessions import VideoSessions, stream_name
from hearthgate.filtering.video.walk import ReadAt, VideoWalk
from hearthgate.http.messages import Fetch, Headers, Request, RequestFailure, Response
from hearthgate.policy.decisions import Action, Decision, may_pass_unread, zone_for
from hearthgate.policy.domains import host_of
from hearthgate.policy.household import Device
from hearthgate.policy.video import Sample, Video, frame_threshold, should_stop
from hearthgate.policy.zones import Zone
from hearthgate.scan.video import Layout, UnreadableVideo, VideoReader
from hearthgate.store.activity.writer import Kind

# Live players go on to the next segment when one is refused, as fast as they are answered.
REFUSAL_SECONDS = 0.25
# The head waits for the first verdict, so that a placeholder can take its place, but not for ever.
MAX_OPENING_BYTES = 32 * 2**20

PLACEHOLDER = Path(__file__).with_name("placeholder.mp4").read_bytes()
_ALL_BLOCKED = Decision(Action.REPLACE, "all video is blocked", "video setting")
_WHOLE_FILE = re.compile(rb"....(?:ftyp|moov|mdat|free|skip|wide)|\x1a\x45\xdf\xa3", re.DOTALL)

Span = tuple[int, int, str]
"""The first and last byte of a range, and the total."""


class VideoStopped(RequestFailure):
    def __init__(self, decision: Decision) -> None:
        super().__init__(403, "This video is blocked", f"{decision.reason.capitalize()}.")
        self.decision = decision


class VideoFilter:
    def __init__(
        self,
        gate: PictureGate,
        memory: VideoSessions,
        device: Device,
        host: str,
        request: Request,
        fetch: Fetch,
        lease: Lease,
    ) -> None:
        self._gate, self._memory, self._device, self._host, self._lease = gate, memory, device, host, lease
        self._request, self._fetch, self._target = request, fetch, request.target
        self._viewer, self._setting = (device.id, host), device.profile.video
        self._hold_opening, self._hold_fetched = lease.part(), lease.part()
        self._file, self._key, self._judged = "", 0, False
        self.doubtful = self._setting is not Video.SCAN
        """Another profile, or another zone, might treat it otherwise."""

    def refuse_unread(self, why: str) -> None:
        """Raises, unless the household lets this host's video pass unread."""
        self.doubtful = True
        self._stop_if_all_is_blocked()
        if self._setting is Video.SCAN and not may_pass_unread(
            self._gate.household.policy, self._device, self._host, time.time()
        ):
            self._stop(Decision(Action.REPLACE, f"the video cannot be checked: {why}"))

    async def screen(
        self, response: Response, body: SniffedBody, start: bytes, span: Span | None
    ) -> Response:
        """`start` is that of the whole file."""
        if body.is_encoded:
            with_new_body(response, b"")
        length = response.headers.get("Content-Length", "")
        try:
            response.body = await self._open(start, body.decoded(), self._read_at, span, length)
        except VideoStopped:
            # A player gives up on a 403, but would keep asking after most else. A download must not be
            # saved as if it were the file.
            is_download = "attachment" in response.headers.get("Content-Disposition", "")
            if (span and span[0]) or not _WHOLE_FILE.match(start) or is_download:
                raise
            return _in_place_of(response)
        if self._setting is not Video.ALLOW:
            # A cached copy would play unseen, and a cached header would leave its segments unreadable.
            response.headers["Cache-Control"] = "no-store"
        return response

    async def screen_headless(self, body: SniffedBody) -> AsyncIterator[bytes]:
        """For a video whose headers have gone: a stop can only raise."""
        return await self._open(body.start, body.decoded(), self._read_at)

    async def passes_whole(self, video: bytes) -> bool:
        async def read_at(position: int, size: int) -> bytes:
            return video[position : position + size]

        self._target = f"inline {hash(video)}"
        try:
            async for _ in await self._open(video, streamed(video), read_at):
                pass
        except VideoStopped:
            return False
        return True

    async def _open(
        self,
        start: bytes,
        pieces: AsyncIterator[bytes],
        read_at: ReadAt,
        span: Span | None = None,
        length: str = "",
    ) -> AsyncIterator[bytes]:
        """The same pieces, once the first verdict is in. Each later one waits for its own."""
        container = container_of(start)
        if self._setting is Video.ALLOW or not container:
            return pieces
        first, total = (span[0], span[2]) if span else (0, length)
        self._file, is_file = f"{self._target} {total}", bool(_WHOLE_FILE.match(start))
        self._key = hash((self._viewer, self._file if is_file else stream_name(self._target)))
        stopped = self._memory.viewing(self._key).stopped
        if stopped and self._zone()[0].strictness >= stopped[0].strictness:
            await asyncio.sleep(0 if is_file else REFUSAL_SECONDS)
            raise VideoStopped(stopped[1])
        if known := self._memory.layout(self._viewer, self._file) if first else None:
            self._take_in(known)
        source = VideoBuffer(
            pieces, first, self._lease.part(), is_part=bool(span and str(span[1] + 1) != total)
        )
        reader = VideoReader(self._gate.scanners.scanner, self._device.id)
        walk = self._guarded(VideoWalk(container, source, read_at, reader, self, known))
        opening: list[bytes] = []
        async for piece in walk:
            opening.append(piece)
            await self._hold_opening(source.position - first)
            if self._judged or source.position - first > MAX_OPENING_BYTES:
                break
        return self._released(opening, walk)

    async def _released(self, opening: list[bytes], rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        while opening:
            yield opening.pop(0)
        await self._hold_opening(0)
        async for piece in rest:
            yield piece

    async def _guarded(self, walk: VideoWalk) -> AsyncIterator[bytes]:
        try:
            async for piece in walk.pieces():
                await self._hold_fetched(0)
                yield piece
        except (UnreadableVideo, ContainerError) as error:
            self.refuse_unread(str(error))
            self._judged = True
        await self._hold_fetched(0)
        async for piece in walk.source.flow():
            yield piece

    async def _read_at(self, position: int, size: int) -> bytes:
        if size > MAX_UNIT_BYTES:
            raise UnitTooLarge
        await self._hold_fetched(2 * size)  # the request to a scanner is a copy
        return await read_range(self._fetch, self._request, position, size)

    def found(self, layout: Layout) -> None:
        self._take_in(layout)
        self._memory.keep_layout(self._viewer, self._file, layout)

    def _take_in(self, layout: Layout) -> None:
        if layout.tracks:
            self._stop_if_all_is_blocked()
        else:
            self.heard_audio()

    def heard_audio(self) -> None:
        self._judged = True

    def likely_layouts(self, container: str) -> list[Layout]:
        return self._memory.likely_layouts(self._viewer, container, self._target)

    def see(self, samples: list[Sample]) -> None:
        self._stop_if_all_is_blocked()
        self._judged, viewing, (zone, rule) = True, self._memory.viewing(self._key), self._zone()
        manifest = self._gate.scanners.scanner.manifest
        if not viewing.samples:
            self._count(Decision(Action.PASS, f"video in the {zone} zone", rule), samples[0])
        for sample in samples:
            self.doubtful |= sample.score >= frame_threshold(Zone.UNTRUSTED, manifest.thresholds)
            if sample not in viewing.samples:  # players fetch some parts twice
                viewing.samples.append(sample)
            recent = list(viewing.samples)[: viewing.samples.index(sample) + 1]
            if should_stop(recent, frame_threshold(zone, manifest.thresholds)):
                decision = Decision(Action.REPLACE, f"{sample.grade} video in the {zone} zone", rule)
                viewing.stopped = zone, decision
                self._count(decision, sample)
                raise VideoStopped(decision)

    def _zone(self) -> tuple[Zone, str]:
        household, hosts = (
            self._gate.household,
            (self._host, host_of(self._request.headers.get("Referer", ""))),
        )
        return zone_for(household.policy, self._device, household.zone(self._device), hosts, time.time())

    def _count(self, decision: Decision, sample: Sample) -> None:
        """A video is one verdict: a stop takes the place of the pass that it began with."""
        blocked = decision.action is Action.REPLACE
        precisions = self._gate.scanners.scanner.manifest.precisions
        if not decision.rule:
            self._gate.household.count_picture(
                self._device, self._key & 0xFFFFFFFF, blocked, precisions, revise=blocked
            )
        self._gate.activity.record(self._device.id, Kind.VIDEO, self._host, decision, round(sample.score, 2))

    def _stop_if_all_is_blocked(self) -> None:
        if self._setting is Video.BLOCK:
            self._stop(_ALL_BLOCKED)

    def _stop(self, decision: Decision) -> None:
        self._gate.activity.record(self._device.id, Kind.VIDEO, self._host, decision)
        raise VideoStopped(decision)


def _in_place_of(response: Response) -> Response:
    headers = Headers(
        [each for each in response.headers.items() if each[0].lower().startswith("access-control-")]
    )
    headers["Cache-Control"] = "no-store"
    headers["Content-Type"] = "video/mp4"
    return Response(200, headers, PLACEHOLDER)
