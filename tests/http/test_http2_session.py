"""The HTTP/2 code that both sides share, without a socket."""

import inspect
import itertools

import jh2.connection
import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.settings import SettingCodes
from hpack import Encoder
from hyperframe.frame import DataFrame, HeadersFrame, PingFrame, SettingsFrame
from hypothesis import given, settings
from hypothesis import strategies as st
from jh2 import events
from jh2.exceptions import ProtocolError

from hearthgate.http.http1_codec import encode_head
from hearthgate.http.http2_fields import decode_request, decode_response, encode_request
from hearthgate.http.http2_session import (
    DEFAULT_WINDOW_BYTES,
    MAX_STREAMS,
    STREAMS_PER_SWEEP,
    Http2Session,
)
from hearthgate.http.messages import Headers, InvalidMessage, Request

DEFAULT_TABLE_BYTES = 4096
STREAMS = (1, 3)
REQUEST = [(b":method", b"GET"), (b":authority", b"a.test"), (b":scheme", b"https"), (b":path", b"/")]
HEAD = Encoder().encode([(":status", "200")])


def answered_session(peers_settings=None):
    session = Http2Session(client_side=True)
    session.start()
    frames = [SettingsFrame(0, peers_settings or {})]
    for number in STREAMS:
        session.send_fields(session.open_stream(), REQUEST, is_last=True)
        frames.append(HeadersFrame(number, HEAD, flags=["END_HEADERS"]))
    list(session.receive(b"".join(frame.serialize() for frame in frames)))
    return session


@given(
    st.lists(
        st.tuples(st.sampled_from(STREAMS), st.binary(max_size=20), st.sampled_from(["", "pad", "ping"]))
    ),
    st.integers(1, 200),
)
def test_bodies_are_the_same_however_they_are_framed_and_cut(parts, read_size):
    frames = []
    for number, data, extra in parts:
        is_padded = extra == "pad"
        frames.append(DataFrame(number, data, flags=["PADDED"] * is_padded, pad_length=3 * is_padded))
        if extra == "ping":
            frames.append(PingFrame(0))
    frames += [DataFrame(number, b"end", flags=["END_STREAM"]) for number in STREAMS]
    wire = b"".join(frame.serialize() for frame in frames)
    session = answered_session()
    got = dict.fromkeys(STREAMS, b"")
    for start in range(0, len(wire), read_size):
        for event in session.receive(wire[start : start + read_size]):
            if isinstance(event, events.DataReceived):
                got[event.stream_id] += event.data
            elif isinstance(event, events.StreamEnded):
                got[event.stream_id] += b"."
    for number in STREAMS:
        assert got[number] == b"".join(data for owner, data, _ in parts if owner == number) + b"end."
    assert session.unparsed_bytes == 0


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 63), st.integers(0, 5), st.binary(max_size=12))))
def test_any_frames_give_events_or_a_protocol_error(frames):
    session = answered_session()
    for kind, flags, number, payload in frames:
        try:
            list(session.receive(len(payload).to_bytes(3) + bytes([kind, flags, 0, 0, 0, number]) + payload))
        except ProtocolError:
            break
    assert session.unparsed_bytes <= 21 * len(frames)


@pytest.mark.parametrize(
    "wire",
    [
        b"\xff\xff\xff\0\0\0\0\0\1",
        DataFrame(1, bytes(2**14)).serialize() * 4,
        HeadersFrame(1, b"").serialize() + DataFrame(3, b"x").serialize(),
    ],
    ids=["a frame too long to wait for", "more than the window", "data inside a header block"],
)
def test_bad_framing_ends_the_connection(wire):
    with pytest.raises(ProtocolError):
        list(answered_session().receive(wire))


def test_a_peers_settings_cannot_make_the_session_hold_or_send_more():
    session = answered_session({SettingsFrame.HEADER_TABLE_SIZE: 2**30})
    assert session.encoder.header_table_size == DEFAULT_TABLE_BYTES
    assert session.streams[1].outbound_flow_control_window == DEFAULT_WINDOW_BYTES


@pytest.mark.parametrize("size", [0, 1, 2**14, 2**14 + 1, 50_000])
def test_heads_and_bodies_of_any_size_are_read_by_another_library(size):
    session, peer = Http2Session(client_side=True), H2Connection(H2Configuration(client_side=False))
    session.start()
    fields, body = [*REQUEST, (b"x-long", b"~" * size)], bytes(size)
    number = session.open_stream()
    session.send_fields(number, fields)
    session.ping(b"in order")
    session.send_piece(number, body, is_last=True)
    assert session.local_flow_control_window(number) == DEFAULT_WINDOW_BYTES - size
    _, _, head, ping, *data, end = peer.receive_data(b"".join(session.take_unsent()))
    assert (head.headers, ping.ping_data) == (fields, b"in order")
    assert b"".join(event.data for event in data) == body and end is data[-1].stream_ended
    assert session.unsent_bytes == 0
    with pytest.raises(ProtocolError):
        session.send_piece(number, b"after the end", is_last=False)


