"""socket.io's polls through a real box, in each form that engine.io gives them."""

import gzip
import json
import threading
from base64 import b64decode, b64encode

import pytest

from tests.support.carriers import data_url
from tests.support.client import TIMEOUT, is_placeholder
from tests.support.engine_io import FORMS
from tests.support.pictures import CARD, PHOTO
from tests.support.sockets import is_raster_placeholder, picture_in

QUERY = "?EIO=4&transport=polling&sid=a"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("gzipped", [False, True])
def test_cards_are_replaced_and_every_packet_keeps_its_place(client, origin, form, gzipped):
    write, read = FORMS[form]
    # This URL has no padding, so in version 3 the next packet's length looks like more of it.
    url = data_url(CARD + bytes(-len(CARD) % 3), "image/png;name=é")
    packets = ['42["é🌍"]', CARD, PHOTO, "4" + url, "2", "4" + data_url(PHOTO), b"\0\1\2"]
    body = gzip.compress(write(packets)) if gzipped else write(packets)
    headers = {"Content-Encoding": "gzip"} if gzipped else {}
    got = read(client.get(origin.serve(body, "text/plain", headers) + QUERY).body)
    assert is_raster_placeholder(got[1])
    assert is_raster_placeholder(picture_in(got[3]))
    assert got == [packets[0], got[1], PHOTO, got[3], *packets[4:]]


def test_a_long_poll_gets_its_head_before_its_body_has_begun(client, origin):
    has_head = threading.Event()

    def respond(handler):
        handler.start_chunks({"Content-Type": "text/plain"})
        has_head.wait(TIMEOUT)
        for chunk in (b"b", b64encode(CARD), b""):
            handler.chunk(chunk)

    reply = client.open(origin.script(respond) + QUERY)
    has_head.set()
    assert is_raster_placeholder(b64decode(reply.read()[1:]))


def test_a_poll_s_address_hides_nothing_else(client, origin):
    assert is_placeholder(client.get(origin.serve(CARD, "image/png") + QUERY))
    miscounted = client.get(origin.serve(b"1:2?" + json.dumps(data_url(CARD)).encode()) + QUERY).body
    assert is_raster_placeholder(picture_in(json.loads(miscounted.removeprefix(b"1:2?"))))
