"""Sniffing a whole response, and handing it to the filter for its kind."""

import asyncio
from collections.abc import AsyncIterator

from hearthgate.content.codings import CodingError
from hearthgate.content.data_urls import DataUrlError
from hearthgate.content.documents import DOCUMENT_SNIFF_BYTES, shape_of
from hearthgate.content.engine_io import is_poll
from hearthgate.content.manifests import is_manifest
from hearthgate.content.multipart import PartError, delimiter_of
from hearthgate.content.pieces import streamed
from hearthgate.content.sniff import Content
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.caching import forbid_caching, validator_of
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.documents.filter import DocumentFilter, watch_for_document
from hearthgate.filtering.documents.waiting import run_beside
from hearthgate.filtering.messages import MessageFilter
from hearthgate.filtering.pictures import PictureFilter
from hearthgate.filtering.text import TextFilter
from hearthgate.filtering.video.filter import VideoFilter
from hearthgate.filtering.video.manifests import ManifestFilter
from hearthgate.filtering.video.stops import stop_if_unreadable
from hearthgate.http.bodies import with_new_body
from hearthgate.http.budget import BudgetError
from hearthgate.http.messages import Headers, Refusal, RequestFailure, Response
from hearthgate.policy.people import Video

# A response's headers wait this long for the first bytes of its body, which may yet change them.
HEAD_WAIT_SECONDS = 0.5

UNREADABLE = (CodingError, DataUrlError, PartError, BudgetError)
"""What the filters raise for a body that they cannot look into. Such a body is never relayed."""


