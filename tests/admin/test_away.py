"""Keys, what is said about reaching the box, and the pages. tests/gateway has the tunnels themselves."""

import configparser
import json
import re
import subprocess
import time
from contextlib import closing
from ipaddress import IPv4Address
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from hearthgate.alerts.silences import SILENCE_LOOK_SECONDS
from hearthgate.dns.wire import A
from hearthgate.errors import UserError
from hearthgate.gateway.apply import make_plan
from hearthgate.gateway.away_link import (
    GONE_SECONDS,
    STORE_EVERY_SECONDS,
    is_worth_storing,
    keep_up_link,
    read_report,
)
from hearthgate.maintenance.backup import make_backup, restore_backup
from hearthgate.policy.admission import admit
from hearthgate.policy.alerts import AlertKind
from hearthgate.policy.away import SUBNET, is_in_subnet, parse_host
from hearthgate.policy.decisions import Action, Cause
from hearthgate.store.database import open_activity, open_settings
from hearthgate.store.household.away import (
    Contact,
    box_private_key,
    load_away,
    load_contacts,
    note_public_addresses,
    save_contacts,
)
from hearthgate.store.household.snapshot import load_policy
from hearthgate.system.wireguard import public_key_of
from tests.alerts.watcher import Watcher
from tests.support.admin import PASSWORD, words_of
from tests.support.box import eventually, invoke
from tests.support.browser import chromium, needs_chromium
from tests.support.destinations import web_hook
from tests.support.system import needs

NAME = "smiths.example.org"
HOUR = 3600


class Household:
    """A state folder with no service running, whose box is the gateway."""

    def __init__(self, state):
        self.state = state
        self.run("network", "set", "inline", "--no-rollback")
        self.run("profile", "add", "Sam", "--preset", "child")
        for number, name in enumerate(("phone", "tablet")):
            self.run("device", "set", f"02:00:00:00:00:0{number}", "--name", name, "--profile", "Sam")
        self.run("away", "set", NAME)

    def run(self, *arguments, fails=False):
        result = invoke(self.state, *arguments)
        assert result.exit_code == fails, result.output or result.exception
        return result.output

    def add(self, name, *options):
        return parsed(invoke(self.state, "away", "add", name, "--conf", *options).stdout)

    def keys(self):
        return [(row["device"], row["address"]) for row in json.loads(self.run("away", "list", "--json"))]


@pytest.fixture
def household(tmp_path):
    return Household(tmp_path / "state")


@pytest.fixture
def db(household):
    with closing(open_settings(household.state)) as opened:
        yield opened


def parsed(conf):
    parser = configparser.ConfigParser()
    parser.read_string(conf)
    return {**parser["Interface"], **parser["Peer"]}


def test_a_devices_private_key_is_shown_once_and_stored_nowhere(household, db):
    conf = household.add("phone")
    (peer,) = load_away(db).peers.values()
    assert public_key_of(conf["privatekey"]) == peer.public_key
    assert conf["publickey"] == public_key_of(box_private_key(db))
    assert conf["allowedips"] == "0.0.0.0/0, ::/0" and conf["endpoint"].startswith(f"{NAME}:")
    for file in filter(Path.is_file, household.state.rglob("*")):
        assert conf["privatekey"].encode() not in file.read_bytes()
        assert box_private_key(db).encode() not in file.read_bytes() or not file.stat().st_mode & 0o077
    assert "cannot be shown again" in household.run("away", "add", "phone", fails=True)
    assert "▄" in household.run("away", "add", "phone", "--replace")


def test_a_key_follows_its_device_and_no_address_is_given_out_twice(household, db):
    household.add("phone")
    backup = make_backup(db, PASSWORD)
    household.add("tablet")
    household.run("device", "merge", "tablet", "phone")
    assert household.keys() == [("phone", "10.177.0.2"), ("phone", "10.177.0.3")]
    household.run("profile", "add", "Kim", "--preset", "teen")
    household.run("device", "set", "10.177.0.3", "--profile", "Kim")
    household.run("rule", "add", "block", "games.test", "--profile", "Kim")
    assert json.loads(household.run("explain", "10.177.0.2", "games.test", "--json"))["action"] == "refuse"
    assert "connection home ends" in household.run("device", "forget", "phone")
    assert household.keys() == []
    restore_backup(household.state, backup, PASSWORD)
    household.add("tablet")
    assert household.keys() == [("tablet", "10.177.0.4")]


