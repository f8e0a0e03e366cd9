"""WebSockets through a real box, with the `websockets` library as the device."""

import asyncio
import json
import random
import struct
import threading
import zlib
from base64 import b64decode, b64encode
from contextlib import ExitStack, suppress
from socket import SHUT_WR, socketpair

import pytest
from jh2.settings import SettingCodes
from websockets.exceptions import ConnectionClosed, InvalidStatus

from hearthgate.filtering.context import FilteredRequest
from hearthgate.filtering.messages import MAX_HELD_BYTES
from hearthgate.filtering.sockets import SocketFilter
from hearthgate.http.budget import BudgetError, Limits, MemoryBudget
from hearthgate.http.stream import Stream
from tests.support.box import eventually
from tests.support.budgets import use_time
from tests.support.carriers import data_url
from tests.support.client import TIMEOUT
from tests.support.documents import cbz, pdf
from tests.support.http2 import Http2Client
from tests.support.pictures import CARD, PHOTO, between, encode, fresh, image
from tests.support.sockets import (
    BINARY,
    CLOSE,
    COMPRESSED,
    CONTINUATION,
    DEFLATE,
    PING,
    PONG,
    TEXT,
    frame,
    framed,
    is_raster_placeholder,
    new_deflater,
    open_socket,
    picture_in,
    receive,
    received,
    sending,
    switching,
)

MB = 2**20
JPEG_CARD = encode(image(CARD), "JPEG", quality=95)
NOISE = random.Random(1).randbytes(MB)
ORDINARY = ["", b"", "héllo 🌍" * 30_000, NOISE, PHOTO, json.dumps([data_url(PHOTO)]), "data:", "b" * 133]


