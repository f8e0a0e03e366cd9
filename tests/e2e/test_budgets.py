"""Time is counted from real traffic, and a spent budget holds through whatever happens to the box."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.box import Box, eventually
from tests.support.budgets import budget_of
from tests.support.client import Client
from tests.support.clock import clock_set_by, needs_faketime
from tests.support.origin import Origin
from tests.support.system import needs, small_disk

AS_A_BROWSER = {"Accept": "text/html"}
GIVE_UP_SECONDS = 150


def endless(handler):
    handler.start_chunks()
    for _ in range(GIVE_UP_SECONDS):
        handler.chunk(bytes(100_000))
        time.sleep(1)


def fast_enough_to_splice(handler):
    handler.start_chunks()
    for _ in range(20 * GIVE_UP_SECONDS):
        handler.chunk(bytes(100_000))
        time.sleep(0.05)


def seconds_until_cut(client, url):
    start = time.monotonic()
    with suppress(Exception):
        response = client.open(url)
        while response.read(2**16):
            pass
    return time.monotonic() - start


@pytest.mark.slow
@pytest.mark.timeout(2 * GIVE_UP_SECONDS)
def test_a_video_over_one_tunnel_uses_time_copied_or_spliced_and_an_update_does_not(
    own_box, internet_ca, internet_root, upstream
):
    hosts = video_host, update_host = "rr1.googlevideo.com", "swcdn.apple.com"
    for host in hosts:
        upstream.add(host, "A", "127.0.0.1")
    *watchers, sleeper = clients = [Client(own_box, internet_root) for _ in range(3)]
    *watcher_names, sleeper_name = names = [client.join("teen") for client in clients]
    for client, name in zip(clients, names, strict=True):
        client.set("--mode", "names-only")
        own_box.run("profile", "budget", name, "2h")
    for name in watcher_names:
        own_box.change("profile", "budget", name, "30s", "--service", "youtube")
    other_pipes = own_box.tunnel_pipes()
    with Origin(internet_ca.issue_cert(*hosts)) as origin, ThreadPoolExecutor() as pool:
        update = origin.script(endless).replace("localhost", update_host)
        videos = [
            origin.script(pace).replace("localhost", video_host) for pace in (endless, fast_enough_to_splice)
        ]
        updating = pool.submit(seconds_until_cut, sleeper, update)
        watching = pool.map(seconds_until_cut, watchers, videos)
        eventually(lambda: own_box.tunnel_pipes() - other_pipes, 30)
        watched = list(watching)
        assert max(watched) < GIVE_UP_SECONDS and not updating.done()
        own_box.run("pause", sleeper.address)
    assert budget_of(own_box, sleeper_name)["used_today"] == 0
    eventually(lambda: all(watcher.resolve("www.youtube.com") == ["0.0.0.0"] for watcher in watchers))
    for name, seconds in zip(watcher_names, watched, strict=True):
        assert budget_of(own_box, name, "youtube")["left_today"] == 0
        assert budget_of(own_box, name)["used_today"] == pytest.approx(seconds, abs=20)
        assert own_box.json("report", name)["days"][-1]["seconds"] >= 60


def with_a_short_budget(box, origin):
    """Return a client whose time one page will use up, and a page."""
    client = Client(box)
    box.change("profile", "budget", client.join("teen"), "10s")
    return client, origin.serve(b"<p>Hello", "text/html")


def browse_until_refused(client, page):
    assert client.get(page, AS_A_BROWSER).status == 200
    eventually(lambda: client.get(page).status == 403, 40, pause=0.5)


@needs_faketime
def test_a_spent_budget_outlasts_a_kill_and_a_wrong_clock(new_box, plain_origin, tmp_path):
    clock = tmp_path / "clock"
    with new_box(env=clock_set_by(clock)) as box:
        client, page = with_a_short_budget(box, plain_origin)
        download = client.open(plain_origin.script(endless))
        browse_until_refused(client, page)
        with pytest.raises(Exception, match=r"IncompleteRead|reset"):
            download.read()
        words = client.get(page, AS_A_BROWSER).body.decode()
        assert "time for the internet is used up" in words and "opens again at 00:00 tomorrow" in words
        eventually(lambda: client.resolve("news.test") == ["0.0.0.0"])
        for offset, status in (("-90d", 403), ("+1d", 200), ("+0", 403)):
            box.stop(kill=True)
            clock.write_text(offset)
            box.start()
            assert client.get(page).status == status, offset


@needs("mount", root=True)
def test_time_runs_out_although_the_disk_is_full(model, plain_origin, upstream, tmp_path):
    (card := tmp_path / "card").mkdir()
    with small_disk(card, 8), Box(card / "state", "--upstream-dns", upstream.address, "--workers", 1) as box:
        client, page = with_a_short_budget(box, plain_origin)
        with suppress(OSError):
            (card / "filler").write_bytes(bytes(9 * 2**20))
        browse_until_refused(client, page)
        (card / "filler").unlink()


def test_a_first_budget_is_charged_with_the_days_use_so_far(own_box, plain_origin):
    client = Client(own_box)
    name = client.join("teen")
    client.get(plain_origin.serve(b"<p>Hello", "text/html"), AS_A_BROWSER)
    eventually(lambda: own_box.json("report", name)["days"][-1]["seconds"], 30, pause=0.5)
    assert "no time left today" in own_box.run("profile", "budget", name, "10s")
