"""The second opinion in the running filter. A blend of two cards is a picture that it clears."""

import asyncio
import io
import json
import time
from types import SimpleNamespace
from typing import NamedTuple

import av
import psutil
import pytest

from hearthgate.scan import pool, second_opinion
from hearthgate.scan.protocol import IndexVideo
from hearthgate.scan.scanner import Scanner, digest_of
from hearthgate_models.cards import UNSAFE_CARDS, card
from hearthgate_models.manifest import load_manifest
from tests.support.admin import Visitor, set_password
from tests.support.box import SETTLE_SECONDS, eventually, invoke
from tests.support.client import Client, is_placeholder
from tests.support.clips import clip
from tests.support.pages import BARE
from tests.support.pictures import CARD, PHOTO, between, blend_scoring, cut_out, encode, fresh

NOT_RUNNING = "second opinion is not running"


@pytest.fixture
def blend(first_opinion_model):
    """The first network alone blocks this in neutral, and passes it in trusted."""
    return between(first_opinion_model, "neutral", "trusted")


@pytest.fixture
async def scanner(model):
    running = Scanner(model, workers=1)
    await running.start()
    yield running
    await running.stop()


async def score(scanner, picture, zone="untrusted"):
    blocks_from = scanner.manifest.thresholds[zone]
    scan = await scanner.scan(picture, await digest_of(picture), blocks_from=blocks_from)
    return scan.score


def is_blocked(client, origin, picture):
    return is_placeholder(client.get(origin.serve(picture)))


def test_it_clears_what_the_first_network_would_block(client, first_opinion_client, origin, blend):
    assert is_blocked(first_opinion_client, origin, blend)
    assert not is_blocked(client, origin, blend)
    assert all(is_blocked(client, origin, card(name)) for name in UNSAFE_CARDS)


def test_scan_gives_the_final_verdict(tmp_path, model, blend):
    (tmp_path / "blend.png").write_bytes(blend)
    result = json.loads(invoke(tmp_path / "state", "scan", tmp_path / "blend.png", "--json").stdout)
    assert "neutral" not in result["blocked_in"]


def test_it_clears_video_frames_too(client, first_opinion_client, first_opinion_model, origin, tmp_path):
    def video_of(picture):
        # Every frame that is scored is then the same keyframe.
        return clip(tmp_path, [(picture, 8)], "mp4", rate=1, key_seconds=1, movflags="faststart")

    def first_frame(picture):
        with av.open(io.BytesIO(video_of(picture))) as container:
            return encode(next(container.decode(video=0)).to_image())

    video = video_of(blend_scoring(first_opinion_model, 0.97, 0.995, first_frame))
    url = origin.serve(video, "video/mp4")
    assert first_opinion_client.get(url).body != video
    assert client.get(url).body == video


async def test_it_is_asked_only_about_what_the_devices_zone_would_block(scanner, blend):
    neutral = scanner.manifest.thresholds["neutral"]
    await score(scanner, PHOTO)
    await score(scanner, CARD)
    assert await score(scanner, blend, "trusted") >= neutral
    assert scanner.second_opinion.inferences == 0

    # The cached first opinion does not settle the picture for a stricter zone. The second one does, for all.
    assert await score(scanner, blend, "untrusted") < neutral
    asked = scanner.second_opinion.inferences
    for zone in ("trusted", "neutral", "untrusted"):
        assert await score(scanner, blend, zone) < neutral
    assert scanner.second_opinion.inferences == asked > 0


async def test_devices_in_two_zones_that_fetch_at_once_each_get_their_due(scanner, blend):
    _, in_neutral = await asyncio.gather(score(scanner, blend, "trusted"), score(scanner, blend, "neutral"))
    assert in_neutral < scanner.manifest.thresholds["neutral"]


async def test_when_it_is_swamped_the_first_opinion_stands_until_the_next_load(scanner, blend, monkeypatch):
    neutral = scanner.manifest.thresholds["neutral"]
    with monkeypatch.context() as patch:
        patch.setattr(pool, "SECOND_OPINION_SECONDS", 0)
        assert await score(scanner, blend) >= neutral
    (notice,) = scanner.second_opinion.notices()
    assert "could not keep up" in notice.problem
    assert await score(scanner, blend) < neutral


def subprocess_of(module):
    (child,) = (child for child in psutil.Process().children() if module in child.cmdline())
    return child


@pytest.fixture
async def stalled(model, blend, monkeypatch):
    """A scanner with one worker, and its second opinion's process, which is stopped but never given up on."""
    monkeypatch.setattr(pool, "SECOND_OPINION_SECONDS", 3600)
    monkeypatch.setattr(second_opinion, "ANSWER_SECONDS", 3600)
    running = Scanner(model, workers=1)
    await running.start()
    await score(running, fresh(blend))
    process = subprocess_of("hearthgate.scan.sandboxed.second_opinion")
    process.suspend()
    yield running, process
    await running.stop()


async def test_a_harmless_picture_never_waits_for_it(stalled, blend):
    scanner, process = stalled
    neutral = scanner.manifest.thresholds["neutral"]
    flagged = [asyncio.create_task(score(scanner, fresh(blend))) for _ in range(4)]
    await asyncio.sleep(0)
    for _ in range(3):
        assert await score(scanner, fresh(PHOTO)) < neutral
    assert await score(scanner, CARD) >= neutral
    assert not any(task.done() for task in flagged)

    process.resume()
    assert max(await asyncio.gather(*flagged)) < neutral
    assert scanner.pool.last_failure is None


