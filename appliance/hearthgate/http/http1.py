"""Serving HTTP/1.0 and HTTP/1.1 to a device."""

import asyncio
from contextlib import suppress
from http.client import responses

from hearthgate.http.budget import StallKind
from hearthgate.http.error_pages import failure_page
from hearthgate.http.http1_codec import RequestReader, encode_head, write_message
from hearthgate.http.messages import (
    Handler,
    InvalidMessage,
    Request,
    RequestFailure,
    Response,
    end_to_end,
    has_no_body,
)
from hearthgate.http.request_head import RequestHead
from hearthgate.http.stream import Stream
from hearthgate.policy.words import sentence

IDLE_SECONDS = 120.0
LINGER_SECONDS = 2.0


async def serve_http1(stream: Stream, handle: Handler) -> None:
    """Pass each request to `handle` in turn, and return when the connection should be closed."""
    reader = RequestReader(stream)
    while True:
        stream.when_quiet = StallKind.IDLE
        try:
            head, body = await reader.next_message(IDLE_SECONDS)
        except (EOFError, TimeoutError):
            return
        except InvalidMessage as error:
            failure = RequestFailure(400, "The request is not valid HTTP", f"{sentence(str(error))}.")
            await Http1Downstream(stream, reader, None).send(failure_page(failure))
            break
        stream.when_quiet = StallKind.SILENT
        downstream = Http1Downstream(stream, reader, head)
        await handle(
            Request(head.method, head.target, end_to_end(head.headers), body, head.upgrade), downstream
        )
        if not downstream.keep_alive:
            if reader.finished:
                return
            break
        del head, body  # An idle connection is not charged for its last request.
    await _linger(stream)


async def _linger(stream: Stream) -> None:
    """Read for a while before closing, since unread bytes cause a reset that can destroy the response.

    RFC 9112, 9.6 describes the problem.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while await stream.read():
                pass


class Http1Downstream:
    """The `Downstream` of one HTTP/1 request. `head` is None if the request could not be parsed.

    After `send`, `keep_alive` tells whether the connection can carry another request.
    """

    def __init__(self, stream: Stream, reader: RequestReader, head: RequestHead | None) -> None:
        self._stream = stream
        self._reader = reader
        self.holder = stream.holder
        self._method = head.method if head else "GET"
        self._is_http11 = head is None or head.is_http11
        self.keep_alive = head is not None and head.keep_alive

    async def inform(self, response: Response) -> None:
        if self._is_http11:
            self._stream.write(_encode_response_head(response))
            await self._stream.drain()

    async def send(self, response: Response) -> None:
        if response.switched:
            self.keep_alive = False
            self._stream.write(_encode_response_head(response, "Connection: Upgrade\r\n"))
            await response.relay(self._stream, response.switched)
            return
        body = response.body
        chunked = False
        if has_no_body(self._method, response.status):
            body = b""
        elif isinstance(body, bytes):
            response.headers["Content-Length"] = str(len(body))
        elif "Content-Length" not in response.headers:
            chunked = self._is_http11  # For HTTP/1.0, closing the connection ends the body.
        framing = "Transfer-Encoding: chunked\r\n" if chunked else ""
        # The rest of an unfinished upload would have to be read before the next request.
        self.keep_alive = self.keep_alive and self._reader.finished
        if not self.keep_alive:
            framing += "Connection: close\r\n"
        head = _encode_response_head(response, framing)
        try:
            sent = await write_message(self._stream, head, body, chunked=chunked)
        except BaseException:
            self.keep_alive = False
            self._stream.close()
            raise
        # A gzipped body may be shorter than its origin said. Only a close tells the client that it has ended.
        if not isinstance(body, bytes) and sent < int(response.headers.get("Content-Length", 0)):
            self.keep_alive = False


def _encode_response_head(response: Response, framing: str = "") -> bytes:
    reason = response.reason or responses.get(response.status, "")
    return encode_head(f"HTTP/1.1 {response.status} {reason}", response.headers, framing)
