"""HTTP/2 towards origins: sharing a connection, what is relayed, and what happens when it goes wrong."""

import asyncio
import http.client
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import PushPromiseFrame

from hearthgate.http.http2_client import MAX_WINDOW_BYTES
from hearthgate.proxy.upstream.attempts import MAX_DIALS, MAX_REPLAY_BYTES
from hearthgate.proxy.upstream.idle import FRESH_SECONDS
from tests.support.box import eventually
from tests.support.browser import chromium, needs_chromium
from tests.support.client import Client, is_placeholder
from tests.support.http2 import Http2Client
from tests.support.http2_origin import Http2Origin
from tests.support.nginx import nginx
from tests.support.pictures import CARD, PHOTO
from tests.support.system import needs

LARGE = b"PK\x03\x04" + random.Random(1).randbytes(5 * 10**6)


@pytest.fixture
def certificate(internet_ca):
    return internet_ca.issue_cert("localhost", "other.test")


@pytest.fixture
def origin(certificate):
    with Http2Origin(certificate) as server:
        yield server


@pytest.fixture
def http2(client, origin):
    return Http2Client(client, origin.base)


async def echo(call):
    await call.reply(await call.body())


def first_then(first, later):
    """Return a script that treats the first request in one way and the rest in another."""
    scripts = [first]
    return lambda call: (scripts.pop() if scripts else later)(call)


