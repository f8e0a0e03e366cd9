import json
import plistlib
import time
from contextlib import closing

import pytest
from cryptography import x509

from hearthgate.policy.domains import CHECK_DOMAIN
from hearthgate.policy.grades import Grade
from hearthgate.policy.rules import RuleKind
from hearthgate.policy.site_scores import Evidence, Observation, SiteVerdict
from hearthgate.store.activity.site_evidence import save_evidence
from hearthgate.store.database import open_activity, open_settings
from hearthgate.store.household.access_requests import MAX_AN_HOUR
from hearthgate.store.household.rules import add_rule
from hearthgate.store.household.site_verdicts import save_verdict
from hearthgate_models.audit.graded import GRADES
from hearthgate_models.cards import UNSAFE_CARDS, card
from hearthgate_models.manifest import load_manifest
from tests.support.admin import Visitor, set_password
from tests.support.box import eventually
from tests.support.client import Client, is_placeholder
from tests.support.clips import clip, story
from tests.support.notices import name_of
from tests.support.pictures import CARD, PHOTO, blend_scoring, encode, fresh, image


def only_row(box, command, **wanted):
    """Return the one row of a `list` command that has these values."""
    (row,) = [row for row in box.json(command, "list") if row.items() >= wanted.items()]
    return row


@pytest.mark.parametrize(
    ("agent", "extension"),
    [
        ("Mozilla/5.0 (iPhone; like Mac OS X)", "mobileconfig"),
        ("Linux; Android 15", "crt"),
        ("X11; CrOS", "pem"),
    ],
)
def test_the_set_up_page_offers_the_right_form(box, agent, extension):
    page = Visitor(box, secure=False).get("/setup", {"User-Agent": agent}).text
    assert f'href="/setup/hearthgate.{extension}"' in page


def test_each_form_holds_the_same_certificate(box):
    visitor = Visitor(box, secure=False)
    der = visitor.get("/setup/hearthgate.crt").body
    pem = visitor.get("/setup/hearthgate.pem").body
    profile = visitor.get("/setup/hearthgate.mobileconfig").body
    assert x509.load_der_x509_certificate(der) == x509.load_pem_x509_certificate(pem)
    assert plistlib.loads(profile)["PayloadContent"][0]["PayloadContent"] == der


@pytest.mark.parametrize(
    ("before", "secure", "after"),
    [
        ("names-only", True, "pictures"),
        ("names-only", False, "names-only"),
        ("unfiltered", True, "unfiltered"),
    ],
)
def test_a_device_can_only_make_itself_stricter_and_only_with_proof(box, before, secure, after):
    visitor = Visitor(box, secure)
    box.change("device", "set", visitor.address, "--mode", before)
    visitor.post("/setup/enrol", {"mode": "unfiltered"})
    assert box.device(visitor.address)["mode"] == after


def test_the_auto_config_file_names_the_proxy_and_no_direct_fallback(box):
    script = Visitor(box, secure=False).get("/proxy.pac").text
    assert f'"PROXY localhost:{box.port}"' in script and "DIRECT" not in script


def test_asking_is_rate_limited(box):
    child = Visitor(box, secure=False)
    statuses = [
        child.post("/ask", {"site": f"site{number}.test"}).status for number in range(MAX_AN_HOUR + 1)
    ]
    assert statuses == [303] * MAX_AN_HOUR + [429]


def test_asking_during_a_pause_is_asking_for_time(box, client):
    client.set("--zone", "auto")
    box.change("pause", client.address)
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.get("http://hearthgate.home.arpa/ask", form, "POST", "site=games.test").status == 303
    access_request = only_row(box, "request", device=client.address)
    box.change("request", "grant", access_request["id"], "--for", "1h")
    assert client.resolve("games.test") == ["127.0.0.1"]
    box.change("resume", client.address)  # The next tests' devices may be held, and would share the pause.


def test_a_devices_state_is_what_is_really_happening(box, client, origin):
    client.set("--mode", "pictures")
    assert box.device(client.address)["state"] == "not seen lately"
    client.resolve("a.test")
    eventually(lambda: box.device(client.address)["state"] == "names only")
    client.get(origin.serve(PHOTO))
    eventually(lambda: box.device(client.address)["state"] == "pictures filtered")


