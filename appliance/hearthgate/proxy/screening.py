"""Looking into one response for a filtered device.

A picture is held until it is judged. Text streams, less any data URL that is being judged. Everything
else streams untouched.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack
from functools import partial

from hearthgate.content.codings import CodingError
from hearthgate.content.containers import container_of, unreadable_video
from hearthgate.content.data_urls import DataUrlError
from hearthgate.content.inline import InlineRewriter, wide_codec
from hearthgate.content.multipart import delimiter_of, parts
from hearthgate.content.page_text import SAMPLE_BYTES
from hearthgate.content.placeholders import png_placeholder, svg_placeholder
from hearthgate.content.sniff import Content, sniff
from hearthgate.policy.decisions import ADULT_SITE, Action, Decision, admit
from hearthgate.policy.household import Device
from hearthgate.policy.scans import Unscanned
from hearthgate.policy.video import Video
from hearthgate.proxy.bodies import OpenBody
from hearthgate.proxy.budget import BudgetError, Lease
from hearthgate.proxy.messages import Fetch, Headers, Refusal, Request, Response
from hearthgate.proxy.pictures import Judgement, PictureGate
from hearthgate.proxy.refetch import read_range
from hearthgate.proxy.sites import PageReading
from hearthgate.proxy.video import VideoMemory, VideoScreening

# How long a head waits for the first bytes of its body, which may yet change it.
HEAD_WAIT_SECONDS = 0.5

UNREADABLE = (CodingError, DataUrlError, BudgetError)

_LABELLED = Decision(Action.REFUSE, "this page labels itself as being for adults", "self-label")
_VALIDATORS = ("ETag", "Last-Modified", "Expires", "Age")
_ABOUT_THE_BYTES = (
    *("Content-Encoding", "Content-Length", "Content-Range", "Accept-Ranges"),
    *("Content-MD5", "Digest", "Content-Digest", "Repr-Digest"),
)
_TAKES_SVG = re.compile(r"(?:image/svg\+xml|image/\*|\*/\*)(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)


class Screening:
    def __init__(
        self,
        gate: PictureGate,
        device: Device,
        host: str,
        request: Request,
        cleanup: ExitStack,
        videos: VideoMemory,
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
        self._lease = Lease(gate.budget, device.id)
        cleanup.callback(self._lease.release)
        self._videos, self._fetch, self._read_at = videos, fetch, partial(read_range, fetch, request)
        self.replaced = False
        self._doubtful = False
        self._seen_whole = False
        self._events = False

    @property
    def harmless(self) -> bool:
        """All of the body has been screened, and no zone would have touched it."""
        return self._seen_whole and not self._doubtful

    def open(self, response: Response) -> OpenBody:
        return OpenBody(response, self._picture_requested)

    async def screen(self, response: Response) -> Response:
        try:
            return await self._screen(response)
        except CodingError:
            if 300 <= response.status < 400 and "Location" in response.headers:
                return _restreamed(response, b"")  # no browser reads a redirect's body
            raise

    async def _screen(self, response: Response) -> Response:
        body = self.open(response)
        if delimiter := delimiter_of(response.headers.get("Content-Type", "")):
            return _restreamed(response, self._frames(body, delimiter))
        is_events = self._events = "event-stream" in body.declared_type
        if body.has_arrived or body.picture_expected or "Content-Length" in response.headers:
            content = await body.sniff()
        else:
            sniffing = asyncio.create_task(body.sniff())
            self._cleanup.callback(_abandon, sniffing)
            await asyncio.wait([sniffing], timeout=0 if is_events else HEAD_WAIT_SECONDS)
            if not sniffing.done():
                self._reading = await self._gate.sites.reading(
                    self._host, self._request, response, body.declared_type, self._fetch
                )
                if not body.declared_type.startswith("text/"):
                    _forbid_caching(response.headers)  # it may yet be a placeholder
                return _restreamed(response, self._after_the_head(body, sniffing))
            content = sniffing.result()
        match content:
            case Content.PICTURE:
                return await self._picture(response, body)
            case Content.TEXT:
                return await self._text(response, body)
            case Content.VIDEO:
                return await self.screen_video(response, body, body.start, None)
            case Content.OTHER:
                self._seen_whole = True
                return self.screen_other(response, body)

    def screen_other(self, response: Response, body: OpenBody) -> Response:
        self._refuse_unread_video(body)
        response.body = body.as_it_came()
        return response

    async def screen_video(
        self, response: Response, body: OpenBody, start: bytes, span: tuple[int, int, str] | None
    ) -> Response:
        """`start` is that of the whole file."""
        container = container_of(start)
        if self._device.profile.video is Video.ALLOW or container is None:
            response.body = body.as_it_came()
            return response
        if body.is_encoded:
            _restreamed(response, b"")
        return await self._video().screen(response, container, start, body.decoded(), span, self._read_at)

    def _video(self) -> VideoScreening:
        return VideoScreening(self._gate, self._videos, self._device, self._host, self._request, self._lease)

    def _refuse_unread_video(self, body: OpenBody) -> None:
        if self._device.profile.video is not Video.ALLOW and (
            why := unreadable_video(body.start, body.declared_type, self._request.target)
        ):
            self._doubtful = True
            self._video().refuse_unread(why)

    async def _inline_video_passes(self, video: bytes) -> bool:
        passes = self._device.profile.video is Video.ALLOW or await self._video().passes_whole(video)
        self.replaced |= not passes
        self._doubtful |= not passes
        return passes

    def screen_part_of_text(self, response: Response, body: OpenBody) -> Response:
        response.body = self._text_stream(body, keep_length=True)
        return response

    async def _picture(self, response: Response, body: OpenBody) -> Response:
        picture = await body.whole_picture(self._lease)
        judgement = await self._check(picture)
        self._seen_whole = True
        headers = response.headers
        if self._doubtful:
            _forbid_caching(headers)
        if not judgement.blocked:
            response.body = body.as_it_came()
            return response
        for name in (*_ABOUT_THE_BYTES, "Content-Disposition"):
            headers.popall(name, None)
        if _TAKES_SVG.search(self._accept):
            headers["Content-Type"], response.body = "image/svg+xml", self._svg(judgement, picture)
        else:
            headers["Content-Type"], response.body = "image/png", await self._png(judgement)
        return response

    async def _text(self, response: Response, body: OpenBody) -> Response:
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
                return _restreamed(response, rewritten)
            response.body = body.as_it_came()
            return response
        if body.is_encoded or self._gate.in_review(self._device):
            return _restreamed(response, self._text_stream(body))
        response.body = self._text_stream(body, keep_length="Content-Length" in response.headers)
        return response

    async def _read_page(self, response: Response, body: OpenBody) -> None:
        """Only what has arrived is read, so no page waits. One that settles it is refused itself."""
        self._reading = reading = await self._gate.sites.reading(
            self._host, self._request, response, body.declared_type, self._fetch
        )
        if reading:
            await reading.read(body.start[:SAMPLE_BYTES])
            decision = admit(self._gate.household.policy, self._device, self._host, time.time())
            if decision is ADULT_SITE or (reading.labelled and not decision.allowed):
                raise Refusal(self._host, decision if decision is ADULT_SITE else _LABELLED)

    async def _text_stream(self, body: OpenBody, *, keep_length: bool = False) -> AsyncIterator[bytes]:
        codec = wide_codec(body.start)
        pieces = self._reading.beside(body.decoded()) if self._reading else body.decoded()
        async for piece in self._rewriter(keep_length).rewrite(pieces, codec):
            yield piece
        self._seen_whole = True

    async def _after_the_head(self, body: OpenBody, sniffing: asyncio.Task[Content]) -> AsyncIterator[bytes]:
        """The type can no longer change, and browsers sniff a PNG but not an SVG."""
        content = await sniffing
        if content is Content.PICTURE:
            picture = await body.whole_picture(self._lease)
            judgement = await self._check(picture)
            yield (
                picture
                if isinstance(picture, bytes) and not judgement.blocked
                else await self._png(judgement)
            )
            return
        if content is Content.TEXT:
            pieces = self._text_stream(body)
        elif content is Content.VIDEO and self._device.profile.video is not Video.ALLOW:
            pieces = self._video().without_head(body.start, body.decoded(), self._read_at)
        else:
            self._refuse_unread_video(body)
            pieces = body.decoded()
        async for piece in pieces:
            yield piece

    async def _frames(self, body: OpenBody, delimiter: bytes) -> AsyncIterator[bytes]:
        async for head, frame, after in parts(body.decoded(), delimiter, self._lease.resize):
            if sniff(head or frame) is Content.PICTURE:  # no part at all, and the blank line was chance
                head, frame = b"", head + frame
            if sniff(frame, "", True) is not Content.PICTURE:
                yield head + await self._rewriter().rewrite_whole(frame) + after
            elif (judgement := await self._check(frame)).blocked:
                yield b"\r\nContent-Type: image/png\r\n\r\n" + await self._png(judgement) + b"\r\n" + after
            else:
                yield head + frame + after

    def _rewriter(self, keep_length: bool = False) -> InlineRewriter:
        return InlineRewriter(
            self._inline_placeholder, self._inline_video_passes, self._lease.resize, keep_length, self._events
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


def _restreamed(response: Response, body: bytes | AsyncIterator[bytes]) -> Response:
    for name in _ABOUT_THE_BYTES:
        response.headers.popall(name, None)
    response.body = body
    return response


def _forbid_caching(headers: Headers) -> None:
    """The zone may be another by the time a cache would answer."""
    for name in _VALIDATORS:
        headers.popall(name, None)
    headers["Cache-Control"] = "no-store"


def _abandon(task: asyncio.Task[Content]) -> None:
    if not task.cancel() and not task.cancelled():
        task.exception()
