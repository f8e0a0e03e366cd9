"""HLS under AES-128, and streams that must be refused, fetched as a player would."""

import os
from base64 import b64encode
from urllib.parse import urlsplit

import pytest

from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.policy.stop_notices import StopNotice
from tests.support.client import Client
from tests.support.clips import clip, story, stream
from tests.support.notices import pictures_in
from tests.support.origin import Origin
from tests.support.pictures import CARD
from tests.support.streams import EncryptedStream, decrypted, encrypted, manifest_of, once, playlist

KEY = bytes(range(16))
OTHER_KEY = bytes(range(1, 17))
IV = bytes(16)
COOKIE = {"Cookie": "session=1", "Authorization": "Bearer 2"}


@pytest.fixture(scope="module")
def segments(tmp_path_factory):
    """A clean one, and one of the card."""
    folder = tmp_path_factory.mktemp("segments")
    return [clip(folder, story(*each), "mpegts") for each in ([2], [0, 2])]


@pytest.fixture
def other_host():
    with Origin(host="127.0.0.1") as server:
        yield server


def key_tag(uri):
    return f'#EXT-X-KEY:METHOD=AES-128,URI="{uri}"'


def play(client, hls, *, key_first, headers=None):
    """Return what each segment came as, and what the player decrypts it to."""
    headers = headers or {}
    assert client.get(hls.url, headers).status == 200
    keys = {}
    played = []
    for url, asked, _, key_url, key, iv in hls.segments:
        if key_first and key_url not in keys:
            keys[key_url] = client.get(key_url, headers).body
        body = client.get(url, asked | headers).body
        if key_url not in keys:
            keys[key_url] = client.get(key_url, headers).body
        assert keys[key_url] == key
        played.append((body, decrypted(body, key, iv)))
    return played


@pytest.mark.parametrize(
    ("kind", "in_one_file", "key_first"),
    [("ts", False, True), ("ts", True, False), ("fmp4", False, False), ("fmp4", True, True)],
)
def test_a_harmless_stream_passes_byte_for_byte_and_a_card_is_stopped(
    client, origin, tmp_path, kind, in_one_file, key_first
):
    hls = EncryptedStream(origin, tmp_path, story(4, 2), kind, in_one_file=in_one_file, needs=COOKIE)
    *harmless, (_, last) = play(client, hls, key_first=key_first, headers=COOKIE)
    assert [body for body, _ in harmless] == [segment[2] for segment in hls.segments[:-1]]
    assert pictures_in(last) == {StopNotice.STOPPED}
    stored = b"".join(path.read_bytes() for path in client.box.state.rglob("*") if path.is_file())
    for *_, key, _ in hls.segments:
        assert key not in stored and key.hex().encode() not in stored


def test_a_key_on_another_host_gets_none_of_the_segments_cookies(client, origin, other_host, tmp_path):
    hls = EncryptedStream(origin, tmp_path, story(2), "ts", key_origin=other_host)
    assert play(client, hls, key_first=False, headers=COOKIE)[0][0] == hls.segments[0][2]
    ((_, headers),) = other_host.seen
    assert (headers["Cookie"], headers["Authorization"]) == (None, None)


def test_a_key_beside_its_playlist_is_asked_for_as_the_playlist_was(client, origin, other_host, segments):
    body = encrypted(segments[0], KEY, IV)
    url = other_host.serve(body)
    client.get(origin.serve(playlist(key_tag(origin.script(once(KEY, COOKIE))), url)), COOKIE)
    assert client.get(url).body == body


def test_a_key_is_not_fetched_from_a_blocked_host(own_box, origin, other_host, segments):
    own_box.change("rule", "add", "block", "localhost")
    client = Client(own_box)
    url = other_host.serve(encrypted(segments[0], KEY, IV))
    client.get(other_host.serve(playlist(key_tag(origin.serve(KEY)), url)))
    assert client.get(url).status == 403 and not origin.seen


def test_keys_and_segments_may_be_inline_redirected_or_given_a_token(client, origin, segments):
    def moved(url):
        return origin.serve(b"", headers={"Location": url}, status=302)

    target = origin.serve(encrypted(segments[1], KEY, IV))
    key_target = origin.serve(KEY)
    for uri in (f"data:text/plain;base64,{b64encode(KEY).decode()}", moved(key_target)):
        url = moved(f"{target}?signed")
        client.get(origin.serve(playlist(key_tag(uri), url)))
        assert client.get(f"{url}?session=1").status == 302
        assert pictures_in(decrypted(client.get(f"{target}?signed").body, KEY, IV)) == {StopNotice.STOPPED}