def test_a_blocked_picture_is_reviewed_from_memory_and_can_be_called_fine(box, parent, client, origin):
    card = fresh(CARD)
    url = origin.serve(card)
    assert is_placeholder(client.get(url))
    picture = box.json("review", "list")[0]["id"]
    thumbnail = parent.get(f"/review/{picture}.jpg")
    assert image(thumbnail.body).size == (224, 224) and thumbnail.headers["Cache-Control"] == "no-store"
    assert not any(thumbnail.body[700:740] in f.read_bytes() for f in box.state.rglob("*") if f.is_file())
    parent.post("/review/fine", {"picture": picture})
    assert client.get(url).body == card
    assert is_placeholder(client.get(origin.serve(fresh(CARD))))
    parent.post("/settings/clear-history")
    assert parent.get(f"/review/{picture}.jpg").status == 404


def test_a_stopped_video_is_reviewed_by_its_frame_and_can_be_passed(box, parent, client, origin, tmp_path):
    film = clip(tmp_path, story(0, 2), "webm", "vp9")
    url = origin.serve(film, path=f"/{tmp_path.name}")
    assert client.get(url).body != film
    video = box.json("review", "list")[0]["id"]
    assert "This frame stopped a video" in parent.get("/review").text
    assert name_of(image(parent.get(f"/review/{video}.jpg").body)) == "card"
    parent.post("/review/fine", {"picture": video})
    eventually(lambda: client.get(url).body == film)
    parent.post("/settings/clear-history")
    assert video in parent.get("/review").text.partition("What you called fine")[2]
    parent.post("/review/fine", {"picture": video, "undo": "1"})
    eventually(lambda: client.get(url).body != film)


def review_panel(box, parent, client, url):
    """Fetch a picture that gets hidden, and return its id and its part of the Review page."""
    assert is_placeholder(client.get(url))
    picture = box.json("review", "list")[0]["id"]
    (panel,) = [part for part in parent.get("/review").text.split('class="panel"') if picture in part]
    return picture, panel


@pytest.mark.parametrize("name", UNSAFE_CARDS)
def test_review_asks_before_it_frees_what_the_filter_is_sure_of(box, parent, client, origin, name):
    picture, panel = review_panel(box, parent, client, origin.serve(fresh(card(name))))
    question = parent.post("/review/fine", {"picture": picture, "ask": "yes"})
    assert "This looked " in question.text and "Looked " in panel
    parent.post("/review/fine", {"picture": picture})
    assert "teaches nothing, because the filter is too sure" in parent.get("/review").text
    keys = {"id", "time", "device_id", "device", "host", "score", "grade", "has_thumbnail"}
    assert box.json("review", "list")[0].keys() == keys


def test_a_doubtful_picture_is_freed_and_becomes_an_example(
    own_first_opinion_box, first_opinion_model, origin
):
    box = own_first_opinion_box
    set_password(box)
    parent = Visitor(box).sign_in()
    client = Client(box)
    client.set("--zone", "untrusted")
    flagged_from = load_manifest(first_opinion_model).thresholds["untrusted"]
    doubtful = encode(blend_scoring(first_opinion_model, flagged_from, 2 * flagged_from))
    picture, _ = review_panel(box, parent, client, origin.serve(doubtful))
    assert "This looked" not in parent.post("/review/fine", {"picture": picture, "ask": "yes"}).text
    parent.post("/review/fine", {"picture": picture})
    assert "Train on the Learn page" in parent.get("/review").text
    assert "kept nothing of it" in box.run("review", "fine", "0" * 32)


def test_review_says_when_a_thumbnail_is_not_the_whole_picture(box, parent, client, origin):
    frame = image(CARD).convert("RGB")
    animation = encode(image(PHOTO).resize(frame.size), save_all=True, append_images=[frame])
    _, panel = review_panel(box, parent, client, origin.serve(animation))
    assert "one part or frame" in panel
    _, panel = review_panel(box, parent, client, origin.serve(fresh(CARD)))
    assert "one part or frame" not in panel


def test_the_set_up_card_is_not_held_against_the_device(box, client, origin):
    assert is_placeholder(client.get(f"https://{CHECK_DOMAIN}:443/setup/card"))
    client.get(origin.serve(PHOTO))
    client.logged(kind="picture", host="localhost")
    assert CHECK_DOMAIN not in box.run("review", "list")
    with closing(open_activity(box.state)) as db:
        assert not db["activity"].count_where("host = ? AND kind = 'picture'", [CHECK_DOMAIN])


def test_a_hidden_picture_is_not_called_unsafe(box, parent, client, origin):
    for _ in range(10):
        client.get(origin.serve(fresh(CARD)))
    eventually(lambda: box.device(client.address)["why"].endswith("hidden when it moved"))
    for text in (parent.get("/devices").text, box.run("device", "list")):
        assert "pictures had been hidden" in text and "unsafe" not in text
    assert all("no proof" in parent.get(path).text for path in ("/review", "/activity"))


