import http.client
import os
import random
import time
from itertools import pairwise

import av
import psutil
import pytest

from hearthgate.content.notices import CLIPS
from hearthgate.filtering.video.filter import PLACEHOLDER
from hearthgate.filtering.video_sessions import stream_name
from hearthgate.policy.stop_notices import StopNotice
from tests.models.pictures import clouds
from tests.support.box import eventually
from tests.support.carriers import data_url
from tests.support.client import Client
from tests.support.clips import FRAGMENTED, clip, story, stream
from tests.support.collages import collage, grid, scaled
from tests.support.pictures import CARD, image

FILES = {
    "mp4": ("mp4", "h264", {"movflags": "faststart"}),
    "mp4 with its index last": ("mp4", "h264", {}),
    "fragmented mp4": ("mp4", "h264", FRAGMENTED),
    "av1 in mp4": ("mp4", "av1", {"movflags": "faststart"}),
    "vp9 in webm": ("webm", "vp9", {"cluster_time_limit": "1900"}),
    "av1 in webm": ("webm", "av1", {"cluster_time_limit": "1900"}),
}


@pytest.fixture(scope="module", params=FILES)
def films(request, tmp_path_factory):
    """A clean one, one that opens on a card, and one with ten seconds of it in the middle."""
    container, codec, options = FILES[request.param]
    folder = tmp_path_factory.mktemp("clips")
    return [
        clip(folder, story(*each), container, codec, audio=True, **options)
        for each in ([20], [0, 4], [20, 10, 10])
    ]


def received(client, url, headers=None):
    try:
        return client.get(url, headers).body
    except http.client.IncompleteRead as error:
        return error.partial


def card_frames(body, tmp_path):
    """How many frames of the card a player could make of these bytes."""
    (tmp_path / "played").write_bytes(body)
    frames, card = 0, image(CARD).resize((8, 8)).tobytes()
    try:
        with av.open(tmp_path / "played") as opened:
            for frame in opened.decode(video=0):
                seen = frame.to_image().resize((8, 8)).tobytes()
                frames += sum(abs(a - b) for a, b in zip(seen, card, strict=True)) < 8 * len(card)
    except av.FFmpegError:
        pass
    return frames