def test_no_restore_brings_back_a_key_that_the_box_has_ended(household, db, tmp_path):
    household.add("phone")
    box_key = household.add("tablet")["publickey"]
    backup = make_backup(db, PASSWORD)
    household.add("phone", "--replace")
    report = restore_backup(household.state, backup, PASSWORD)
    assert "work for tablet." in report and "stay ended, for phone." in report
    assert "lacks the latest code for phone," in report
    restore_backup(household.state, backup, PASSWORD)
    assert household.keys() == [("tablet", "10.177.0.3")]

    household.run("away", "off")
    assert "stay ended, for phone and tablet." in restore_backup(household.state, backup, PASSWORD)
    with closing(open_settings(household.state)) as restored:
        assert not box_private_key(restored) and not load_away(restored).peers

    new_box = Household(tmp_path / "new")
    assert "work for phone and tablet." in restore_backup(new_box.state, backup, PASSWORD)
    assert new_box.add("phone", "--replace")["publickey"] == box_key


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("away", "set", "a.example\nPostUp = reboot"), "not a domain name"),
        (("away", "set", "192.168.1.2"), "cannot be reached from the internet"),
        (("away", "set", "nas.lan"), "cannot be reached from the internet"),
        (("away", "set", "mum@example.org"), "email address"),
        (("away", "set", "other.example.org:51820"), "without “:51820”"),
        (("away", "set", "2001:db8::1"), "IPv4"),
        (("away", "set", "--port", 53), "from 1024"),
        (("away", "set", "--port", 51820), "Most VPNs"),
        (("away", "set", "--silence-hours", 0), "from 1 to"),
        (("away", "remove", "phone"), "no connection home"),
        (("network", "set", "inline", "--address", "10.177.3.1/24"), "cannot use it too"),
    ],
)
def test_bad_input_is_refused_with_its_cause(household, db, arguments, cause):
    before = load_away(db)
    assert cause in household.run(*arguments, fails=True)
    assert load_away(db) == before


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("aZ9.-:/ \n#=[]é"), st.integers(0, 2**18))
def test_a_host_is_one_word_and_the_subnet_is_known_by_its_text(text, offset):
    address = IPv4Address("10.175.0.0") + offset
    assert is_in_subnet(str(address)) == (address in SUBNET)
    try:
        host = parse_host(text)
    except UserError:
        return
    assert re.fullmatch(r"[a-z0-9_.-]+", host) and parse_host(host) == host


def test_a_new_name_calls_for_new_codes_and_leaving_the_path_ends_the_tunnels(household, db, tmp_path):
    household.add("phone")
    assert "new code" not in household.run("away", "set", f" HTTPS://{NAME.upper()}./ ")
    assert "new code for phone" in household.run("away", "set", "other.example.org")
    assert "For phone: there is no internet" in household.run("network", "set", "off")
    assert make_plan(db, tmp_path).away is None
    assert "Choose a way in first" in household.run("away", "add", "tablet", fails=True)


def away_faults(household):
    notices = json.loads(invoke(household.state, "status", "--json").stdout)["notices"]
    return " ".join(f"{each['problem']} {each['fix']}" for each in notices if each["topic"] == "away")


def test_status_tells_what_cuts_off_a_device_with_a_code(household, db):
    note_public_addresses(db, NAME, [])
    assert not away_faults(household)
    assert f"may not work. The name {NAME} was not found" in household.run("away", "add", "phone")
    assert "was not found" in away_faults(household) and "no internet" in away_faults(household)
    note_public_addresses(db, NAME, ["203.0.113.9"])
    assert not away_faults(household)
    assert "has yet to check" in household.run("away", "set", "other.example.org")
    assert "new code for phone" in away_faults(household)
    household.run("network", "set", "off")
    assert "is not working" in away_faults(household)