@needs_chromium
@needs("nginx")
def test_a_page_of_100_pictures_opens_one_connection(box, certificate, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    (tmp_path / "page.html").write_text("".join(f'<img src="photo.jpg?{n}">' for n in range(100)))
    log = tmp_path / "access"
    settings = "log_format brief '$connection $server_protocol $uri';"
    with (
        nginx(tmp_path, certificate, f"root {tmp_path}; access_log {log} brief;", settings) as base,
        chromium(tmp_path / "home", [box.ca_file], box.port) as browser,
    ):
        page = browser.new_page()
        page.goto(f"{base}/page.html")
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 100
    requests = [line.split() for line in log.read_text().splitlines()]
    assert [path for _, _, path in requests].count("/photo.jpg") == 100
    assert {(connection, protocol) for connection, protocol, _ in requests} == {(requests[0][0], "HTTP/2.0")}


def test_first_requests_share_one_dial(http2, origin):
    numbers = [http2.request(origin.serve(b"%d" % n)) for n in range(50)]
    assert [http2.wait(number).body for number in numbers] == [b"%d" % n for n in range(50)]
    assert len(origin.peers) == 1


def test_first_requests_share_a_dials_failure(client, internet_ca):
    with Http2Origin(internet_ca.issue_cert("other.test")) as origin:
        http2 = Http2Client(client, origin.base)
        numbers = [http2.request(origin.serve(b"")) for _ in range(10)]
        assert {http2.wait(number).headers[0] for number in numbers} == {(":status", "502")}


def test_devices_and_names_share_no_connection(box, origin):
    url = origin.serve(b"fine")
    one = Client(box)
    assert [client.get(url).body for client in (one, one, Client(box))] == [b"fine"] * 3
    assert len(origin.peers) == 2
    connection = http.client.HTTPConnection("other.test")
    connection.sock = one.secure(url, "other.test")
    assert one.get(url, connection=connection).body == b"fine"
    assert len(origin.peers) == 3


@pytest.mark.parametrize("content_type", ["image/jpeg", "application/grpc"])
@pytest.mark.parametrize("pause", [0, 0.05])
def test_pictures_are_scanned_whatever_their_label(client, http2, origin, content_type, pause):
    async def respond(call):
        call.head(("content-type", content_type))
        for part in (CARD[:2], CARD[2:]):
            await asyncio.sleep(pause)
            await call.send(part)
        call.raw_head([("grpc-status", "0")], end=True)

    reply = http2.get(origin.script(respond), ("content-type", "application/grpc"), ("te", "trailers"))
    assert reply.ended and reply.body and CARD[-200:] not in reply.body
    assert client.get(origin.serve(PHOTO, ("content-type", content_type))).body == PHOTO
    assert is_placeholder(client.get(origin.serve(CARD, ("content-type", "image/jpeg"))))


def test_a_browsers_order_is_kept(http2, origin):
    path = origin.serve(b"").removeprefix(origin.base)
    firefox = [
        (":method", "GET"),
        (":path", path),
        (":authority", f"localhost:{origin.port}"),
        (":scheme", "https"),
        ("user-agent", "a browser"),
        ("cookie", "b=2"),
        ("cookie", "a=1"),
        ("accept", "*/*"),
        ("priority", "u=0, i"),
        ("te", "trailers"),
    ]
    http2.h2.send_headers(1, firefox, end_stream=True)
    http2.flush()
    http2.wait(1)
    assert origin.calls[0].fields == firefox


def test_interim_responses_and_trailers_are_relayed(client, http2, origin):
    async def respond(call):
        call.head(("link", "</a.css>; rel=preload"), status=103)
        call.head()
        await call.send(await call.body())
        call.raw_head([("x-sum", "1"), ("connection", "close")], end=True)

    url = origin.script(respond)
    for body in (b"", b"some"):
        number = http2.request(url, method="POST", end=False)
        http2.h2.send_data(number, body)
        http2.h2.send_headers(number, [("x-sent", "all")], end_stream=True)
        http2.flush()
        reply = http2.wait(number)
        assert (reply.interim, reply.body, reply.trailers) == (["103"], body, [("x-sum", "1")])
        assert origin.calls[-1].trailers == [("x-sent", "all")]


def test_large_bodies_follow_the_windows_both_ways(client, origin):
    assert client.get(origin.script(echo), method="PUT", body=LARGE).body == LARGE


def test_tiny_and_padded_frames_make_the_same_body(client, origin):
    async def respond(call):
        call.head()
        await call.send(LARGE[:1000], frame=1, padding=255)
        await call.send(LARGE[1000:3000], frame=1, end=True)

    assert client.get(origin.script(respond)).body == LARGE[:3000]


def test_stalled_streams_hold_up_no_other(http2, origin):
    unread = [http2.request(origin.serve(LARGE)) for _ in range(10)]
    http2.starved.update(unread)
    http2.request(origin.script(lambda call: None))
    upload = http2.request(origin.script(lambda call: None), method="PUT", end=False)
    for _ in range(3):
        http2.h2.send_data(upload, bytes(2**14))
    assert http2.get(origin.serve(LARGE)).body == LARGE
    assert all(call.sent < MAX_WINDOW_BYTES for call in origin.calls[:10])
    assert len(origin.peers) == 1


def test_past_the_origins_limit_a_request_gets_another_connection(client, certificate):
    with Http2Origin(certificate, {SettingCodes.MAX_CONCURRENT_STREAMS: 2}) as origin:
        http2 = Http2Client(client, origin.base)
        for _ in range(4):
            http2.request(origin.script(lambda call: None))
        eventually(lambda: len(origin.calls) == 4)
        assert http2.get(origin.serve(b"fine")).body == b"fine"
        assert [len(peer.calls) for peer in origin.peers] == [2, 2, 1]


def test_a_clients_reset_ends_only_its_stream(http2, origin):
    number = http2.request(origin.script(lambda call: None))
    eventually(lambda: origin.calls)
    http2.h2.reset_stream(number)
    assert http2.get(origin.serve(b"next")).body == b"next"
    eventually(lambda: origin.calls[0].reset_code == ErrorCodes.CANCEL)
    assert len(origin.peers) == 1


def test_an_answer_before_the_end_of_the_upload_stands(http2, origin):
    async def respond(call):
        call.head(status=413)
        await call.send(b"too much", end=True)
        call.reset(ErrorCodes.NO_ERROR)

    reply = http2.wait(http2.request(origin.script(respond), method="PUT", end=False))
    assert (reply.headers[0], reply.body, reply.ended) == ((":status", "413"), b"too much", True)


@pytest.mark.parametrize("sent", [b"half", b"far more than promised"])
def test_a_missized_upload_never_ends(http2, origin, sent):
    number = http2.request(origin.script(echo), ("content-length", "8"), method="PUT", end=False)
    eventually(lambda: origin.calls)
    http2.h2.send_data(number, sent, end_stream=True)
    http2.flush()
    assert http2.wait(number).headers[0] == (":status", "502")
    eventually(lambda: origin.calls[0].reset_code == ErrorCodes.CANCEL)


TURNED_AWAY = {
    "refused": lambda call: call.reset(ErrorCodes.REFUSED_STREAM),
    "gone away": lambda call: call.go_away(last=max(0, call.id - 2)),
}


@pytest.mark.parametrize("how", TURNED_AWAY)
@pytest.mark.parametrize("size", [10, 200_000])
def test_a_post_that_was_not_acted_on_is_sent_again(client, origin, how, size):
    async def turn_away(call):
        await call.read()
        TURNED_AWAY[how](call)

    url = origin.script(first_then(turn_away, echo))
    assert client.get(url, method="POST", body=iter([LARGE[:size]])).body == LARGE[:size]
    eventually(lambda: origin.peers[0].has_closed)


def test_a_post_too_long_to_keep_is_not_sent_again(client, origin):
    async def refuse(call):
        await call.body()
        call.reset(ErrorCodes.REFUSED_STREAM)

    reply = client.get(origin.script(refuse), method="POST", body=bytes(2 * MAX_REPLAY_BYTES))
    assert (reply.status, len(origin.calls)) == (502, 1)


@pytest.mark.parametrize("how", TURNED_AWAY)
def test_endless_refusals_end_in_an_error_page(client, origin, how):
    assert client.get(origin.script(TURNED_AWAY[how])).status == 502
    assert len(origin.calls) == MAX_DIALS


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("POST", 502)])
@pytest.mark.parametrize(
    "fail", [lambda call: call.peer.writer.close(), lambda call: call.reset(ErrorCodes.INTERNAL_ERROR)]
)
def test_only_an_idempotent_request_is_repeated_without_a_promise(client, origin, method, status, fail):
    client.get(origin.serve(b""))
    assert client.get(origin.script(first_then(fail, echo)), method=method).status == status


