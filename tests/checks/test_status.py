"""The box says that it is protecting only while it has seen that it is."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import dns.rcode
import pytest

from hearthgate.dns.resolver import PROBE_DOMAIN
from hearthgate.store.database import open_activity, open_settings, settings_change
from hearthgate.store.household.lists import category_lists, find_subscription
from hearthgate_models.library import current_model
from tests.support.admin import Visitor, set_password
from tests.support.box import FREE_PORTS, HEARTHGATE, Box, eventually, invoke
from tests.support.client import Client, is_placeholder
from tests.support.dns_upstream import DnsUpstream
from tests.support.origin import Origin
from tests.support.pictures import CARD, PHOTO
from tests.support.status import becomes_protecting, use_own_list, verdict_becomes, visit_dated_site
from tests.support.system import needs


@pytest.fixture(scope="module")
def resolver():
    with DnsUpstream() as server:
        yield server


@pytest.fixture(scope="module")
def proven_box(new_box, resolver, internet_ca, tmp_path_factory):
    with (
        new_box("--upstream-dns", resolver.address) as box,
        Origin(internet_ca.issue_cert("127.0.0.1")) as site,
    ):
        box.list_file = tmp_path_factory.mktemp("list") / "first"
        use_own_list(box, box.list_file)
        visit_dated_site(Client(box), site)
        set_password(box)
        box.parent = Visitor(box).sign_in()
        box.token = re.search(r"\S{30,}", box.run("token", "create", "monitor"))[0]
        yield box


@pytest.fixture
def green(proven_box):
    """A box that is used by proxy setting alone, and is protecting both before the test and after it."""
    becomes_protecting(proven_box)
    assert all(reports(proven_box))
    yield proven_box
    becomes_protecting(proven_box)


def reports(box):
    """Whether the box is protecting, by `status`, the API, the metrics and Home."""
    bearer = {"Authorization": f"Bearer {box.token}"}
    return [
        "The box is protecting." in box.run("status"),
        json.loads(box.parent.get("/api/status", bearer).body)["protecting"],
        "hearthgate_protecting 1" in box.parent.get("/metrics", bearer).text,
        "protecting your home" in box.parent.get("/").text,
    ]


def index_of(box, title):
    with closing(open_settings(box.state)) as db:
        (loaded,) = db.execute("SELECT loaded FROM lists WHERE title = ?", [title]).fetchone()
    return box.state / "lists" / json.loads(loaded)["file"]


def test_each_check_is_reported(green):
    passed = dict.fromkeys(("pictures", "lists", "upstream", "clock", "traffic"), "passed")
    assert green.json("status")["checks"] == passed | {"firewall": "not needed"}
    metrics = green.parent.get("/metrics", {"Authorization": f"Bearer {green.token}"}).text
    assert 'hearthgate_check_ok{check="pictures"} 1' in metrics
    assert "No fault found" in green.run("doctor")


def test_an_unused_box_is_not_protecting_and_its_checks_leave_no_trace(
    new_box, own_upstream, tmp_path, origin
):
    with new_box("--upstream-dns", own_upstream.address) as box:
        use_own_list(box, tmp_path / "list")
        for check in ("pictures", "lists", "upstream"):
            verdict_becomes(box, check, "passed")
        time.sleep(1.5)  # Whatever was recorded has been flushed by now.
        assert "no way in is chosen" in verdict_becomes(box, "traffic", "failed")
        assert box.json("device", "list") == box.json("review", "list") == []
        box.stop()
        with closing(open_activity(box.state)) as db:
            for table in ("activity", "totals", "seen", "sites", "embeddings"):
                assert db.table(table).count == 0
        assert set(own_upstream.asked) == {PROBE_DOMAIN}

        box.start()
        client = Client(box)
        client.resolve("site.test")
        client.get("http://hearthgate.home.arpa/setup")
        client.logged(kind="request")
        time.sleep(1)  # The check has seen both by now.
        verdict_becomes(box, "traffic", "failed")
        client.get(origin.serve(b"hello"))
        verdict_becomes(box, "traffic", "passed")


def test_no_setting_foils_the_checks_and_no_device_passes_for_one(green):
    client = Client(green)
    client.address = "127.0.0.1"  # The checks come from this address too.
    client.resolve("site.test")
    green.run("device", "set", client.address, "--mode", "pictures")
    green.run("pause", client.address)
    green.run("rule", "add", "allow", "adult.test")
    green.change("rule", "add", "block", "check.hearthgate.home.arpa")
    (green.state / "ca.pem").touch()  # This has the pictures checked again.
    watch_until = time.monotonic() + 3.5  # A fault would be reported at its second run.
    while time.monotonic() < watch_until:
        assert green.json("status")["protecting"]
        assert client.get("https://check.hearthgate.home.arpa:443/photo").status == 403
        time.sleep(0.2)
    green.run("resume", client.address)


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_a_damaged_index_is_reported_and_fetched_again(green, resolver, tmp_path, byte):
    source = tmp_path / "second"
    source.write_text("adult.test\nother.test")
    green.change("list", "add", source)
    index = index_of(green, "second")
    source.rename(tmp_path / "away")
    with index.open("r+b") as file:
        file.write(byte * index.stat().st_size)
    assert "damaged, so its sites may not be blocked: second" in verdict_becomes(green, "lists", "failed")
    assert not any(reports(green))
    assert not {"adult.test", "other.test"} & set(resolver.asked)
    green.run("list", "remove", "second")


def test_a_damaged_index_is_mended_with_no_help(green):
    green.list_file.write_text("adult.test\nmore.test")
    green.change("list", "update", "first")
    index = index_of(green, "first")
    whole = index.read_bytes()
    with index.open("r+b") as file:
        file.write(bytes(len(whole)))
    eventually(lambda: index.read_bytes() == whole, 30)
    eventually(lambda: Client(green).resolve("more.test") == ["0.0.0.0"])


def test_a_category_s_list_is_proved_and_mended_too(green, tmp_path):
    """Its first name is one that no list can block, so the check must ask for another."""
    (tmp_path / "betting").write_text("help.nhs.uk\nbets.test")
    green.run("category", "source", "gambling", tmp_path / "betting")
    green.run("category", "set", "block", "gambling")
    with closing(open_settings(green.state)) as db:
        (listed,) = category_lists(db)
    index = green.state / "lists" / listed.loaded.file
    whole = index.read_bytes()
    with index.open("r+b") as file:
        file.write(bytes(len(whole)))
    eventually(lambda: index.read_bytes() == whole, 30)
    eventually(lambda: Client(green).resolve("bets.test") == ["0.0.0.0"])
    verdict_becomes(green, "lists", "passed")
    green.run("category", "set", "usual", "gambling")


def test_a_list_from_an_earlier_version_is_fetched_again_for_names_to_ask(green):
    with closing(open_settings(green.state)) as db:
        with settings_change(db):
            db.execute("UPDATE lists SET loaded = json_remove(loaded, '$.samples')")
        assert green.json("status")["protecting"]
        eventually(lambda: find_subscription(db, "first").loaded.samples, 30)


def test_each_list_must_block_by_itself_and_a_name_that_slips_goes_no_further(green, resolver, tmp_path):
    """The second list is said to cover a name that only the first does."""
    green.list_file.write_text("adult.test\nslip.test")
    green.run("list", "update", "first")
    (tmp_path / "second").write_text("other.test")
    green.run("list", "add", tmp_path / "second")
    with closing(open_settings(green.state)) as db, settings_change(db):
        db.execute("UPDATE lists SET loaded = replace(loaded, 'other.test', 'slip.test')")
    assert "is on a block list: second." in verdict_becomes(green, "lists", "failed")
    assert "slip.test" not in resolver.asked
    green.run("list", "remove", "second")


def test_an_upstream_that_fails_every_lookup_is_reported(green, resolver):
    def fail(reply):
        reply.set_rcode(dns.rcode.SERVFAIL)
        return [reply]

    resolver.tamper = fail
    Client(green).ask("unseen.test")
    assert "No upstream DNS server answers" in verdict_becomes(green, "upstream", "failed")
    assert not any(reports(green))
    resolver.tamper = lambda reply: [reply]


def test_an_empty_ca_file_is_reported_and_written_back(green, origin):
    path = green.state / "ca.pem"
    whole = path.read_bytes()
    path.write_bytes(b"")
    assert "ca.pem, is damaged" in verdict_becomes(green, "pictures", "failed")
    assert "filter not working" in green.run("device", "list")
    eventually(lambda: path.read_bytes() == whole, 20)
    assert is_placeholder(Client(green).get(origin.serve(CARD)))


def test_a_slow_check_is_not_cut_off_as_a_stranger_would_be(green):
    green.change("rule", "add", "block", "check.hearthgate.home.arpa")
    failures = green.stderr.read_text().count("did not answer")
    workers = green.workers()
    try:
        for worker in workers:
            worker.suspend()
        for _ in range(3):
            (green.state / "ca.pem").touch()
            time.sleep(1)
    finally:
        for worker in workers:
            worker.resume()
    assert green.stderr.read_text().count("did not answer") == failures


def test_a_busy_scanner_does_not_fail_the_check(green, origin):
    client = Client(green)
    urls = [origin.serve(PHOTO + b"%d" % number) for number in range(60)]
    with ThreadPoolExecutor(30) as pool:
        replies = [pool.submit(client.get, url) for url in urls]
        while not all(reply.done() for reply in replies):
            (green.state / "ca.pem").touch()  # This has the pictures checked again.
            status = green.json("status")
            assert status["protecting"], status["notices"]
            time.sleep(0.1)
    assert all(reply.result().status == 200 for reply in replies)


@pytest.mark.parametrize("name", ["ca.pem", "settings.db", "activity.db", "model"])
@pytest.mark.parametrize("damage", [b"", b"\xff" * 5000], ids=["empty", "noise"])
def test_doctor_explains_damage_without_a_traceback(tmp_path, name, damage):
    (tmp_path / name).write_bytes(damage)
    result = invoke(tmp_path, "doctor")
    assert isinstance(result.exception, SystemExit) and "Something is wrong" in result.stdout
    assert ("ca.pem" in result.stdout) == (name == "ca.pem")


@needs("gcc")
def test_the_clock_needs_the_word_of_the_kernel_or_of_a_secure_site(new_box, origin, plain_origin, tmp_path):
    library = tmp_path / "kernel_clock.so"
    source = Path(__file__).with_name("kernel_clock.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    synchronised = tmp_path / "synchronised"
    with new_box(env=os.environ | {"LD_PRELOAD": str(library), "SYNCHRONISED": str(synchronised)}) as box:
        client = Client(box)
        visit_dated_site(client, origin, time.time() + 3600)
        visit_dated_site(client, plain_origin)
        client.get(origin.serve(b"", headers={"Date": "Sat, 99 Jan 99999999999 00:00:00 GMT"}))
        verdict_becomes(box, "traffic", "passed")
        assert "clock has not been confirmed" in verdict_becomes(box, "clock", "failed")
        assert "Not every site gives the time" in box.run("status", "--json")
        assert "clock has not been confirmed" in Visitor(box, secure=False).get("/setup").text
        visit_dated_site(client, origin)
        verdict_becomes(box, "clock", "passed")
        assert "clock" not in Visitor(box, secure=False).get("/setup").text

        box.stop()
        synchronised.touch()
        box.start()
        verdict_becomes(box, "clock", "passed")


def test_parts_run_side_by_side_once_each_and_devices_show_which_is_dead(new_box, upstream, origin):
    with new_box("--only", "proxy") as proxy, Box(proxy.state, "--only", "dns") as names:
        for only in ((), ("--only", "dns"), ("--only", "proxy")):
            command = [HEARTHGATE, "--state-dir", proxy.state, "serve", *FREE_PORTS, *only]
            command += ["--upstream-dns", upstream.address]
            second = subprocess.run(command, capture_output=True, text=True, timeout=30)
            assert second.returncode == 1 and "already running" in second.stderr and not second.stdout

        tablet = Client(proxy)
        television = Client(names)
        tablet.get(origin.serve(b"hello"))
        television.resolve("hearthgate.home.arpa")
        television.set("--mode", "names-only")

        def states_become(*wanted):
            eventually(
                lambda: tuple(proxy.device(each.address)["state"] for each in (tablet, television)) == wanted
            )

        states_become("pictures filtered", "names only")
        proxy.stop(kill=True)
        states_become("filter not working", "names only")
        assert "picture filter is not running" in verdict_becomes(proxy, "pictures", "not checked")
        proxy.start()
        names.stop(kill=True)
        states_become("pictures filtered", "filter not working")


def test_a_proxy_whose_workers_cannot_start_is_not_protecting(new_box, first_opinion_model, tmp_path):
    with new_box("--only", "proxy", "--workers", 1, model=first_opinion_model) as box:
        verdict_becomes(box, "pictures", "passed")
        manifest = current_model(box.state) / "manifest.json"
        assert manifest.resolve().is_relative_to(box.state)
        manifest.rename(tmp_path / "away")
        box.workers()[0].kill()
        assert "No scanner is running" in verdict_becomes(box, "pictures", "failed")
        (tmp_path / "away").rename(manifest)
        verdict_becomes(box, "pictures", "passed")


def test_a_policy_that_passes_every_picture_fails_the_check(new_box, tmp_path):
    program = tmp_path / "hearthgate"
    program.write_text(
        f"#!{sys.executable}\n"
        "from hearthgate.policy import pictures\n"
        "pictures.judge_scan = lambda *_: pictures.Decision(pictures.Action.PASS, 'broken')\n"
        "from hearthgate.cli import main\n"
        "main()\n"
    )
    program.chmod(0o755)
    with new_box("--only", "proxy", executable=str(program)) as box:
        eventually(lambda: "let the box's test card through" in box.run("status"), 60)
