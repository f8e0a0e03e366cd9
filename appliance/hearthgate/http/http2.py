"""The HTTP/2 front. Each stream is a task, and waits only on its own flow-control window."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from jh2 import events
from jh2.config import H2Configuration
from jh2.connection import H2Connection
from jh2.errors import ErrorCodes
from jh2.exceptions import ProtocolError
from jh2.hpack.hpack import Encoder as PythonEncoder
from jh2.settings import SettingCodes, Settings

from hearthgate.http.http1 import IDLE_SECONDS
from hearthgate.http.messages import (
    MAX_HEAD_BYTES,
    TOKEN_CHARACTER,
    Handler,
    Headers,
    Request,
    Response,
    end_to_end,
    has_no_body,
)
from hearthgate.http.stream import SILENCE_SECONDS, Stream

MAX_STREAMS = 128
DEFAULT_TABLE_BYTES = 4096
UPLOAD_WINDOW_BYTES = 2**17
# Leaving a page resets a hundred streams. Thousands in a row are a rapid-reset flood (CVE-2023-44487).
MAX_RESETS = 1000
RESET_WINDOW_SECONDS = 10.0

_TOKEN = re.compile(TOKEN_CHARACTER + "+")
_TARGET = re.compile(r"[/*][^\0- \x7f]*")
_LINE_BREAKING = re.compile(r"[\0\r\n]")

log = logging.getLogger(__name__)

Fields = list[tuple[bytes, bytes]]


async def serve_http2(stream: Stream, handle: Handler) -> None:
    await Http2Connection(stream, handle).run()


class _Session(H2Connection):  # type: ignore[misc]
    """jh2 takes any GOAWAY for the end, but the streams that are open go on (RFC 9113, 6.8)."""

    last_stream: int | None = None

    def take_no_more_streams(self) -> None:
        if self.last_stream is None:
            self.last_stream, state = self.highest_inbound_stream_id, self.state_machine.state
            self.close_connection()
            self.state_machine.state = state

    def _receive_goaway_frame(self, frame: object) -> tuple[list[object], list[events.Event]]:
        return [], []  # it only forbids pushed streams, and there are none


class Http2Connection:
    def __init__(self, stream: Stream, handle: Handler) -> None:
        self.stream, self._handle = stream, handle
        self.h2 = _Session(
            H2Configuration(
                client_side=False,
                normalize_inbound_headers=False,  # it would move the cookies to the end
                validate_inbound_headers=False,  # one bad field would end every stream; see `read_request`
                normalize_outbound_headers=False,
                validate_outbound_headers=False,
            )
        )
        self.h2.local_settings = Settings(
            client=False,
            initial_values={
                SettingCodes.MAX_CONCURRENT_STREAMS: MAX_STREAMS,
                SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD_BYTES,
                SettingCodes.INITIAL_WINDOW_SIZE: UPLOAD_WINDOW_BYTES,
            },
        )
        self.h2.decoder.max_header_list_size = MAX_HEAD_BYTES
        self._open: dict[int, tuple[Http2Downstream, asyncio.Task[None]]] = {}
        self._resets, self._resets_since = 0, 0.0
        self._table_shrunk = False

    async def run(self) -> None:
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(2**20)
        try:
            with suppress(ProtocolError):  # the library has queued its GOAWAY
                while data := await self._read():
                    for event in self.h2.receive_data(data):
                        self._dispatch(event)
                self.h2.close_connection(last_stream_id=self.h2.last_stream)
            self.flush()
        finally:
            for _, task in self._open.values():
                task.cancel()

    def flush(self) -> None:
        if data := self.h2.data_to_send():
            self.stream.write(data)

    async def _read(self) -> bytes:
        self.flush()
        await self.stream.drain()
        while True:
            try:
                return await self.stream.read(IDLE_SECONDS)
            except TimeoutError:
                if not self._open:
                    return b""

    def _dispatch(self, event: events.Event) -> None:
        downstream, task = self._open.get(getattr(event, "stream_id", 0), (None, None))
        match event:
            case events.RequestReceived() if self.h2.last_stream is not None:
                pass  # it crossed our GOAWAY, so the client will send it again elsewhere
            case events.RequestReceived():
                downstream = Http2Downstream(self, event.stream_id, has_body=event.stream_ended is None)
                task = asyncio.create_task(self._answer(downstream, event.headers))
                self._open[event.stream_id] = downstream, task
                task.add_done_callback(lambda _: self._open.pop(event.stream_id))
            case events.DataReceived() if event.flow_controlled_length:
                # Only the stream's window waits for the origin, so a stalled upload holds up no other.
                self.h2.increment_flow_control_window(event.flow_controlled_length)
                if downstream:
                    downstream.upload.put_nowait((event.data, event.flow_controlled_length))
            case events.StreamEnded() if downstream:
                downstream.upload.put_nowait(None)
            case events.StreamReset() if task:
                task.cancel()
                self._count_reset()
            case events.WindowUpdated() | events.RemoteSettingsChanged():
                if self.h2.remote_settings.header_table_size < DEFAULT_TABLE_BYTES and not self._table_shrunk:
                    self._use_python_encoder()
                for waiting in [downstream] if downstream else [each for each, _ in self._open.values()]:
                    waiting.window_opened.set()

    def _use_python_encoder(self) -> None:
        """jh2's fast one ignores a table that the client has made smaller."""
        self.h2.encoder, self._table_shrunk = PythonEncoder(), True
        self.h2.encoder.header_table_size = self.h2.remote_settings.header_table_size

    def _count_reset(self) -> None:
        if time.monotonic() - self._resets_since > RESET_WINDOW_SECONDS:
            self._resets, self._resets_since = 0, time.monotonic()
        self._resets += 1
        if self._resets > MAX_RESETS:
            self.h2.close_connection(ErrorCodes.ENHANCE_YOUR_CALM)
            raise ProtocolError("too many resets")

    async def _answer(self, downstream: "Http2Downstream", fields: Fields) -> None:
        code = ErrorCodes.INTERNAL_ERROR
        try:
            if request := downstream.read_request(fields):
                await self._handle(request, downstream)
            else:
                code = ErrorCodes.PROTOCOL_ERROR
        except (ProtocolError, OSError, asyncio.CancelledError):
            pass  # the stream or the connection has gone; an exception kept by the task would keep the body
        except Exception:
            log.exception("A request ended with an internal error")
        finally:
            # After a whole response, NO_ERROR only tells the client to stop uploading (RFC 9113, 8.1).
            if downstream.has_body or not downstream.answered:
                with suppress(ProtocolError, OSError, KeyError):
                    self.h2.reset_stream(downstream.id, ErrorCodes.NO_ERROR if downstream.answered else code)
                    self.flush()