def test_a_goaway_lets_earlier_streams_finish(client, origin):
    async def respond(call):
        call.go_away(last=call.id)
        await call.reply(LARGE)

    assert client.get(origin.script(respond)).body == LARGE
    assert client.get(origin.serve(b"next")).body == b"next"
    eventually(lambda: [peer.has_closed for peer in origin.peers] == [True, False])


@needs("nginx")
def test_an_origin_that_takes_few_requests_on_a_connection_answers_them_all(client, certificate, tmp_path):
    with nginx(tmp_path, certificate, "keepalive_requests 7; return 200 $uri;") as base:
        http2 = Http2Client(client, base)
        numbers = [http2.request(f"{base}/{n}") for n in range(60)]
        assert [http2.wait(number).body for number in numbers] == [b"/%d" % n for n in range(60)]


def test_a_connection_that_died_silently_loses_no_request(box, origin):
    clients = {"GET": Client(box), "POST": Client(box)}
    url = origin.script(echo)
    for client in clients.values():
        client.get(url)
    for peer in origin.peers:
        peer.is_deaf = True
    survivor = Client(box)
    survivor.get(url)
    time.sleep(FRESH_SECONDS + 0.1)
    assert survivor.get(url, method="POST", body=b"still there").body == b"still there"
    assert len(origin.peers) == 3
    with ThreadPoolExecutor() as pool:
        replies = pool.map(lambda method: clients[method].get(url, method=method), clients)
    assert [reply.status for reply in replies] == [200, 200]


@pytest.mark.parametrize(
    "demand",
    [
        lambda call: call.reset(ErrorCodes.HTTP_1_1_REQUIRED),
        lambda call: call.go_away(call.id, ErrorCodes.HTTP_1_1_REQUIRED),
    ],
)
def test_an_origin_that_requires_http1_gets_it_from_then_on(http2, origin, demand):
    number = http2.request(origin.script(demand), ("content-length", "4"), method="POST", end=False)
    eventually(lambda: origin.http1_requests or origin.calls)
    http2.h2.send_data(number, b"form", end_stream=True)
    http2.flush()
    assert http2.wait(number).body == http2.get(origin.serve(b"")).body == b"over HTTP/1.1"
    assert origin.http1_requests[0].endswith(b"\r\n\r\nform") and len(origin.calls) == 1


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate"])
def test_a_sign_in_that_is_bound_to_its_connection_uses_http1(client, origin, scheme):
    url = origin.script(lambda call: call.head(("www-authenticate", scheme), status=401, end=True))
    assert client.get(url).status == 401
    assert client.get(url, {"Authorization": f"{scheme} TlRMTVNTUAAB"}).body == b"over HTTP/1.1"
    assert client.get(url).body == b"over HTTP/1.1"


def test_an_upgrade_uses_http1_and_other_requests_do_not(client, origin):
    url = origin.serve(b"over HTTP/2")
    assert client.get(url).body == b"over HTTP/2"
    with client.secure(url) as sock:
        sock.sendall(
            b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        )
        assert sock.recv(1000).startswith(b"HTTP/1.1 101")
        sock.sendall(b"\x81\x04echo")
        assert sock.recv(1000) == b"\x81\x04echo"
    assert client.get(url).body == b"over HTTP/2"


def test_nothing_can_be_pushed(client, origin):
    def push(call):
        call.peer.writer.write(PushPromiseFrame(call.id, 2, b"\x82", flags=["END_HEADERS"]).serialize())

    assert client.get(origin.script(push), method="POST").status == 502
    assert origin.peers[0].h2.remote_settings.enable_push == 0


ODD_FIELDS = {
    "padded": [("x-odd", " \tpadded ")],
    "empty": [("x-odd", "")],
    "not UTF-8": [("x-odd", b"caf\xe9")],
    "long": [("x-odd", "a" * 60_000)],
    "of the hop": [("connection", "keep-alive"), ("keep-alive", "timeout=5"), ("upgrade", "h2,h2c")],
    "a length twice": [("content-length", "4"), ("content-length", "4")],
    "a length that is no number": [("content-length", "four")],
    "a negative length": [("content-length", "-1")],
    "an unknown pseudo-header": [(":version", "HTTP/1.1")],
}


