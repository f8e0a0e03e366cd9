"""Judging the video in one response."""

import asyncio
import re
import time
from collections import deque
from collections.abc import AsyncIterator

from hearthgate.content.containers import (
    MAX_UNIT_BYTES,
    ContainerError,
    UnitTooLarge,
    container_of,
)
from hearthgate.content.notices import CLIPS
from hearthgate.content.pieces import streamed
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.refetch import ByteRange, read_range
from hearthgate.filtering.video.buffer import VideoBuffer
from hearthgate.filtering.video.endings import PlayedRange
from hearthgate.filtering.video.identity import file_id, file_id_start
from hearthgate.filtering.video.stops import VideoStopped, in_place_of, stop_unreadable, stop_unscored
from hearthgate.filtering.video.walk import WALKS, ReadAt, VideoWalk
from hearthgate.filtering.video_sessions import VideoFile, Viewer, bytes_in_memory, stream_name
from hearthgate.http.bodies import with_new_body
from hearthgate.http.messages import Response
from hearthgate.policy.domains import host_of
from hearthgate.policy.frames import frame_threshold, is_safe_everywhere
from hearthgate.policy.people import Video
from hearthgate.policy.pictures import ZoneChoice, choose_zone
from hearthgate.policy.scans import Sample
from hearthgate.policy.stop_notices import StopNotice
from hearthgate.policy.video import (
    PASSED_BY_PARENT,
    is_passed,
    judge_opening,
    stop_by_frames,
    stop_by_setting,
    stop_unscanned,
)
from hearthgate.scan.scanner import digest_of
from hearthgate.scan.video import Layout, ScannerFailure, UnreadableVideo, VideoReader

# A live player asks for the next segment as soon as one is refused. This pause keeps that from being a flood.
REFUSAL_SECONDS = 0.25
# The headers wait for the first verdict, so that a placeholder can be sent instead, but only for this much.
MAX_OPENING_BYTES = 32 * 2**20

PLACEHOLDER = CLIPS[StopNotice.STOPPED]
"""What plays in place of a file whose frames have stopped it."""
# A file that plays by itself starts like this: an MP4 or a WebM. A segment of a stream does not.
_WHOLE_FILE = re.compile(rb"....(?:ftyp|moov|mdat|free|skip|wide)|\x1a\x45\xdf\xa3", re.DOTALL)
_UNREADABLE_HEADER = Layout("", b"", [], [])


