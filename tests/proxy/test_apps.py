"""Clients that will never trust the box: a system's own checks, and most of Android's apps."""

import ssl
import time
from contextlib import suppress

import pytest
from playwright.sync_api import Error

from hearthgate.service.shared import FLUSH_SECONDS
from tests.support.admin import Visitor, set_password
from tests.support.box import eventually
from tests.support.browser import chromium, needs_chromium
from tests.support.client import Client, is_placeholder
from tests.support.dns_upstream import DnsUpstream
from tests.support.origin import Origin
from tests.support.pictures import CARD

NEVER_PASSED = ("www.google.com", "www.bing.com", "i.imgur.com", "i.redd.it", "storage.googleapis.com")
GAMES = ("apis.roblox.com", "auth.roblox.com", "api.minecraftservices.com")
HOSTS = (*NEVER_PASSED, *GAMES, "api.school.test", "cdn.school.test")
OKHTTP = ["h2", "http/1.1"]


@pytest.fixture(scope="module")
def box(new_box):
    with DnsUpstream() as upstream, new_box("--upstream-dns", upstream.address) as running:
        for host in (*HOSTS, "forcesafesearch.google.com", "strict.bing.com", "captive.apple.com"):
            upstream.add(host, "A", "127.0.0.1")
        set_password(running)
        yield running


@pytest.fixture(scope="module")
def site(internet_ca):
    with Origin(internet_ca.issue_cert(*HOSTS)) as origin:
        origin.serve(CARD, "image/png", path="/card")
        origin.serve(b"", status=204, path="/generate_204")
        yield origin


@pytest.fixture
def app(box, internet_root, site):
    """A child's device, whose `works` fetches as an app that trusts only the public roots."""
    client = Client(box)
    client.owner = client.join("child")

    def works(host, protocols=OKHTTP, tries=2):
        client.context = ssl.create_default_context(cafile=internet_root)
        client.context.set_alpn_protocols(protocols)
        for _ in range(tries):
            with suppress(ssl.SSLError):
                return client.get(f"https://{host}:{site.port}/generate_204").status == 204
            client.logged(host=host)
        return False

    client.works = works
    return client


def test_androids_internet_check_passes_at_once_and_goes_to_safe_search(box, app):
    box.change("profile", "set", app.owner, "--no-safe-search")
    assert app.works("www.google.com", ["http/1.1"], tries=1)
    assert app.logged(host="www.google.com")["rule"] == "built in: Android's internet check"
    assert not app.works("www.google.com", OKHTTP)
    assert not app.works("www.bing.com", ["http/1.1"])
    box.change("pause", app.address)
    assert not app.works("www.google.com", ["http/1.1"])
    box.run("resume", app.address)


def test_apps_are_let_through_only_by_a_parents_choice(box, app, site):
    assert not app.works("api.school.test")
    box.change("service", "set", "block", "minecraft", "--profile", app.owner)
    box.change("profile", "set", app.owner, "--pass-apps")
    assert app.works("cdn.school.test", tries=1) and app.works("apis.roblox.com")
    assert [host for host in (*NEVER_PASSED, "api.minecraftservices.com") if app.works(host)] == []

    app.context = ssl.create_default_context(cafile=box.ca_file)
    assert is_placeholder(app.get(f"https://api.school.test:{site.port}/card"))
    box.change("profile", "set", app.owner, "--no-pass-apps")
    assert not app.works("api.school.test")


@needs_chromium
def test_a_browser_gains_nothing_by_removing_the_certificate(box, site, internet_root, tmp_path):
    box.run("profile", "add", "Kim", "--preset", "teen")
    box.run("profile", "set", "Kim", "--pass-apps")
    box.change("device", "set", "127.0.0.1", "--profile", "Kim")
    with chromium(tmp_path, [internet_root], box.port, errands="") as browser:
        for host in ("api.school.test", "www.google.com") * 3:
            page = browser.new_page()
            with pytest.raises(Error, match="ERR_CERT_AUTHORITY_INVALID"):
                page.goto(f"https://{host}:{site.port}/card")
            # A browser offers only HTTP/1.1 for a WebSocket, just as Android's check does.
            opening = "url => new Promise(done => new WebSocket(url).onclose = () => done())"
            browser.new_page().evaluate(opening, f"wss://{host}:{site.port}/")
    assert box.logged("127.0.0.1", kind="breakage", host="school.test", reason="a browser")
    lines = box.json("log", "--device", "127.0.0.1", "-n", 5000)
    assert [line for line in lines if line["action"] == "tunnel" and line["host"] in HOSTS] == []


@needs_chromium
def test_passing_set_up_takes_a_browsers_rejections_off_the_list(own_box, origin, tmp_path):
    with chromium(tmp_path, [], own_box.port) as browser, pytest.raises(Error, match="ERR_CERT"):
        browser.new_page().goto(origin.serve(b"Hello"))
    eventually(lambda: own_box.json("broken"))
    time.sleep(2 * FLUSH_SECONDS)  # The browser's last tries reach the log.
    trusting = Client(own_box)
    trusting.address = "127.0.0.1"
    assert trusting.get("https://hearthgate.home.arpa:443/setup/enrol", method="POST").status == 200
    assert own_box.json("broken") == []


def test_what_broke_is_grouped_by_app_with_its_mends(box, app):
    for host in ("apis.roblox.com", "auth.roblox.com", "api.school.test", "www.bing.com"):
        assert not app.works(host, tries=1)

    def listed():
        return {row["app"] for row in box.json("broken") if row["device"] == app.address}

    eventually(lambda: listed() == {"Roblox", "school.test", "bing.com"})
    box.run("pause", app.address)
    assert len(listed()) == 3
    box.change("resume", app.address)
    parent = Visitor(box).sign_in()
    panel = parent.get("/broken").text.partition(f">{app.address}</a></h2>")[2].partition("</section>")[0]
    assert panel.count("<strong>Roblox</strong>") == 1
    offer = panel.partition("mends")[2].partition("others like")[0]
    assert "Roblox" in offer and "school.test" in offer and "bing" not in offer

    device = box.device(app.address)["id"]
    form = {"app": "bing.com", "mend": "never-intercept", "hosts": "www.bing.com mail.bing.com"}
    assert parent.post(f"/broken/{device}", form).status == 303
    assert [rule["domain"] for rule in box.json("rule", "list")] == ["www.bing.com"]
    parent.post(f"/broken/{device}", {"app": "Roblox", "mend": "never-intercept"})
    assert app.works("auth.roblox.com", tries=1) and listed() == {"school.test"}
    parent.post(panel.partition('action="')[2].partition('"')[0])
    assert app.works("api.school.test", tries=1) and listed() == set()


def test_apples_check_passes_once_its_sheet_has_shown_the_way(box, plain_origin):
    box.change("setting", "set", "set-up-finished", "yes")
    url = plain_origin.serve(b"Success").replace("localhost", "captive.apple.com")
    check = {"User-Agent": "CaptiveNetworkSupport-428.120.3 wispr"}
    phone, other = Client(box), Client(box)
    assert phone.get(url, check).status == 302
    assert phone.get(url, {"User-Agent": "Mozilla/5.0 (iPhone)"}).headers["Location"].endswith("/setup")
    assert phone.get(url, check).body == b"Success"
    assert other.get(url, check).status == 302