def test_the_proof_of_the_router_outlasts_a_code_but_not_a_change_of_port(household, db):
    def state():
        return json.loads(household.run("away", "status", "--json"))["state"]

    household.add("phone")
    (peer,) = load_away(db).peers.values()
    save_contacts(db, {peer.public_key: Contact(time.time(), time.time())})
    ended = household.run("away", "remove", "phone")
    assert "Always-on VPN" in ended and "On-Demand" in ended and "for good" not in ended
    household.add("phone")
    assert state() == "reached"
    household.run("away", "set", "--port", 4000)
    assert state() == "not proven"


def test_switching_off_and_on_keeps_the_port(household, db):
    port = load_away(db).port
    assert f"still be {port}" in household.run("away", "off")
    assert f"UDP port {port} " in household.run("away", "set", NAME)


def test_setting_up_says_what_else_is_missing(tmp_path):
    assert "Choose a way in first" in invoke(tmp_path, "away", "set", NAME).output
    assert "nobody will be told" in invoke(tmp_path, "away", "set", "--silence-hours", 5).output


def test_the_homes_name_can_be_looked_up_in_allow_only_mode_but_not_visited(household, db):
    household.run("allow-only", "on", "Sam")
    policy = load_policy(db)
    phone = policy.devices[1]
    assert admit(policy, phone, NAME, time.time(), A).action is Action.PASS
    assert admit(policy, phone, NAME, time.time()).cause is Cause.ALLOW_ONLY


