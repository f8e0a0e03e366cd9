"""Screening video for one device: what is remembered between its requests, and what a stop looks like."""

import asyncio
import re
import time
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from cachetools import TTLCache

from hearthgate.content.containers import ContainerError, Source, container_of
from hearthgate.policy.decisions import Action, Decision, may_pass_unread, zone_for
from hearthgate.policy.household import Device
from hearthgate.policy.names import host_of
from hearthgate.policy.video import Sample, Video, frame_threshold, should_stop
from hearthgate.policy.zones import Zone
from hearthgate.proxy.budget import Lease
from hearthgate.proxy.messages import Failure, Headers, Request, Response
from hearthgate.proxy.pictures import PictureGate
from hearthgate.proxy.video_walk import ReadAt, VideoWalk
from hearthgate.scan.video import Layout, UnreadableVideo, VideoReader
from hearthgate.store.activity import Kind

REMEMBERED_VIDEOS = 2000
REMEMBER_SECONDS = 4 * 3600
REMEMBERED_LAYOUT_BYTES = 32 * 2**20
HEADERS_A_HOST, HEADERS_TRIED = 32, 4
RECENT_SAMPLES = 8
# Live players go on to the next segment when one is refused, as fast as they are answered.
REFUSAL_SECONDS = 0.25
# The head waits for the first verdict, so that a placeholder can take its place, but not for ever.
MAX_OPENING_BYTES = 32 * 2**20

PLACEHOLDER = Path(__file__).with_name("placeholder.mp4").read_bytes()
_ALL_BLOCKED = Decision(Action.REPLACE, "all video is blocked", "video setting")
# The last number in a name, or any short one: a long one before it is likelier to be the video's own.
_COUNTER = re.compile(r"(?<!\d)(?:\d{1,4}(?!\d)|\d+(?=\D*(?:\.\w+)?$))")
_PER_SEGMENT = re.compile(r"[\d.-]+|.{20,}")
_WHOLE_FILE = re.compile(rb"....(?:ftyp|moov|free|wide)|\x1a\x45\xdf\xa3", re.DOTALL)


class VideoStopped(Failure):
    def __init__(self, decision: Decision) -> None:
        super().__init__(403, "This video is blocked", f"{decision.reason.capitalize()}.")
        self.decision = decision


@dataclass(slots=True)
class Viewing:
    """One device's watching of one video, over all its ranges or segments."""

    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=RECENT_SAMPLES))
    stopped: tuple[Zone, Decision] | None = None


class VideoMemory:
    def __init__(self) -> None:
        self.viewings: TTLCache[int, Viewing] = TTLCache(REMEMBERED_VIDEOS, REMEMBER_SECONDS)
        self.layouts: TTLCache[tuple[int, str, str], Layout] = TTLCache(
            REMEMBERED_LAYOUT_BYTES,
            REMEMBER_SECONDS,
            getsizeof=lambda each: 4096 + len(each.header) + 200 * len(each.keys),
        )
        """By device, host and the file's name."""


