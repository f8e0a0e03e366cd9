"""The HTTP/2 state machine of one connection, on either side: jh2, with our settings and workarounds.

jh2 is a fork of h2 with a compiled HPACK codec. With h2 in its place, a small HTTP/2 request costs the proxy
about 12% more CPU. h2 would also need most of the workarounds, so it would save little.
They reach into jh2's private methods, which is why pyproject.toml pins one release of it.
"""

import struct
from collections.abc import Iterator
from typing import NoReturn

from jh2.config import H2Configuration
from jh2.connection import AllowedStreamIDs, ConnectionInputs, H2Connection
from jh2.errors import ErrorCodes
from jh2.events import ConnectionTerminated, Event
from jh2.exceptions import ProtocolError
from jh2.frame_buffer import FrameBuffer
from jh2.hpack.hpack import Encoder as PythonEncoder
from jh2.hyperframe.frame import (
    ContinuationFrame,
    DataFrame,
    GoAwayFrame,
    HeadersFrame,
    PushPromiseFrame,
    SettingsFrame,
)
from jh2.settings import SettingCodes, Settings
from jh2.stream import H2Stream, StreamClosedBy, StreamInputs

from hearthgate.http.messages import MAX_HEAD_BYTES, Fields

MAX_STREAMS = 128
UPLOAD_WINDOW_BYTES = 2**17
DEFAULT_WINDOW_BYTES = 2**16 - 1  # RFC 9113, 6.5.2
# Only the streams' windows wait for a reader. The connection's is kept open, so that none holds up another.
CONNECTION_WINDOW_BYTES = 2**24
# The streams that have closed are dropped each time that this many more have opened.
STREAMS_PER_SWEEP = 16

_PREFACE_BYTES = 24  # RFC 9113, 3.4
_FRAME_HEADER = struct.Struct(">IBI")  # The length shares a word with the type. Flags and the stream follow.
_FRAME_HEADER_BYTES = _FRAME_HEADER.size
_SETTING = struct.Struct(">HI")
_END_STREAM = 0x1
_END_HEADERS = 0x4
_DATA_FRAME = DataFrame.type
_HEADER_FRAMES = (HeadersFrame.type, ContinuationFrame.type, PushPromiseFrame.type)