def test_a_stored_key_that_is_no_key_never_reaches_root(household, db, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # No program can run, so this machine's links are safe.
    household.add("phone")
    db.execute("UPDATE peers SET public_key = public_key || char(10) || 'AllowedIPs = 0.0.0.0/0'")
    keep_up_link(db, load_away(db), tmp_path)
    assert read_report(tmp_path).problem == "A stored WireGuard key is damaged."


def test_a_handshake_that_cannot_be_stored_is_still_reported(household, db, tmp_path, monkeypatch):
    household.add("phone")
    away = load_away(db)
    (peer,) = away.peers.values()
    live = {peer.public_key: SimpleNamespace(source=None, handshake=1e9)}
    monkeypatch.setattr("hearthgate.gateway.away_link._set_up", lambda *_: live)
    db.execute("PRAGMA query_only = ON")
    keep_up_link(db, away, tmp_path)
    assert Contact(*read_report(tmp_path).contacts[peer.public_key]).connected == 1e9


def test_a_day_of_handshakes_is_stored_a_few_times_and_its_last_exactly():
    start, stored, writes = 1e9, Contact(), 0
    for second in range(0, 24 * HOUR + 2 * GONE_SECONDS, 60):
        handshake = start + min(second - second % 120, 24 * HOUR)
        if is_worth_storing(stored, Contact(handshake, handshake), start + second):
            stored, writes = Contact(handshake, handshake), writes + 1
    assert stored.connected == start + 24 * HOUR
    assert writes <= 24 * HOUR // STORE_EVERY_SECONDS + 2


def test_a_long_silence_is_told_once_and_not_while_the_device_is_at_home(household, db):
    household.run("device", "set", "02:00:00:00:00:09", "--name", "laptop", "--mode", "unfiltered")
    for name in ("phone", "tablet", "laptop"):
        household.add(name)
    phone, tablet, _ = load_away(db).peers.values()
    with (
        web_hook() as hook,
        Watcher(household.state) as watcher,
        closing(open_activity(household.state)) as log,
    ):
        watcher.send_to(hook.url)
        watcher.only(AlertKind.AWAY)

        def told_after(hours):
            before = len(hook.messages)
            watcher.now += hours * HOUR
            log.execute("REPLACE INTO seen VALUES (?, ?, NULL)", [tablet.device_id, watcher.now])
            watcher.uptime_ahead += SILENCE_LOOK_SECONDS
            watcher.run()
            return str(hook.messages[before:]) if hook.messages[before:] else ""

        assert not told_after(0) and not told_after(23)
        message = told_after(1)
        assert "Sam (phone) has neither connected home nor been seen at home for 24 hours" in message
        assert "home.arpa/away" in message
        assert "tablet" not in message and "laptop" not in message
        assert not told_after(30)
        save_contacts(db, {phone.public_key: Contact(watcher.now)})
        assert not told_after(1) and told_after(24)


@pytest.fixture(scope="module")
def box(box):
    box.run("network", "set", "inline", "--no-rollback")
    return box


@pytest.mark.parametrize(
    ("addresses", "said"),
    [
        ((), "was not found on the internet"),
        (("100.70.1.2",), "carrier-grade NAT"),
        (("192.168.0.7",), "a private address"),
    ],
)
def test_the_page_says_when_the_name_cannot_lead_to_the_box(box, parent, upstream, addresses, said):
    name = f"home-{said.split()[-1].lower()}-{len(addresses)}.example.org"
    if addresses:
        upstream.add(name, "A", *addresses)
    else:
        upstream.missing.add(name)
    assert "must forward UDP port" in parent.outcome("/away", {"host": name})
    eventually(lambda: said in parent.words("/away"))
    assert box.json("away", "status")["state"] == "cannot be reached"


@needs_chromium
@needs("zbarimg")
def test_a_devices_page_shows_its_code_once_as_a_qr_code_and_a_file(box, parent, child, tmp_path):
    parent.outcome("/away", {"host": "203.0.113.9"})
    with chromium(tmp_path, [box.ca_file]) as browser:
        page = browser.new_page(viewport={"width": 360, "height": 640}, device_scale_factor=2)
        site = f"https://localhost:{box.ports['admin']}"
        page.context.add_cookies(
            [dict(zip(("name", "value"), parent.cookie.split("=", 1), strict=True), url=site)]
        )
        assert page.goto(site + child.device_page).headers["cache-control"] == "no-store"
        page.get_by_role("button", name="Make its code").click()
        page.locator(".away-code svg").screenshot(path=tmp_path / "code.png")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        with page.expect_download() as download:
            page.get_by_role("link", name="Save it as a file").click()
        assert download.value.suggested_filename == "Hearthgate.conf"
        conf = Path(download.value.path()).read_text()
        page.reload()
        assert parsed(conf)["privatekey"] not in unquote(page.content())
        assert "has not connected yet" in words_of(page.content())

        page.goto(site + "/away")
        page.get_by_role("button", name="Check").click()
        expect(page.locator(".outcome")).to_contain_text("by itself")
        with closing(open_settings(box.state)) as db:
            save_contacts(db, dict.fromkeys(load_contacts(db), Contact(time.time(), time.time())))
        expect(page.locator("#test")).to_contain_text("Reached from outside", timeout=30_000)
    scanned = subprocess.run(
        ["zbarimg", "-q", "--raw", "--nodbus", tmp_path / "code.png"], capture_output=True, check=True
    )
    assert scanned.stdout.decode().strip() == conf.strip()

    device = {"device": child.device_id}
    assert "stops working" in parent.question("/away/add", device)[0]
    assert "nothing is filtered away from home" in parent.question("/away/remove", device)[0]
    assert "connection home ends" in parent.question(f"{child.device_page}/forget")[0]
    steps = parent.words("/away")
    assert "on your own phone" in steps and "lost or stolen" in steps and "nowhere to send alerts" in steps
    assert "after 5 hours" in parent.outcome("/away/silence", {"silence": 5})
    parent.post("/away", {"port": 4000})
    assert "It has a code" not in parent.words("/away")
    # A page that follows in the background must leave the outcome, which may be a code, for the parent.
    parent.post("/away/check")
    assert "is looking" not in parent.request("GET", "/away", None, {"X-Following": "yes"}).text
    assert "is looking" in parent.words("/away")
    assert "needs a new code" in parent.words("/")
    assert "Block connections without VPN" in steps and "supervised" in steps
    assert "no longer works" in parent.outcome("/away/remove", device)
    assert box.json("away", "list") == []
