"""No picture gets past the scanner, whatever carries it."""

import gzip
import http.client
import json
import random
import re
import threading
import time

import brotli
import pytest
from PIL import Image

from hearthgate.content.codings import Decoder
from tests.support.box import eventually
from tests.support.carriers import CODINGS, ESCAPINGS, data_url, holds_part_of
from tests.support.client import Client, is_placeholder
from tests.support.kinds import dots
from tests.support.pictures import CARD, PHOTO, between, encode, image


def unpacked(reply):
    return b"".join(Decoder(reply.headers.get("Content-Encoding", "")).feed(reply.body))


def read_until(reply, wanted):
    received = b""
    while wanted not in received:
        more = reply.read1()
        assert more
        received += more
    return received


@pytest.mark.parametrize("escaping", ESCAPINGS)
def test_a_card_in_a_script_split_across_chunks_is_replaced(client, origin, escaping):
    script = f"s='\\x22{ESCAPINGS[escaping](data_url(CARD))}\\x22';".encode()
    reply = client.get(origin.in_chunks([script[:9], script[9:5000], script[5000:]], pause=0.005))
    assert re.fullmatch(rb"s='\\x22data(:|%3A)image[\w/+=%;,]+ +\\x22';", reply.body)
    assert not holds_part_of(reply.body, CARD)


def test_bad_base64_does_not_stall_a_page(client, origin):
    page = b'<img src="data:image/png;base64,iVB=!!"><img src="data:;base64,A">data:image/png;base64,'
    assert client.get(origin.in_chunks([page], {"Content-Type": "text/html"})).body == page


@pytest.mark.parametrize(
    ("content_type", "template"),
    [
        ("text/html", "<iframe srcdoc=\"<img src='{}'>\"></iframe>"),
        ("text/html", '<img srcset="{} 2x">'),
        ("text/css", "a{{background:url({})}}"),
        ("application/json", '{{"thumbnail": "{}"}}'),
        ("image/svg+xml", '<svg><image href="{}"/></svg>'),
        ("application/octet-stream", '"{}"'),
        ("image/jpeg", '"{}"'),
        (None, '"{}"'),
    ],
)
def test_inline_pictures_under_any_declared_type(client, origin, content_type, template):
    reply = client.get(origin.serve(template.format(data_url(CARD)).encode(), content_type))
    assert b"image/svg+xml" in reply.body and not holds_part_of(reply.body, CARD)
    clean = template.format(data_url(PHOTO)).encode()
    assert client.get(origin.serve(clean, content_type)).body == clean


def test_a_long_reply_keeps_its_promised_length(client, origin):
    body = json.dumps(["x" * 10**6, data_url(CARD), data_url(PHOTO)]).encode()
    reply = client.get(origin.serve(body, "application/json"))
    _, card, photo = json.loads(reply.body)
    assert (len(reply.body), card[:18], photo) == (len(body), "data:image/svg+xml", data_url(PHOTO))


@pytest.mark.parametrize(
    ("charset", "text"),
    [
        ("iso-8859-1", b"\x80 caf\xe9"),
        ("windows-1251", "привет".encode("cp1251")),
        ("utf-8", b"\xc3\x28\xff"),
    ],
)
def test_pages_are_matched_on_bytes_and_never_transcoded(client, origin, charset, text):
    content_type = f"text/html; charset={charset}"
    assert client.get(origin.serve(text, content_type)).body == text
    body = client.get(
        origin.serve(b'%s<img src="%s">%s' % (text, data_url(CARD).encode(), text), content_type)
    ).body
    assert body.startswith(text) and body.endswith(text) and not holds_part_of(body, CARD)


def test_a_wrong_charset_blinds_nothing(client, origin):
    url = origin.serve(json.dumps([data_url(CARD)]).encode(), "application/json; charset=utf-16")
    assert not holds_part_of(client.get(url).body, CARD)


def test_a_picture_in_several_string_literals_is_not_corrupted(client, origin):
    script = f'"{data_url(PHOTO)[:200]}" + "{data_url(PHOTO)[200:]}"'.encode()
    assert client.get(origin.serve(script, "text/javascript")).body == script


def test_a_utf_16_page_is_no_hiding_place(client, origin):
    reply = client.get(origin.serve(f'<img src="{data_url(CARD)}">'.encode("utf-16"), "text/html"))
    assert reply.body.decode("utf-16").startswith('<img src="data:image/svg+xml')


@pytest.mark.parametrize("start", [b"", b"\xff\x0a", b"BM", b"II*\0"])
def test_random_bytes_keep_their_bytes_and_headers(client, origin, start):
    body = start + random.Random(4).randbytes(2**20)
    reply = client.get(origin.serve(body))
    assert (reply.body, reply.headers.items()) == (body, [("Content-Length", str(len(body)))])