class VideoFilter:
    """Filters one video file, or one range or segment of a video.

    No byte is sent until the key frame before it has been scored. The filter is its walk's `Watcher`: the
    walk tells it what it finds, and the filter raises `VideoStopped` when the policy says so.
    """

    def __init__(self, context: FilterContext, filtered: FilteredRequest) -> None:
        self._context = context
        self._filtered = filtered
        self._device = filtered.device
        self._sessions = context.video_sessions
        self._viewer = Viewer(filtered.device.id, filtered.host)
        self._hold_opening = filtered.lease().resize
        self._hold_fetched = filtered.lease().resize
        self._layout_lease = filtered.lease()
        self._file = VideoFile(filtered.request.target, None)
        self._listing = filtered.listing
        self._validator: str | None = None
        self._stopping_frame: Sample | None = None
        self._session_key = hash((self._device.id, self._listing.stream.id)) if self._listing else 0
        self._has_first_verdict = False
        if self._device.profile.video is not Video.SCAN:
            filtered.findings.unsafe_somewhere = True

    async def filter_response(
        self, response: Response, body: SniffedBody, file_start: bytes, byte_range: ByteRange | None = None
    ) -> Response:
        """Return the response once its first key frame has passed, or a placeholder clip if it has not."""
        if body.is_encoded:
            with_new_body(response, b"")
        length = response.headers.get("Content-Length")
        total = int(length) if length else None
        self._file = self._file._replace(length=byte_range.total if byte_range else total)
        self._validator = response.headers.get("ETag")
        try:
            response.body = await self._start(file_start, body.decoded(), self._read_at, byte_range)
        except VideoStopped as stopped:
            # A clip can stand in only for the start of a whole file, and must not be saved as a download.
            # Otherwise the stop is a 403, on which a player gives up; it would retry after most other errors.
            is_download = "attachment" in response.headers.get("Content-Disposition", "")
            is_file_start = _WHOLE_FILE.match(file_start) and not (byte_range and byte_range.first)
            if is_download or self._listing or not is_file_start:
                raise
            return in_place_of(response, CLIPS[stopped.notice], "video/mp4")
        if self._device.profile.video is not Video.ALLOW:
            # A cached copy would play unseen, and a cached header would leave its segments unreadable.
            response.headers["Cache-Control"] = "no-store"
        return response

    async def filter_after_head(self, body: SniffedBody) -> AsyncIterator[bytes]:
        """Return the body of a response whose headers have been sent. A stop can then only break it off."""
        return await self._start(body.start, body.decoded(), self._read_at)

    async def passes_whole(self, video: bytes) -> bool:
        """Judge the video of a data URL. It is known by its bytes, whatever page it is in."""
        self._listing = None
        self._file = VideoFile(f"inline {(await digest_of(video)).hex()}", None)
        try:
            await self.judge_whole(video)
        except VideoStopped:
            self._filtered.findings.replaced = True
            self._filtered.findings.unsafe_somewhere = True
            return False
        return True

    async def judge_whole(self, video: bytes) -> None:
        """Judge a video or a segment that is all in memory. Raises `VideoStopped`."""

        async def read_at(position: int, size: int) -> bytes:
            return video[position : position + size]

        try:
            async for _ in await self._start(video, streamed(video), read_at):
                pass
        finally:
            self._layout_lease.release()

    def is_stopped_stream(self) -> bool:
        """Whether the stream that lists this request has been stopped before."""
        session = self._sessions.session(self._session_key)
        return bool(session.stopped_by) or session.is_switched_off

    # The walk calls the next four methods.

    def found(self, layout: Layout) -> None:
        self._use_layout(layout)
        self._sessions.keep_layout(self._viewer, self._file, layout)
        if self._listing:
            self._keep_header(layout)

    def heard_audio(self) -> None:
        self._has_first_verdict = True

    def likely_layouts(self, container: str) -> list[Layout]:
        if self._listing:
            listed = self._sessions.header(self._device.id, self._listing.resource.header_url)
            if listed is _UNREADABLE_HEADER:
                return []
            if listed and listed.container == container and listed.header:
                # Storing it again makes it last as long as a live stream does.
                self._sessions.keep_header(self._device.id, self._listing.resource.header_url, listed)
                return [listed]
        return self._sessions.likely_layouts(self._viewer, container, self._file.target)

    def see(self, samples: list[Sample]) -> None:
        self._stop_if_switched_off()
        self._has_first_verdict = True
        recorder = self._context.recorder
        host = self._filtered.host
        calibration = self._context.scanners.scanner.manifest
        choice = self._choose_zone()
        session = self._sessions.session(self._session_key)
        is_opening = not session.samples
        for sample in samples:
            if not is_safe_everywhere(sample, calibration):
                self._filtered.findings.unsafe_somewhere = True
            latest = session.add(sample)
            if stop := stop_by_frames(latest, choice, calibration):
                session.stopped_by = latest
                self._stopping_frame = sample
                recorder.record_video(self._device, host, self._session_key, stop)
                raise VideoStopped(stop.decision, StopNotice.STOPPED)
        # The pass is logged last, since nothing has played of a video that its first samples stop.
        if is_opening:
            opening = judge_opening(samples[0], choice, calibration)
            recorder.record_video(self._device, host, self._session_key, opening)

    async def _start(
        self,
        file_start: bytes,
        pieces: AsyncIterator[bytes],
        read_at: ReadAt,
        byte_range: ByteRange | None = None,
    ) -> AsyncIterator[bytes]:
        """Wait for the first verdict, and then return the pieces. Each later one waits for its own."""
        container = container_of(file_start)
        if self._device.profile.video is Video.ALLOW or not container:
            return pieces
        if await self._is_passed(read_at):
            self._filtered.findings.unsafe_somewhere = True
            self._context.recorder.record_unscored_video(self._device, self._filtered.host, PASSED_BY_PARENT)
            return pieces
        is_segment = not _WHOLE_FILE.match(file_start)
        if not self._listing:
            video = stream_name(self._file.target) if is_segment else (self._file, self._validator)
            self._session_key = hash((self._viewer, video))
        if self._listing and is_segment and container != "mpegts":
            resource = self._listing.resource
            if resource.header_url not in ("", resource.url):
                await self._sessions.wait_for_header(self._device.id, resource.header_url)
        first = byte_range.first if byte_range else 0
        ends_early = byte_range is not None and byte_range.last + 1 != byte_range.total
        buffer = VideoBuffer(pieces, first, self._filtered.lease().resize, is_part=ends_early)
        reader = VideoReader(self._context.scanners, self._device.id, self._frame_threshold)
        # A request from the start brings its own header, which may have changed.
        layout = self._sessions.layout(self._viewer, self._file) if first else None
        if layout:
            self._use_layout(layout)
        walk = WALKS[container](buffer, read_at, reader, self, layout)

        # A download must be seen to fail, so only a browser's own player is given a file with a new ending.
        is_played = self._filtered.request.headers.get("Sec-Fetch-Dest") == "video"
        if is_played and self._file.length and not (self._listing or is_segment):
            return await self._start_played(walk, byte_range.last + 1 if byte_range else self._file.length)
        await self._join_session(is_segment=is_segment)
        return await self._first_verdict(walk)

    async def _first_verdict(self, walk: VideoWalk) -> AsyncIterator[bytes]:
        first = walk.source.position
        cleared = self._cleared_pieces(walk)
        opening: deque[bytes] = deque()
        async for piece in cleared:
            opening.append(piece)
            held = walk.source.position - first
            await self._hold_opening(held)
            if self._has_first_verdict or held > MAX_OPENING_BYTES:
                break
        return self._release(opening, cleared)

    async def _start_played(self, walk: VideoWalk, end: int) -> AsyncIterator[bytes]:
        """Start a range of a file whose rest may be a notice. The range ends at the position `end`."""
        hold = self._filtered.lease().resize
        played = PlayedRange(walk, end, self._file.length or 0, self._sessions, self._session_key, hold)
        first = walk.source.position
        is_file_start = not first
        try:
            await self._join_session(is_segment=False)
        except VideoStopped as stopped:
            if is_file_start or not await played.resume(stopped.notice):
                raise
        # Only the start of a file can become a clip, so no other range waits for its first verdict.
        pieces = await self._first_verdict(walk) if is_file_start else self._cleared_pieces(walk)
        return played.pieces(pieces, first)

    async def _is_passed(self, read_at: ReadAt) -> bool:
        """A file's id takes a fetch, which is made only if a video was passed at the same address."""
        policy = self._context.household.policy
        if not policy.passed_videos:
            return False
        if not self._listing:
            id_start = self._file_id_start()
            if not any(passed.startswith(id_start) for passed in policy.passed_videos):
                return False
        return is_passed(policy, self._device, await self._video_id(read_at))

    async def _video_id(self, read_at: ReadAt) -> str:
        if self._listing:
            return self._listing.stream.id
        return await file_id(self._file_id_start(), self._file.target, read_at)

    def _file_id_start(self) -> str:
        return file_id_start(self._filtered.host, self._file.target, self._file.length, self._validator)

    async def _join_session(self, *, is_segment: bool) -> None:
        """Stop this response if its session was stopped.

        The frames that stopped it are judged afresh, since the device's zone may have changed.
        """
        session = self._sessions.session(self._session_key)
        if self._filtered.findings.has_no_frames:
            return
        if session.is_switched_off:
            self._stop_if_switched_off()
        if session.video_id in self._context.household.policy.passed_videos:
            # The pass is for another file of this name, so this one is judged by its own frames.
            self._sessions.end_session(self._session_key)
            return
        samples = session.stopped_by
        if not samples:
            return
        if stop := stop_by_frames(samples, self._choose_zone(), self._context.scanners.scanner.manifest):
            if session.video_id:
                self._offer_for_review(session.video_id, samples[-1])
            await asyncio.sleep(REFUSAL_SECONDS if is_segment and not self._listing else 0)
            raise VideoStopped(stop.decision, StopNotice.STOPPED)

    def _offer_for_review(self, video_id: str, frame: Sample) -> None:
        self._sessions.session(self._session_key).video_id = video_id
        host = self._listing.stream.hosts[0] if self._listing else self._filtered.host
        self._context.recorder.offer_video_for_review(self._device, host, video_id, frame)

    async def _cleared_pieces(self, walk: VideoWalk) -> AsyncIterator[bytes]:
        """Yield what the walk clears, and then the rest, which holds no frames or may pass unscanned."""
        try:
            async for piece in walk.pieces():
                await self._hold_fetched(0)
                yield piece
        except VideoStopped:
            if self._stopping_frame:
                self._offer_for_review(await self._video_id(walk.read_at), self._stopping_frame)
            raise
        except ScannerFailure as error:
            stop_unscored(self._context, self._filtered, stop_unscanned(str(error)))
        except (UnreadableVideo, ContainerError) as error:
            if self._listing and not self._sessions.header(self._device.id, self._listing.resource.url):
                # If this was a header, its segments must not wait for it.
                self._keep_header(_UNREADABLE_HEADER)
            stop_unreadable(self._context, self._filtered, str(error))
            self._has_first_verdict = True
        await self._hold_fetched(0)
        async for piece in walk.source.flow():
            yield piece

    async def _release(self, opening: deque[bytes], rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        while opening:
            yield opening.popleft()
        await self._hold_opening(0)
        async for piece in rest:
            yield piece

    async def _read_at(self, position: int, size: int) -> bytes:
        if size > MAX_UNIT_BYTES:
            raise UnitTooLarge
        # The bytes are charged twice, since the job that takes them to a worker holds a copy.
        await self._hold_fetched(2 * size)
        return await read_range(self._filtered, position, size)

    def _keep_header(self, layout: Layout) -> None:
        assert self._listing
        self._sessions.keep_header(self._device.id, self._listing.resource.url, layout)

    def _use_layout(self, layout: Layout) -> None:
        self._layout_lease.set(bytes_in_memory(layout))
        if not layout.tracks:
            self.heard_audio()
        elif not self._filtered.findings.has_no_frames:
            self._stop_if_switched_off()

    def _stop_if_switched_off(self) -> None:
        stop = stop_by_setting(self._device)
        self._sessions.session(self._session_key).is_switched_off = stop is not None
        stop_unscored(self._context, self._filtered, stop)

    def _choose_zone(self) -> ZoneChoice:
        household = self._context.household
        page_host = host_of(self._filtered.request.headers.get("Referer", ""))
        hosts = (self._filtered.host, page_host)
        return choose_zone(household.policy, self._device, household.zone(self._device), hosts, time.time())

    def _frame_threshold(self) -> float:
        return frame_threshold(self._choose_zone().zone, self._context.scanners.scanner.manifest.thresholds)
