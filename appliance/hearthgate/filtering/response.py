"""Looking into one response for a filtered device.

A picture is held until it is judged. Text streams, less any data URL that is being judged. Everything
else streams untouched.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack
from itertools import chain

from hearthgate.content.codings import CodingError
from hearthgate.content.containers import unreadable_video
from hearthgate.content.data_urls import DataUrlError
from hearthgate.content.inline import InlineRewriter, wide_codec
from hearthgate.content.multipart import PartError, delimiter_of, parts
from hearthgate.content.page_text import SAMPLE_BYTES
from hearthgate.content.pieces import sliced, streamed
from hearthgate.content.placeholders import png_placeholder, svg_placeholder
from hearthgate.content.sniff import Content, sniff
from hearthgate.filtering.body import SniffedBody, with_new_body
from hearthgate.filtering.memory_budget import BudgetError, Lease
from hearthgate.filtering.pictures import Judgement, PictureGate
from hearthgate.filtering.site_evidence import PageReading
from hearthgate.filtering.video.filter import VideoFilter
from hearthgate.filtering.video.sessions import VideoSessions
from hearthgate.http.messages import Fetch, Headers, Refusal, Request, Response
from hearthgate.policy.decisions import ADULT_SITE, Action, Decision, admit
from hearthgate.policy.household import Device
from hearthgate.policy.scans import Unscanned
from hearthgate.scan.scanner import MAX_PICTURE_BYTES

# How long a head waits for the first bytes of its body, which may yet change it.
HEAD_WAIT_SECONDS = 0.5

UNREADABLE = (CodingError, DataUrlError, PartError, BudgetError)

_LABELLED = Decision(Action.REFUSE, "this page labels itself as being for adults", "self-label")
_VALIDATORS = ("ETag", "Last-Modified", "Expires", "Age")
_TAKES_SVG = re.compile(r"(?:image/svg\+xml|image/\*|\*/\*)(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)


class ResponseFilter:
    def __init__(
        self,
        gate: PictureGate,
        device: Device,
        host: str,
        request: Request,
        cleanup: ExitStack,
        videos: VideoSessions,
        fetch: Fetch,
    ) -> None:
        self._gate, self._device, self._host, self._cleanup = gate, device, host, cleanup
        self._page = request.headers.get("Referer") or request.headers.get("Origin", "")
        self._request = request
        self._reading: PageReading | None = None
        self._accept = request.headers.get("Accept", "*/*")
        self._picture_requested = (
            request.headers.get("Sec-Fetch-Dest") == "image" or self._accept[:6] == "image/"
        )
        self.lease = Lease(gate.budget, device.id)
        cleanup.callback(self.lease.release)
        self._videos, self._fetch = videos, fetch
        self.replaced = False
        self._doubtful = False
        self._seen_whole = False
        self._events = False

    @property
    def harmless(self) -> bool:
        """All of the body has been screened, and no zone would have touched it."""
        return self._seen_whole and not self._doubtful

    @property
    def model(self) -> object:
        """Changes when the model is switched, calibrated or trained."""
        scanner = self._gate.scanners.scanner
        return scanner.model, scanner.overlay

    def open(self, response: Response) -> SniffedBody:
        return SniffedBody(response, self._picture_requested)

    async def screen(self, response: Response) -> Response:
        try:
            return await self._screen(response)
        except CodingError:
            if 300 <= response.status < 400 and "Location" in response.headers:
                return with_new_body(response, b"")  # no browser reads a redirect's body
            raise

    async def _screen(self, response: Response) -> Response:
        body = self.open(response)
        if delimiter := delimiter_of(",".join(response.headers.getall("Content-Type", ()))):
            return with_new_body(response, self._frames(body, delimiter))
        is_events = self._events = "event-stream" in body.declared_type
        if body.has_arrived or body.picture_expected or "Content-Length" in response.headers:
            content = await body.sniff()
        else:
            sniffing = asyncio.create_task(body.sniff())
            self._cleanup.callback(_abandon, sniffing)
            await asyncio.wait([sniffing], timeout=0 if is_events else HEAD_WAIT_SECONDS)
            if not sniffing.done():
                await self._begin_reading(response, body)
                if not body.declared_type.startswith("text/"):
                    _forbid_caching(response.headers)  # it may yet be a placeholder
                return with_new_body(response, self._after_the_head(body, sniffing))
            content = sniffing.result()
        match content:
            case Content.PICTURE:
                return await self._picture(response, body)
            case Content.TEXT:
                return await self._text(response, body)
            case Content.VIDEO:
                return await self.video().screen(response, body, body.start, None)
            case Content.OTHER:
                self._seen_whole = True
                return self.screen_other(response, body)

    def screen_other(self, response: Response, body: SniffedBody) -> Response:
        self._refuse_unread_video(body)
        response.body = body.as_it_came()
        return response

    def video(self) -> VideoFilter:
        return VideoFilter(
            self._gate, self._videos, self._device, self._host, self._request, self._fetch, self.lease
        )

    def _refuse_unread_video(self, body: SniffedBody) -> None:
        if why := unreadable_video(body.start, body.declared_type, self._request.target):
            self._doubtful = True
            self.video().refuse_unread(why)

    async def _inline_video_passes(self, video: bytes) -> bool:
        screening = self.video()
        passes = await screening.passes_whole(video)
        self.replaced |= not passes
        self._doubtful |= screening.doubtful or not passes
        return passes

    def screen_part_of_text(self, response: Response, body: SniffedBody) -> Response:
        response.body = self._text_stream(body, keep_length=True)
        return response

    async def _picture(self, response: Response, body: SniffedBody) -> Response:
        picture = await body.whole_picture(self.lease.part())
        judgement = await self._check(picture)
        self._seen_whole = True
        if self._doubtful:
            _forbid_caching(response.headers)
        if isinstance(picture, bytes) and not judgement.blocked:
            if body.is_only_unpacked:
                return with_new_body(response, picture)
            response.body = body.as_it_came()
            return response
        response.headers.popall("Content-Disposition", None)
        if _TAKES_SVG.search(self._accept):
            response.headers["Content-Type"] = "image/svg+xml"
            return with_new_body(response, self._svg(judgement, picture))
        response.headers["Content-Type"] = "image/png"
        return with_new_body(response, await self._png(judgement))

    async def _text(self, response: Response, body: SniffedBody) -> Response:
        codec = wide_codec(body.start)
        text = None if codec else body.decoded_if_small()
        if body.start.startswith(b"#EXTM3U"):
            self._refuse_unread_video(body)
        await self._read_page(response, body)
        if text is not None:
            rewritten = await self._rewriter().rewrite_whole(text)
            self._seen_whole = True
            if self._doubtful:
                _forbid_caching(response.headers)
            if rewritten != text:
                return with_new_body(response, rewritten)
            response.body = body.as_it_came()
            return response
        if body.is_encoded or self._gate.in_review(self._device):
            return with_new_body(response, self._text_stream(body))
        response.body = self._text_stream(body, keep_length="Content-Length" in response.headers)
        return response

    async def _begin_reading(self, response: Response, body: SniffedBody) -> PageReading | None:
        self._reading = await self._gate.sites.reading(
            self._host, self._request, response, body.declared_type, self._fetch
        )
        return self._reading

    async def _read_page(self, response: Response, body: SniffedBody) -> None:
        """Only what has arrived is read, so no page waits. One that settles it is refused itself."""
        if reading := await self._begin_reading(response, body):
            await reading.read(body.start[:SAMPLE_BYTES])
            decision = admit(self._gate.household.policy, self._device, self._host, time.time())
            if decision is ADULT_SITE or (reading.labelled and not decision.allowed):
                raise Refusal(self._host, decision if decision is ADULT_SITE else _LABELLED)

    async def _text_stream(self, body: SniffedBody, *, keep_length: bool = False) -> AsyncIterator[bytes]:
        codec = wide_codec(body.start)
        pieces = self._reading.beside(body.decoded()) if self._reading else body.decoded()
        async for piece in self._rewriter(keep_length).rewrite(pieces, codec):
            yield piece
        self._seen_whole = True

    async def _after_the_head(
        self, body: SniffedBody, sniffing: asyncio.Task[Content]
    ) -> AsyncIterator[bytes]:
        """The type can no longer change, and browsers sniff a PNG but not an SVG."""
        match await sniffing:
            case Content.PICTURE:
                picture = await body.whole_picture(self.lease.part())
                judgement = await self._check(picture)
                if isinstance(picture, Unscanned) or judgement.blocked:
                    picture = await self._png(judgement)
                pieces = streamed(picture)
            case Content.TEXT:
                pieces = self._text_stream(body)
            case Content.VIDEO:
                pieces = await self.video().screen_headless(body)
            case Content.OTHER:
                self._refuse_unread_video(body)
                pieces = body.decoded()
        async for piece in pieces:
            yield piece

    async def _frames(self, body: SniffedBody, delimiter: bytes) -> AsyncIterator[bytes]:
        rewriter = self._rewriter()
        async for head, frame, after in parts(
            body.decoded(), delimiter, MAX_PICTURE_BYTES, self.lease.part()
        ):
            if sniff(head or frame) is Content.PICTURE:  # no part at all, and the blank line was chance
                head, frame = b"", head + frame
            if sniff(frame, "", True) is not Content.PICTURE:
                frame = await rewriter.rewrite_whole(frame)
            elif (judgement := await self._check(frame)).blocked:
                head, frame = b"\r\nContent-Type: image/png\r\n\r\n", await self._png(judgement) + b"\r\n"
            for piece in chain.from_iterable(map(sliced, (head, frame, after))):
                yield piece

    def _rewriter(self, keep_length: bool = False) -> InlineRewriter:
        return InlineRewriter(
            self._inline_placeholder, self._inline_video_passes, self.lease.part(), keep_length, self._events
        )

    async def _inline_placeholder(self, picture: bytes) -> bytes | None:
        judgement = await self._check(picture)
        return self._svg(judgement, picture) if judgement.blocked else None

    async def _check(self, picture: bytes | Unscanned) -> Judgement:
        judgement = await self._gate.check(self._device, self._host, self._page, picture)
        self.replaced |= judgement.blocked
        self._doubtful |= not judgement.safe_everywhere
        return judgement

    def _svg(self, judgement: Judgement, picture: bytes | Unscanned) -> bytes:
        reviewed = picture if isinstance(picture, bytes) and self._gate.in_review(self._device) else None
        return svg_placeholder(judgement.scan, self._device.style, reviewed)

    async def _png(self, judgement: Judgement) -> bytes:
        return await asyncio.to_thread(png_placeholder, judgement.scan, self._device.style)


def _forbid_caching(headers: Headers) -> None:
    """The zone may be another by the time a cache would answer."""
    for name in _VALIDATORS:
        headers.popall(name, None)
    headers["Cache-Control"] = "no-store"


def _abandon(task: asyncio.Task[Content]) -> None:
    if not task.cancel() and not task.cancelled():
        task.exception()