@pytest.mark.parametrize("coding", CODINGS)
def test_every_content_coding_is_looked_through(client, origin, coding):
    name, compress = CODINGS[coding]

    def get(body):
        return client.get(
            origin.serve(compress(body), headers={"Content-Encoding": name}), {"Accept-Encoding": "gzip"}
        )

    reply = get(CARD)
    assert is_placeholder(reply) and reply.headers["Content-Encoding"] is None
    assert get(PHOTO).body == compress(PHOTO)
    for filler in (b"", b"<p>words</p>" * 10**5):
        assert not holds_part_of(unpacked(get(filler + data_url(CARD).encode())), CARD)
        assert unpacked(get(filler + data_url(PHOTO).encode())) == filler + data_url(PHOTO).encode()


def test_only_readable_codings_are_offered_or_relayed(client, origin):
    headers = {"Accept-Encoding": "gzip, dcb, br;q=0.5, dcz, *", "Available-Dictionary": ":YQ==:"}
    assert client.get(origin.serve(CARD, headers={"Content-Encoding": "dcb"}), headers).status == 502
    offered = origin.seen[0][1]
    assert (offered["Accept-Encoding"], offered["Available-Dictionary"]) == ("gzip, br;q=0.5", None)


def test_a_sloppy_field_name_hides_no_coding(client, origin):
    assert is_placeholder(
        client.get(origin.serve(gzip.compress(CARD), headers={"Content-Encoding ": "gzip"}))
    )


@pytest.mark.parametrize(
    "content_type", ["application/octet-stream", "text/plain", "text/event-stream", None]
)
@pytest.mark.parametrize("status", [200, 404])
@pytest.mark.parametrize("kind", ["WEBP", "AVIF"])
def test_labels_and_statuses_do_not_matter(client, origin, kind, status, content_type):
    reply = client.get(origin.serve(encode(image(CARD), kind, quality=90), content_type, status=status))
    assert reply.status == status
    assert reply.body.startswith((b"<svg", b"\x89PNG"))


def test_a_picture_that_comes_long_after_its_head_is_still_judged(client, origin):
    reply = client.get(origin.in_chunks([CARD], {"Cache-Control": "max-age=999"}, pause=0.8))
    assert reply.headers["Cache-Control"] == "no-store"
    assert len(image(reply.body).getcolors()) <= 3
    assert client.get(origin.in_chunks([PHOTO], pause=0.8)).body == PHOTO


@pytest.mark.parametrize("accept", ["image/png", "image/png, image/svg+xml;q=0"])
def test_a_client_that_takes_no_svg_gets_a_png(client, origin, accept):
    url = origin.serve(gzip.compress(CARD), "image/png", {"Content-Encoding": "gzip"})
    reply = client.get(url, {"Accept": accept})
    assert (reply.headers["Content-Type"], reply.headers["Content-Encoding"]) == ("image/png", None)
    assert image(reply.body).size == image(CARD).size and len(image(reply.body).getcolors()) <= 3