def test_the_pages_know_the_models_grades():
    assert tuple(Grade) == GRADES


def test_forms_reach_the_same_store_as_the_command_line(box, parent):
    parent.post("/profiles", {"name": "Forms", "preset": "teen"})
    page = "/profiles/" + parent.get("/profiles").text.split('">Forms<')[0].rpartition("/")[2]
    half = parent.post(
        f"{page}/schedule", {"bedtime-0-start": "21:00", "bedtime-0-end": "07:00", "homework-4-end": "17:00"}
    )
    assert half.status == 400
    assert "Friday" in half.text
    parent.post(f"{page}/schedule", {"bedtime-6-start": "21:00", "bedtime-6-end": "07:00"})
    parent.post("/services", {"profile": "Forms", "tiktok": "block", "zoom": "allow"})
    parent.post(
        page,
        {
            "name": "Forms",
            "filtered": "on",
            "zone": "auto",
            "floor": "neutral",
            "youtube": "strict",
            "style": "quiet",
            "video": "scan",
            "documents": "scan",
            "was-safe_search": "on",
            "was-list-1": "on",
        },
    )
    profile = only_row(box, "profile", name="Forms")
    assert profile["schedule"] == [{"period": "bedtime", "day": "sunday", "start": "21:00", "end": "07:00"}]
    assert profile["blocked_services"] == ["tiktok"]
    assert profile["safe_search"] is False
    assert profile["lists_off"] == [1]
    assert parent.post("/lists", {"source": "/etc/passwd", "kind": "block"}).status == 400
    assert "not a DNS server" in parent.post("/settings", {"upstream-dns": "my router"}).text


def test_the_api_reads_status_and_sets_zones_and_pauses(box, client):
    caller = Visitor(box)
    token = {"Authorization": f"Bearer {box.run('token', 'create', 'tests').strip()}"}
    client.set("--name", "Robin's tablet")

    def send(action, body):
        reply = caller.request("POST", f"/api/devices/Robin's%20tablet/{action}", json.dumps(body), token)
        return reply.status, json.loads(reply.body)

    status = json.loads(caller.get("/api/status", token).body)
    assert status.items() >= {"dns": True, "proxy": True, "backend": "CPU"}.items()
    assert send("zone", {"zone": "untrusted"})[1]["zone"] == "untrusted"
    assert send("pause", {"paused": True, "minutes": 5})[1]["paused"]
    assert client.resolve("a.test") == ["0.0.0.0"]
    assert not send("pause", {"paused": False})[1]["paused"]
    for action, body in (("zone", {"zone": "off"}), ("zone", [1]), ("pause", {})):
        assert send(action, body)[0] == 400
    refusals = 'hearthgate_decisions_total{kind="name",action="refuse"} '
    eventually(lambda: refusals in caller.get("/metrics", token).text)
    box.run("token", "revoke", "tests")
    assert caller.get("/metrics", token).status == 401


@pytest.mark.parametrize(("site", "status"), [("com", 400), ("*.co.uk", 400), ("bbc.co.uk", 303)])
def test_a_child_asks_for_one_site_at_a_time(box, site, status):
    assert Visitor(box, secure=False).post("/ask", {"site": site}).status == status


def test_the_settings_form_keeps_a_time_zone_that_it_does_not_offer(box, parent):
    box.run("setting", "set", "time-zone", "Japan")
    assert "<option selected>Japan<" in parent.get("/settings").text
    box.run("setting", "set", "time-zone", "system")


def test_sites_show_their_evidence_past_the_limit_and_only_rules_in_force(box, parent):
    now = time.time()
    pages = {"first.test": 1.0, "second.test": 0.6}
    save_evidence(
        box.state, {site: Evidence({"": Observation(score, 3, now)}) for site, score in pages.items()}, 60
    )
    with closing(open_settings(box.state)) as db:
        save_verdict(db, "second.test", SiteVerdict(now + 60))
        add_rule(db, RuleKind.ALLOW, "second.test", seconds=-1)
    assert [(row["site"], row["pages"]) for row in box.json("site", "list", "-n", 1)] == [
        ("first.test", 1),
        ("second.test", 1),
    ]
    assert "Your rule" not in parent.get("/sites?q=second").text.partition('class="rows')[2]
    box.run("rule", "add", "block", "second.test")
    assert "for everyone: second.test is blocked" in parent.get("/sites?q=second").text


def test_a_box_on_loopback_offers_no_address_that_it_does_not_listen_on(box):
    page = Visitor(box).get("/setup").body
    assert b"--listen ::" in page and b"QR code" not in page