def test_a_live_playlist_may_change_the_key_at_one_address(client, origin, segments):
    for sequence, key in ((40, KEY), (41, OTHER_KEY)):
        body = encrypted(segments[0], key, sequence.to_bytes(16))
        url = origin.serve(body)
        key_url = origin.serve(key, path="/key")
        client.get(origin.serve(playlist(key_tag("key"), url, sequence=sequence, ends=False), path="/live"))
        assert (client.get(key_url).body, client.get(url).body) == (key, body)


def test_the_player_gets_the_key_that_the_scanner_used(client, origin, segments):
    url = origin.serve(encrypted(segments[0], KEY, IV))
    key_url = origin.serve(KEY, path="/key")
    client.get(origin.serve(playlist(key_tag("key"), url)))
    assert client.get(url).status == 200
    origin.serve(OTHER_KEY, path="/key")
    assert [client.get(key_url).body for _ in range(2)] == [KEY, KEY]


def test_a_segment_that_the_key_does_not_wholly_open_is_not_sent(client, origin, segments):
    clean, card = segments
    bodies = [
        card,
        encrypted(card, OTHER_KEY, IV),
        encrypted(clean, KEY, IV) + encrypted(card, OTHER_KEY, IV),
    ]
    for body in bodies:
        url = origin.serve(body)
        key_url = origin.serve(KEY)
        client.get(origin.serve(playlist(key_tag(key_url), url)))
        client.get(key_url)
        assert pictures_in(decrypted(client.get(url).body, KEY, IV)) == {StopNotice.UNCHECKED}


def test_a_second_playlist_cannot_hide_that_a_segment_is_encrypted(client, origin, segments):
    url = origin.ranged(encrypted(segments[1], KEY, IV))
    client.get(origin.in_chunks([b"#EX", playlist(key_tag(origin.serve(KEY)), url)[3:]], pause=0.6))
    client.get(origin.serve(playlist(url)))
    for headers in ({}, {"Range": "bytes=1600-"}, {"If-None-Match": '"v1"'}):
        assert pictures_in(decrypted(client.get(url, headers).body, KEY, IV)) == {StopNotice.STOPPED}


def test_a_segment_with_an_odd_status_is_decrypted_too(client, origin, segments):
    url = origin.serve(encrypted(segments[1], KEY, IV), status=203)
    client.get(origin.serve(playlist(key_tag(origin.serve(KEY)), url)))
    assert pictures_in(decrypted(client.get(url).body, KEY, IV)) == {StopNotice.STOPPED}


def test_a_picture_that_is_listed_as_a_key_or_a_segment_is_still_judged(client, origin):
    key_url, url = origin.serve(CARD), origin.serve(CARD)
    client.get(origin.serve(playlist(url, key_tag(key_url))))
    assert CARD not in (client.get(key_url).body, client.get(url).body)


def test_encrypted_radio_passes(client, origin, tmp_path):
    body = encrypted(clip(tmp_path, [], "adts", audio=True), KEY, IV)
    url = origin.serve(body, "video/mp2t")
    client.get(origin.serve(playlist(key_tag(origin.serve(KEY)), url)))
    assert client.get(url).body == body


@pytest.mark.parametrize("kind", ["sample-aes", "no key", "unknown format", "dash under drm"])
def test_a_refused_stream_is_listed_under_the_host_that_mends_it(own_box, origin, other_host, tmp_path, kind):
    """The topmost manifest is on one host, and everything else on another."""
    client = Client(own_box)
    noise = os.urandom(4000)
    if kind == "dash under drm":
        files = stream(other_host, tmp_path, story(2), "dash")
        files[0] = (files[0][0], files[0][1].replace(b"avc1", b"encv"))
        other_host.serve(files[0][1], path=urlsplit(files[0][0]).path)
        base = f"<BaseURL>{manifest_of(files)}</BaseURL><Period".encode()
        top = Client(own_box).get(manifest_of(files)).body.replace(b"<Period", base)
    else:
        tags = {"sample-aes": ['#EXT-X-KEY:METHOD=SAMPLE-AES,URI="skd://1"'], "no key": [key_tag("missing")]}
        text = playlist(*tags.get(kind, []), "0.ts")
        files = [(other_host.serve(text), text), (other_host.serve(noise, path="/0.ts"), noise)]
        top = f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{files[0][0]}\n".encode()

    def plays():
        client.get(origin.serve(top, path="/top"))
        return all(client.get(url).body == body for url, body in files)

    assert not plays()
    host = client.logged(reason=InterceptionFailure.REFUSED_STREAM)["host"]
    assert host == "localhost"
    own_box.change("setting", "set", "unreadable-video", host)
    assert plays()
