"""One request and its response on an HTTP/1.1 connection."""

import asyncio
from collections.abc import AsyncIterator, Callable
from itertools import chain

from hearthgate.http.budget import Lease, Stall
from hearthgate.http.http1_codec import ResponseReader, encode_head, write_message
from hearthgate.http.messages import HEAD_COPIES, Body, InvalidMessage, Request, Response, end_to_end
from hearthgate.http.response_head import ResponseHead
from hearthgate.http.stream import BUFFER_BYTES, SILENCE_SECONDS, SMALL_BUFFER_BYTES, Stream
from hearthgate.proxy.upstream.round_trip import BROKEN, Inform, RoundTrip


class Http1RoundTrip(RoundTrip):
    """Closing stops the upload and closes the connection, unless the pool already has it back."""

    def __init__(
        self, host: str, lease: Lease | None, stream: Stream, keep: Callable[[Stream], None]
    ) -> None:
        super().__init__(host, lease)
        self._keep = keep
        self._is_watched = False
        # The stream is None once the pool has it back, and the upload is None unless it is unfinished.
        self._stream: Stream | None = stream

    def close(self) -> None:
        if self._lease and self._is_watched:
            self._lease.holder.watches.discard(self._stall)
        self._stop_upload()
        if self._stream:
            self._stream.close()
            self._stream = None

    async def run(self, request: Request, inform: Inform | None) -> Response:
        stream = self._stream
        assert stream
        reader = ResponseReader(stream, request.method)
        try:
            self._send(stream, request)
            head, body = await reader.next_message(SILENCE_SECONDS)
            while head.status < 200 and head.status != 101:
                if inform:
                    self._charge(_bytes_of(head))
                    await inform(Response(head.status, end_to_end(head.headers), reason=head.reason))
                head, body = await reader.next_message(SILENCE_SECONDS)
        except BROKEN as error:
            raise self._failure(error, answered=reader.received_bytes > 0) from None
        if reader.received_bytes > SMALL_BUFFER_BYTES:
            self._head_bytes = HEAD_COPIES * _bytes_of(head)
            self._charge(min(reader.received_bytes, BUFFER_BYTES))
        response = Response(head.status, end_to_end(head.headers), body, head.reason)
        if head.status == 101:
            if not (request.upgrade and head.upgrade):
                raise self._failure(InvalidMessage("an upgrade that nobody asked for"))
            response.headers["Upgrade"] = head.upgrade
            response.switched = stream
        elif isinstance(body, bytes):
            self._release(head)
        else:
            response.body = self._stream_body(body, head)
            if self._lease:  # The filters' memory is of no use while the origin is silent.
                self._lease.holder.watches.add(self._stall)
                self._is_watched = True
        return response

    def _send(self, stream: Stream, request: Request) -> None:
        """Write the request. A task sends a streamed body, since the origin may answer before it ends."""
        body = request.body
        framing = ""
        chunked = not isinstance(body, bytes) and "Content-Length" not in request.headers
        if chunked:
            framing = "Transfer-Encoding: chunked\r\n"
        elif isinstance(body, bytes) and (body or "Content-Length" in request.headers):
            request.headers["Content-Length"] = str(len(body))
        elif request.method in ("POST", "PUT", "PATCH"):
            request.headers.setdefault("Content-Length", "0")
        if request.upgrade:
            framing += f"Connection: Upgrade\r\nUpgrade: {request.upgrade}\r\n"
        head = encode_head(f"{request.method} {request.target} HTTP/1.1", request.headers, framing)
        if isinstance(body, bytes):
            stream.write(head, body)
        else:
            self._upload = asyncio.create_task(self._send_body(stream, head, body, chunked))

    async def _send_body(self, stream: Stream, head: bytes, body: Body, chunked: bool) -> None:
        try:
            await write_message(stream, head, body, chunked=chunked)
        except BROKEN:
            stream.abort()  # The origin must not take a part of the body for the whole.
        else:
            self._upload = None

    async def _stream_body(self, body: AsyncIterator[bytes], head: ResponseHead) -> AsyncIterator[bytes]:
        try:
            async for chunk in body:
                self._charge(len(chunk))
                yield chunk
        except BROKEN as error:
            raise self._failure(error) from None
        self._release(head)

    def _stall(self) -> Stall | None:
        return self._stream.stall() if self._stream else None

    def _release(self, head: ResponseHead) -> None:
        """Give the connection back to the pool, if both messages ended cleanly and the origin allows it."""
        if self._stream and head.keep_alive and self._stream.is_quiet and not self._upload:
            self._keep(self._stream)
            self._stream = None


def _bytes_of(head: ResponseHead) -> int:
    return sum(map(len, chain(*head.headers.items())))