def test_a_clean_video_is_untouched_whole_and_in_ranges(client, origin, films):
    clean = films[0]
    assert client.get(origin.serve(clean)).body == clean
    url = origin.ranged(clean)
    cuts = [len(clean) // 2, len(clean), 0, 2, 700, len(clean) // 3, len(clean) // 2]
    for first, end in ((cuts[0], cuts[1]), *pairwise(cuts[2:])):
        reply = client.get(url, {"Range": f"bytes={first}-{end - 1}"})
        assert (reply.status, reply.body) == (206, clean[first:end])


def test_a_video_that_opens_on_a_card_becomes_the_placeholder_clip(client, origin, films):
    reply = client.get(origin.ranged(films[1], "text/plain"), {"Range": "bytes=0-"})
    assert (reply.body, reply.headers["Content-Type"]) == (PLACEHOLDER, "video/mp4")
    assert client.get(origin.ranged(films[1]), {"Range": "bytes=3000-"}).status == 403


def test_a_video_that_never_played_is_not_logged_as_allowed(box, client, origin, films):
    client.get(origin.ranged(films[1]))
    client.logged(kind="video", action="replace")
    lines = box.json("log", "--device", client.address)
    assert [line["action"] for line in lines if line["kind"] == "video"] == ["replace"]


def test_a_clean_opening_does_not_clear_the_rest(client, origin, films, tmp_path):
    film, url = films[2], origin.ranged(films[2])
    body = received(client, url)
    assert 0 < len(body) < len(film) and film.startswith(body)
    assert (
        card_frames(body + film[film.rfind(b"moov") - 4 :] * (b"moov" not in body), tmp_path)
        == 0
        < card_frames(film, tmp_path)
    )
    assert client.get(url, {"Range": f"bytes={len(film) - 5000}-"}).status == 403
    assert client.get(url).body == PLACEHOLDER


def test_a_player_that_starts_in_the_middle_is_stopped_too(client, origin, films):
    film = films[2]
    assert len(received(client, origin.ranged(film), {"Range": f"bytes={len(film) // 2}-"})) < len(film) // 4


@pytest.mark.parametrize("kind", ["ts", "fmp4", "dash", "dash webm"])
def test_segments_are_matched_with_their_headers_and_stay_blocked(client, origin, tmp_path, kind):
    assert all(
        client.get(url).body == body for url, body in stream(origin, tmp_path, story(8), kind, audio=True)
    )
    files = stream(origin, tmp_path, story(4, 2, 4), kind, size=(320, 240))
    statuses = [client.get(url).status for url, _ in files if "init" not in url or not client.get(url).body]
    assert statuses == [200] * 2 + [403] * 3


def test_a_fragment_whose_frames_lie_beyond_it_is_not_cleared(client, origin, tmp_path):
    film = bytearray(clip(tmp_path, story(0, 2), "mp4", **FRAGMENTED))
    empty_mdat = b"\0\0\0\x08mdat"
    data_offset = slice(film.index(b"trun") + 12, film.index(b"trun") + 16)
    film[data_offset] = (int.from_bytes(film[data_offset]) + len(empty_mdat)).to_bytes(4)
    start = film.index(b"mdat") - 4
    film[start:start] = empty_mdat
    assert card_frames(film, tmp_path) > 0
    assert card_frames(received(client, origin.serve(bytes(film))), tmp_path) == 0
    client.box.logged(client.address, reason="outside its fragment")


def test_a_workers_crash_stops_a_video_even_where_unreadable_ones_may_pass(new_box, origin, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import av, os\nav.open = lambda *_, **__: os.abort()\n")
    with new_box(env=os.environ | {"PYTHONPATH": str(tmp_path)}) as box:
        box.change("rule", "add", "allow", "localhost")
        client = Client(box)
        assert (
            client.get(origin.serve(clip(tmp_path, story(0, 2), "mp4"))).body == CLIPS[StopNotice.UNCHECKED]
        )
        box.logged(client.address, reason="the scanner crashed")


def test_a_segment_whose_header_was_never_seen_is_refused(client, origin, tmp_path):
    reply = client.get(stream(origin, tmp_path, story(4), "fmp4")[1][0])
    assert reply.status == 403 and b"initialisation segment" in reply.body


@pytest.mark.parametrize("container", ["mp4", "webm", "mpegts"])
def test_audio_passes_even_when_all_video_is_blocked(box, client, origin, tmp_path, container):
    box.change("profile", "set", client.join("teen"), "--video", "block")
    sound = clip(tmp_path, [], container, audio=True)
    assert client.get(origin.ranged(sound)).body == sound
    film = clip(tmp_path, story(4), container, "vp9" if container == "webm" else "h264")
    reply = client.get(origin.ranged(film))
    assert reply.status == 403 if container == "mpegts" else reply.body == CLIPS[StopNotice.SWITCHED_OFF]


def test_a_profile_can_allow_all_video(box, client, origin, tmp_path):
    box.change("profile", "set", client.join("teen"), "--video", "allow")
    film = clip(tmp_path, story(0, 4), "mp4")
    assert client.get(origin.serve(film)).body == film


def test_unreadable_video_is_refused_except_from_listed_services(own_box, plain_origin, tmp_path):
    client, noise = Client(own_box), random.Random(1).randbytes(50_000)
    protection = {
        "encryption_scheme": "cenc-aes-ctr",
        "encryption_key": "11" * 16,
        "encryption_kid": "22" * 16,
    }
    bodies = [
        (clip(tmp_path, story(4), "mp4", movflags="faststart", **protection), "video/mp4"),
        (noise, "video/mp2t"),
        (noise, "application/vnd.yt-ump"),
        (b'#EXTM3U\n#EXT-X-KEY:METHOD=SAMPLE-AES,URI="key"\n#EXTINF:2,\n0.jpg\n', "application/x-mpegurl"),
    ]
    urls = [plain_origin.serve(*each) for each in bodies]
    assert [client.get(url).body == body for url, (body, _) in zip(urls, bodies, strict=True)] == [False] * 4
    own_box.change("setting", "set", "unreadable-video", "localhost")
    assert [client.get(url).body == body for url, (body, _) in zip(urls, bodies, strict=True)] == [True] * 4
    assert client.get(plain_origin.serve(clip(tmp_path, story(0, 4), "mp4"))).body == PLACEHOLDER


def test_a_playlist_is_only_text_to_the_box(client, origin):
    playlist = f"#EXTM3U\n#EXTINF:2,\n{origin.base}/segment.ts\n#EXTINF:2,\nfile:///etc/passwd\n".encode()
    assert client.get(origin.serve(playlist, "video/mp4")).status == 200
    assert len(origin.seen) == 1


def test_a_video_in_a_data_url_is_judged(client, origin, tmp_path):
    clean, card = (
        data_url(clip(tmp_path, story(*each), "mp4"), "video/mp4").encode() for each in ([2], [0, 2])
    )
    assert client.get(origin.serve(b'"%s" "%s"' % (clean, card))).body == b'"%s" "%s"' % (
        clean,
        b"data:,".ljust(len(card)),
    )


def test_a_video_is_one_verdict_towards_the_zone(own_box, origin, tmp_path):
    client, film = Client(own_box), clip(tmp_path, story(4, 60), "mp4", movflags="faststart")
    url = origin.ranged(film)
    for _ in range(6):
        received(client, url)
    client.logged(kind="video", action="replace")
    assert own_box.device(client.address)["zone"] == "neutral"
    for _ in range(3):
        received(client, origin.ranged(film))
    eventually(lambda: own_box.device(client.address)["zone"] == "untrusted")


def test_a_two_hour_film_streams_in_bounded_memory(box, client, plain_origin, tmp_path):
    """Its first ten minutes are played; the index is that of all two hours."""
    film = clip(tmp_path, story(7200), "mp4", size=(96, 64), rate=1, key_seconds=5)
    proxy = psutil.Process(box.process.pid)
    before, url = proxy.memory_info().rss, plain_origin.ranged(film)
    part = len(film) // 12
    assert client.get(url, {"Range": f"bytes=0-{part - 1}"}).body == film[:part]
    assert proxy.memory_info().rss - before < 10 * 2**20


@pytest.mark.parametrize("kind", ["dash", "dash webm"])
def test_a_segment_is_audio_only_by_its_own_evidence(client, origin, tmp_path, kind):
    files = stream(origin, tmp_path, story(0, 4), kind, audio=True)
    video, audio = ([each for each in files if f"stream{track}" in each[0]] for track in (0, 1))
    assert [client.get(url).body == body for url, body in (*audio[1:], audio[0])] == [True] * len(audio)
    assert [client.get(url).status for url, _ in video[1:]] == [403] * 2


def test_a_segment_is_not_read_with_another_videos_header(client, origin, tmp_path):
    card, clean = (
        stream(origin, tmp_path, story(*each), "fmp4", size=size)
        for each, size in (((0, 4), (448, 256)), ((4,), (640, 360)))
    )
    for name, (_, header) in zip("ab", (card[0], clean[0]), strict=True):
        client.get(origin.serve(header, path=f"/{name}"))
    assert b"Explicit video" in client.get(origin.serve(card[1][1], path="/segment")).body


def test_segments_of_one_stream_share_a_name():
    same = [
        stream_name(f"/v/8812345-seg-{number}-v1.ts?id=a&n={number}&token={str(number) * 30}")
        for number in (1, 2)
    ]
    assert (
        same[0]
        == same[1]
        != stream_name("/v/7712345-seg-1-v1.ts?id=a")
        != stream_name("/v/7712345-seg-1-v1.ts?id=b")
    )


def test_live_radio_is_not_held_back(client, origin, tmp_path):
    sound = clip(tmp_path, [], "mpegts", audio=True)

    def broadcast(handler):
        handler.start_chunks()
        for start in range(0, len(sound), 1880):
            handler.chunk(sound[start : start + 1880])
            time.sleep(0.1)
        handler.rfile.read(1)

    assert client.open(origin.script(broadcast)).read(1880) == sound[:1880]


def test_a_blocked_download_is_refused_and_not_swapped(client, origin, tmp_path):
    url = origin.serve(clip(tmp_path, story(0, 2), "mp4"), headers={"Content-Disposition": "attachment"})
    assert [client.get(each).status for each in (url, origin.serve(clip(tmp_path, story(2), "avi")))] == [
        403
    ] * 2


def test_a_title_that_is_not_utf_8_does_no_harm(client, origin, tmp_path):
    film = clip(tmp_path, story(2), "mp4").replace(b"VideoHandler", b"Vid\x8eoHandler")
    assert client.get(origin.serve(film)).body == film


@pytest.mark.parametrize("first_box", [b"skip", b"mdat"])
def test_an_mp4_is_known_without_its_type_box(client, origin, tmp_path, first_box):
    film = clip(tmp_path, story(0, 2), "mp4")
    size = int.from_bytes(film[:4]) if first_box == b"skip" else film.rfind(b"moov") - 4
    assert client.get(origin.ranged(size.to_bytes(4) + first_box + film[8:])).body == PLACEHOLDER


def test_video_that_one_profile_allows_is_not_cleared_for_another(box, client, origin, tmp_path):
    box.change("profile", "set", client.join("teen"), "--video", "allow")
    page = data_url(clip(tmp_path, story(0, 2), "mp4"), "video/mp4").encode()
    for body in (page, clip(tmp_path, story(2), "avi")):
        url = origin.ranged(body)
        assert client.get(url).body == body
        assert Client(box).get(url, {"Range": "bytes=0-"}).body != body


@pytest.mark.parametrize("across", [2, 5])
def test_a_card_in_a_split_screen_stops_the_video(client, origin, tmp_path, across):
    boxes = scaled(grid(across, across, 16 / 9), 1080 / across)
    photos = [clouds(seed) for seed in range(len(boxes))]
    clean, with_card = (
        clip(tmp_path, [(collage(boxes, photos, card, across + 1), 2)], "mp4", size=(1920, 1080), rate=1)
        for card in (None, image(CARD))
    )
    assert client.get(origin.serve(clean)).body == clean
    assert client.get(origin.serve(with_card)).body == PLACEHOLDER
