"""Reading and writing HTTP/1.1 messages on a `Stream`, for both sides of the proxy.

`request_head` and `response_head` parse the heads, and `framing` finds where a body ends. Each message is
written afresh with one framing, and keeps its fields' order, case and bytes, even those that are not UTF-8.
"""

import re
import time
from collections.abc import AsyncIterator
from http.client import HTTP_PORT, HTTPS_PORT
from math import inf

from hearthgate.http.framing import BodyUntilClose, request_body, response_body
from hearthgate.http.messages import (
    HEAD_COPIES,
    MAX_HEAD_BYTES,
    MAX_HEADERS,
    Body,
    Headers,
    InvalidMessage,
    RequestFailure,
)
from hearthgate.http.request_head import TOO_LARGE, RequestHead, parse_request_head
from hearthgate.http.response_head import (
    MAX_JUNK_BYTES,
    ResponseHead,
    find_status_line,
    headless,
    parse_response_head,
)
from hearthgate.http.stream import Stream
from hearthgate.policy.interception_failures import InterceptionFailure

# This much of a head is in a connection's own charge.
FREE_HEAD_BYTES = 2**11

# Chromium takes as many lines as fit in a head, but each field costs far more here than its length.
MAX_RESPONSE_LINES = 4096
RESPONSE_FIELD_BYTES = 256

_END_OF_REQUEST_HEAD = b"\r\n\r\n"
_END_OF_RESPONSE_HEAD = re.compile(rb"\n\r?\n")
_BARE_LF = re.compile(rb"\n(?<!\r\n)")


class _Reader:
    """Reads from a stream only when its caller wants more, and leaves there whatever follows a message."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._body: BodyUntilClose | None = None

    @property
    def finished(self) -> bool:
        """Whether the latest message has arrived whole."""
        return self._body is not None and self._body.is_whole

    def _start_body(self, body: BodyUntilClose, after_head: bytes) -> Body:
        self._body = body
        arrived = self._feed(body, after_head)
        return arrived if body.is_whole else self._stream_body(body, arrived)

    def _feed(self, body: BodyUntilClose, data: bytes) -> bytes:
        content = body.feed(data)
        if body.surplus:
            self._stream.unread(body.surplus)
        return content

    async def _stream_body(self, body: BodyUntilClose, chunk: bytes) -> AsyncIterator[bytes]:
        while True:
            if chunk:
                yield chunk
                chunk = b""
            if body.is_whole:
                return
            if body.error:
                raise InvalidMessage(body.error)
            chunk = await self._stream.read()
            chunk = self._feed(body, chunk) if chunk else body.end()


class RequestReader(_Reader):
    """Reads the requests on a device's connection."""

    async def next_message(self, timeout: float | None) -> tuple[RequestHead, Body]:
        """Return the next head and its body. The body must be read to its end before the next call.

        Raises `EOFError` if the stream ends before the head does, and `TimeoutError` if the whole head
        takes over `timeout` seconds. Both this call and the body can raise `InvalidMessage` and `OSError`.
        """
        stream = self._stream
        stream.charge_parser(0)
        self._body = None
        deadline = time.monotonic() + timeout if timeout else inf
        data = bytearray()
        while True:
            more = await stream.read(deadline - time.monotonic())
            if not more:
                raise EOFError
            searched = len(data)
            data += more if data else more.lstrip(b"\r\n")  # Blank lines may come first (RFC 9112, 2.2).
            if len(data) > FREE_HEAD_BYTES:
                stream.charge_parser(HEAD_COPIES * len(data))
            start = max(0, searched - len(_END_OF_REQUEST_HEAD))
            end = data.find(_END_OF_REQUEST_HEAD, start, MAX_HEAD_BYTES)
            if end >= 0:
                break
            if len(data) >= MAX_HEAD_BYTES:
                raise InvalidMessage(TOO_LARGE)
            if _BARE_LF.search(data, searched):  # Its client would wait for an answer to a head with no end.
                raise InvalidMessage("a line ends without a CR")
        head = parse_request_head(data[:end])
        framing = request_body(head.framing)
        body = self._start_body(framing, bytes(data[end + len(_END_OF_REQUEST_HEAD) :]))
        if framing.error:
            raise InvalidMessage(framing.error)
        return head, body