def test_closed_streams_are_dropped_and_open_ones_are_counted_exactly():
    session, encoder = Http2Session(client_side=False), Encoder()
    session.start()
    list(session.receive(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"))
    numbers = itertools.count(1, 2)

    def request():
        frame = HeadersFrame(next(numbers), encoder.encode(REQUEST), flags=["END_HEADERS", "END_STREAM"])
        list(session.receive(frame.serialize()))
        return frame.stream_id

    for still_open in range(MAX_STREAMS):
        for _ in range(3):
            session.send_fields(request(), [(b":status", b"204")], is_last=True)
        assert len(session.streams) <= still_open + STREAMS_PER_SWEEP
        request()
    with pytest.raises(ProtocolError):
        request()


@pytest.mark.parametrize(
    "name",
    [
        "_begin_new_stream",
        "_open_streams",
        "_receive_goaway_frame",
        "_receive_settings_frame",
        "_stream_closed_by",
    ],
)
def test_jh2_still_has_the_private_methods_that_are_overridden(name):
    ours, theirs = vars(Http2Session)[name], vars(jh2.connection.H2Connection)[name]
    assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters)


settings_changes = st.fixed_dictionaries(
    {},
    optional={
        SettingCodes.HEADER_TABLE_SIZE: st.sampled_from([0, 100, 4096, 2**16]),
        SettingCodes.MAX_FRAME_SIZE: st.sampled_from([2**14, 2**15]),
        SettingCodes.INITIAL_WINDOW_SIZE: st.sampled_from([0, 100, 2**15, 2**20]),
    },
)


@settings(max_examples=50)
@given(st.lists(settings_changes, max_size=5))
def test_a_peers_settings_may_change_in_the_middle_of_a_body(changes):
    session, peer = Http2Session(client_side=True), H2Connection(H2Configuration(client_side=False))
    session.start()
    peer.initiate_connection()

    def exchange():
        list(session.receive(peer.data_to_send()))
        return peer.receive_data(b"".join(session.take_unsent()))

    upload, fields = session.open_stream(), [*REQUEST, (b"x-a", b"b")]
    session.send_fields(upload, fields)
    exchange()
    peer.increment_flow_control_window(2**30)
    for change in changes:
        peer.update_settings(change)
        exchange()
        window = session.local_flow_control_window(upload)
        assert window == peer.remote_flow_control_window(upload)
        piece = bytes(max(0, min(window, 40_000)))
        session.send_fields(session.open_stream(), fields, is_last=True)
        if piece:
            session.send_piece(upload, piece, is_last=False)
        head, _, *data = exchange()
        assert (head.headers, b"".join(event.data for event in data)) == (fields, piece)


def test_a_request_cannot_name_two_hosts():
    fields = [field for field in REQUEST if field[0] != b":authority"] + [(b"host", b"b.test")]
    assert decode_request(fields).headers.getall("Host") == ["b.test"]
    assert decode_request([*REQUEST, (b"host", b"b.test")]).headers.getall("Host") == ["a.test"]
    with pytest.raises(InvalidMessage, match="one Host"):
        decode_request([*fields, (b"host", b"c.test")])


@pytest.mark.parametrize("names", [(b"a", b":status"), (b":status", b":status"), (b":status", b"a", b":b")])
def test_a_late_or_repeated_pseudo_header_is_refused(names):
    with pytest.raises(InvalidMessage, match="late or repeated"):
        decode_response([(name, b"200") for name in names])


awkward = st.text("a:\r\n\0 \t\x01é", max_size=5).map(str.encode)


@given(st.lists(st.tuples(st.just(b"x-a") | awkward, awkward), max_size=3))
def test_a_field_is_one_line_of_http1_or_is_refused(fields):
    try:
        response = decode_response([(b":status", b"200"), *fields])
    except InvalidMessage:
        return
    lines = encode_head("HTTP/1.1 200 OK", response.headers).splitlines()
    assert len(lines) == len(response.headers) + 2 <= len(fields) + 2


@given(st.text("a=; ", min_size=1).map(str.strip))
def test_cookies_that_are_split_join_to_the_same_bytes(cookie):
    fields = encode_request(Request("GET", "/", Headers(Cookie=cookie)), "a.test")
    assert decode_request(fields).headers["Cookie"] == cookie