def test_each_frame_of_a_camera_stream_is_judged(client, origin):
    card = encode(image(CARD), "JPEG", quality=90)
    frames = [b"--frame\r\nContent-Type: image/jpeg\r\n\r\n%s\r\n" % each for each in (PHOTO, card, PHOTO)]
    body = client.get(
        origin.in_chunks(frames, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
    ).body
    assert body.startswith(frames[0]) and body.endswith(frames[2])
    assert b"image/png" in body and card[1000:1100] not in body


RANGES = {
    "0-499": slice(500),
    "500-": slice(500, None),
    "0-1": slice(2),
    "-900": slice(-900, None),
    "0-": slice(None),
}


@pytest.mark.parametrize("span", RANGES)
def test_a_picture_is_judged_whole_whatever_range_is_asked_for(client, origin, span):
    headers = {"Range": f"bytes={span}"}
    reply = client.get(origin.ranged(CARD), headers)
    assert (reply.status, reply.headers["Content-Range"], is_placeholder(reply)) == (200, None, True)
    assert not holds_part_of(client.get(origin.ranged(data_url(CARD).encode()), headers).body, CARD)
    for harmless in (PHOTO, data_url(PHOTO).encode()):
        reply = client.get(origin.ranged(harmless), headers)
        assert (reply.status, reply.body) == (206, harmless[RANGES[span]])


@pytest.mark.parametrize("start", [b"ID3\4\0\0", b"a,b\n" * 3 * 10**6], ids=len)
def test_seeking_in_other_files_is_untouched(client, origin, start):
    body = start + random.Random(5).randbytes(10**5)
    url = origin.ranged(body)
    for span in ("500-", "-900", "0-499"):
        reply = client.get(url, {"Range": f"bytes={span}"})
        assert (reply.status, reply.body) == (206, body[RANGES[span]])
    assert [headers["Range"] for _, headers in origin.seen].count("bytes=0-1279") == 1


def test_a_doubtful_picture_is_kept_alive_by_no_cache_and_no_304(
    first_opinion_client, origin, first_opinion_model
):
    client = first_opinion_client
    doubtful = between(first_opinion_model, "untrusted", "neutral")
    url = origin.ranged(doubtful)
    reply = client.get(url)
    assert (reply.body, reply.headers["Cache-Control"], reply.headers["ETag"]) == (doubtful, "no-store", None)
    client.set("--zone", "untrusted")
    reply = client.get(url, {"If-None-Match": '"v1"'})
    assert (reply.status, reply.headers["ETag"], is_placeholder(reply)) == (200, None, True)
    reply = client.get(origin.ranged(data_url(CARD).encode()), {"If-None-Match": '"v1"'})
    assert reply.status == 200 and not holds_part_of(reply.body, CARD)


@pytest.mark.parametrize("body", [PHOTO, b"words " * 10**5, bytes(10**6)], ids=["photo", "text", "binary"])
def test_harmless_things_stay_cacheable_and_are_vetted_only_once(client, origin, body):
    url = origin.ranged(body)
    assert [client.get(url, {"If-None-Match": '"v1"'}).status for _ in range(3)] == [304] * 3
    assert len(origin.seen) == 4
    assert client.get(url).headers["Cache-Control"] == "max-age=31536000"


@pytest.mark.parametrize(
    ("content_type", "piece"), [("text/event-stream", b"data: %d\n\n"), ("text/html", b"<p>%d</p>")]
)
@pytest.mark.parametrize("compressed", [False, True])
def test_slow_streams_arrive_as_they_are_sent(client, origin, content_type, piece, compressed):
    turn, packer = threading.Semaphore(0), brotli.Compressor()

    def respond(handler):
        handler.start_chunks(
            {"Content-Type": content_type} | ({"Content-Encoding": "br"} if compressed else {})
        )
        for number in range(3):
            turn.acquire(timeout=20)
            handler.chunk(packer.process(piece % number) + packer.flush() if compressed else piece % number)

    reply = client.open(origin.script(respond))
    for number in range(3):
        turn.release()
        assert read_until(reply, piece % number) == piece % number


def test_cors_and_csp_headers_stay_on_the_placeholder(client, origin):
    headers = {"Access-Control-Allow-Origin": "*", "Content-Security-Policy": "default-src 'none'"}
    reply = client.get(origin.serve(CARD, "image/png", headers))
    assert is_placeholder(reply) and all(reply.headers[name] == value for name, value in headers.items())


@pytest.mark.parametrize("style", ["badge", "score", "quiet"])
def test_each_device_has_its_style(client, origin, style):
    client.set("--style", style)
    body = client.get(origin.serve(CARD)).body
    marks = {"badge": b"Picture hidden", "score": b"explicit", "quiet": b"linearGradient"}
    assert [name for name, mark in marks.items() if mark in body] == [style]


def test_review_mode_shows_the_original_faintly_and_ends_by_itself(box, client, origin):
    url = origin.serve(CARD)
    box.change("device", "set", client.address, "--zone", "neutral")
    box.change("device", "review", client.address, "--minutes", 2 / 60)
    reply = client.get(url)
    assert holds_part_of(reply.body, CARD) and b'opacity=".25"' in reply.body
    assert reply.headers["Cache-Control"] == "no-store"
    assert not holds_part_of(Client(box).get(url).body, CARD)
    time.sleep(2)
    assert not holds_part_of(client.get(url).body, CARD)


def test_an_oversized_picture_gets_a_placeholder_before_it_is_sent(client, origin):
    def respond(handler):
        handler.head({"Content-Length": 10**9})
        handler.wfile.write(CARD)
        handler.rfile.read(1)

    assert b"over 96 MB" in client.get(origin.script(respond)).body


def test_a_decompression_bomb_is_cut_off(client, origin):
    filler = b" " * 200 * 2**20
    picture, page = (
        origin.serve(brotli.compress(start + filler, quality=2), headers={"Content-Encoding": "br"})
        for start in (CARD, b"")
    )
    assert b"over 96 MB" in client.get(picture).body
    with pytest.raises(http.client.IncompleteRead):
        client.get(page)
    assert "unpacks to over" in client.logged(action="fail")["reason"]


def test_a_fifty_megapixel_photo_passes(client, origin):
    photo = encode(image(PHOTO).resize((8700, 5800), Image.Resampling.NEAREST), "JPEG")
    assert client.get(origin.serve(photo)).body == photo


def test_a_page_that_begins_like_a_download_is_still_a_page(client, origin):
    page = f'%PDF-<img src="{data_url(CARD)}">'.encode()
    assert not holds_part_of(client.get(origin.serve(page, "text/html")).body, CARD)


def test_a_camera_stream_is_known_by_its_last_content_type(client, origin):
    types = [("Content-Type", "image/png"), ("Content-Type", "multipart/x-mixed-replace; boundary=frame")]
    url = origin.script(lambda handler: handler.reply(b"--frame\r\n\r\n%s\r\n--frame--" % CARD, types))
    assert CARD not in client.get(url).body


def test_what_was_harmless_is_judged_again_once_the_box_has_learnt_more(own_box, origin, tmp_path):
    client, url = Client(own_box), origin.ranged(dots(20))
    assert client.get(url, {"If-None-Match": '"v1"'}).status == 304
    for number in range(6):
        (tmp_path / f"{number}.png").write_bytes(dots(number))
    own_box.run("learn", "teach", "unwanted", "Dots", tmp_path)
    own_box.run("learn", "train")
    eventually(lambda: is_placeholder(client.get(url)), 60)
    assert is_placeholder(client.get(url, {"If-None-Match": '"v1"'}))