class ResponseReader(_Reader):
    """Reads the response to one request, and any interim responses before it."""

    def __init__(self, stream: Stream, method: str) -> None:
        super().__init__(stream)
        self._method = method
        self.received_bytes = 0
        """How much has been read while waiting for heads."""

    async def next_message(self, timeout: float | None) -> tuple[ResponseHead, Body]:
        """Return the next head and its body. Raises as `RequestReader` does, or `RequestFailure`."""
        deadline = time.monotonic() + timeout if timeout else inf
        head, rest = await self._read_head(deadline)
        while head.status == 101 and not head.upgrade:  # It switches to nothing, so browsers read on.
            self._stream.unread(rest)
            head, rest = await self._read_head(deadline)
        # From here on the head's bytes are charged to the request that it answers.
        self._stream.charge_parser(RESPONSE_FIELD_BYTES * max(0, len(head.headers) - MAX_HEADERS))
        if head.status < 200:  # Another head follows, or another protocol.
            self._stream.unread(rest)
            return head, b""
        body = response_body(head.framing, head.headers.get("Content-Encoding", ""))
        return head, self._start_body(body, rest)

    async def _read_head(self, deadline: float) -> tuple[ResponseHead, bytes]:
        """Return a head, and the bytes that came after it."""
        is_first = not self.received_bytes
        data = bytearray()
        text_start = 0
        start = None
        while more := await self._stream.read(deadline - time.monotonic()):
            self.received_bytes += len(more)
            searched = len(data) - len(b"\n\r")
            data += more
            if text_start + len(more) == len(data):  # Only blank lines have come before.
                text_start += len(more) - len(more.lstrip(b"\r\n"))
            if start is None:
                start = find_status_line(data, text_start)
            if start is None:
                if len(data) - text_start >= MAX_JUNK_BYTES + len(b"HTTP"):
                    break
            elif end := _END_OF_RESPONSE_HEAD.search(data, max(start, searched), MAX_HEAD_BYTES):
                return self._parse(data[start : end.start()]), bytes(memoryview(data)[end.end() :])
            if len(data) >= MAX_HEAD_BYTES:
                raise InvalidMessage(f"the headers are over {MAX_HEAD_BYTES >> 10} KB")
            if len(data) > FREE_HEAD_BYTES:
                self._stream.charge_parser(HEAD_COPIES * len(data))
        # The end of a head may be left out, but not under TLS, where an attacker could have cut it off.
        if not more and (self._stream.tls or not data):
            raise EOFError
        if start is not None:
            return self._parse(data[start:]), b""
        if is_first and self._may_be_headless(data):
            return headless(), bytes(data)
        raise InvalidMessage("Bad status line")

    def _parse(self, head: bytearray) -> ResponseHead:
        if len(head) > MAX_RESPONSE_LINES and max(head.count(b"\n"), head.count(b"\r")) > MAX_RESPONSE_LINES:
            detail = f"It has over {MAX_RESPONSE_LINES:,} headers, which is more than Hearthgate can take."
            raise RequestFailure(
                502, "The site's reply cannot be checked", detail, InterceptionFailure.UNREADABLE_REPLY
            )
        return parse_response_head(head, self._method)

    def _may_be_headless(self, start: bytearray) -> bool:
        """HTTP/0.9 is believed only on the web's own ports, or from a Shoutcast radio station.

        Elsewhere, a page could use it to read the greetings of the home's other services.
        """
        _, port, *_ = self._stream.transport.get_extra_info("peername")
        if self._stream.tls:
            return bool(port == HTTPS_PORT)
        return port == HTTP_PORT or start[:3].lower() == b"icy"


def encode_head(first_line: str, headers: Headers, extra: str = "") -> bytes:
    """Serialise a head. `extra` holds further header lines, each with its CRLF."""
    lines = (first_line, *map(": ".join, headers.items()), extra)
    # The parsers keep bytes that are not UTF-8 as surrogates.
    return "\r\n".join(lines).encode(errors="surrogateescape") + b"\r\n"


async def write_message(stream: Stream, head: bytes, body: Body, *, chunked: bool) -> int:
    """Write a message no faster than the peer reads it, and return its body's length.

    `chunked` applies only to a streamed body.
    """
    if isinstance(body, bytes):
        sent = min(len(body), stream.piece_bytes)
        stream.write(head, body[:sent])
        while sent < len(body):
            await stream.drain()
            piece = body[sent : sent + stream.piece_bytes]
            stream.write(piece)
            sent += len(piece)
    else:
        stream.write(head)
        sent = 0
        async for chunk in body:
            sent += len(chunk)
            size = stream.piece_bytes
            for start in range(0, len(chunk), size):  # An empty chunk is skipped, as it would end the body.
                piece = chunk[start : start + size]
                if chunked:
                    stream.write(b"%x\r\n" % len(piece), piece, b"\r\n")
                else:
                    stream.write(piece)
                await stream.drain()
        if chunked:
            stream.write(b"0\r\n\r\n")
    await stream.drain()
    return sent
