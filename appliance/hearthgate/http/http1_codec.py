"""Reading and writing HTTP/1.1 messages on a `Stream`, for both sides of the proxy."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator
from itertools import chain
from typing import Any, Generic, TypeVar

from aiohttp import StreamReader
from aiohttp.base_protocol import BaseProtocol
from aiohttp.http_exceptions import BadHttpMessage
from aiohttp.http_parser import HttpParser, HttpResponseParser, RawRequestMessage, RawResponseMessage

from hearthgate.http.messages import (
    MAX_HEAD_BYTES,
    MAX_HEADER_BYTES,
    MAX_HEADERS,
    TOKEN_CHARACTER,
    Body,
    Headers,
)
from hearthgate.http.stream import BUFFER_BYTES, Stream

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_SLOPPY_LINE = re.compile(rf"\n(?!{TOKEN_CHARACTER}+:|[ \t]).*".encode())
_FRAMING_LINE = re.compile(rb"\n(?:content-length|transfer-encoding):.*", re.IGNORECASE)
_TOO_LARGE = f"the headers are over {MAX_HEAD_BYTES >> 10} KB or {MAX_HEADERS} fields"

Head = TypeVar("Head", RawRequestMessage, RawResponseMessage)


class _NoFlowControl(BaseProtocol):
    """The parser is fed only on demand, so it has nothing to pause."""

    def __init__(self) -> None:
        pass

    def pause_reading(self) -> None:
        pass

    def resume_reading(self, resume_parser: bool = True) -> None:
        pass


_NO_FLOW_CONTROL = _NoFlowControl()


class MessageReader(Generic[Head]):
    def __init__(self, stream: Stream, parser: type[HttpParser[Head]], **options: Any) -> None:
        self._stream = stream
        self._parser: HttpParser[Head] = parser(
            _NO_FLOW_CONTROL,
            asyncio.get_running_loop(),
            BUFFER_BYTES,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS + 2,  # the Python parser counts the first line and the blank one
            auto_decompress=False,
            **options,
        )
        self._parsed: deque[tuple[Head, StreamReader]] = deque()
        self._payload: StreamReader | None = None
        self.received_bytes = 0

    @property
    def finished(self) -> bool:
        """The latest message has arrived whole."""
        return self._payload is not None and self._payload.is_eof()

    @property
    def has_more(self) -> bool:
        return bool(self._parsed)

    async def next_message(self, timeout: float | None) -> tuple[Head, Body]:
        limit = self.received_bytes + MAX_HEAD_BYTES
        while not self._parsed:
            if self.received_bytes > limit:
                raise BadHttpMessage(_TOO_LARGE)
            if not (data := await self._stream.read(timeout)):
                raise EOFError
            self._feed(data)
        head, payload = self._parsed.popleft()
        if len(head.headers) > MAX_HEADERS or (
            self.received_bytes > limit and sum(map(len, chain(*head.raw_headers))) > MAX_HEAD_BYTES
        ):
            raise BadHttpMessage(_TOO_LARGE)
        self._payload = payload
        # Only "chunked" is ever undone, so any other coding would pass for the body itself.
        if ",".join(head.headers.getall("Transfer-Encoding", ("chunked",))).lower() != "chunked":
            raise BadHttpMessage("the transfer coding is not supported")
        return head, payload.read_nowait() if payload.is_eof() else self._rest(payload)

    async def _rest(self, payload: StreamReader) -> AsyncIterator[bytes]:
        while True:
            if chunk := payload.read_nowait():
                yield chunk
            elif payload.is_eof():
                return
            elif data := await self._stream.read():
                self._feed(data)
            else:
                self._parser.feed_eof()
                if not payload.is_eof():
                    raise BadHttpMessage("the body was cut short")

    def _feed(self, data: bytes) -> None:
        self.received_bytes += len(data)
        messages, upgraded, rest = self._parser.feed_data(data)
        self._parsed.extend(messages)
        if upgraded:
            self._stream.unread(rest)


class ResponseReader(MessageReader[RawResponseMessage]):
    """Reads one response. Like a browser, and unlike the parser, it puts up with sloppy header lines."""

    def __init__(self, stream: Stream, method: str) -> None:
        super().__init__(stream, HttpResponseParser, response_with_body=method != "HEAD", read_until_eof=True)
        self._head: bytes | None = b""
        self._overrun = False

    @property
    def has_more(self) -> bool:
        return self._overrun or super().has_more

    def _feed(self, data: bytes) -> None:
        if self._head is not None:
            self._head += data
            end = _END_OF_HEAD.search(self._head, max(0, len(self._head) - len(data) - 3))
            if not end and b"HTTP/".startswith(self._head[:5]):
                self.received_bytes += len(data)
                return
            data, self._head = self._head, None
            if end:
                super()._feed(_mended(data[: end.start()]) + end[0])
                if data.startswith(b"1", len(b"HTTP/1.1 ")):  # another head follows, or another protocol
                    self._head = b""
                    self._stream.unread(data[end.end() :])
                    return
                self._payload, data = self._parsed[0][1] if self._parsed else None, data[end.end() :]
        try:
            super()._feed(data)
        except BadHttpMessage:
            if not self.finished:
                raise
            self._overrun = True  # bytes after the end spoil the connection, but not the response


def _mended(head: bytes) -> bytes:
    head = _SLOPPY_LINE.sub(_mend_line, head)
    if (
        len(framing := _FRAMING_LINE.findall(head)) > 1
        and len({line.lower().strip() for line in framing}) == 1
    ):
        return _FRAMING_LINE.sub(b"", head, len(framing) - 1)  # RFC 9110, 8.6
    return head


def _mend_line(line: re.Match[bytes]) -> bytes:
    name, colon, value = line[0].partition(b":")
    mended = name.rstrip() + colon + value
    if _FRAMING_LINE.match(mended):
        raise BadHttpMessage("its length is ambiguous")
    return b"" if _SLOPPY_LINE.match(mended) else mended


def encode_head(first_line: str, headers: Headers, extra: str = "") -> bytes:
    fields = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    # The parsers keep bytes that are not UTF-8 as surrogates.
    return f"{first_line}\r\n{fields}{extra}\r\n".encode(errors="surrogateescape")


async def write_message(stream: Stream, head: bytes, body: Body, *, chunked: bool) -> None:
    if isinstance(body, bytes):
        stream.write(head, body[:BUFFER_BYTES])
        for start in range(BUFFER_BYTES, len(body), BUFFER_BYTES):
            await stream.drain()
            stream.write(body[start : start + BUFFER_BYTES])
    else:
        stream.write(head)
        async for chunk in body:
            if not chunked:
                stream.write(chunk)
            elif chunk:
                stream.write(b"%x\r\n" % len(chunk), chunk, b"\r\n")
            await stream.drain()
        if chunked:
            stream.write(b"0\r\n\r\n")
    await stream.drain()
