import random
import subprocess
import threading
import time

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import GoAwayFrame

from hearthgate.http.http2 import MAX_RESETS
from hearthgate.http.http2_session import MAX_STREAMS
from tests.support.http2 import Http2Client
from tests.support.pictures import CARD, PHOTO
from tests.support.relay import through_connect
from tests.support.system import needs

LARGE = random.Random(1).randbytes(3 * 10**6)


@pytest.fixture
def http2(client, origin):
    return Http2Client(client, origin.base)


@pytest.mark.parametrize("protocols", [("h2", "http/1.1"), ("h2",)])
def test_pictures_are_filtered(client, origin, protocols):
    http2 = Http2Client(client, origin.base, protocols)
    assert http2.get(origin.serve(PHOTO)).body == PHOTO
    assert http2.get(origin.serve(CARD)).body.startswith(b"<svg")


def test_fields_are_trimmed_joined_and_kept_apart(http2, origin):
    fields = [("X-Padded", "value "), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Keep-Alive", "5")]
    url = origin.script(lambda handler: handler.reply(b"", fields))
    reply = http2.get(url, ("cookie", "a=1"), ("accept", "*/*"), ("cookie", "b=2"))
    assert origin.seen[0][1].items()[1:] == [("Cookie", "a=1; b=2"), ("Accept", "*/*")]
    assert reply.headers[1:-1] == [("x-padded", "value"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]


@pytest.mark.parametrize(
    ("path", "field"), [("/ HTTP/1.1\r\nX:", ("a", "b")), ("/", ("a", "b\r\nX: y")), ("/", ("a b", "c"))]
)
def test_nothing_can_be_smuggled_into_http1(http2, origin, path, field):
    reply = http2.get(origin.base + path, field)
    assert ErrorCodes.PROTOCOL_ERROR in (reply.reset, http2.goodbye)
    assert not origin.seen


def test_stalled_streams_hold_up_no_other(http2, origin):
    release = threading.Event()
    silent = http2.request(origin.script(lambda handler: (release.wait(30), handler.reply(b"late"))))
    unread = http2.request(origin.serve(LARGE))
    http2.starved.add(unread)
    http2.request(origin.script(lambda handler: release.wait(30)), method="PUT", end=False)
    assert http2.get(origin.serve(LARGE)).body == LARGE
    assert len(http2.replies[unread].body) == 65535
    release.set()
    http2.h2.increment_flow_control_window(len(LARGE), unread)
    http2.flush()
    assert (http2.wait(silent).body, http2.wait(unread).body) == (b"late", LARGE)


def test_an_upload_follows_the_windows(http2, origin):
    url = origin.script(lambda handler: handler.reply(b"%d" % (b"".join(handler.body_chunks()) == LARGE)))
    number = http2.request(url, method="POST", end=False)
    sent = 0
    while sent < len(LARGE):
        while not http2.h2.local_flow_control_window(number):
            http2.receive()
        room = min(http2.h2.local_flow_control_window(number), http2.h2.max_outbound_frame_size)
        http2.h2.send_data(number, LARGE[sent : sent + room], end_stream=sent + room >= len(LARGE))
        http2.flush()
        sent += room
    assert http2.wait(number).body == b"1"


def test_a_reset_lets_go_of_the_origin(http2, origin):
    asked = threading.Event()
    dropped = threading.Event()
    number = http2.request(origin.script(lambda handler: (asked.set(), handler.rfile.read(1), dropped.set())))
    assert asked.wait(10)
    http2.h2.reset_stream(number)
    assert http2.get(origin.serve(b"next")).body == b"next"
    assert dropped.wait(10)


def test_a_body_cut_short_resets_only_its_stream(http2, origin):
    reply = http2.get(origin.raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"))
    assert (reply.ended, reply.reset) == (False, ErrorCodes.INTERNAL_ERROR)
    assert http2.get(origin.serve(b"next")).body == b"next"


def test_streams_and_resets_are_limited(http2, origin):
    url = origin.serve(b"")
    http2.get(url)
    assert http2.h2.remote_settings.max_concurrent_streams == MAX_STREAMS
    # Only the reset of an unanswered stream counts, so the origin never answers.
    origin.script(lambda handler: handler.rfile.read(1), "/held")
    fields = [(":method", "GET"), (":scheme", "https"), (":authority", "localhost"), (":path", "/held")]
    for _ in range(MAX_RESETS + 1):
        number = http2.h2.get_next_available_stream_id()
        http2.h2.send_headers(number, fields, end_stream=True)
        http2.h2.reset_stream(number)
    http2.flush()
    while http2.goodbye is None:
        http2.receive()
    assert http2.goodbye == ErrorCodes.ENHANCE_YOUR_CALM


@needs("nghttp", "h2load")
def test_nghttp_and_h2load_agree(client, origin):
    origin.serve(CARD, path="/card")
    origin.serve(PHOTO, path="/photo")
    with through_connect(client, f"localhost:{origin.port}") as port:
        base = f"https://localhost:{port}"
        assert subprocess.run(["nghttp", f"{base}/card"], capture_output=True).stdout.startswith(b"<svg")
        assert subprocess.run(["nghttp", "-w10", f"{base}/photo"], capture_output=True).stdout == PHOTO
        # This empties the HPACK table and restores its size, in one frame.
        shrinking = ["nghttp", "-c0", "-c4096", "--continuation", f"{base}/photo"]
        assert subprocess.run(shrinking, capture_output=True).stdout == PHOTO
        report = subprocess.check_output(["h2load", "-n600", "-c3", "-m40", f"{base}/photo"], text=True)
    assert "protocol: h2" in report and "600 2xx" in report


def test_a_slow_reader_gets_the_tail_of_a_body_whose_origin_has_closed(http2, origin):
    sizes = range(400_000, 1_500_000, 100_000)
    numbers = [http2.request(origin.raw(b"HTTP/1.1 200 OK\r\n\r\n" + LARGE[:size])) for size in sizes]
    time.sleep(0.6)
    assert [len(http2.wait(number).body) for number in numbers] == list(sizes)


def test_a_padded_field_and_a_small_header_table_do_no_harm(http2, origin):
    http2.h2.update_settings({SettingCodes.HEADER_TABLE_SIZE: 0})
    url = origin.serve(b"fine", "text/plain")
    assert [http2.get(url, ("cookie", "a=b; ")).body for _ in range(2)] == [b"fine"] * 2


def test_a_clients_goaway_lets_its_open_streams_finish(http2, origin):
    number = http2.request(origin.serve(LARGE))
    http2.sock.sendall(GoAwayFrame(0).serialize())
    assert http2.wait(number).body == LARGE
