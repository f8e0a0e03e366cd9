"""Responses that do not carry all of their file: ranges (206) and "not modified" (304).

Neither can be judged as it is. A range may be the middle of a picture, and a 304 stands for a copy that the
device cached in a looser zone, or away from home. So the proxy asks the origin for more, and remembers the
files that were harmless.
"""

from contextlib import closing, suppress
from urllib.parse import urljoin

from hearthgate.content.documents import DOCUMENT_SNIFF_BYTES
from hearthgate.content.manifests import Role, is_manifest
from hearthgate.content.pieces import streamed
from hearthgate.content.sniff import SNIFF_BYTES, Content
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.caching import validator_of
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.documents.filter import DocumentFilter
from hearthgate.filtering.refetch import CONDITIONS, ByteRange, byte_range_of, start_of_reply, unconditional
from hearthgate.filtering.response import ResponseFilter
from hearthgate.filtering.stream_listings import Address, Listing
from hearthgate.filtering.text import TextFilter
from hearthgate.filtering.validator_cache import FileStart
from hearthgate.filtering.video.filter import VideoFilter
from hearthgate.filtering.video.keys import KEY_BYTES, relay_key
from hearthgate.filtering.video.segments import SegmentFilter
from hearthgate.http.bodies import collect, discard
from hearthgate.http.messages import Destination, RequestFailure, Response, has_no_body

# Text up to this size is filtered whole, so that no range can cut through a data URL.
MAX_WHOLE_TEXT_BYTES = 8 * 2**20


async def fetch_filtered(
    context: FilterContext, filtered: FilteredRequest, destination: Destination
) -> Response:
    """Fetch what a device asked for, and return the response that it may have.

    Raises `RequestFailure`, or one of `response.UNREADABLE`. Reading the body may raise them too.
    """
    return await RangeHandler(context, filtered, destination).run()


