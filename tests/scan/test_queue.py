from hearthgate.scan.queue import FairQueue


async def test_video_waits_behind_pictures():
    queue = FairQueue()
    queue.put(1, "video", background=True)
    queue.put(1, "picture")
    assert [await queue.get(), await queue.get()] == ["picture", "video"]