class VideoScreening:
    def __init__(
        self,
        gate: PictureGate,
        memory: VideoMemory,
        device: Device,
        host: str,
        request: Request,
        lease: Lease,
    ) -> None:
        self._gate, self._memory, self._device, self._host, self._lease = gate, memory, device, host, lease
        self._page, self._target = request.headers.get("Referer", ""), request.target
        self._file = self._target
        self._key, self._judged = 0, False

    def refuse_unread(self, why: str) -> None:
        """Raises, unless the household lets this host's video pass unread."""
        if self._device.profile.video is Video.BLOCK:
            self._stop(_ALL_BLOCKED)
        if not may_pass_unread(self._gate.household.policy, self._device, self._host, time.time()):
            self._stop(Decision(Action.REPLACE, f"the video cannot be checked: {why}"))

    async def screen(
        self,
        response: Response,
        container: str,
        start: bytes,
        pieces: AsyncIterator[bytes],
        span: tuple[int, int, str] | None,
        read_at: ReadAt,
    ) -> Response:
        """`start` is that of the whole file. `span` is the first and last byte, and the total, of a range."""
        first, total = (span[0], span[2]) if span else (0, response.headers.get("Content-Length", ""))
        self._file, is_file = f"{self._target} {total}", bool(_WHOLE_FILE.match(start))
        name = self._file if is_file else stream_name(self._target)
        self._key = hash((self._device.id, self._host, name))
        source = Source(pieces, first, self._lease.resize, is_part=bool(span and str(span[1] + 1) != total))
        reader = VideoReader(self._gate.scanners.scanner, self._device.id)
        known = self._memory.layouts.get((self._device.id, self._host, self._file)) if first else None
        if known:
            self._judged = not known.tracks
        walk = self._guarded(VideoWalk(container, source, read_at, reader, self, known))
        opening: list[bytes] = []
        try:
            if (stopped := self._viewing.stopped) and self._zone()[0].strictness >= stopped[0].strictness:
                await asyncio.sleep(0 if is_file else REFUSAL_SECONDS)
                raise VideoStopped(stopped[1])
            if known and known.tracks and self._device.profile.video is Video.BLOCK:
                self._stop(_ALL_BLOCKED)
            async for piece in walk:
                opening.append(piece)
                if self._judged or source.position - first > MAX_OPENING_BYTES:
                    break
        except VideoStopped:
            # A player gives up on a 403, but would keep asking after most else. A download must not be
            # saved as if it were the file.
            if first or not is_file or "attachment" in response.headers.get("Content-Disposition", ""):
                raise
            return _in_place_of(response)
        # A cached copy would play unseen, and a cached header would leave its segments unreadable.
        response.headers["Cache-Control"] = "no-store"
        response.body = _chain(opening, walk)
        return response

    async def without_head(
        self, start: bytes, pieces: AsyncIterator[bytes], read_at: ReadAt
    ) -> AsyncIterator[bytes]:
        """For a video whose headers have gone, or that has none: a stop can only raise."""
        response = await self.screen(
            Response(200, Headers()), container_of(start) or "", start, pieces, None, read_at
        )
        if isinstance(response.body, bytes):
            raise VideoStopped(Decision(Action.REPLACE, "the video is blocked"))
        async for piece in response.body:
            yield piece

    async def passes_whole(self, video: bytes) -> bool:
        async def read_at(position: int, size: int) -> bytes:
            return video[position : position + size]

        self._target = f"inline {hash(video)}"
        try:
            async for _ in self.without_head(video, _chain([video]), read_at):
                pass
        except VideoStopped:
            return False
        return True

    async def _guarded(self, walk: VideoWalk) -> AsyncIterator[bytes]:
        try:
            async for piece in walk.pieces():
                yield piece
        except (UnreadableVideo, ContainerError) as error:
            self.refuse_unread(str(error))
            self._judged = True
            async for piece in walk.source.flow():
                yield piece

    def found(self, layout: Layout) -> None:
        if layout.tracks and self._device.profile.video is Video.BLOCK:
            self._stop(_ALL_BLOCKED)
        self._judged |= not layout.tracks
        self._memory.layouts[self._device.id, self._host, self._file] = layout

    def heard_audio(self) -> None:
        self._judged = True

    def likely_layouts(self, container: str) -> list[Layout]:
        def likeness(file: str) -> float:
            target, (path, _, query) = file.rpartition(" ")[0], self._target.partition("?")
            same_query = bool(query) and target.partition("?")[2] == query
            return (
                SequenceMatcher(None, target.partition("?")[0][-200:], path[-200:]).ratio() + same_query / 10
            )

        layouts = self._memory.layouts
        mine = [key for key in layouts if key[:2] == (self._device.id, self._host)]
        fitting = [
            key
            for key in mine
            if (each := layouts[key]).container == container and each.header and each.tracks
        ]
        ranked = sorted(fitting[-HEADERS_A_HOST:], key=lambda key: likeness(key[2]))[
            ::-1
        ]  # ties go to the newest
        if ranked:
            layouts[ranked[0]] = layouts[ranked[0]]  # so that it lasts as long as a live stream does
        return [layouts[key] for key in ranked[:HEADERS_TRIED]]

    def see(self, samples: list[Sample]) -> None:
        if self._device.profile.video is Video.BLOCK:
            self._stop(_ALL_BLOCKED)
        self._judged, viewing, (zone, rule) = True, self._viewing, self._zone()
        manifest = self._gate.scanners.scanner.manifest
        if not viewing.samples:
            self._count(Decision(Action.PASS, f"video in the {zone} zone", rule), samples[0])
        for sample in samples:
            if sample not in viewing.samples:  # players fetch some parts twice
                viewing.samples.append(sample)
            recent = list(viewing.samples)[: viewing.samples.index(sample) + 1]
            if should_stop(recent, frame_threshold(zone, manifest.thresholds)):
                decision = Decision(Action.REPLACE, f"{sample.grade} video in the {zone} zone", rule)
                viewing.stopped = zone, decision
                self._count(decision, sample)
                raise VideoStopped(decision)

    @property
    def _viewing(self) -> Viewing:
        return self._memory.viewings.setdefault(self._key, Viewing())

    def _zone(self) -> tuple[Zone, str]:
        household, hosts = self._gate.household, (self._host, host_of(self._page))
        return zone_for(household.policy, self._device, household.zone(self._device), hosts, time.time())

    def _count(self, decision: Decision, sample: Sample) -> None:
        """A video is one verdict: a stop takes the place of the pass that it began with."""
        blocked, precisions = (
            decision.action is Action.REPLACE,
            self._gate.scanners.scanner.manifest.precisions,
        )
        if not decision.rule:
            self._gate.household.count_picture(
                self._device, self._key & 0xFFFFFFFF, blocked, precisions, revise=blocked
            )
        self._gate.activity.record(self._device.id, Kind.VIDEO, self._host, decision, round(sample.score, 2))

    def _stop(self, decision: Decision) -> None:
        self._gate.activity.record(self._device.id, Kind.VIDEO, self._host, decision)
        raise VideoStopped(decision)


def stream_name(target: str) -> str:
    """What the addresses of one stream's segments have in common: all but their counters and tokens."""
    path, _, query = target.partition("?")
    folder, _, name = path.rpartition("/")
    lasting = [each for each in query.split("&") if not _PER_SEGMENT.fullmatch(each.partition("=")[2])]
    return f"{folder}/{_COUNTER.sub('#', name)}?{'&'.join(lasting)}"


def _in_place_of(response: Response) -> Response:
    headers = Headers(
        [each for each in response.headers.items() if each[0].lower().startswith("access-control-")]
    )
    headers["Cache-Control"] = "no-store"
    headers["Content-Type"] = "video/mp4"
    return Response(200, headers, PLACEHOLDER)


async def _chain(opening: list[bytes], *rests: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    while opening:
        yield opening.pop(0)
    for rest in rests:
        async for piece in rest:
            yield piece
