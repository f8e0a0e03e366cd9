"""The HTTP/1.1 front."""

import asyncio
from contextlib import suppress
from http.client import responses

from aiohttp.http import HttpProcessingError, HttpVersion11
from aiohttp.http_parser import HttpRequestParserPy, RawRequestMessage

from hearthgate.http.error_pages import failure_page
from hearthgate.http.http1_codec import MessageReader, encode_head, write_message
from hearthgate.http.messages import Handler, Request, RequestFailure, Response, end_to_end, has_no_body
from hearthgate.http.stream import Stream, relay

IDLE_SECONDS = 120.0
LINGER_SECONDS = 2.0


async def serve_http1(stream: Stream, handle: Handler) -> None:
    # The C parser knows only a fixed list of methods.
    reader = MessageReader(stream, HttpRequestParserPy)
    while True:
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                head, body = await reader.next_message(None)
        except (EOFError, TimeoutError):
            return
        except HttpProcessingError as error:
            page = failure_page(RequestFailure(400, "The request is not valid HTTP", error.message[:200]))
            await Http1Downstream(stream, reader, None).send(page)
            break
        upgrade = head.headers["Upgrade"] if head.upgrade else None
        downstream = Http1Downstream(stream, reader, head)
        await handle(Request(head.method, head.path, end_to_end(head.headers), body, upgrade), downstream)
        if not downstream.keep_alive:
            if reader.finished:
                return
            break
    # Closing on unread bytes sends a reset, which can destroy the reply on its way (RFC 9112, 9.6).
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while await stream.read():
                pass


class Http1Downstream:
    def __init__(
        self, stream: Stream, reader: MessageReader[RawRequestMessage], head: RawRequestMessage | None
    ) -> None:
        self._stream, self._reader = stream, reader
        self._method = head.method if head else "GET"
        self._modern = head is None or head.version >= HttpVersion11
        # After a request for these upgrades the parser has stopped, even if the origin declines.
        switching = head is not None and head.headers.get("Upgrade", "").lower() in ("websocket", "tcp")
        self.keep_alive = head is not None and not (
            head.should_close or switching or self._method == "CONNECT"
        )

    def inform(self, response: Response) -> None:
        if self._modern:
            self._stream.write(self._head(response))

    async def send(self, response: Response) -> None:
        if response.switched:
            self.keep_alive = False
            self._stream.write(self._head(response, "Connection: Upgrade\r\n"))
            await relay(self._stream, response.switched)
            return
        body, chunked = response.body, False
        if has_no_body(self._method, response.status):
            body = b""
        elif isinstance(body, bytes):
            response.headers["Content-Length"] = str(len(body))
        elif "Content-Length" not in response.headers:
            chunked = self._modern
            self.keep_alive &= chunked
        self.keep_alive &= self._reader.finished and self._modern
        framing = "Transfer-Encoding: chunked\r\n" * chunked + "Connection: close\r\n" * (not self.keep_alive)
        try:
            await write_message(self._stream, self._head(response, framing), body, chunked=chunked)
        except BaseException:
            self.keep_alive = False
            self._stream.close()
            raise

    def finish_connection(self) -> None:
        self.keep_alive = False

    @staticmethod
    def _head(response: Response, framing: str = "") -> bytes:
        reason = response.reason or responses.get(response.status, "")
        return encode_head(f"HTTP/1.1 {response.status} {reason}", response.headers, framing)
