"""Filtering a body that carries pictures inside it: data URLs in text, or the parts of a camera's stream."""

import time
from collections.abc import AsyncIterator
from functools import partial

from hearthgate.content.data_urls import may_hold_data_url
from hearthgate.content.inline import InlineRewriter, wide_codec
from hearthgate.content.multipart import parts
from hearthgate.content.page_text import SAMPLE_BYTES
from hearthgate.content.pieces import sliced
from hearthgate.content.sniff import Content, sniff
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.caching import forbid_caching
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.documents.filter import inline_document_passes
from hearthgate.filtering.page_reading import PageReading, start_reading
from hearthgate.filtering.pictures import PictureFilter
from hearthgate.filtering.video.filter import VideoFilter
from hearthgate.http.bodies import with_new_body
from hearthgate.http.messages import Refusal, Response
from hearthgate.policy.admission import admit_page

# A part is held twice, and both copies must fit in the budget.
MAX_PART_BYTES = 64 * 2**20

_PNG_PART_HEAD = b"\r\nContent-Type: image/png\r\n\r\n"


class TextFilter:
    """Streams one body, holding back only the picture or video in it that is being judged."""

    def __init__(
        self,
        context: FilterContext,
        filtered: FilteredRequest,
        body: SniffedBody,
        *,
        is_event_stream: bool = False,
    ) -> None:
        self._context = context
        self._filtered = filtered
        self._body = body
        self._is_event_stream = is_event_stream
        self._pictures = PictureFilter(context, filtered)
        self._reading: PageReading | None = None

    async def filter_response(self, response: Response) -> Response:
        """Filter a response whose body is text. Raises `Refusal` for a page that turns out to be adult."""
        body = self._body
        whole = None if wide_codec(body.start) else await body.decoded_if_small()
        await self.start_reading(response)
        if self._reading:
            await self._read_arrived_text(self._reading)
        if whole is not None:
            return await self._filter_whole(response, whole)
        # A placeholder is padded to its picture's length, so that the Content-Length can stay. In review
        # mode it holds the picture itself, and would not fit.
        if body.is_encoded or self._filtered.device.is_in_review(time.time()):
            return with_new_body(response, self.stream())
        response.body = self.stream(keep_length="Content-Length" in response.headers)
        return response

    async def start_reading(self, response: Response) -> None:
        """If the response is a page, have its words scored as they stream past."""
        self._reading = await start_reading(
            self._context.sites, self._filtered, response, self._body.declared_type
        )

    async def stream(self, *, keep_length: bool = False) -> AsyncIterator[bytes]:
        """Yield the decoded text, with each blocked data URL replaced."""
        codec = wide_codec(self._body.start)
        pieces = self._body.decoded()
        if self._reading:
            pieces = self._reading.read_passing(pieces)
        async for piece in self._rewriter(keep_length).rewrite(pieces, codec):
            yield piece
        self._filtered.findings.seen_whole = True

    async def stream_parts(self, delimiter: bytes) -> AsyncIterator[bytes]:
        """Yield a multipart body, such as an MJPEG stream, with each part filtered."""
        rewriter = self._rewriter()
        hold = self._filtered.lease().resize
        async for head, content, after in parts(self._body.decoded(), delimiter, MAX_PART_BYTES, hold):
            if sniff(head or content) is Content.PICTURE:
                # The part has no headers. What was taken for their end was a blank line inside the picture.
                content = head + content
                head = b""
            if sniff(content, "", True) is not Content.PICTURE:
                content = await rewriter.rewrite_whole(content)
            elif placeholder := await self._pictures.png_if_blocked(content):
                head = _PNG_PART_HEAD
                content = placeholder + b"\r\n"
            for section in (head, content, after):
                for piece in sliced(section):
                    yield piece

    async def _read_arrived_text(self, reading: PageReading) -> None:
        """Score what has arrived of a page. No page waits for more of itself before it is sent."""
        await reading.read(self._body.start[:SAMPLE_BYTES])
        policy = self._context.household.policy
        host = self._filtered.host
        refusal = admit_page(
            policy, self._filtered.device, host, time.time(), is_labelled=reading.is_labelled
        )
        if refusal:
            raise Refusal(host, refusal)

    async def _filter_whole(self, response: Response, text: bytes) -> Response:
        findings = self._filtered.findings
        rewritten = await self._rewriter().rewrite_whole(text) if may_hold_data_url(text) else text
        findings.seen_whole = True
        if findings.unsafe_somewhere:
            forbid_caching(response.headers)
        if rewritten != text:
            return with_new_body(response, rewritten)
        response.body = self._body.as_it_came()
        return response

    def _rewriter(self, keep_length: bool = False) -> InlineRewriter:
        return InlineRewriter(
            self._pictures.inline_if_blocked,
            self._inline_video_passes,
            partial(inline_document_passes, self._context, self._filtered),
            self._filtered.lease().resize,
            keep_length,
            self._is_event_stream,
        )

    async def _inline_video_passes(self, video: bytes) -> bool:
        return await VideoFilter(self._context, self._filtered).passes_whole(video)
