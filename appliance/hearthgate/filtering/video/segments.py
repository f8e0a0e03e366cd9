"""Filtering a segment that a manifest has listed: decrypting it, and playing a notice in its place."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from math import inf

from hearthgate.content.containers import ContainerError, container_of, is_header_or_index
from hearthgate.content.hls import is_named_as_audio
from hearthgate.content.manifests import Tracks
from hearthgate.content.pieces import gathered
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.caching import forbid_caching
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.refetch import read_range
from hearthgate.filtering.stream_listings import Address, Cipher, Listing
from hearthgate.filtering.video.filter import VideoFilter
from hearthgate.filtering.video.keys import decrypt_segment, encrypt, has_content
from hearthgate.filtering.video.stops import VideoStopped, in_place_of, is_passed_stream, stop_unreadable
from hearthgate.http.bodies import with_new_body
from hearthgate.http.messages import Headers, Response
from hearthgate.policy.stop_notices import StopNotice
from hearthgate.policy.video import stop_unscanned
from hearthgate.scan.protocol import MakeNotice
from hearthgate.scan.video import ScannerFailure, UnreadableVideo, VideoReader

# A segment is held up to five times over: as it came, decrypted, twice by the walk, and as it is sent.
MAX_SEGMENT_BYTES = 24 * 2**20
# A player gives up on a segment whose headers take ten seconds. So a slow one is streamed, as a file is.
MAX_HOLD_SECONDS = 4.0

_TYPES = {"mp4": "video/mp4", "matroska": "video/webm", "mpegts": "video/mp2t"}

Filter = Callable[[Response], Awaitable[Response]]


class SegmentFilter:
    """Holds one segment until all of it has been judged, since only a whole one can be replaced."""

    def __init__(self, context: FilterContext, filtered: FilteredRequest, listing: Listing) -> None:
        self._context = context
        self._filtered = filtered
        self._listing = listing
        self._reader = VideoReader(context.scanners, filtered.device.id, lambda: inf)

    async def filter_response(self, response: Response, filter_as_usual: Filter) -> Response:
        """A manifest may list anything, so whatever is not replaced also goes through `filter_as_usual`."""
        filtered = self._filtered
        if not has_content(response) or is_passed_stream(self._context, filtered):
            filtered.findings.unsafe_somewhere = True
            forbid_caching(response.headers)
            return await filter_as_usual(response)
        cipher = self._listing.cipher
        is_too_long = int(response.headers.get("Content-Length", 0)) > MAX_SEGMENT_BYTES
        if is_too_long and not cipher:
            return await filter_as_usual(response)
        segment = await self._hold(response, must_wait=bool(cipher) or self._is_stopped())
        if segment is None:
            if cipher:
                stop_unreadable(self._context, filtered, f"a segment is over {MAX_SEGMENT_BYTES >> 20} MB")
            return await filter_as_usual(response)
        if cipher:
            return await self._filter_encrypted(response, segment, cipher) or await filter_as_usual(response)

        filtered.findings.has_no_frames = is_header_or_index(segment)
        try:
            cleared = await filter_as_usual(response)
            if not isinstance(cleared.body, bytes):
                _, cleared.body = await gathered(cleared.body, MAX_SEGMENT_BYTES, filtered.lease().resize)
        except VideoStopped as stopped:
            if notice := await self._notice_for(segment, stopped.notice):
                return in_place_of(response, notice, _TYPES[container_of(notice) or "mpegts"])
            raise
        return cleared

    async def own_notice(self, notice: StopNotice) -> Response:
        """Answer for the one segment of a playlist that the proxy has replaced. Any page may read it."""
        segment = await self._notice_for(b"", notice)
        if not segment:
            raise VideoStopped(stop_unscanned("the scanner gave no answer"), notice)
        asked = self._filtered.request.headers
        headers = {
            "Content-Type": _TYPES["mpegts"],
            "Cache-Control": "no-store",
            "Access-Control-Allow-Origin": asked.get("Origin", "*"),
            "Access-Control-Allow-Credentials": "true",
            "Access-Control-Allow-Headers": asked.get("Access-Control-Request-Headers", "*"),
        }
        return Response(200, Headers(headers), segment)

    async def _hold(self, response: Response, *, must_wait: bool) -> bytes | None:
        """Return the segment, unless it is too large or too slow. The body can still be read afterwards."""
        body = SniffedBody(response, self._filtered.lease)
        deadline = inf if must_wait else time.monotonic() + MAX_HOLD_SECONDS
        _, whole = await gathered(body.decoded(), MAX_SEGMENT_BYTES, self._filtered.lease().resize, deadline)
        response.body = whole
        if body.is_encoded:
            with_new_body(response, whole)
        return whole if isinstance(whole, bytes) else None

    def _is_stopped(self) -> bool:
        return VideoFilter(self._context, self._filtered).is_stopped_stream()

    async def _filter_encrypted(self, response: Response, segment: bytes, cipher: Cipher) -> Response | None:
        """Return a notice under the player's key, or None if the segment may pass as it came."""
        filtered = self._filtered
        filtered.findings.unsafe_somewhere = True
        forbid_caching(response.headers)
        await filtered.lease().resize(len(segment))
        key = None
        plain = b""
        try:
            try:
                key, plain = await decrypt_segment(filtered, cipher, segment)
                await self._read_header_in_same_file()
            except ContainerError as error:
                self._stop_undecrypted(segment, cipher, str(error))
                return None
            filtered.findings.is_decrypted = True
            filtered.findings.has_no_frames = is_header_or_index(plain)
            await VideoFilter(self._context, filtered).judge_whole(plain)
        except VideoStopped as stopped:
            key = key or cipher.key.players_value
            notice = await self._notice_for(plain, stopped.notice) if key else None
            if key and notice:
                encrypted = await asyncio.to_thread(encrypt, key, cipher.iv, notice)
                return in_place_of(response, encrypted, "application/octet-stream")
            raise
        return None

    async def _read_header_in_same_file(self) -> None:
        """A browser asks for one range of a file at a time, so the player's request cannot be waited for."""
        filtered = self._filtered
        resource = self._listing.resource
        span = resource.header_span
        if resource.header_url != resource.url or not span or span == resource.span:
            return
        listing = self._context.stream_listings.at(filtered.device.id, Address.of(resource.url), span)
        size = span.last + 1 - span.first
        is_known = self._context.video_sessions.header(filtered.device.id, resource.url)
        if is_known or not listing or not 0 <= span.first < span.last < MAX_SEGMENT_BYTES:
            return
        await filtered.lease().resize(2 * size)
        header = await read_range(filtered, span.first, size)
        if listing.cipher and not is_header_or_index(header):
            _, header = await decrypt_segment(filtered, listing.cipher, header)
        filtered.findings.has_no_frames = True
        await VideoFilter(self._context, filtered).judge_whole(header)

    def _stop_undecrypted(self, segment: bytes, cipher: Cipher, why: str) -> None:
        resource = self._listing.resource
        is_clear_by_now = not resource.encryption and container_of(segment)
        is_sound = is_named_as_audio(resource.url) and not cipher.key.values
        if not (is_clear_by_now or is_sound):
            stop_unreadable(self._context, self._filtered, why)

    async def _notice_for(self, segment: bytes, notice: StopNotice) -> bytes | None:
        """Return a segment that shows the notice for as long as this one lasts, if one can be made.

        It is modelled on the segment or, if that cannot be read, on what an HLS playlist says of it.
        """
        self._filtered.findings.replaced = True
        resource = self._listing.resource
        container = container_of(segment)
        if container and not is_header_or_index(segment):
            layout = self._context.video_sessions.header(self._filtered.device.id, resource.header_url)
            header = layout.header if layout and layout.container == container else b""
            if made := await self._make(MakeNotice(container, notice), header, segment):
                # The stream's own header follows the notice, in case the next segment is the stream's own.
                return made + header
        if not resource.timing:
            return None
        has_video = resource.tracks is not Tracks.AUDIO
        has_audio = resource.tracks is not Tracks.VIDEO
        return await self._make(MakeNotice("mpegts", notice, *resource.timing, has_video, has_audio))

    async def _make(self, job: MakeNotice, *parts: bytes) -> bytes | None:
        lease = self._filtered.lease()
        await lease.resize(sum(map(len, parts)))
        try:
            made = await self._reader.notice(job, parts)
        except (UnreadableVideo, ScannerFailure):
            return None
        lease.set(2 * len(made))
        return made