@pytest.mark.parametrize("name", ODD_FIELDS)
def test_odd_fields_are_accepted(client, http2, origin, name):
    url = origin.serve(b"fine", *ODD_FIELDS[name])
    assert client.get(url).body == http2.get(url).body == b"fine"
    fields = [(field, str(len(CARD)) if value == "4" else value) for field, value in ODD_FIELDS[name]]
    assert is_placeholder(client.get(origin.serve(CARD, *fields), {"Accept": "image/svg+xml"}))


@needs_chromium
def test_chromium_accepts_those_fields_directly_and_through_the_box(box, origin, internet_root, tmp_path):
    page_url = origin.serve(b"", ("content-type", "text/html"))
    origin.routes["/favicon.ico"] = echo
    urls = [origin.serve(b"fine", *fields) for fields in ODD_FIELDS.values()]
    load = "urls => Promise.all(urls.map(url => fetch(url).then(reply => reply.text(), String)))"
    for home, root, port in (("direct", internet_root, None), ("proxied", box.ca_file, box.port)):
        with chromium(tmp_path / home, [root], port) as browser:
            page = browser.new_page()
            page.goto(page_url)
            assert page.evaluate(load, urls) == ["fine"] * len(urls)


@pytest.mark.parametrize(
    "fields",
    [
        [(":status", "200"), ("x-a", "b\r\nX-Split: yes")],
        [(":status", "200"), ("x-a", "b\nX-Split: yes")],
        [(":status", "200"), ("x-a", "b\0")],
        [(":status", "200"), ("x-split: yes\r\nx-a", "b")],
        [(":status", "200 OK\r\nX-Split: yes")],
        [(":status", "200"), (":status", "404")],
        [("x-a", "b"), (":status", "200")],
        [("x-a", "b")],
    ],
)
def test_no_field_can_split_an_http1_response(client, origin, fields):
    url = origin.script(lambda call: call.raw_head(fields, end=True))
    reply = client.get(url, method="POST")
    assert (reply.status, reply.headers["X-Split"]) == (502, None)
    assert client.get(url).body == b"over HTTP/1.1"  # What can be repeated is tried in the other version.
    assert client.get(origin.serve(b"next")).body == b"next"
    assert len(origin.peers) == 1


def test_framing_fields_cannot_reframe_an_http1_response(client, origin):
    body = b"0\r\n\r\nHTTP/1.1 200 OK\r\n\r\n"
    for fields in ([("transfer-encoding", "chunked")], [("content-length", "0"), ("content-length", "5")]):
        assert client.get(origin.serve(body, *fields)).body == body


ENDINGS = {
    "too short": (100_001, lambda call: call.peer.h2.end_stream(call.id)),
    "too long": (100_000, lambda call: call.send(b"more", end=True)),
    "too short, with trailers": (100_001, lambda call: call.raw_head([("x-a", "b")], end=True)),
    "reset": (None, lambda call: call.reset(ErrorCodes.INTERNAL_ERROR)),
    "reset without an error": (None, lambda call: call.reset(ErrorCodes.NO_ERROR)),
    "closed": (None, lambda call: call.peer.writer.close()),
}


def ending(origin, length, end):
    async def respond(call):
        call.head(*[("content-length", str(length))] if length else [])
        await call.send(LARGE[:100_000])
        await asyncio.sleep(0.05)
        if sending := end(call):
            await sending
        call.peer.flush()

    return origin.script(respond)


@pytest.mark.parametrize("name", ENDINGS)
def test_a_truncated_or_missized_body_is_visibly_broken_off(client, origin, name):
    with pytest.raises((http.client.IncompleteRead, OSError)):
        client.get(ending(origin, *ENDINGS[name]))


def test_a_missized_body_resets_only_its_own_stream(http2, origin):
    numbers = [http2.request(ending(origin, *ENDINGS[name])) for name in ENDINGS if name != "closed"]
    assert {http2.wait(number).reset for number in numbers} == {ErrorCodes.INTERNAL_ERROR}
    assert http2.get(origin.serve(b"next")).body == b"next"
    assert len(origin.peers) == 1


def test_a_whole_body_may_end_with_a_harmless_reset(client, origin):
    url = ending(origin, 100_000, lambda call: call.reset(ErrorCodes.NO_ERROR))
    assert client.get(url).body == LARGE[:100_000]


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("POST", 304), ("GET", 204)])
def test_a_length_without_a_body_is_no_fault(client, origin, method, status):
    url = origin.script(lambda call: call.head(("content-length", "5"), status=status, end=True))
    assert client.get(url, method=method).status == status
