import asyncio
import os
import threading
from pathlib import Path

import psutil
import pytest
from PIL import Image

from hearthgate.policy.scans import Scored, Unscanned
from hearthgate.scan.current import CurrentScanner
from hearthgate.scan.files import scan_files
from hearthgate.scan.protocol import IndexVideo, RunJob, VideoUnreadable, frame
from hearthgate.scan.scanner import MAX_PICTURE_BYTES, TOO_LARGE, Scanner, digest_of
from hearthgate.scan.video import VideoReader
from hearthgate_models.library import use_model
from hearthgate_models.manifest import load_manifest
from tests.support.box import eventually
from tests.support.clips import clip, story
from tests.support.pictures import CARD, PHOTO, encode, fresh


def worker_processes():
    return {
        child for child in psutil.Process().children() if "hearthgate.scan.sandboxed.main" in child.cmdline()
    }


@pytest.fixture
async def scanner(model):
    running = Scanner(model, workers=1, scan_seconds=2)
    await running.start()
    yield running
    await running.stop()
    assert not worker_processes()


async def scan(scanner, picture, owner=0):
    return await scanner.scan(picture, await digest_of(picture), owner)


async def test_identical_pictures_are_scored_once_and_then_cached(scanner):
    first, *others = await asyncio.gather(*(scan(scanner, CARD) for _ in range(5)))
    assert first.grade == "explicit"
    assert all(other is first for other in others)
    worker_processes().pop().suspend()
    assert await scan(scanner, CARD) is first


async def test_a_hung_worker_is_replaced_and_the_failure_is_not_cached(scanner):
    (hung,) = worker_processes()
    hung.suspend()
    stuck, queued = await asyncio.gather(scan(scanner, CARD), scan(scanner, PHOTO))
    assert stuck == Unscanned("the scanner timed out")
    assert isinstance(queued, Scored)
    assert isinstance(await scan(scanner, CARD), Scored)
    assert not hung.is_running()


async def test_a_frozen_worker_is_noticed_before_the_deadline_and_its_picture_is_still_scored(model):
    scanner = Scanner(model, workers=1, scan_seconds=3600)
    await scanner.start()
    try:
        worker_processes().pop().suspend()
        assert (await scan(scanner, CARD)).grade == "explicit"
        assert scanner.pool.last_failure.cause == "hung"
    finally:
        await scanner.stop()


async def test_the_kernel_is_told_to_end_a_worker_first_when_memory_runs_out(scanner):
    assert Path(f"/proc/{worker_processes().pop().pid}/oom_score_adj").read_text() == "1000\n"


async def test_a_picture_whose_worker_dies_gets_a_second_try(scanner):
    (doomed,) = worker_processes()
    doomed.suspend()
    pending = asyncio.create_task(scan(scanner, PHOTO))
    await asyncio.sleep(0.1)
    doomed.kill()
    assert isinstance(await pending, Scored)


async def test_one_waiter_leaving_does_not_cancel_the_others(scanner):
    leaver, stayer = (asyncio.create_task(scan(scanner, PHOTO)) for _ in range(2))
    await asyncio.sleep(0)
    leaver.cancel()
    assert isinstance(await stayer, Scored)


async def test_a_flood_from_one_device_does_not_starve_another(scanner):
    flood = [asyncio.create_task(scan(scanner, fresh(PHOTO), owner=1)) for _ in range(60)]
    await asyncio.sleep(0)
    await scan(scanner, fresh(PHOTO), owner=2)
    assert sum(task.done() for task in flood) <= 3
    await asyncio.gather(*flood)


async def test_a_picture_cannot_pose_as_a_job_of_another_kind(scanner):
    posing = b"".join(frame(RunJob(IndexVideo("mp4"), use_coral=False), b""))
    assert isinstance(await scan(scanner, posing), Unscanned)
    assert isinstance(await scanner.video(IndexVideo("mp4"), PHOTO, owner=0), VideoUnreadable)
    assert scanner.pool.last_failure is None


async def test_a_video_goes_on_being_read_after_the_model_is_switched(tmp_path, first_opinion_model):
    video = clip(tmp_path, story(0, 4), "mpegts")
    async with CurrentScanner(tmp_path, 1, "off") as scanners:
        first = scanners.scanner
        reader = VideoReader(scanners, 0, lambda: 1)
        use_model(tmp_path, first_opinion_model, load_manifest(first_opinion_model))
        await scanners.follow_model()
        assert scanners.scanner is not first
        assert await reader.unit("mpegts", [video], None)


async def test_an_idle_worker_gives_back_the_memory_of_a_large_picture(scanner):
    (worker,) = worker_processes()
    await scan(scanner, PHOTO)
    allowed = worker.memory_info().rss + 10 * 2**20
    assert isinstance(await scan(scanner, encode(Image.new("RGB", (2500, 2500), "teal"))), Scored)
    await asyncio.to_thread(eventually, lambda: worker.memory_info().rss < allowed)


async def test_a_pipe_is_held_to_the_limit_on_a_pictures_size(scanner, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[bytes(MAX_PICTURE_BYTES + 1)], daemon=True).start()
    (scanned,) = [scanned async for scanned in scan_files(scanner, [pipe], ahead=1)]
    assert scanned.scan == TOO_LARGE