class RangeHandler:
    """Fetches for one request until there is something that can be judged, and has that filtered."""

    def __init__(self, context: FilterContext, filtered: FilteredRequest, destination: Destination) -> None:
        self._context = context
        self._filtered = filtered
        self._destination = destination
        self._request = filtered.request
        self._findings = filtered.findings
        self._response_filter = ResponseFilter(context, filtered)
        self._validator: str | None = None

    async def run(self) -> Response:
        self._filtered.cleanup.callback(self._remember_if_harmless)
        request = self._request
        listing = self._context.stream_listings.find(
            self._filtered.device.id, request.headers, request.target
        )
        if listing and (listing.notice or request.method in ("GET", "POST")):
            return await self._fetch_listed(listing)
        return await self._filter(await self._filtered.fetch(request))

    async def _fetch_listed(self, listing: Listing) -> Response:
        """Fetch a playlist, a key or a segment that a manifest has listed."""
        filtered = self._filtered
        filtered.listing = listing
        segment_filter = SegmentFilter(self._context, filtered, listing)
        if listing.notice:
            return await segment_filter.own_notice(listing.notice)
        headers = self._request.headers
        if listing.key or listing.cipher:
            for name in CONDITIONS:
                headers.popall(name, None)
            if not listing.resource.span:
                headers.popall("Range", None)  # Only the whole can be decrypted.
        response = await (relay_key(filtered, listing.key) if listing.key else filtered.fetch(self._request))
        if "Location" in response.headers:
            with suppress(ValueError):
                moved_to = Address.of(urljoin(filtered.url, response.headers["Location"]))
                self._context.stream_listings.add(filtered.device.id, moved_to, listing)
        if listing.key and isinstance(response.body, bytes) and len(response.body) == KEY_BYTES:
            return response
        if listing.cipher:
            # A second fetch for the rest of a range might not bring the bytes that were decrypted.
            return await segment_filter.filter_response(response, self._response_filter.filter)
        if listing.resource.role is Role.SEGMENT:
            return await segment_filter.filter_response(response, self._filter)
        return await self._filter(response)

    async def _filter(self, response: Response) -> Response:
        request = self._request
        if response.status == 304 and request.method == "GET":
            return await self._filter_not_modified(response)
        if has_no_body(request.method, response.status):
            return response
        if response.status == 206 and "Range" in request.headers:
            return await self._filter_range(response)
        return await self._filter_whole(response)

    async def _filter_whole(self, response: Response) -> Response:
        if response.status == 200:
            self._validator = validator_of(response.headers)
        return await self._response_filter.filter(response)

    async def _filter_not_modified(self, not_modified: Response) -> Response:
        """Pass a 304 only for a harmless file. For any other, send the filtered file in its place."""
        headers = self._request.headers
        validator = headers.get("If-None-Match") or headers.get("If-Modified-Since")
        if self._is_known_harmless(validator) or self._is_known_harmless(self._as_kept_document(validator)):
            return not_modified
        whole = await self._fetch_whole()
        if whole.status == 304:
            return not_modified
        whole = await self._filter_whole(whole)
        if whole.status != 200 or "no-store" in whole.headers.get("Cache-Control", ""):
            return whole
        if self._findings.may_keep_document:
            return not_modified
        if not self._findings.harmless:
            # Text is filtered as it is read, so it has to be read before it can be known to be harmless.
            await discard(whole.body, MAX_WHOLE_TEXT_BYTES)
        if self._findings.harmless:
            return not_modified
        if isinstance(whole.body, bytes):
            return whole
        # That body has been used up.
        return await self._filter_whole(await self._fetch_whole())

    async def _filter_range(self, response: Response) -> Response:
        if self._is_known_harmless(validator_of(response.headers)):
            return response
        byte_range = byte_range_of(response)
        body = self._response_filter.open_body(response)
        start = await self._file_start(response, body, byte_range)
        if start.content is Content.OTHER and not is_manifest(start.data):
            body.start = body.start or start.data
            return self._response_filter.pass_other(response, body)

        # The bytes of a compressed range, or of a multipart one, mean nothing without the rest.
        is_plain = byte_range is not None and not body.is_encoded
        is_small = byte_range and byte_range.total is not None and byte_range.total <= MAX_WHOLE_TEXT_BYTES
        if start.content is Content.DOCUMENT:
            return await self._filter_document_range(response, body, start, byte_range if is_plain else None)
        if start.content is Content.VIDEO and is_plain:
            video_filter = VideoFilter(self._context, self._filtered)
            return await video_filter.filter_response(response, body, start.data, byte_range)
        if start.content is Content.TEXT and is_plain and not is_small:
            response.body = TextFilter(self._context, self._filtered, body).stream(keep_length=True)
            return response

        body.close()
        # The whole file is a valid answer too, since a server may always ignore Range (RFC 9110, 14.2).
        whole = await self._filter_whole(await self._fetch_whole())
        if start.content is Content.VIDEO or whole.status != 200 or not byte_range:
            return whole
        if is_small and is_plain and not isinstance(whole.body, bytes):
            whole.body = await self._collect_text(whole, byte_range)
        if (
            self._findings.replaced
            or not isinstance(whole.body, bytes)
            or len(whole.body) != byte_range.total
        ):
            return whole
        part = memoryview(whole.body)[byte_range.first : byte_range.last + 1]
        whole.headers["Content-Range"] = response.headers["Content-Range"]
        whole.headers["Content-Length"] = str(len(part))
        return Response(206, whole.headers, streamed(part))

    async def _filter_document_range(
        self, response: Response, body: SniffedBody, start: FileStart, plain_range: ByteRange | None
    ) -> Response:
        length = plain_range.total if plain_range else None
        document_filter = DocumentFilter(self._context, self._filtered, response.headers, start.data, length)
        if document_filter.passes_unheld():
            return document_filter.pass_on(response, body.as_it_came())
        if not (plain_range and length and plain_range.first <= plain_range.last < length):
            body.close()
            return await self._filter_whole(await self._fetch_whole())
        wanted = range(plain_range.first, plain_range.last + 1)
        if wanted == range(length):
            return await document_filter.filter_whole(response, body)
        return await document_filter.filter_range(response, body, wanted)

    async def _collect_text(self, whole: Response, byte_range: ByteRange) -> bytes:
        await self._filtered.lease().resize(byte_range.total or 0)
        text = await collect(whole.body, MAX_WHOLE_TEXT_BYTES)
        if text is None:
            raise _cannot_check("Its length keeps changing.")
        return text

    async def _file_start(
        self, response: Response, body: SniffedBody, byte_range: ByteRange | None
    ) -> FileStart:
        """Find out what kind of file a range is from: by the range itself, from memory, or by asking."""
        starts = self._context.validators.starts
        key = self._key((validator_of(response.headers), byte_range and byte_range.total))
        if byte_range and byte_range.first == 0 and byte_range.last >= DOCUMENT_SNIFF_BYTES - 1:
            start = await _start_of(body)
        else:
            start = starts.get(key) or await self._fetch_start()
        if validator_of(response.headers) or (byte_range and byte_range.total):
            starts[key] = start
        return start

    async def _fetch_start(self) -> FileStart:
        request = unconditional(self._request, Range=f"bytes=0-{DOCUMENT_SNIFF_BYTES - 1}")
        response = await self._filtered.fetch(request)
        if response.status not in (200, 206):
            raise _cannot_check(f"Asked for its start, the site said {response.status}.")
        if start_of_reply(response, 0) != 0:
            raise _cannot_check("Asked for its start, the site sent another part.")
        with closing(self._response_filter.open_body(response)) as body:
            return await _start_of(body)

    async def _fetch_whole(self) -> Response:
        response = await self._filtered.fetch(unconditional(self._request))
        if response.status == 206:
            raise _cannot_check("The site will not send all of it.")
        return response

    def _is_known_harmless(self, version: object) -> bool:
        return self._key(version) in self._context.validators.harmless

    def _remember_if_harmless(self) -> None:
        """This runs once the response has been sent, since only then has a streamed body been seen whole."""
        if self._validator and self._findings.harmless:
            self._context.validators.harmless[self._key(self._validator)] = True
        elif self._validator and self._findings.may_keep_document:
            self._context.validators.harmless[self._key(self._as_kept_document(self._validator))] = True

    def _as_kept_document(self, validator: str | None) -> object:
        """A document's 304 passes only for the device that was given it, and under the same setting."""
        device = self._filtered.device
        return validator, device.id, device.profile.documents

    def _key(self, file_version: object) -> int:
        url = (self._destination, self._request.headers.get("Host"), self._request.target)
        return hash((url, file_version, self._context.scanners.version))


async def _start_of(body: SniffedBody) -> FileStart:
    content = await body.sniff(DOCUMENT_SNIFF_BYTES)
    return FileStart(
        content, body.start[: DOCUMENT_SNIFF_BYTES if content is Content.DOCUMENT else SNIFF_BYTES]
    )


def _cannot_check(detail: str) -> RequestFailure:
    return RequestFailure(502, "Part of a file cannot be checked", detail)
