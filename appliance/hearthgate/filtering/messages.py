"""Filtering a *message*: what a WebSocket's server sends, or a packet in socket.io's answer to a poll.

A message always keeps its length, since its own header, an earlier message or its carrier may have counted
its bytes.
"""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from dataclasses import replace

from hearthgate.content.codings import CodingError
from hearthgate.content.data_urls import may_hold_data_url
from hearthgate.content.documents import is_cut_short
from hearthgate.content.engine_io import BASE64_START, base64_start, rewrite_payload
from hearthgate.content.inline import InlineRewriter
from hearthgate.content.message_pictures import find_pictures, may_hold_picture
from hearthgate.content.pieces import gathered, in_thread_if_large
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.caching import forbid_caching
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.documents.filter import inline_document_passes
from hearthgate.filtering.pictures import PictureFilter
from hearthgate.filtering.video.filter import VideoFilter
from hearthgate.http.bodies import with_new_body
from hearthgate.http.messages import Response

# What is held is also decoded, cut up and joined again, and all of those copies must fit in the budget.
MAX_HELD_BYTES = 32 * 2**20
COPIES = 3


def must_be_held(start: bytes, is_binary: bool) -> bool:
    """Tell from a message's start whether it may be a picture, and so can only be filtered whole."""
    return may_hold_picture(start) if is_binary else bool(BASE64_START.match(start))


def is_plain(message: bytes, is_binary: bool) -> bool:
    """Tell whether a whole message has nothing in it to judge."""
    return not (must_be_held(message, is_binary) or may_hold_data_url(message))


class MessageFilter:
    """Filters one message or one poll. What it holds stays charged until `filtered` is cleaned up."""

    def __init__(self, context: FilterContext, filtered: FilteredRequest) -> None:
        self._context = context
        self._filtered = filtered
        self._pictures = PictureFilter(context, filtered)
        self._rewriter = InlineRewriter(
            self._pictures.fitting_if_blocked,
            self._video_passes,
            self._document_passes,
            filtered.lease().resize,
            keep_length=True,
        )

    async def hold(self, pieces: AsyncIterator[bytes]) -> bytes:
        """Read to the end. Raises `CodingError` past `MAX_HELD_BYTES`."""
        lease = self._filtered.lease()
        whole, _ = await gathered(pieces, MAX_HELD_BYTES, lambda size: lease.resize(COPIES * size))
        if len(whole) > MAX_HELD_BYTES:
            raise CodingError(f"a message that may hold a picture is over {MAX_HELD_BYTES >> 20} MB")
        return whole

    async def filter_whole(self, message: bytes, is_binary: bool) -> bytes:
        if is_binary:
            message = await self._without_blocked_pictures(message)
        elif start := base64_start(message):
            content = b64decode(message[start:])
            filtered = await self.filter_whole(content, is_binary=True)
            return message if filtered == content else message[:start] + b64encode(filtered)
        return await replace(self._rewriter, is_binary=is_binary).rewrite_whole(message)

    def stream(self, pieces: AsyncIterator[bytes], is_binary: bool) -> AsyncIterator[bytes]:
        """Filter a message that need not be held, holding back only the data URLs in it."""
        return replace(self._rewriter, is_binary=is_binary).rewrite(pieces)

    async def filter_poll(self, response: Response, body: SniffedBody) -> Response:
        payload = await self.filter_payload(body)
        if self._filtered.findings.unsafe_somewhere:
            forbid_caching(response.headers)
        return with_new_body(response, payload)

    async def filter_payload(self, body: SniffedBody) -> bytes:
        """Return the body of a poll. Its client reads none of it before the end, so it is held whole."""
        return await rewrite_payload(await self.hold(body.decoded()), self.filter_whole)

    async def _video_passes(self, video: bytes) -> bool:
        self._filtered.refresh_device(self._context.household.policy)
        return await VideoFilter(self._context, self._filtered).passes_whole(video)

    async def _document_passes(self, document: bytes) -> bool:
        self._filtered.refresh_device(self._context.household.policy)
        return await inline_document_passes(
            self._context, self._filtered, document, may_be_cut=is_cut_short(document)
        )

    async def _without_blocked_pictures(self, message: bytes) -> bytes:
        filtered = bytearray()
        for start, end, limit in await in_thread_if_large(len(message), lambda: find_pictures(message)):
            if replacement := await self._pictures.fitting_if_blocked(message[start:limit]):
                _, placeholder = replacement
                filtered = filtered or bytearray(message)
                filtered[start:end] = placeholder[: end - start].ljust(end - start, b"\0")
        return bytes(filtered) or message