async def test_a_paused_picture_is_not_held_up_by_video(stalled, blend):
    scanner, process = stalled
    flagged = asyncio.create_task(score(scanner, fresh(blend)))
    video = asyncio.create_task(scanner.video(IndexVideo("mp4"), b"", owner=0))
    await asyncio.sleep(0)
    for _ in range(2):
        await score(scanner, fresh(PHOTO))
    assert not video.done()
    process.resume()
    assert await flagged < scanner.manifest.thresholds["neutral"]
    await video


async def test_a_slow_picture_costs_no_earlier_one_its_second_opinion(stalled, blend, monkeypatch):
    scanner, process = stalled
    monkeypatch.setattr("hearthgate.scan.process.FROZEN_SECONDS", 3600)
    flagged = [asyncio.create_task(score(scanner, fresh(blend))) for _ in range(2)]
    await asyncio.sleep(0)
    await score(scanner, fresh(PHOTO))
    worker = subprocess_of("hearthgate.scan.sandboxed.main")
    worker.suspend()
    slow = asyncio.create_task(score(scanner, fresh(PHOTO)))
    await asyncio.sleep(0.1)
    answers = scanner.second_opinion.inferences
    process.resume()
    await asyncio.to_thread(eventually, lambda: scanner.second_opinion.inferences > answers, 30)

    later = SimpleNamespace(monotonic=lambda: time.monotonic() + pool.SECOND_OPINION_SECONDS)
    for module in (pool, second_opinion):
        monkeypatch.setattr(module, "time", later)
    worker.resume()
    assert max(await asyncio.gather(slow, *flagged)) < scanner.manifest.thresholds["neutral"]


async def test_no_picture_is_lost_with_a_worker_that_holds_several(stalled, blend):
    scanner, process = stalled
    pending = [asyncio.create_task(score(scanner, fresh(blend))) for _ in range(2)]
    await asyncio.sleep(0)
    await score(scanner, fresh(PHOTO))
    worker = subprocess_of("hearthgate.scan.sandboxed.main")
    worker.suspend()
    pending.append(asyncio.create_task(score(scanner, fresh(PHOTO))))
    await asyncio.sleep(0.1)
    worker.kill()
    process.resume()
    assert max(await asyncio.gather(*pending)) < scanner.manifest.thresholds["neutral"]


@pytest.mark.parametrize("fault", ["kill", "suspend"])
def test_when_it_dies_or_hangs_the_first_opinion_stands_until_it_is_back(own_box, origin, blend, fault):
    client = Client(own_box)
    assert not is_blocked(client, origin, fresh(blend))
    getattr(own_box.wait_for_second_opinion(), fault)()
    assert is_blocked(client, origin, blend)
    assert NOT_RUNNING in own_box.run("status")
    assert is_blocked(client, origin, CARD)
    assert not is_blocked(client, origin, PHOTO)
    eventually(lambda: NOT_RUNNING not in own_box.run("status"), 30)
    assert not is_blocked(client, origin, blend)


def test_when_its_file_is_missing_the_filter_runs_and_says_so(new_box, model, origin, blend):
    with new_box(model=model) as box:
        box.stop()
        (network,) = box.state.glob(f"models/*/{load_manifest(model).second_opinion.spec.network.name}")
        network.unlink()
        box.start()
        client = Client(box)
        assert is_blocked(client, origin, blend)
        assert not is_blocked(client, origin, PHOTO)
        eventually(lambda: NOT_RUNNING in box.run("status"))
        assert network.name in box.stderr.read_text() and network.name not in box.run("status")
        set_password(box)
        home = Visitor(box).sign_in().get("/").text
        assert "second opinion" in home and "model build" not in home and "`" not in home


class Outcome(NamedTuple):
    blocked_any: bool
    zone: str
    site: str


def load_page(client, origin, pictures):
    site = f"page{client.address.replace('.', '-')}.test"
    page = origin.serve(BARE, "text/html").replace("localhost", site)
    client.get(page)
    replies = [client.get(origin.serve(picture), {"Referer": page}) for picture in pictures]
    time.sleep(SETTLE_SECONDS)
    verdicts = {row["site"]: row["verdict"] for row in client.box.json("site", "list")}
    zone = client.box.device(client.address)["zone"]
    return Outcome(any(map(is_placeholder, replies)), zone, verdicts.get(site, "clean"))


def test_zones_and_site_scores_go_by_the_final_verdict(client, first_opinion_client, plain_origin, blend):
    pictures = [fresh(blend) for _ in range(20)]
    assert load_page(first_opinion_client, plain_origin, pictures) == Outcome(True, "untrusted", "doubtful")
    assert load_page(client, plain_origin, pictures) == Outcome(False, "neutral", "clean")


def test_a_page_of_wrongly_blocked_sprites_moves_no_zone_and_no_site(
    first_opinion_client, first_opinion_model, plain_origin
):
    def sprite_of(picture):
        return encode(cut_out(picture))

    sprite = sprite_of(blend_scoring(first_opinion_model, 0.9, 0.995, sprite_of))
    outcome = load_page(first_opinion_client, plain_origin, [fresh(sprite) for _ in range(60)])
    assert outcome == Outcome(True, "neutral", "clean")
