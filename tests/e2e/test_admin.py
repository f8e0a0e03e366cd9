"""The admin site in real Chromium, on a phone's screen, with everything going through the proxy."""

import os
import re
import ssl
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import psutil
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.admin import PASSWORD, Visitor, set_password
from tests.support.box import eventually
from tests.support.browser import chromium, needs_chromium
from tests.support.client import Client
from tests.support.pages import CLEAN
from tests.support.pictures import CARD, PHOTO, between, fresh

pytestmark = needs_chromium

SITE, PHONE, DESK = (
    "https://hearthgate.home.arpa",
    {"width": 360, "height": 740},
    {"width": 1440, "height": 900},
)
PAGES = [
    "/",
    "/devices",
    "/away",
    "/profiles",
    "/activity",
    "/review",
    "/learn",
    "/broken",
    "/sites",
    "/rules",
    "/services",
    "/categories",
    "/lists",
    "/dns",
    "/import",
    "/coral",
    "/lists/skipped?list=1",
    "/adults",
    "/dns/why?site=games.test",
    "/alerts",
    "/network",
    "/dns/local",
    "/settings",
    "/welcome",
]
SMALL_PHONE = {"width": 320, "height": 640}
OVERFLOWING = """[...document.querySelectorAll("body *")]
    .filter(each => each.checkVisibility() && each.getBoundingClientRect().right > innerWidth + 1)
    .map(each => each.outerHTML.slice(0, 80)).slice(0, 3)"""
UNDER_THE_OUTCOME = """[...document.querySelectorAll("a, button, input, select, p, h1, h2")].filter(each => {
    const outcome = document.querySelector(".outcome");
    const [a, b] = [each, outcome].map(element => element.getBoundingClientRect());
    const overlaps = a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return overlaps && each.checkVisibility() && !outcome.contains(each);
}).map(each => each.outerHTML.slice(0, 80))"""
JARGON = re.compile(r"`|side door|\b1 \w+[^s\W]s\b|xn--|as root|object at")
THIS_DEVICE = "127.0.0.1"

expect.set_options(timeout=20_000)


@pytest.fixture
def page(own_box, tmp_path):
    with chromium(tmp_path, [own_box.ca_file], own_box.port) as browser:
        opened, errors = browser.new_page(viewport=PHONE, timezone_id="Europe/Lisbon"), []
        opened.on("pageerror", lambda error: errors.append(error))
        opened.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield opened
        assert [
            each for each in errors if "inline style" not in str(each)
        ] == []  # axe adds styles of its own


