"""Serving HTTP/2 to a device. Each stream is a task."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from jh2 import events
from jh2.errors import ErrorCodes
from jh2.exceptions import ProtocolError

from hearthgate.http.budget import Holder
from hearthgate.http.http1 import IDLE_SECONDS
from hearthgate.http.http2_fields import bytes_held, decode_request, encode_response
from hearthgate.http.http2_streams import Http2Connection, Http2Stream
from hearthgate.http.messages import Fields, Handler, InvalidMessage, RequestFailure, Response, has_no_body
from hearthgate.http.stream import Stream

# Leaving a page resets a hundred streams. Thousands in a row are a rapid-reset flood (CVE-2023-44487).
MAX_RESETS = 1000
RESET_WINDOW_SECONDS = 10.0
# A reset makes Chromium drop what it has not yet read, so it first gets this long to draw what came.
DRAWING_SECONDS = 1.0

log = logging.getLogger(__name__)


async def serve_http2(stream: Stream, handle: Handler) -> None:
    """Pass each request to `handle` in a task of its own, and return when the connection should be closed."""
    await Http2Server(stream, handle).run()


class Http2Server(Http2Connection["Http2Downstream"]):
    """A device's connection. When `run` ends, it cancels every stream's task."""

    def __init__(self, stream: Stream, handle: Handler) -> None:
        super().__init__(stream, client_side=False)
        self._handle = handle
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._resets = 0
        self._resets_since = 0.0

    async def run(self) -> None:
        try:
            with suppress(ProtocolError):  # A GOAWAY is queued before this is raised.
                await self._read_frames(IDLE_SECONDS)
                self.session.close_connection()
            self.flush()
        finally:
            for task in self._tasks.values():
                task.cancel()
            self.session.drop_buffers()

    def cancel(self, stream_id: int) -> None:
        self._tasks[stream_id].cancel()

    def _dispatch(self, event: events.Event, stream: "Http2Downstream | None") -> None:
        # A client's GOAWAY is ignored. It only forbids pushed streams, and the proxy pushes none.
        match event:
            case events.RequestReceived() if self.stream.holder.account.traffic.is_overdrawn:
                self.reset(event.stream_id, ErrorCodes.REFUSED_STREAM)  # The client may repeat it.
            case events.RequestReceived():
                self._start(event.stream_id, event.headers)
            case events.StreamReset() if stream:
                self.cancel(stream.id)
                self._count_reset()

    def _start(self, stream_id: int, fields: Fields) -> None:
        downstream = Http2Downstream(self, stream_id, fields)
        self.add(downstream)
        task = asyncio.create_task(self._answer(downstream, fields))
        self._tasks[stream_id] = task
        task.add_done_callback(partial(self._finish, downstream))

    def _finish(self, downstream: "Http2Downstream", task: asyncio.Task[None]) -> None:
        del self._tasks[downstream.id]
        self.remove(downstream.id)
        downstream.release()
        downstream.holder.forget()
        if task.cancelled():  # It never began, so it has not reset its stream.
            self.reset(downstream.id, ErrorCodes.REFUSED_STREAM)

    def _count_reset(self) -> None:
        now = time.monotonic()
        if now - self._resets_since > RESET_WINDOW_SECONDS:
            self._resets = 0
            self._resets_since = now
        self._resets += 1
        if self._resets > MAX_RESETS:
            self.session.fail(ErrorCodes.ENHANCE_YOUR_CALM, "too many resets")

    async def _answer(self, downstream: "Http2Downstream", fields: Fields) -> None:
        """Handle one request, and reset its stream unless both directions are known to have ended."""
        code = ErrorCodes.INTERNAL_ERROR
        try:
            request = decode_request(fields)
            request.body = downstream.body(request.headers)
            request.trailers = downstream.trailers
            downstream.method = request.method
            await self._handle(request, downstream)
        except InvalidMessage:
            code = ErrorCodes.PROTOCOL_ERROR
        except (ProtocolError, OSError, asyncio.CancelledError):
            # The stream or the connection has gone. A task that ended with the exception would keep its
            # traceback, and so the body, in memory.
            pass
        except Exception:
            log.exception("A request ended with an internal error")
        finally:
            if downstream.answered:
                # After a whole response, NO_ERROR only tells the client to stop uploading (RFC 9113, 8.1).
                code = ErrorCodes.NO_ERROR
            if not (downstream.has_ended and downstream.answered):
                self.reset(downstream.id, code)


class Http2Downstream(Http2Stream):
    """The `Downstream` of one HTTP/2 stream."""

    def __init__(self, server: Http2Server, stream_id: int, fields: Fields) -> None:
        holder = Holder(server.stream.holder.account, partial(server.cancel, stream_id), self.stall)
        super().__init__(server, stream_id, holder)
        self.method = ""
        self.answered = False
        self.head_bytes = bytes_held(fields)
        self._charge()

    async def inform(self, response: Response) -> None:
        await self._connection.wait_for_turn()
        self._session.send_fields(self.id, encode_response(response), is_interim=True)
        self._connection.flush()

    async def send(self, response: Response) -> None:
        body = response.body
        if has_no_body(self.method, response.status):
            body = b""
        elif isinstance(body, bytes) and not response.trailers:
            response.headers["Content-Length"] = str(len(body))
        await self._connection.wait_for_turn()
        is_all = body == b"" and not response.trailers
        self._session.send_fields(self.id, encode_response(response), is_last=is_all)
        try:
            await self.send_body(body, response.trailers)
        except RequestFailure:
            await asyncio.sleep(DRAWING_SECONDS)
            raise
        self.answered = True
