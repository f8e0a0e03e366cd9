"""Speaking HTTP/2 to an origin. One task reads the connection, and any task may open a stream on it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from jh2 import events
from jh2.errors import ErrorCodes
from jh2.exceptions import ProtocolError

from hearthgate.http.budget import Holder, Stall, StallKind
from hearthgate.http.http2_fields import bytes_held, decode_response
from hearthgate.http.http2_session import DEFAULT_WINDOW_BYTES, MAX_STREAMS
from hearthgate.http.http2_streams import STREAM_BYTES, Http2Connection, Http2Stream
from hearthgate.http.messages import Fields, InvalidMessage, Response
from hearthgate.http.stream import SILENCE_SECONDS, Stream

# A window grows to this while its reader keeps up. It carries 100 Mbit/s from an origin 160 ms away.
MAX_WINDOW_BYTES = 2**21
WINDOW_GROWTH = 4
# An origin that leaves a check unanswered for this long is taken to be gone.
CHECK_SECONDS = 5.0
# No window holds interim responses back, so they are dropped while this many wait.
MAX_INTERIM = 4


class StreamReset(EOFError):
    """The origin ended a stream early, by RST_STREAM or GOAWAY."""

    def __init__(self, code: int, *, is_unprocessed: bool = False) -> None:
        self.code = code
        self.needs_http1 = code == ErrorCodes.HTTP_1_1_REQUIRED
        self.is_unprocessed = is_unprocessed or self.needs_http1 or code == ErrorCodes.REFUSED_STREAM
        """The origin promises that it has not acted on the request (RFC 9113, 8.7)."""


class Http2Client(Http2Connection["OriginStream"]):
    """A connection to an origin. It closes itself when idle for `idle_seconds`, and then calls `on_close`.

    A *retired* connection takes no more streams, and closes after its last.
    """

    def __init__(
        self, stream: Stream, idle_seconds: float, on_close: Callable[["Http2Client"], None]
    ) -> None:
        super().__init__(stream, client_side=True)
        self.has_settings = False
        """The origin has answered, so its limit on streams is known."""
        self._is_retired = False
        self._last_heard = time.monotonic()
        self._check_timer: asyncio.TimerHandle | None = None
        self._checked = asyncio.Event()
        self._start_check(spared_stream=1)
        self._reading = asyncio.create_task(self._run(idle_seconds))
        self._reading.add_done_callback(lambda _: on_close(self))

    @property
    def has_room(self) -> bool:
        if self._is_retired or self.stream.is_closing:
            return False
        return len(self.streams) < min(MAX_STREAMS, self.session.remote_settings.max_concurrent_streams)

    def is_in_doubt(self, quiet_seconds: float) -> bool:
        """Tell whether the origin may be gone. If it has been quiet for this long, start to find out."""
        if not self._check_timer and time.monotonic() - self._last_heard > quiet_seconds:
            # Empty settings must be acknowledged as a PING must, and gRPC servers hang up on frequent PINGs.
            self.session.update_settings({})
            self.flush()
            self._start_check(spared_stream=self.session.highest_outbound_stream_id)
        return self._check_timer is not None

    async def wait_for_check(self) -> None:
        """Wait until the origin has been heard from, or the connection is retired."""
        await self._checked.wait()

    def open_stream(self, fields: Fields, holder: Holder, *, has_body: bool) -> "OriginStream":
        """Send a request's head. The stream must be closed."""
        stream = OriginStream(self, self.session.open_stream(), holder)
        self.add(stream)
        self.session.send_fields(stream.id, fields, is_last=not has_body)
        with suppress(OSError):  # The reading task tells every stream when the connection has gone.
            self.flush_soon()
        return stream

    def remove(self, stream_id: int) -> None:
        super().remove(stream_id)
        if self._is_retired and not self.streams:
            self.close()

    def retire(self) -> None:
        self._is_retired = True
        self._end_check()
        if not self.streams:
            self.close()

    def close(self) -> None:
        if not self.stream.is_closing:
            self.session.close_connection()
            self.flush()
        self.stream.close()
        self._reading.cancel()

    async def _run(self, idle_seconds: float) -> None:
        cause: Exception = EOFError()
        try:
            await self._read_frames(idle_seconds)
        except ProtocolError:
            cause = InvalidMessage("it breaks the rules of HTTP/2")
        except OSError as error:
            cause = error.with_traceback(None)
        finally:
            self._fail_streams(cause, after=0)
            self.retire()
            self.close()
            self.session.drop_buffers()

    def _receive(self, data: bytes) -> bool:
        self._last_heard = time.monotonic()
        had_bytes = super()._receive(data)
        if self._check_timer and had_bytes:
            self.has_settings = True
            self._end_check()
        return had_bytes

    def _dispatch(self, event: events.Event, stream: "OriginStream | None") -> None:
        match event:
            case events.ResponseReceived() | events.InformationalResponseReceived() if stream:
                stream.receive_head(event.headers, is_final=isinstance(event, events.ResponseReceived))
            case events.StreamReset() if stream:
                if event.error_code == ErrorCodes.REFUSED_STREAM:
                    self.retire()
                stream.fail(StreamReset(event.error_code))
            case events.ConnectionTerminated():
                self._fail_streams(StreamReset(event.error_code, is_unprocessed=True), event.last_stream_id)
                if event.error_code == ErrorCodes.HTTP_1_1_REQUIRED:
                    self._fail_streams(StreamReset(event.error_code), after=0)
                self.retire()
            case events.RequestReceived():
                self.session.fail(ErrorCodes.PROTOCOL_ERROR, "an origin cannot open a stream")

    def _fail_streams(self, cause: Exception, after: int) -> None:
        for stream in self.streams.values():
            if stream.id > after:
                stream.fail(cause)

    def _start_check(self, spared_stream: int) -> None:
        self._checked.clear()
        self._check_timer = asyncio.get_running_loop().call_later(CHECK_SECONDS, self._give_up, spared_stream)

    def _end_check(self) -> None:
        if self._check_timer:
            self._check_timer.cancel()
            self._check_timer = None
        self._checked.set()

    def _give_up(self, spared_stream: int) -> None:
        """Fail the streams that were opened in doubt. The earlier ones may yet outlast a passing outage."""
        self._fail_streams(EOFError(), after=spared_stream)
        self.retire()


