"""One request and its response on a stream of an HTTP/2 connection."""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus

from jh2.errors import ErrorCodes
from jh2.exceptions import ProtocolError

from hearthgate.http.budget import Lease
from hearthgate.http.http2_client import Http2Client, OriginStream, StreamReset
from hearthgate.http.http2_fields import encode_request
from hearthgate.http.messages import (
    Body,
    Fields,
    InvalidMessage,
    Request,
    RequestFailure,
    Response,
    has_no_body,
)
from hearthgate.proxy.upstream.round_trip import BROKEN, Inform, RoundTrip, Unanswered

_FAULTS_OF_HTTP2 = (ErrorCodes.PROTOCOL_ERROR, ErrorCodes.COMPRESSION_ERROR, ErrorCodes.INADEQUATE_SECURITY)


class Http2RoundTrip(RoundTrip):
    """Closing resets the stream if it is unfinished. The connection is left for the others."""

    def __init__(self, host: str, lease: Lease, connection: Http2Client) -> None:
        super().__init__(host, lease)
        self._holder = lease.holder
        self._connection = connection
        self._stream: OriginStream | None = None

    def close(self) -> None:
        self._stop_upload()
        if self._stream:
            self._stream.close()
            self._stream = None

    async def run(self, request: Request, inform: Inform | None) -> Response:
        stream = self._send(request)
        try:
            response = await stream.next_head()
            while response.status < 200:
                if inform and response.status != HTTPStatus.SWITCHING_PROTOCOLS:  # RFC 9113, 8.6
                    await inform(response)
                response = await stream.next_head()
        except BROKEN as error:
            raise self._failure(error, answered=False) from None
        body: Body = b""
        if not has_no_body(request.method, response.status):
            body = stream.body(response.headers)
            response.trailers = stream.trailers
        if isinstance(body, bytes):
            response.body = body
            self._finish(stream, len(body))
        else:
            response.body = self._stream_body(stream, body)
        return response

    def _send(self, request: Request) -> OriginStream:
        has_body = request.body != b"" or bool(request.trailers)
        fields = encode_request(request, self._host)
        stream = self._connection.open_stream(fields, self._holder, has_body=has_body)
        self._stream = stream
        self._charge(0)
        if has_body:
            self._upload = asyncio.create_task(_send_body(stream, request.body, request.trailers))
        return stream

    async def _stream_body(self, stream: OriginStream, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for chunk in body:
                size = len(chunk)
                self._charge(size)
                yield chunk
        except BROKEN as error:
            raise self._failure(error) from None
        self._finish(stream, size)

    def _finish(self, stream: OriginStream, chunk_bytes: int) -> None:
        """Close the stream of a whole response, unless the origin is still taking the request."""
        if not self._upload or self._upload.done():
            self._head_bytes = stream.head_bytes
            self._charge(chunk_bytes)
            self.close()

    def _failure(self, error: Exception, *, answered: bool = True) -> RequestFailure:
        failure = super()._failure(error, answered=answered)
        if answered or isinstance(error, TimeoutError):
            return failure
        unanswered = Unanswered(failure.status, failure.title, failure.detail, failure.broke)
        if isinstance(error, StreamReset):
            unanswered.is_unprocessed = error.is_unprocessed
            unanswered.needs_http1 = error.needs_http1
            unanswered.blames_http2 = error.code in _FAULTS_OF_HTTP2
        else:
            unanswered.blames_http2 = isinstance(error, InvalidMessage)
        return unanswered


async def _send_body(stream: OriginStream, body: Body, trailers: Fields) -> None:
    try:
        await stream.send_body(body, trailers)
    except ProtocolError:
        pass  # An origin may answer and then reset the stream, and that answer stands (RFC 9113, 8.1).
    except BROKEN as error:
        # The origin must not take a part of the body for the whole.
        stream.abandon(error.with_traceback(None))