class Http2Downstream:
    def __init__(self, connection: Http2Connection, stream_id: int, *, has_body: bool) -> None:
        self._connection, self._h2, self.id, self.has_body = connection, connection.h2, stream_id, has_body
        self._method = ""
        self.upload: asyncio.Queue[tuple[bytes, int] | None] = asyncio.Queue()
        self.window_opened = asyncio.Event()
        self.answered = False

    def read_request(self, fields: Fields) -> Request | None:
        """None if it could not be written as HTTP/1.1 without changing its meaning."""
        pairs = [
            (name.decode("latin-1"), value.strip(b" \t").decode(errors="surrogateescape"))
            for name, value in fields
        ]
        pseudo = {name: value for name, value in pairs if name.startswith(":")}
        headers = Headers([("Host", pseudo.get(":authority", ""))] if ":authority" in pseudo else [])
        for name, value in pairs[len(pseudo) :]:
            if name == "cookie" and name in headers:
                headers["Cookie"] += f"; {value}"  # RFC 9113, 8.2.3
            elif name != "host" or "Host" not in headers:
                # Browsers write these in lower case over HTTP/1.1 too, and the rest in title case.
                headers.add(name if name.startswith("sec-ch-") else name.title(), value)
        self._method, target = pseudo.get(":method", ""), pseudo.get(":path", "")
        lengths = headers.getall("Content-Length", ())
        if (
            not all(map(_TOKEN.fullmatch, (self._method, *headers)))
            or not _TARGET.fullmatch(target)
            or _LINE_BREAKING.search("".join(headers.values()))
            or len(lengths) > 1
            or not all(length.isascii() and length.isdigit() for length in lengths)
        ):
            return None
        body = self._body(int(lengths[0]) if lengths else None) if self.has_body else b""
        return Request(self._method, target, end_to_end(headers), body)

    def inform(self, response: Response) -> None:
        self._h2.send_headers(self.id, _fields(response))
        self._connection.flush()

    async def send(self, response: Response) -> None:
        body = response.body
        if has_no_body(self._method, response.status):
            body = b""
        elif isinstance(body, bytes):
            response.headers["Content-Length"] = str(len(body))
        self._h2.send_headers(self.id, _fields(response), end_stream=body == b"")
        if not isinstance(body, bytes):
            self._connection.flush()
            async for chunk in body:
                await self._send_data(chunk, last=False)
            self._h2.end_stream(self.id)
        else:
            await self._send_data(body, last=True)
        self._connection.flush()
        self.answered = True

    def finish_connection(self) -> None:
        self._h2.take_no_more_streams()
        with suppress(OSError):
            self._connection.flush()

    async def _send_data(self, data: bytes, *, last: bool) -> None:
        h2, sent = self._h2, 0
        while sent < len(data):
            # A turn is bounded, so that a large body takes turns with the other streams.
            turn = min(h2.local_flow_control_window(self.id), len(data) - sent, 2**18)
            if turn <= 0:
                self.window_opened.clear()
                self._connection.flush()
                async with asyncio.timeout(SILENCE_SECONDS):
                    await self.window_opened.wait()
                continue
            end_of_turn = sent + turn
            while sent < end_of_turn:
                frame = data[sent : min(end_of_turn, sent + h2.max_outbound_frame_size)]
                sent += len(frame)
                h2.send_data(self.id, frame, end_stream=last and sent == len(data))
            self._connection.flush()
            await self._connection.stream.drain()

    async def _body(self, promised: int | None) -> AsyncIterator[bytes]:
        received = 0
        while item := await self.upload.get():
            data, counted = item
            received += len(data)
            yield data
            with suppress(ProtocolError, KeyError):  # a stream that has closed needs no window
                self._h2.increment_flow_control_window(counted, self.id)
                self._connection.flush()
        if promised not in (None, received):
            raise EOFError


def _fields(response: Response) -> Fields:
    return [
        (b":status", b"%d" % response.status),
        *(
            (name.lower().encode(), value.strip(" \t").encode(errors="surrogateescape"))
            for name, value in response.headers.items()
        ),
    ]