class OriginStream(Http2Stream):
    """One request to an origin. Its whole window is charged, since the origin may fill it at any moment."""

    def __init__(self, client: Http2Client, stream_id: int, holder: Holder) -> None:
        super().__init__(client, stream_id, holder)
        self._heads: deque[tuple[Fields, bool]] = deque()
        self._silent_since: float | None = None
        holder.watches.add(self.stall)
        self._charge()

    def receive_head(self, fields: Fields, *, is_final: bool) -> None:
        if (is_final or len(self._heads) < MAX_INTERIM) and self._hold(fields):
            self._heads.append((fields, is_final))
            self._reader.wake()

    async def next_head(self) -> Response:
        """Return the next response, interim or final, without its body.

        This and reading the body raise `EOFError`, `OSError` or `InvalidMessage`.
        """
        while not self._heads:
            await self._wait_for_arrival()
        fields, is_final = self._heads.popleft()
        response = decode_response(fields)
        if is_final != (response.status >= 200):
            raise InvalidMessage("its status is not valid")
        if not is_final:
            self.head_bytes -= bytes_held(fields)
        return response

    def abandon(self, error: Exception) -> None:
        """Tell the origin that the request will never be whole, and fail the response with this error."""
        self._cancel()
        self.fail(error)

    def close(self) -> None:
        """Give the stream's place to another, and stop the origin if it has not finished."""
        self._cancel()
        self.holder.watches.discard(self.stall)
        self.release()
        self._connection.remove(self.id)

    def stall(self) -> Stall | None:
        if self._blocked_since is not None or self._connection.stream.is_blocked:
            return super().stall()
        if self._silent_since is None:
            return None
        return Stall(StallKind.SILENT, max(self._silent_since, self._last_sent))

    def _cancel(self) -> None:
        state = self._session.streams.get(self.id)
        if state and state.open:
            self._connection.reset(self.id, ErrorCodes.CANCEL)

    def _charge(self) -> None:
        self._lease.set(STREAM_BYTES + self.head_bytes + self._credit + self._buffered)

    def _next_window(self) -> int:
        if self.holder.account.traffic.is_tight:
            return DEFAULT_WINDOW_BYTES
        if self._buffered:  # The reader is the slower side.
            return self._window
        wanted = min(WINDOW_GROWTH * self._window, MAX_WINDOW_BYTES)
        if self._promised is not None:
            wanted = min(wanted, max(DEFAULT_WINDOW_BYTES, self._promised - self._received))
        return wanted

    async def _wait_for_arrival(self, timeout: float | None = SILENCE_SECONDS) -> None:
        """Raises `TimeoutError` once nothing has moved either way for this long."""
        is_reset_cleanly = isinstance(self._error, StreamReset) and self._error.code == ErrorCodes.NO_ERROR
        if is_reset_cleanly and self._received == self._promised:
            # Some origins end a whole response with this reset, and browsers accept it.
            self.has_ended = True
            return
        self._silent_since = time.monotonic()
        try:
            await super()._wait_for_arrival(timeout)
        except TimeoutError:
            if self._error or self._last_sent < self._silent_since:
                raise
        finally:
            self._silent_since = None
