"""Stopped videos in Review, and a parent's pass."""

import http.client

import pytest

from hearthgate.policy.stop_notices import StopNotice
from tests.support.box import invoke
from tests.support.client import Client
from tests.support.clips import clip, story, stream
from tests.support.notices import pictures_in
from tests.support.streams import EncryptedStream, manifest_of, playlist


def arrives(client, url, body, headers=None):
    try:
        return client.get(url, headers).body == body
    except http.client.IncompleteRead:
        return False


def latest(box):
    row = box.json("review", "list")[0]
    assert row["id"].startswith("video-") and row["has_thumbnail"]
    return row["id"]


def test_a_passed_video_plays_to_its_end_after_a_restart_until_that_is_undone(own_box, origin, tmp_path):
    client = Client(own_box)
    film = clip(tmp_path, story(2, 2, 2), "mp4")
    url = origin.ranged(film)
    half = len(film) // 2
    videos = [
        [(f"{url}?token=1", {"Range": f"bytes={half}-"}, film[half:]), (f"{url}?token=2", {}, film)],
    ]
    for kind in ("ts", "fmp4", "dash"):
        files = stream(origin, tmp_path, story(2, 2, 2), kind)
        videos.append([(manifest_of(files), {}, None), *((url, {}, body) for url, body in files)])
    hls = EncryptedStream(origin, tmp_path, story(0, 2), "ts")
    origin.serve(hls.segments[0][4], path=hls.segments[0][3].removeprefix(origin.base))
    videos.append([(hls.url, {}, None), *(segment[:3] for segment in hls.segments)])

    def plays(video):
        arrived = [arrives(client, url, body, headers) or not body for url, headers, body in video]
        return all(arrived)

    ids = []
    for video in videos:
        assert not plays(video)
        ids.append(latest(own_box))
        assert "plays from now on" in own_box.change("review", "fine", ids[-1])
        assert plays(video)
    own_box.stop()
    own_box.start()
    assert all(map(plays, videos))
    assert {row["id"] for row in own_box.json("review", "passed")} == set(ids)
    for video, video_id in zip(videos, ids, strict=True):
        own_box.change("review", "fine", video_id, "--undo")
        assert not plays(video)


def test_a_pass_covers_no_other_file(box, client, origin, tmp_path):
    film, other = (clip(tmp_path, story(*each), "mp4") for each in ((0, 2), (2, 2)))
    film = film.ljust(len(other), b"\0")
    url = origin.ranged(film, path=f"/{tmp_path.name}")
    client.get(f"{url}?id=1")
    box.change("review", "fine", latest(box))
    assert arrives(client, f"{url}?id=1", film) and not arrives(client, f"{url}?id=2", film)
    origin.ranged(other, path=f"/{tmp_path.name}")
    assert not arrives(client, f"{url}?id=1", other)


def test_a_pass_covers_every_rendition_and_no_stream_that_is_named_alike(box, client, origin, tmp_path):
    card = clip(tmp_path, story(0, 2), "mpegts")
    urls = [origin.serve(card, path=f"/{tmp_path.name}/{number}.ts") for number in range(4)]
    low, high, other = (origin.serve(playlist(url)) for url in urls[:3])
    master = origin.serve(f"#EXTM3U\n#EXT-X-STREAM-INF:\n{low}\n#EXT-X-STREAM-INF:\n{high}\n".encode())
    for url in (master, low, high, other, urls[0]):
        client.get(url)
    box.change("review", "fine", latest(box))
    assert [arrives(client, url, card) for url in (*urls, f"{urls[0]}?id=2")] == [True] * 2 + [False] * 3
    box.change("profile", "set", client.join("teen"), "--video", "block")
    assert pictures_in(client.get(urls[0]).body) == {StopNotice.SWITCHED_OFF}


@pytest.mark.parametrize("options", [(), ("--undo",)])
def test_an_unknown_video_cannot_be_passed(box, options):
    result = invoke(box.state, "review", "fine", "video-0", *options)
    assert "'video-0' is not" in result.output