class Http2Session(H2Connection):  # type: ignore[misc]
    """An `H2Connection` that holds little, and in which a fault of one message spares the other streams.

    Every workaround for jh2 is in this class. Bytes go in through `receive`, and come out through
    `take_unsent`. `send_fields` and `send_piece` drive jh2's state machines, but write their own frames:
    jh2's objects for each frame and each field would cost more than all the rest of sending.
    """

    encoder: PythonEncoder
    MAX_CLOSED_STREAMS = 0  # jh2 would remember 65,536 of them, in 6 MB. See `_stream_closed_by`.

    def __init__(self, *, client_side: bool) -> None:
        super().__init__(
            H2Configuration(
                client_side=client_side,
                # Normalising would move the cookies to the end.
                normalize_inbound_headers=False,
                # One bad field would end every stream, so `http2_fields` validates instead.
                validate_inbound_headers=False,
                normalize_outbound_headers=False,
                validate_outbound_headers=False,
            )
        )
        ours = {SettingCodes.ENABLE_PUSH: 0, SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD_BYTES}
        if client_side:
            ours[SettingCodes.INITIAL_WINDOW_SIZE] = DEFAULT_WINDOW_BYTES
        else:
            ours[SettingCodes.INITIAL_WINDOW_SIZE] = UPLOAD_WINDOW_BYTES
            ours[SettingCodes.MAX_CONCURRENT_STREAMS] = MAX_STREAMS
        self.local_settings = Settings(client_side, ours)
        # jh2 takes a peer that names no window to have one of 6 MB, and would overrun it.
        self.remote_settings = Settings(
            not client_side, {SettingCodes.INITIAL_WINDOW_SIZE: DEFAULT_WINDOW_BYTES}
        )
        self.decoder.max_header_list_size = MAX_HEAD_BYTES
        self._preface_left = 0 if client_side else _PREFACE_BYTES
        self._partial_frame = b""
        self._header_block_bytes = 0
        # These go out before whatever jh2 has queued since.
        self._unsent: list[bytes | memoryview] = []
        self._unsent_bytes = 0
        self._next_sweep = STREAMS_PER_SWEEP

    @property
    def unparsed_bytes(self) -> int:
        """How much is held of a frame or a header block that has not all arrived."""
        return len(self._partial_frame) + self._header_block_bytes

    @property
    def unsent_bytes(self) -> int:
        return self._unsent_bytes + len(self._data_to_send)

    def start(self) -> None:
        self.initiate_connection()
        self._open_connection_window()

    def receive(self, data: bytes) -> Iterator[Event]:
        """Yield what these bytes bring about. Raises `ProtocolError`, with a GOAWAY queued.

        A frame is parsed only once the events of the one before have been taken, since HPACK can unpack one
        byte to thousands. A run of DATA frames counts as one, since jh2 costs far more by the frame than by
        the byte.
        """
        if self._preface_left:
            preface = data[: self._preface_left]
            self.receive_data(preface)
            self._preface_left -= len(preface)
            data = data[len(preface) :]
        view = memoryview(self._partial_frame + data)
        size = len(view)
        start = 0
        run: list[memoryview] = []
        run_stream = 0
        while (payload_start := start + _FRAME_HEADER_BYTES) <= size:
            word, flags, stream_id = _FRAME_HEADER.unpack_from(view, start)
            length = word >> 8
            kind = word & 0xFF
            if length > self.max_inbound_frame_size:
                self.fail(ErrorCodes.FRAME_SIZE_ERROR, "a frame is too long")
            end = payload_start + length
            if end > size:
                break
            is_plain_data = kind == _DATA_FRAME and flags <= _END_STREAM and stream_id in self.streams
            if run and not (is_plain_data and stream_id == run_stream):
                yield from self._receive_run(run_stream, run, is_last=False)
            if is_plain_data and not self._header_block_bytes:
                run.append(view[payload_start:end])
                run_stream = stream_id
                if flags:
                    yield from self._receive_run(run_stream, run, is_last=True)
            else:
                if kind in _HEADER_FRAMES:
                    self._count_header_block(flags, end - start)
                elif kind == SettingsFrame.type and length % _SETTING.size == 0:
                    self._shrink_table(view[payload_start:end])
                yield from self.receive_data(view[start:end])
            start = end
        if run:
            yield from self._receive_run(run_stream, run, is_last=False)
        self._partial_frame = bytes(view[start:])
        self._open_connection_window()

    def open_stream(self) -> int:
        """Return the id of a new stream to an origin. The caller keeps to the origin's limit on streams."""
        self._open_streams(remainder=1)
        stream_id: int = self.get_next_available_stream_id()
        self._begin_new_stream(stream_id, AllowedStreamIDs.ODD)
        return stream_id

    def send_fields(
        self, stream_id: int, fields: Fields, *, is_last: bool = False, is_interim: bool = False
    ) -> None:
        """Queue a head or trailers. Raises `ProtocolError` if the stream cannot take them."""
        step = StreamInputs.SEND_INFORMATIONAL_HEADERS if is_interim else StreamInputs.SEND_HEADERS
        self._advance(stream_id, ConnectionInputs.SEND_HEADERS, step, is_last=is_last)
        # The third item would keep a field out of HPACK's table.
        block = self.encoder.encode([(name, value, False) for name, value in fields])
        kind = HeadersFrame.type
        flags = _END_STREAM if is_last else 0
        *others, last = self._payloads(block)
        for payload in others:
            self._queue_frame(kind, flags, stream_id, payload)
            kind = ContinuationFrame.type
            flags = 0
        self._queue_frame(kind, flags | _END_HEADERS, stream_id, last)

    def send_piece(self, stream_id: int, piece: bytes | memoryview, *, is_last: bool) -> None:
        """Queue a piece of a body that fits `local_flow_control_window`. Raises `ProtocolError`."""
        stream = self._advance(stream_id, ConnectionInputs.SEND_DATA, StreamInputs.SEND_DATA, is_last=is_last)
        stream.outbound_flow_control_window -= len(piece)
        self.outbound_flow_control_window -= len(piece)
        *others, last = self._payloads(piece)
        for payload in others:
            self._queue_frame(_DATA_FRAME, 0, stream_id, payload)
        self._queue_frame(_DATA_FRAME, _END_STREAM if is_last else 0, stream_id, last)

    def take_unsent(self) -> list[bytes | memoryview]:
        """Return the parts of all that is queued, in order."""
        parts = self._unsent
        if self._data_to_send:
            parts.append(self.data_to_send())
        self._unsent = []
        self._unsent_bytes = 0
        return parts

    def fail(self, code: ErrorCodes, reason: str) -> NoReturn:
        """Queue a GOAWAY, and raise `ProtocolError`."""
        self.close_connection(code)
        raise ProtocolError(reason)

    def drop_buffers(self) -> None:
        """Free what a closed connection has buffered.

        jh2's connection refers to itself, so its buffers would otherwise wait for the garbage collector.
        """
        self.incoming_buffer = FrameBuffer()
        self._partial_frame = b""
        self.take_unsent()
        self.streams.clear()

    def _open_connection_window(self) -> None:
        used = CONNECTION_WINDOW_BYTES - self.inbound_flow_control_window
        if used > CONNECTION_WINDOW_BYTES // 4:
            self.increment_flow_control_window(used)

    def _count_header_block(self, flags: int, size: int) -> None:
        self._header_block_bytes = 0 if flags & _END_HEADERS else self._header_block_bytes + size
        if self._header_block_bytes > 2 * MAX_HEAD_BYTES:
            self.fail(ErrorCodes.ENHANCE_YOUR_CALM, "a header block has no end")

    def _shrink_table(self, settings: memoryview) -> None:
        """Keep the HPACK table to the least size that the peer has ever named (RFC 7541, 4.2).

        jh2 sees only the last size in a frame. Its compiled encoder cannot shrink, so Python's takes over.
        """
        for code, size in _SETTING.iter_unpack(settings):
            if code == SettingCodes.HEADER_TABLE_SIZE and size < self.encoder.header_table_size:
                self.encoder = PythonEncoder()
                self.encoder.header_table_size = size

    def _payloads(self, data: bytes | memoryview) -> list[bytes | memoryview]:
        """Divide data between as few frames as the peer allows, which is at least one."""
        size = self.max_outbound_frame_size
        if len(data) <= size:
            return [data]
        return [data[start : start + size] for start in range(0, len(data), size)]

    def _queue_frame(self, kind: int, flags: int, stream_id: int, payload: bytes | memoryview) -> None:
        head = _FRAME_HEADER.pack(len(payload) << 8 | kind, flags, stream_id)
        if self._data_to_send:
            head = self.data_to_send() + head
        self._unsent += head, payload
        self._unsent_bytes += len(head) + len(payload)

    # The methods that follow call or override private ones of jh2's.

    def _advance(
        self, stream_id: int, connection_step: ConnectionInputs, step: StreamInputs, *, is_last: bool
    ) -> H2Stream:
        """Tell the state machines what is about to be sent. They raise `ProtocolError` if it may not be."""
        stream = self._get_stream_by_id(stream_id)
        self.state_machine.process_input(connection_step)
        stream.state_machine.process_input(step)
        if is_last:
            stream.state_machine.process_input(StreamInputs.SEND_END_STREAM)
        return stream

    def _open_streams(self, remainder: int) -> int:
        """Return at least the number of open streams, and that very number when it is near the limit.

        For each new stream, jh2 would go through all the others, to count the open and drop the closed.
        """
        if len(self.streams) < min(self._next_sweep, MAX_STREAMS):
            return len(self.streams)
        count: int = super()._open_streams(remainder)
        self._next_sweep = count + STREAMS_PER_SWEEP
        return count

    def _receive_run(self, stream_id: int, run: list[memoryview], *, is_last: bool) -> list[Event]:
        """Empty a run of payloads into jh2, as one DATA frame."""
        frame = DataFrame(stream_id, b"".join(run))
        run.clear()
        if is_last:
            frame.flags.add("END_STREAM")
        try:
            happened: list[Event] = self._receive_frame(frame)
        except ProtocolError as error:
            self.close_connection(error.error_code)
            raise
        return happened

    def _begin_new_stream(self, stream_id: int, allowed_ids: int) -> H2Stream:
        """Leave Content-Length to `Http2Stream`. jh2 would end every stream for one wrong length."""
        stream = super()._begin_new_stream(stream_id, allowed_ids)
        stream._initialize_content_length = _ignore
        return stream

    def _stream_closed_by(self, stream_id: int) -> StreamClosedBy:
        """Take every closed stream for one that was reset, whose late frames do no harm (RFC 9113, 5.1)."""
        return StreamClosedBy.SEND_RST_STREAM

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[object], list[Event]]:
        """Only report a GOAWAY. jh2 would close the connection under the open streams (RFC 9113, 6.8)."""
        event = ConnectionTerminated()
        event.error_code = frame.error_code
        event.last_stream_id = frame.last_stream_id
        return [], [event]

    def _receive_settings_frame(self, frame: SettingsFrame) -> object:
        """Leave the HPACK table to `_shrink_table`. jh2 would let it grow to whatever the peer allows."""
        frame.settings.pop(SettingCodes.HEADER_TABLE_SIZE, None)
        return super()._receive_settings_frame(frame)


def _ignore(_: object) -> None:
    pass