def closing_of(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(TIMEOUT)
    return closed.value.rcvd


@pytest.mark.parametrize("server", ["origin", "plain_origin"])
@pytest.mark.parametrize("deflates", [False, True])
@pytest.mark.parametrize("fragment_bytes", [None, 701])
def test_cards_are_replaced_and_all_else_passes_in_order(client, request, server, deflates, fragment_bytes):
    # With one deflater, each message refers back to those before it, replaced ones too.
    deflater = new_deflater() if deflates else None
    in_json = json.dumps({"é": data_url(CARD), "after": "🌍"}, ensure_ascii=False)
    messages = [*ORDINARY, CARD, CARD[-2000:], in_json, in_json[-2000:], *ORDINARY]
    wire = b"".join(framed(each, deflater, fragment_bytes, frame(PONG)) for each in messages)
    url = sending(request.getfixturevalue(server), wire, headers=DEFLATE if deflates else None)
    got = received(client, url, len(messages))
    assert [each for each, sent in zip(messages, got, strict=True) if each != sent] == [CARD, in_json]
    assert is_raster_placeholder(got[messages.index(CARD)])
    parsed = json.loads(got[messages.index(in_json)])
    assert is_raster_placeholder(picture_in(parsed["é"]))
    assert parsed["after"] == "🌍"
    assert client.logged(kind="picture", action="replace")


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_messages_fragments_and_pings_keeps_its_order(client, plain_origin, seed):
    chance, deflater = random.Random(seed), new_deflater()
    sizes = [0, 1, 125, 319, 320, 2**16, 2**16 + 1, 300_000]
    choices = [CARD, PHOTO, *(NOISE[:size] for size in sizes), *("d" * size for size in sizes)]
    messages = chance.choices(choices, k=60)
    wire = b"".join(
        framed(each, chance.choice([deflater, None]), len(each) // chance.randint(1, 9), frame(PING))
        for each in messages
    )
    got = received(client, sending(plain_origin, wire, headers=DEFLATE), len(messages))
    for sent, each in zip(messages, got, strict=True):
        assert is_raster_placeholder(each) if sent is CARD else each == sent


async def relayed(budget, wire):
    """Filter these bytes with no box. Return what the device got, and how many bytes were metered."""
    (device_end, browser), (origin_end, server) = socketpair(), socketpair()
    device, origin = Stream(budget.account(1)), Stream(budget.account(1))
    await asyncio.gather(device.open(device_end), origin.open(origin_end))
    with browser, server, ExitStack() as cleanup:
        server.sendall(wire)
        server.shutdown(SHUT_WR)
        browser.shutdown(SHUT_WR)
        filtered = FilteredRequest(None, "", None, None, cleanup, device.holder, None, False)
        with suppress(BudgetError):
            await SocketFilter(None, filtered, device, origin, may_deflate=True).run()
        return browser.recv(2**16), device.sent_bytes


async def test_the_meter_counts_what_the_server_sent_and_all_memory_is_given_back():
    budget, text = MemoryBudget(), "an idle feed " * 100
    wire = framed(text, new_deflater())
    assert await relayed(budget, wire) == (framed(text), len(wire))
    await asyncio.to_thread(eventually, lambda: not budget.used)


async def test_a_picture_that_finds_no_room_closes_the_socket(monkeypatch):
    monkeypatch.setattr("hearthgate.http.budget.WAIT_SECONDS", 0)
    budget = MemoryBudget(scanning=Limits(total=MB, share=1000, overdraft=0, holder=MB, queue=MB))
    got, _ = await relayed(budget, framed("first") + framed(CARD[:2000]) + framed("never"))
    reason = b"Hearthgate: the device is fetching too much at once"
    assert got == framed("first") + frame(CLOSE, struct.pack("!H", 1013) + reason)


def test_a_camera_s_frames_keep_their_format_size_and_order(client, origin):
    kinds = ["JPEG", "WEBP", "GIF", "PNG"]
    cards = [encode(image(CARD), kind, quality=95) for kind in kinds]
    frames = [each for card in cards * 3 for each in (fresh(PHOTO), card)]
    got = received(client, sending(origin, b"".join(map(framed, frames))), len(frames))
    assert got[::2] == frames[::2]
    for placeholder, card in zip(got[1::2], frames[1::2], strict=True):
        assert is_raster_placeholder(placeholder)
        assert (placeholder[:3], len(placeholder)) == (card[:3], len(card))
        assert image(placeholder).size == image(card).size


@pytest.mark.parametrize("card", [CARD, JPEG_CARD], ids=["png", "jpeg"])
def test_a_header_and_the_fields_after_a_picture_are_kept(client, origin, card):
    message_pack = b"\x82\xa5photo\xc6" + struct.pack("!I", len(card))
    around = [(b"\x04", b""), (struct.pack("!II", 1, 2), b""), (message_pack, b"\xa3nsp\xa1/")]
    url = sending(origin, b"".join(framed(header + card + rest) for header, rest in around))
    for (header, rest), got in zip(around, received(client, url, len(around)), strict=True):
        placeholder = got[len(header) :][: len(card)]
        assert got == header + placeholder + rest
        assert is_raster_placeholder(placeholder)


def test_every_picture_in_a_message_is_judged_by_itself(client, origin):
    jpeg_photo = encode(image(PHOTO), "JPEG")
    pictures = [PHOTO, CARD, jpeg_photo, JPEG_CARD, jpeg_photo, encode(image(CARD), "AVIF", speed=10), PHOTO]
    message = b"".join(struct.pack("!I", len(picture)) + picture for picture in pictures)
    (got,) = received(client, sending(origin, framed(message)), 1)
    for number, picture in enumerate(pictures):
        assert got[:4] == struct.pack("!I", len(picture))
        part, got = got[4:][: len(picture)], got[4 + len(picture) :]
        assert is_raster_placeholder(part) if number % 2 else part == picture


@pytest.mark.parametrize("fragment_bytes", [None, 701])
def test_a_data_url_in_a_binary_message_leaves_the_next_field_alone(client, origin, fragment_bytes):
    # Comments of three lengths give the base64 each kind of padding, and none.
    urls = [
        data_url(encode(image(CARD), "JPEG", quality=95, comment=b"x" * size)).encode() for size in (1, 2, 3)
    ]
    cases = [(url, rest) for url in urls for rest in (b"\x01", b"Bob42\x01", b"\nA", b"=\0")]
    header = b"\x92\xdb\0\0"
    wire = b"".join(framed(header + url + rest, None, fragment_bytes) for url, rest in cases)
    for (url, rest), got in zip(cases, received(client, sending(origin, wire), len(cases)), strict=True):
        replaced = got[len(header) :][: len(url)]
        assert got == header + replaced + rest
        assert is_raster_placeholder(picture_in(replaced.decode()))


def test_a_harmless_file_in_several_messages_arrives_whole(client, origin):
    kinds = ("AVIF", "JPEG", "PNG", "GIF", "WEBP", "BMP", "ICO")
    files = [*(encode(image(PHOTO), kind, speed=10) for kind in kinds), pdf([PHOTO]), cbz([PHOTO])]
    wholes = [*files, *map(data_url, files)]
    cuts = [(whole, cut) for whole in wholes for cut in (400, len(whole) // 2)]
    messages = [part for whole, cut in cuts for part in (whole[:cut], whole[cut:])]
    got = received(client, sending(origin, b"".join(map(framed, messages))), len(messages))
    assert [(sent[:40], len(sent)) for sent, each in zip(messages, got, strict=True) if each != sent] == []


def test_a_card_that_is_cut_short_is_replaced_if_it_can_be_drawn(client, origin):
    got = received(client, sending(origin, framed(CARD[:-20]) + framed(JPEG_CARD[:-20])), 2)
    assert all(map(is_raster_placeholder, got))


@pytest.mark.parametrize("prefix", ["b", "b4"])
def test_engine_io_s_base64_is_judged(client, origin, prefix):
    card, photo = (prefix + b64encode(picture).decode() for picture in (CARD, PHOTO))
    got = received(client, sending(origin, framed(card) + framed(photo)), 2)
    assert is_raster_placeholder(b64decode(got[0].removeprefix(prefix)))
    assert got[1] == photo


def test_a_picture_that_cannot_be_scanned_is_replaced_however_small(client, origin):
    damaged = b"RIFF\xc8\0\0\0WEBPVP8 " + NOISE[:192]
    (got,) = received(client, sending(origin, framed(damaged)), 1)
    assert is_raster_placeholder(got)
    assert len(got) == len(damaged)


def test_each_picture_is_judged_in_the_zone_of_its_moment(first_opinion_client, first_opinion_model, origin):
    client, picture = first_opinion_client, between(first_opinion_model, "untrusted", "trusted")
    client.set("--zone", "trusted")
    with open_socket(client, sending(origin, framed(picture), *[framed(picture)] * 100)) as socket:

        def another():
            socket.send("more")
            return socket.recv(TIMEOUT)

        assert socket.recv(TIMEOUT) == picture
        client.set("--zone", "untrusted")
        assert is_raster_placeholder(eventually(lambda: (got := another()) != picture and got))


def test_an_open_socket_follows_a_change_to_the_documents_setting(client, origin):
    name, url = client.join("teen"), data_url(pdf([PHOTO]), "application/pdf")
    with open_socket(client, sending(origin, framed(url), framed(url))) as socket:
        assert socket.recv(TIMEOUT) == url
        client.box.change("profile", "set", name, "--documents", "block")
        socket.send("more")
        assert socket.recv(TIMEOUT).rstrip() == "data:,"


def test_a_ping_is_answered_while_a_picture_is_judged(client, origin):
    answered = threading.Event()

    def respond(handler):
        handler.wfile.write(
            switching(handler) + framed(fresh(CARD)) + framed("next") + frame(PING, b"there?")
        )
        if receive(handler) == (PONG, b"there?"):
            answered.set()
        receive(handler)

    workers = client.box.workers()
    for worker in workers:
        worker.suspend()
    try:
        socket = open_socket(client, origin.script(respond))
        assert answered.wait(TIMEOUT)
    finally:
        for worker in workers:
            worker.resume()
    with socket:
        assert is_raster_placeholder(socket.recv(TIMEOUT))
        assert socket.recv(TIMEOUT) == "next"


def test_a_server_that_hangs_up_at_once_still_delivers_its_picture_and_its_close_code(client, origin):
    wire = framed(fresh(CARD)) + frame(CLOSE, struct.pack("!H", 4321) + "adiós".encode())
    url = origin.script(lambda handler: handler.wfile.write(switching(handler) + wire))
    with open_socket(client, url) as socket:
        assert is_raster_placeholder(socket.recv(TIMEOUT))
        closing = closing_of(socket)
    assert (closing.code, closing.reason) == (4321, "adiós")


BROKEN = {
    "masked": bytes([0x82, 0x84]) + bytes(8),
    "an extension's bit": frame(BINARY | 0x20, CARD),
    "compressed unasked": framed(CARD, new_deflater()),
    "an unknown opcode": frame(3, CARD),
    "a stray fragment": frame(CONTINUATION, CARD),
    "a message within a message": frame(BINARY, CARD, final=False) + frame(TEXT),
    "a long ping": frame(PING, CARD),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_what_cannot_be_read_closes_the_socket_after_what_could(client, plain_origin, fault):
    with open_socket(client, sending(plain_origin, framed("first") + BROKEN[fault])) as socket:
        assert socket.recv(TIMEOUT) == "first"
        closing = closing_of(socket)
    assert closing.code == 1002
    assert client.logged(reason=closing.reason.removeprefix("Hearthgate: "))


def test_a_huge_message_streams_in_little_memory(client, plain_origin):
    message = NOISE * 48
    with client.box.growing_by_at_most(24 * MB):
        assert received(client, sending(plain_origin, framed(message)), 1) == [message]


def test_a_picture_too_large_to_hold_closes_the_socket(client, plain_origin):
    url = sending(plain_origin, framed(CARD + bytes(MAX_HELD_BYTES), new_deflater()), headers=DEFLATE)
    with open_socket(client, url) as socket:
        assert closing_of(socket).code == 1009


def test_a_deflate_bomb_closes_the_socket_in_little_memory(client, plain_origin):
    deflater = zlib.compressobj(wbits=-15)
    megabyte = deflater.compress(bytes(MB)) + deflater.flush(zlib.Z_FULL_FLUSH)
    url = sending(plain_origin, frame(BINARY | COMPRESSED, megabyte * 1000), headers=DEFLATE)
    growth = client.box.growing_by_at_most(24 * MB)
    with growth, open_socket(client, url) as socket, pytest.raises(ConnectionClosed) as closed:
        for _ in socket.recv_streaming():
            pass
    assert closed.value.rcvd.code == 1009


def test_only_deflate_is_offered_and_any_other_extension_is_refused(client, origin):
    url = sending(origin, b"", headers={"Sec-WebSocket-Extensions": "x-webkit-deflate-frame"})
    offer = {"Sec-WebSocket-Extensions": "x-webkit-deflate-frame, mux; a=1"}
    with pytest.raises(InvalidStatus, match="502"):
        open_socket(client, url, additional_headers=offer)
    assert origin.seen[-1][1].get_all("Sec-WebSocket-Extensions") == [
        "permessage-deflate; client_max_window_bits"
    ]


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("WebSocket", "WEBSOCKET"),
        ("other, websocket", "websocket"),
        ("websocket", "other"),
        ("a", "websocket/13"),
    ],
)
def test_no_spelling_of_the_upgrade_goes_round_the_filter(client, plain_origin, asked, given):
    url = sending(plain_origin, framed(CARD) + frame(CLOSE), headers={"Upgrade": given})
    fields = f"Host: x\r\nConnection: keep-alive, UPGRADE\r\nUpgrade: {asked}\r\nSec-WebSocket-Key: a"
    with client.socket() as sock, sock.makefile("rb") as replies:
        sock.sendall(f"GET {url} HTTP/1.1\r\n{fields}\r\n\r\n".encode())
        sock.shutdown(SHUT_WR)
        reply = replies.read()
    assert reply.startswith(b"HTTP/1.1 101")
    assert len(reply) > len(CARD)
    assert CARD[1000:1100] not in reply


def test_no_websocket_opens_over_http2(client, origin):
    url = sending(origin, framed(CARD))
    http2 = Http2Client(client, origin.base)
    assert http2.get(origin.serve(b"settings have come")).ended
    assert not http2.h2.remote_settings.get(SettingCodes.ENABLE_CONNECT_PROTOCOL)
    reply = http2.wait(http2.request(url, (":protocol", "websocket"), method="CONNECT", end=False))
    assert reply.reset is not None or http2.goodbye
    assert len(origin.seen) == 1


def test_a_pause_ends_a_socket(client, origin):
    name = client.join("teen")
    with open_socket(client, sending(origin, framed("hello"))) as socket:
        assert socket.recv(TIMEOUT) == "hello"
        client.box.run("pause", name)
        assert closing_of(socket) is None


def test_a_spent_budget_ends_a_socket(client, origin):
    name = client.join("teen")
    client.box.run("profile", "budget", name, "30m")
    with open_socket(client, sending(origin, framed("hello"))) as socket:
        assert socket.recv(TIMEOUT) == "hello"
        use_time(client.box.state, name, 31)
        assert closing_of(socket) is None
