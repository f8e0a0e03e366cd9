"""Holding a document until it is judged, and then sending it or any range of it."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from dataclasses import replace
from typing import Any

from hearthgate.content.documents import DOCUMENT_SNIFF_BYTES, shape_of
from hearthgate.content.pieces import chained, gathered, sliced, streamed
from hearthgate.filtering.body import MAX_COMPRESSED_COPY_BYTES, SniffedBody
from hearthgate.filtering.caching import forbid_caching, validator_of
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.documents import waiting
from hearthgate.filtering.documents.purposes import Purpose, file_name, inline_purpose, purpose_of
from hearthgate.filtering.documents.verdicts import DocumentVerdicts
from hearthgate.filtering.documents.waiting import DocumentChanged, dripped, run_beside
from hearthgate.filtering.known_documents import BLOCK_BYTES, KnownDocument, hash_blocks, in_blocks
from hearthgate.filtering.refetch import unconditional
from hearthgate.http.bodies import with_new_body
from hearthgate.http.messages import Body, DocumentRefusal, Headers, Response
from hearthgate.policy.document_scans import Fault
from hearthgate.scan.document_limits import MAX_DOCUMENT_BYTES
from hearthgate.scan.scanner import digest_of


class DocumentFilter:
    """Filters one response that carries a document, or a range of one. It raises `DocumentRefusal`."""

    def __init__(
        self,
        context: FilterContext,
        filtered: FilteredRequest,
        headers: Headers,
        start: bytes,
        length: int | None,
    ) -> None:
        """`start` is the file's first bytes, and `length` its whole length if the origin has given that."""
        shape = shape_of(start)
        assert shape
        self._context = context
        self._filtered = filtered
        self._known = context.known_documents
        self._start = start[:DOCUMENT_SNIFF_BYTES]
        self._length = length
        self._validator = validator_of(headers)
        self._lease = filtered.lease()
        purpose = purpose_of(shape, filtered.host, filtered.request, headers)
        self._verdicts = DocumentVerdicts(context, filtered, purpose, file_name(filtered.request, headers))
        self._is_doubtful = False
        # Another profile may block it, so none of its ranges may pass on the strength of a validator.
        filtered.findings.unsafe_somewhere = True

    def passes_unheld(self) -> bool:
        """Settle what the request and the first bytes can. False means that the document must be scanned."""
        verdicts = self._verdicts
        if verdicts.is_exempt:
            # A cached copy of an unscanned document would still show once documents are scanned again.
            self._filtered.findings.may_keep_document = verdicts.purpose is Purpose.SOFTWARE
            return True
        verdicts.check_setting()
        is_too_large = (self._length or 0) > MAX_DOCUMENT_BYTES
        if is_too_large:
            self._check_too_large()
        return is_too_large

    def pass_on(self, response: Response, body: Body) -> Response:
        """Return the response with a body that has passed, and with what the device may do with its copy."""
        response.body = body
        if self._is_doubtful:
            forbid_caching(response.headers)
        elif not self._filtered.findings.may_keep_document:
            # The validators stay, since a browser resumes no download without one.
            response.headers["Cache-Control"] = "no-store"
        return response

    async def filter_whole(self, response: Response, body: SniffedBody) -> Response:
        if self.passes_unheld():
            return self.pass_on(response, body.as_it_came())
        if body.is_encoded:
            self._length = None
            self._filtered.lease().set(MAX_COMPRESSED_COPY_BYTES)
            work = self._hold(body.decoded(raw_bytes_kept=MAX_COMPRESSED_COPY_BYTES))
        elif self._length:
            work = self._clear_whole(body.decoded())
        else:
            work = self._hold(body.decoded())
        cleared = await self._in_time(work, self._start)
        if body.is_encoded:
            if isinstance(cleared, bytes) and not body.has_lost_encoded_form:
                return self.pass_on(response, body.as_it_came())
            with_new_body(response, b"")
        return self.pass_on(response, cleared)

    async def filter_range(self, response: Response, body: SniffedBody, wanted: range) -> Response:
        """Filter a plain 206 of a document that must be scanned, and whose length is known."""
        pieces = body.decoded()
        opening = b""
        while not opening and (piece := await anext(pieces, None)) is not None:
            opening = piece
        cleared = await self._in_time(self._clear_range(chained(opening, pieces), wanted), opening)
        return self.pass_on(response, cleared)

    async def filter_after_head(self, sent: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Yield the rest of a document whose headers and first bytes have been sent."""
        if not self.passes_unheld():
            work = self._hold(chained(sent, rest), skip=len(sent))
            rest = dripped(run_beside(work, self._filtered.cleanup), self._start[len(sent) :])
        async for piece in rest:
            yield piece

    async def _in_time(self, work: Coroutine[Any, Any, Body], opening: bytes) -> Body:
        """Return the cleared body or, if that takes long, one that waits for it."""
        clearing = run_beside(work, self._filtered.cleanup)
        await asyncio.wait([clearing], timeout=waiting.HEAD_SECONDS)
        return clearing.result() if clearing.done() else dripped(clearing, opening)

    async def _clear_whole(self, pieces: AsyncIterator[bytes]) -> Body:
        assert self._length
        async with self._known.turn(self._key):
            known = self._recall()
            # A file with no validator may be made anew each time, and differ only near its end.
            if not (known and self._validator):
                return await self._hold(pieces)
        blocks = in_blocks(pieces)
        first = await anext(blocks, b"")
        if known.has_block(0, first):
            return self._pass_known(known, chained(first, blocks), range(self._length))
        return await self._hold(chained(first, blocks))

    async def _clear_range(self, pieces: AsyncIterator[bytes], wanted: range) -> Body:
        async with self._known.turn(self._key):
            known = self._recall()
            if not known:
                return await self._range_of_whole(wanted)
        assert self._length
        first = wanted.start - wanted.start % BLOCK_BYTES
        end = min(self._length, wanted.stop + -wanted.stop % BLOCK_BYTES)
        if range(first, end) != wanted:
            _, pieces = await self._fetch(Range=f"bytes={first}-{end - 1}")
        blocks = in_blocks(pieces)
        block = await anext(blocks, b"")
        if known.has_block(first, block):
            return self._pass_known(known, chained(block, blocks), wanted)
        async with self._known.turn(self._key):
            return await self._range_of_whole(wanted)

    async def _range_of_whole(self, wanted: range) -> Body:
        """Fetch and judge the whole document, and cut the range from those very bytes."""
        response, pieces = await self._fetch()
        if response.status != 200 or validator_of(response.headers) not in (self._validator, None):
            raise DocumentChanged
        document = await self._hold(pieces)
        if not isinstance(document, bytes) or len(document) != self._length:
            raise DocumentChanged
        return streamed(memoryview(document)[wanted.start : wanted.stop])

    async def _fetch(self, **headers: str) -> tuple[Response, AsyncIterator[bytes]]:
        request = unconditional(self._filtered.request, **headers, **{"Accept-Encoding": "identity"})
        response = await self._filtered.fetch(request)
        return response, SniffedBody(response, self._filtered.lease).decoded()

    async def _hold(self, pieces: AsyncIterator[bytes], skip: int = 0) -> Body:
        """Gather, scan and judge a whole document, and return it without its first `skip` bytes."""
        # The whole length is charged at once. Documents then queue, and cannot each hold a part and stall.
        promised = self._length or 0
        document, _ = await gathered(
            pieces, MAX_DOCUMENT_BYTES, lambda size: self._lease.resize(max(size, promised))
        )
        if len(document) > MAX_DOCUMENT_BYTES:
            self._check_too_large()
            return self._release(memoryview(document)[skip:], pieces)
        digest = await digest_of(document)
        scan = await self._context.scanners.scanner.scan_document(document, digest, self._filtered.device.id)
        known = KnownDocument(digest, scan, await asyncio.to_thread(hash_blocks, document))
        if scan.is_lasting:
            self._known.documents[self._key_for(len(document))] = known
        self._check(known)
        return streamed(memoryview(document)[skip:]) if skip else document

    async def _release(self, held: memoryview, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        for piece in sliced(held):
            yield piece
        # The download may go on for an hour, and the device's pictures need the room.
        held.release()
        self._lease.release()
        async for piece in rest:
            yield piece

    def _recall(self) -> KnownDocument | None:
        """Return the document that is probably coming, unless a new scan could give it a second opinion."""
        known = self._known.documents.get(self._key)
        return None if known and self._context.scanners.scanner.lacks_second_opinion(known.scan) else known

    def _pass_known(self, known: KnownDocument, blocks: AsyncIterator[bytes], wanted: range) -> Body:
        self._check(known)
        return self._proven(known, blocks, wanted)

    async def _proven(
        self, known: KnownDocument, blocks: AsyncIterator[bytes], wanted: range
    ) -> AsyncIterator[bytes]:
        """Yield the wanted bytes of these blocks, each once it has proved to be the known document's."""
        position = wanted.start - wanted.start % BLOCK_BYTES
        async for block in blocks:
            if not known.has_block(position, block):
                break
            if part := block[max(0, wanted.start - position) : max(0, wanted.stop - position)]:
                yield part
            position += len(block)
        if position < wanted.stop:
            self._known.documents.pop(self._key, None)
            raise DocumentChanged

    def _check(self, known: KnownDocument) -> None:
        is_harmless = self._verdicts.check_scan(known.digest, known.scan)
        self._filtered.findings.may_keep_document = is_harmless
        self._is_doubtful = not is_harmless

    def _check_too_large(self) -> None:
        self._verdicts.check_too_large(self._length, self._validator, self._start)

    @property
    def _key(self) -> int:
        return self._key_for(self._length)

    def _key_for(self, length: int | None) -> int:
        return hash((self._filtered.url, self._validator, length, self._context.scanners.version))


async def watch_for_document(
    context: FilterContext, filtered: FilteredRequest, headers: Headers, pieces: AsyncIterator[bytes]
) -> AsyncIterator[bytes]:
    """Yield a body whose headers have been sent, and hold its rest if its first bytes prove a document's."""
    sent = b""
    async for piece in pieces:
        if len(sent) < DOCUMENT_SNIFF_BYTES:
            start = sent + piece
            if shape_of(start):
                while len(start) < DOCUMENT_SNIFF_BYTES and (more := await anext(pieces, None)) is not None:
                    start += more
                document_filter = DocumentFilter(context, filtered, headers, start, None)
                async for cleared in document_filter.filter_after_head(
                    sent, chained(start[len(sent) :], pieces)
                ):
                    yield cleared
                return
            sent = start[:DOCUMENT_SNIFF_BYTES]
        yield piece


async def inline_document_passes(
    context: FilterContext, filtered: FilteredRequest, document: bytes, *, may_be_cut: bool = False
) -> bool:
    """Judge the document of a data URL. `may_be_cut` says that its rest may follow in other messages."""
    shape = shape_of(document)
    assert shape
    verdicts = DocumentVerdicts(context, filtered, inline_purpose(shape), "", has_address=False)
    if verdicts.is_exempt:
        filtered.findings.unsafe_somewhere = True
        return True
    try:
        verdicts.check_setting()
        digest = await digest_of(document)
        scan = await context.scanners.scanner.scan_document(document, digest, filtered.device.id)
        if may_be_cut and scan.unread and scan.unread.fault is Fault.DAMAGED:
            if not scan.pictures:
                return True
            scan = replace(scan, unread=None)
        is_harmless = verdicts.check_scan(digest, scan)
    except DocumentRefusal:
        return False
    filtered.findings.unsafe_somewhere |= not is_harmless
    return True
