import itertools
import time
from contextlib import suppress
from http.client import IncompleteRead

import pytest

from tests.support.box import SETTLE_SECONDS, eventually
from tests.support.client import Client, is_placeholder
from tests.support.clips import clip, story
from tests.support.pages import ADULT, BARE, CLEAN, DOUBTFUL, LABELLED
from tests.support.pictures import CARD, between, fresh

_numbers = itertools.count()


class Site:
    def __init__(self, origin, name=None):
        self.origin, self.name = origin, name or f"scored{next(_numbers)}.test"

    def serve(self, body, path=None, content_type="text/html"):
        return self.origin.serve(body, content_type, path=path).replace("localhost", self.name)


@pytest.fixture
def site(plain_origin):
    return Site(plain_origin)


def is_open(client, site):
    return client.get(site.serve(b"ok", content_type="text/plain")).status == 200


def load_cards(client, origin, page, count=20):
    for _ in range(count):
        client.get(origin.serve(fresh(CARD)), {"Referer": page})


@pytest.mark.parametrize("body", [ADULT, LABELLED])
def test_an_adult_site_gets_the_block_page_and_is_then_blocked_by_name(box, client, site, body):
    reply = client.get(site.serve(body, "/"))
    assert reply.status == 403 and b"adult" in reply.body
    television, adult = Client(box), Client(box)
    television.set("--mode", "names-only")
    adult.join("adult")
    assert (television.resolve(f"cdn.{site.name}"), adult.resolve(site.name)) == (["0.0.0.0"], ["127.0.0.1"])
    box.change("rule", "add", "allow", site.name)
    assert client.get(site.serve(body, "/")).body == body


def test_words_late_in_a_streamed_page_count(client, site):
    url = site.origin.in_chunks([b"<!doctype html>", ADULT], {"Content-Type": "text/html"}).replace(
        "localhost", site.name
    )
    with suppress(IncompleteRead):  # The block can take effect before the page has ended.
        client.get(url)
    eventually(lambda: not is_open(client, site))


def test_a_doubtful_sites_first_picture_is_in_a_stricter_zone(
    first_opinion_client, site, plain_origin, first_opinion_model
):
    client = first_opinion_client
    picture, page = (
        plain_origin.serve(between(first_opinion_model, "untrusted", "neutral")),
        site.serve(DOUBTFUL),
    )
    assert client.get(page).body == DOUBTFUL
    assert is_placeholder(client.get(picture, {"Referer": page}))
    assert not is_placeholder(client.get(picture))


def serve_card_picture(site, _):
    return site.serve(fresh(CARD), content_type="image/png")


def serve_card_video(site, folder):
    return site.serve(
        clip(folder, story(0, 2), "mp4", "h264", movflags="faststart"), content_type="video/mp4"
    )


@pytest.mark.parametrize("serve_card", [serve_card_picture, serve_card_video])
@pytest.mark.parametrize(("zone_rule", "zone_after"), [(None, "untrusted"), ("untrusted", "neutral")])
def test_blocks_on_a_doubtful_site_move_the_zone_unless_a_rule_set_it(
    box, client, site, serve_card, zone_rule, zone_after, tmp_path
):
    if zone_rule:
        box.change("rule", "add", "zone", site.name, "--zone", zone_rule)
    client.get(site.serve(DOUBTFUL))
    for _ in range(5):
        client.get(serve_card(site, tmp_path))
    cause = "rule" if zone_rule else f"site score of {site.name}"
    box.logged(client.address, action="replace", rule=cause, reason="in the untrusted zone")
    time.sleep(SETTLE_SECONDS)
    assert box.device(client.address)["zone"] == zone_after


def test_pictures_are_credited_to_the_page_and_not_to_their_host(box, client, site, plain_origin):
    cdn, page = Site(plain_origin), site.serve(BARE)
    client.get(page)
    for _ in range(15):
        client.get(cdn.serve(fresh(CARD), content_type="image/png"), {"Referer": page})
    assert (is_open(client, site), is_open(client, cdn)) == (False, True)
    box.change("site", "forget", site.name)
    assert is_open(client, site)


@pytest.mark.parametrize(
    ("name", "path", "headers"),
    [
        (None, "/search?q=anything", {}),
        (None, "/users/someone", {"Sec-Fetch-Site": "cross-site"}),
        (None, "/users/someone", {"Referer": "https://hostile.test/"}),
        (None, "/", {"Sec-Fetch-Dest": "iframe"}),
        ("www.tumblr.com", "/", {}),
    ],
)
def test_no_search_and_no_other_page_gets_a_site_blocked(client, plain_origin, upstream, name, path, headers):
    upstream.add("www.tumblr.com", "A", "127.0.0.1")
    site = Site(plain_origin, name)
    base = site.serve(ADULT, path.partition("?")[0]).rpartition(":")[0]
    page = f"{base}:{plain_origin.port}{path}"
    client.get(page, headers)
    load_cards(client, plain_origin, page)
    assert is_open(client, site)


def test_sites_whose_words_and_pictures_disagree_are_listed_first(own_box, plain_origin):
    client, adult, odd = Client(own_box), Site(plain_origin), Site(plain_origin)
    client.get(adult.serve(ADULT, "/"))
    client.get(page := odd.serve(CLEAN))
    load_cards(client, plain_origin, page, 5)
    first, second = own_box.json("site", "list")
    assert (first["site"], first["disagree"], first["pictures"]) == (odd.name, True, 5)
    assert (second["verdict"], "free porn" in second["phrases"]) == ("adult", True)
    own_box.stop()
    own_box.start()
    assert not is_open(client, adult)


@pytest.mark.parametrize(("front", "stays_open"), [(CLEAN, True), (BARE, True), (ADULT, False)])
def test_the_front_page_says_whether_one_adult_page_is_typical(client, site, front, stays_open):
    site.serve(front, "/")
    assert client.get(site.serve(LABELLED)).status == 403
    assert is_open(client, site) == stays_open


def test_another_site_cannot_pile_up_evidence(client, site):
    client.get(site.serve(CLEAN, "/"))
    for _ in range(11):
        client.get(site.serve(LABELLED), {"Referer": "https://hostile.test/"})
    assert is_open(client, site)