class ResponseFilter:
    """Filters a response that carries all of its file. No byte of a picture is sent before its verdict."""

    def __init__(self, context: FilterContext, filtered: FilteredRequest) -> None:
        self._context = context
        self._filtered = filtered

    def open_body(self, response: Response) -> SniffedBody:
        headers = self._filtered.request.headers
        is_requested = headers.get("Sec-Fetch-Dest") == "image" or headers.get("Accept", "")[:6] == "image/"
        body = SniffedBody(response, self._filtered.lease, picture_requested=is_requested)
        if body.is_encoded:
            # The window must be freed with its lease. Abandoned generators would keep it a while longer.
            self._filtered.cleanup.callback(body.close)
        return body

    async def filter(self, response: Response) -> Response:
        """Return the response to send. Its body may go on being filtered as it is read."""
        try:
            return await self._filter(response)
        except (CodingError, RequestFailure) as error:
            # No browser reads a redirect's body, so one that is cut short or cannot be decoded is dropped.
            is_redirect = 300 <= response.status < 400 and "Location" in response.headers
            if is_redirect and not isinstance(error, Refusal):
                return with_new_body(response, b"")
            raise

    def pass_other(self, response: Response, body: SniffedBody) -> Response:
        """Pass a body that is no picture or text, unless it is a kind of video that cannot be scanned."""
        stop_if_unreadable(self._context, self._filtered, body)
        response.body = body.as_it_came()
        return response

    async def _filter(self, response: Response) -> Response:
        context = self._context
        filtered = self._filtered
        body = self.open_body(response)
        if delimiter := delimiter_of(",".join(response.headers.getall("Content-Type", ()))):
            return with_new_body(response, TextFilter(context, filtered, body).stream_parts(delimiter))

        is_event_stream = "event-stream" in body.declared_type
        if body.has_arrived or body.picture_expected or "Content-Length" in response.headers:
            content = await body.sniff()
        else:
            # A long poll or an event stream sends its headers long before its body, and its client waits
            # for them. So they are not held for more than a moment.
            sniffing = run_beside(body.sniff(), filtered.cleanup)
            is_live = is_event_stream or body.is_grpc
            await asyncio.wait([sniffing], timeout=0 if is_live else HEAD_WAIT_SECONDS)
            if not sniffing.done():
                text_filter = TextFilter(context, filtered, body, is_event_stream=is_event_stream)
                await text_filter.start_reading(response)
                if not body.declared_type.startswith("text/"):
                    # The body may yet turn out to be a picture, and become a placeholder.
                    forbid_caching(response.headers)
                pieces = self._filter_after_head(body, sniffing, text_filter)
                return self._watched(with_new_body(response, pieces), body)
            content = sniffing.result()
        if _may_be_document(response, body, content):
            content = await body.sniff(DOCUMENT_SNIFF_BYTES)

        if is_poll(filtered.request.target, body.start):
            return await MessageFilter(context, filtered).filter_poll(response, body)
        if self._is_manifest_to_read(body):
            response = await ManifestFilter(context, filtered).filter_response(response, body)
            body = self.open_body(response)
            await body.sniff()
            content = Content.TEXT
        match content:
            case Content.PICTURE:
                return await PictureFilter(context, filtered).filter_response(response, body)
            case Content.TEXT:
                text_filter = TextFilter(context, filtered, body, is_event_stream=is_event_stream)
                return self._watched(await text_filter.filter_response(response), body)
            case Content.DOCUMENT:
                return await self._filter_document(response, body)
            case Content.VIDEO:
                return await VideoFilter(context, filtered).filter_response(response, body, body.start)
            case Content.OTHER:
                filtered.findings.seen_whole = True
                return self._watched(self.pass_other(response, body), body)

    async def _filter_document(self, response: Response, body: SniffedBody) -> Response:
        document_filter = DocumentFilter(
            self._context, self._filtered, response.headers, body.start, body.length
        )
        response = await document_filter.filter_whole(response, body)
        if "html" not in body.declared_type:
            return response
        # A page is shown whatever it begins with, so it is filtered as text too.
        body = self.open_body(response)
        await body.sniff()
        return await TextFilter(self._context, self._filtered, body).filter_response(response)

    def _watched(self, response: Response, body: SniffedBody) -> Response:
        """No stream waits for enough bytes to rule out a document, so those are watched as they pass."""
        if isinstance(response.body, bytes) or body.is_grpc:
            return response
        if len(body.start) < DOCUMENT_SNIFF_BYTES or shape_of(body.start):
            response.body = watch_for_document(self._context, self._filtered, response.headers, response.body)
        return response

    def _is_manifest_to_read(self, body: SniffedBody) -> bool:
        if not is_manifest(body.start):
            return False
        self._filtered.findings.unsafe_somewhere = True  # So no 304 or range of it passes unread.
        return self._filtered.device.profile.video is not Video.ALLOW

    async def _filter_after_head(
        self, body: SniffedBody, sniffing: asyncio.Task[Content], text_filter: TextFilter
    ) -> AsyncIterator[bytes]:
        """Yield the filtered body of a response whose headers were sent before its kind was known."""
        content = await sniffing
        if is_poll(self._filtered.request.target, body.start):
            yield await MessageFilter(self._context, self._filtered).filter_payload(body)
            return
        if self._is_manifest_to_read(body):
            manifest_filter = ManifestFilter(self._context, self._filtered)
            body = self.open_body(await manifest_filter.filter_response(Response(200, Headers()), body))
            text_filter = TextFilter(self._context, self._filtered, body)
            content = Content.TEXT
        match content:
            case Content.PICTURE:
                pieces = streamed(await PictureFilter(self._context, self._filtered).filter_after_head(body))
            case Content.TEXT:
                pieces = text_filter.stream()
            case Content.VIDEO:
                pieces = await VideoFilter(self._context, self._filtered).filter_after_head(body)
            case Content.DOCUMENT:
                # The body is still being watched, and is held there.
                pieces = text_filter.stream() if "html" in body.declared_type else body.decoded()
            case Content.OTHER:
                stop_if_unreadable(self._context, self._filtered, body)
                pieces = body.decoded()
        async for piece in pieces:
            yield piece


def _may_be_document(response: Response, body: SniffedBody, content: Content) -> bool:
    """Whether to wait for as many bytes as junk before a document could fill. No live stream may wait so."""
    if content is Content.DOCUMENT or "pdf" in body.declared_type or "zip" in body.declared_type:
        return True
    return content is Content.OTHER and bool(
        (body.is_encoded and body.length) or validator_of(response.headers)
    )