def tap(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def sign_in(page, box):
    set_password(box)
    page.goto(SITE)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Home", exact=True)).to_be_visible()


def test_first_run(page, own_box):
    page.goto("http://hearthgate.home.arpa/setup")
    tap(page, "Check this device")
    page.get_by_role("link", name="Next: make this box yours").click()
    page.get_by_label("Set-up code").fill("WRONG-CODE")
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
    tap(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("not the set-up code")
    page.get_by_label("Set-up code").fill(re.search(r"code is (\S+)", own_box.banner)[1])
    tap(page, "Continue")
    page.get_by_label("Name", exact=True).fill("Sam")
    page.get_by_label("This device").fill("Mobile")
    tap(page, "Add person")
    expect(page.locator(".tag")).to_have_text("Sam")
    expect(page.get_by_label("This device")).to_have_value("Mobile")
    page.get_by_label("Belongs to").select_option("Sam")
    with page.expect_navigation():
        tap(page, "Save")
    expect(page.get_by_label("Belongs to")).to_have_value("Sam")
    page.get_by_label("This device").fill("Phone")
    page.get_by_label("Name", exact=True).fill("Kim")
    tap(page, "Finish")
    expect(page.get_by_role("status")).to_contain_text("Set-up is finished")
    assert own_box.device(THIS_DEVICE).items() >= {"name": "Phone", "profile": "Sam"}.items()
    assert "Kim" in own_box.run("profile", "list")
    assert own_box.json("setting", "list")[0]["value"] == "Europe/Lisbon"


def test_enrolling_a_device_shows_the_filter_at_work(page, own_box):
    own_box.change("device", "set", THIS_DEVICE, "--mode", "names-only")
    page.goto("http://hearthgate.home.arpa/setup")
    tap(page, "Check this device")
    expect(page.get_by_text("This device is protected.")).to_be_visible()
    page.wait_for_load_state("networkidle")
    eventually(
        lambda: (
            page.evaluate("[...document.querySelectorAll('.proof img')].map(i => i.naturalWidth)")
            == [480, 224]
        )
    )
    assert own_box.device(THIS_DEVICE)["mode"] == "pictures"
    look_at(page, "enrolled")


def test_a_device_without_the_certificate_is_told_so_and_left_as_it_is(own_box, tmp_path):
    own_box.change("device", "set", THIS_DEVICE, "--mode", "names-only")
    with chromium(tmp_path, [], own_box.port) as browser:
        page = browser.new_page()
        page.goto("http://hearthgate.home.arpa/setup")
        tap(page, "Check this device")
        expect(page.get_by_text("does not trust the box yet")).to_be_visible()
    assert own_box.device(THIS_DEVICE)["mode"] == "names-only"


def test_one_tap_on_a_zone_changes_the_next_pictures_verdict(page, own_box, origin, first_opinion_model):
    own_box.switch_model(first_opinion_model)
    url, other = (
        origin.serve(between(first_opinion_model, "untrusted", "neutral"), "image/png"),
        page.context.browser.new_page(),
    )
    assert other.goto(url).headers["content-type"] == "image/png"
    sign_in(page, own_box)
    tap(page, "Menu")
    page.get_by_role("link", name="Devices", exact=True).click()
    tap(page, "Untrusted")
    expect(page.get_by_role("button", name="Untrusted")).to_have_attribute("aria-pressed", "true")
    assert other.goto(url).headers["content-type"] == "image/svg+xml"


def test_a_child_asks_and_a_parent_grants(page, own_box, plain_origin):
    own_box.change("rule", "add", "block", "games.test")
    url, child = (
        plain_origin.serve(b"Play!", "text/plain").replace("localhost", "games.test"),
        page.context.browser.new_page(),
    )
    child.goto(url)
    child.get_by_role("link", name="Ask a parent").click()
    child.get_by_label("Why do you need it?").fill("For maths")
    tap(child, "Send")
    expect(child.get_by_role("heading")).to_have_text("Your request is sent")
    sign_in(page, own_box)
    expect(page.locator("blockquote")).to_have_text("For maths")
    tap(page, "Allow for an hour")
    expect(page.get_by_role("status")).to_contain_text("games.test opens, until")
    expect(child.get_by_role("heading")).to_have_text("The answer is yes")
    child.get_by_role("link", name="Go back to games.test").click()
    expect(child.locator("body")).to_have_text("Play!")
    assert child.url == url


def test_a_parent_sets_a_budget_and_a_child_asks_for_more(page, own_box):
    own_box.run("profile", "add", "Sam")
    own_box.change("device", "set", THIS_DEVICE, "--profile", "Sam")
    sign_in(page, own_box)
    page.goto(f"{SITE}/profiles/1")
    budgets = page.locator("#budgets")
    budgets.get_by_label("Monday to Friday").select_option("2 hours")
    budgets.get_by_label("Weekends").select_option("3 hours")
    budgets.get_by_text("Limit one app").click()
    budgets.get_by_label("What to limit").select_option("YouTube")
    budgets.get_by_label("Time each day").select_option("No time")
    tap(page, "Add the limit")
    expect(page.get_by_role("status")).to_contain_text("no time left today for YouTube")
    expect(budgets.get_by_text("not saved yet")).to_be_visible()
    tap(page, "Save the times")
    expect(page.get_by_role("status")).to_contain_text("2 hours on weekdays, 3 hours at weekends")
    budgets.get_by_role("group", name="YouTube").get_by_role("button", name="Add 30 minutes").click()
    expect(page.get_by_role("status")).to_contain_text("30 minutes left today for YouTube")

    child = page.context.browser.new_page(viewport=PHONE)
    child.goto("http://hearthgate.home.arpa/time")
    youtube = child.locator("section", has_text="YouTube")
    youtube.get_by_text("Ask for more").click()
    youtube.get_by_role("button", name="Send").click()
    page.goto(SITE)
    tap(page, "Allow for an hour")
    expect(youtube).to_contain_text("1 hour 30 minutes left")
    look_at(child, "time-left")


def test_ads_are_blocked_for_the_whole_house_and_switched_off_for_a_while(page, own_box):
    own_box.run("profile", "add", "Alex", "--preset", "adult")
    laptop = Client(own_box)
    laptop.set("--profile", "Alex")
    sign_in(page, own_box)
    page.goto(f"{SITE}/adults")
    page.get_by_label("Ads and trackers").check()
    tap(page, "Save what is blocked")
    expect(page.get_by_role("status")).to_contain_text("unfiltered devices: Ads and trackers")
    eventually(lambda: laptop.resolve("ads.criteo.com") == ["0.0.0.0"])
    page.get_by_role("link", name="Alex").click()
    expect(page.get_by_label("Ads and trackers")).to_be_checked()
    tap(page, "Switch off for five minutes")
    expect(page.get_by_role("heading", name="Blocking is off for adults")).to_be_visible()
    eventually(lambda: laptop.resolve("ads.criteo.com") != ["0.0.0.0"])
    look_at(page, "adult")


def open_person(page, box):
    box.run("profile", "add", "Sam")
    box.change("device", "set", Client(box).address, "--profile", "Sam", "--name", "Tablet")
    sign_in(page, box)
    page.get_by_role("link", name="Sam", exact=True).click()


def choose_for_service(page, service, choice):
    page.get_by_label("Find a service").fill(service)
    page.get_by_role("group", name=service).get_by_label(choice, exact=True).check()


def test_saving_one_section_keeps_the_edits_in_the_others(page, own_box):
    open_person(page, own_box)
    page.get_by_label("School nights, Sunday to Thursday: bedtime starts").fill("20:30")
    page.get_by_label("School nights, Sunday to Thursday: bedtime ends").fill("07:00")
    page.locator("select[name=video]").select_option("block")
    choose_for_service(page, "Zoom", "Blocked")
    tap(page, "Save services")
    expect(page.get_by_role("status")).to_contain_text("For Sam: Zoom is blocked.")
    expect(page.get_by_text("Your changes here are not saved yet.")).to_have_count(2)
    tap(page, "Save the week")
    expect(page.get_by_role("status")).to_contain_text("week is saved")
    tap(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("settings are saved")
    sam = own_box.json("profile", "list")[0]
    nights = {window["day"][:3] for window in sam["schedule"] if window["start"] == "20:30"}
    assert nights == {"sun", "mon", "tue", "wed", "thu"}
    assert sam["video"] == "block" and "zoom" in sam["blocked_services"]


def test_a_loosening_waits_for_a_yes_and_can_be_undone(page, own_box):
    open_person(page, own_box)
    choose_for_service(page, "Zoom", "Not checked")
    tap(page, "Save services")
    expect(page.get_by_role("alertdialog")).to_contain_text(
        "For Sam: pictures and video on Zoom are not checked"
    )
    assert own_box.json("exception", "list") == []
    tap(page, "Yes, do it")
    tap(page, "Undo: pictures and video on Zoom are not checked")
    expect(page.get_by_role("status")).to_contain_text("That exception has ended")
    assert own_box.json("exception", "list") == []


def test_a_persons_page_leads_with_time_hides_nothing_and_uses_a_wide_screen(page, own_box):
    def place(selector):
        return page.locator(selector).first.bounding_box()

    open_person(page, own_box)
    page.set_viewport_size(SMALL_PHONE)
    tops = [place(part)["y"] for part in (".state", "#week", "#services", "#filtering")]
    assert tops == sorted(tops)
    tap(page, "Pause")
    expect(page.get_by_role("status")).to_contain_text("Sam is paused")
    assert page.evaluate(UNDER_THE_OUTCOME) == []
    page.set_viewport_size(DESK)
    lefts = page.locator("main .panel").evaluate_all("all => all.map(each => each.offsetLeft)")
    assert max(lefts) > DESK["width"] / 2


def test_a_double_tap_on_pause_does_not_resume(page, own_box):
    phone = page.context.browser.new_page(viewport=PHONE, has_touch=True)
    # The gap between the taps is then the same however long the next page takes.
    phone.add_init_script("Date.now = () => 1")
    open_person(phone, own_box)
    place = phone.get_by_role("button", name="Pause").bounding_box()
    phone.touchscreen.tap(place["x"] + 20, place["y"] + 20)
    expect(phone.get_by_role("status")).to_contain_text("Sam is paused")
    phone.wait_for_load_state()
    assert phone.get_by_role("button", name="Resume").bounding_box()["y"] == place["y"]
    phone.touchscreen.tap(place["x"] + 20, place["y"] + 20)
    phone.wait_for_timeout(500)
    assert [device["paused"] for device in own_box.json("device", "list") if device["name"] == "Tablet"] == [
        True
    ]


def test_a_double_tap_gives_half_an_hour(page, own_box):
    open_person(page, own_box)
    tap(page, "Pause")
    page.get_by_role("button", name="30 more minutes").dblclick()
    expect(page.get_by_text("when the pause comes back").first).to_be_visible()
    (extra,) = own_box.json("exception", "list")
    assert datetime.fromisoformat(extra["until"]).timestamp() - time.time() <= 1800


def test_the_learn_page_loads_itself_again_while_the_box_works(page, own_box):
    sign_in(page, own_box)
    page.goto(f"{SITE}/learn")
    with stopped_job(page, own_box):
        expect(page.get_by_text("The box is working on it")).to_be_visible()
        expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_text("Learning is ready")).to_be_visible(timeout=60_000)


@contextmanager
def stopped_job(page, box):
    """Start setting learning up, and hold its process still."""

    def jobs():
        children = psutil.Process(box.process.pid).children()
        return [child for child in children if "hearthgate.learning.main" in child.cmdline()]

    tap(page, "Download and set up")
    eventually(jobs)
    (job,) = jobs()
    job.suspend()
    try:
        yield
    finally:
        job.resume()


def fill_with_life(box, origin, folder):
    (folder / "adult").write_text("adult.test")
    for command in (
        *(
            "profile add Sam",
            "profile add Alex --preset adult",
            "profile schedule Sam bedtime 20:30-7 --days sun-thu",
        ),
        *(
            "rule add block games.test --profile Sam",
            "rule add allow wiki.test --for 1h",
            "service set block tiktok",
            "profile budget Sam 2h --days mon-thu",
            "profile budget Sam 45m --service youtube",
        ),
        *(f"list add {folder}/adult", "setting set set-up-finished yes"),
    ):
        box.run(*command.split())
    tablet, laptop, television = (Client(box) for _ in range(3))
    tablet.set("--name", "Tablet", "--profile", "Sam")
    laptop.set("--name", "Work laptop", "--profile", "Alex")
    box.change("extra-time", "Tablet", "1d")
    tablet.get(origin.serve(CLEAN, "text/html"))
    for number in range(30):
        tablet.get(origin.serve(fresh(PHOTO if number % 10 else CARD)))
        (tablet, laptop, television)[number % 3].resolve(
            "adult.test" if number % 5 == 0 else f"site{number}.test"
        )
    with suppress(ssl.SSLError):
        tablet.secure(origin.base, context=ssl.create_default_context())
    child = Visitor(box, secure=False)
    child.address = tablet.address
    child.post("/ask", {"site": "games.test", "note": "Everyone in my class plays it"})
    tablet.logged(kind="breakage")
    return box.device(tablet.address)["id"]


def look_at(page, name):
    """Set SCREENSHOTS to a folder to keep a picture of each page."""
    for size, scheme in ((SMALL_PHONE, "light"), (DESK, "dark")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        results = Axe().run(page)
        assert not results.violations_count, f"{name}: {results.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(
                path=Path(folder, f"{size['width']}-{name.replace('/', '_')}.png"), full_page=True
            )
    page.set_viewport_size(SMALL_PHONE)
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    assert page.evaluate(OVERFLOWING) == [], f"{name}, with large text"
    if folder:
        page.screenshot(path=Path(folder, f"large-{name.replace('/', '_')}.png"), full_page=True)
    assert not JARGON.findall(page.locator("body").inner_text()), name


@pytest.mark.timeout(900)
def test_every_page_empty_and_full_fits_both_screens_and_passes_axe(page, own_box, origin, tmp_path):
    for path in ("/start", "/ask?site=a.test", "/time", "/nowhere"):
        page.goto(SITE + path)
        look_at(page, f"public{path.partition('?')[0]}")
    sign_in(page, own_box)
    for path in PAGES:
        page.goto(SITE + path)
        look_at(page, f"empty{path}")
    device = fill_with_life(own_box, origin, tmp_path)
    own_box.run("learn", "clusters", "--count", 1)
    own_box.run("learn", "mark", 1, "unwanted", "Test cards")
    own_box.run("learn", "train")
    for path in (*PAGES, f"/devices/{device}", "/profiles/1", "/profiles/1/report", "/login"):
        assert page.goto(SITE + path).ok
        look_at(page, f"full{path}")
