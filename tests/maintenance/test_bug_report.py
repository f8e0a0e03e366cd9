import json
import platform
import socket
from dataclasses import replace

import pytest

from hearthgate.control.client import ProxyControl, dns_status
from hearthgate.control.messages import Check, CoralStage, CoralState, Notice, Topic, fresh_result
from hearthgate.maintenance import bug_report
from hearthgate_models.edgetpu import device
from hearthgate_models.library import CHOICE_FILE, use_model
from hearthgate_models.manifest import load_manifest
from tests.scan.coral.stand_ins import add_device, plug_in
from tests.support.box import Box, eventually, invoke
from tests.support.client import Client

# Every name of this household has the first of these in it.
PRIVATE = ("quill", "192.168.83", "02:5a:7c", "dublin", "10000000c0ffee")
HOUSEHOLD = (
    ("profile", "add", "Ottoline Quill"),
    ("device", "set", "192.168.83.41", "--name", "Quill's tablet", "--profile", "Ottoline Quill"),
    ("device", "set", "02:5a:7c:11:22:33", "--name", "Quill's phone"),
    ("rule", "add", "block", "quill-games.example"),
    ("dns", "record", "add", "quill-nas.lan", "192.168.83.9"),
    ("setting", "set", "time-zone", "Europe/Dublin"),
    (
        "network",
        "set",
        "hotspot",
        "--ssid",
        "Quill House",
        "--passphrase",
        "quill's own words",
        "--country",
        "IE",
    ),
)


@pytest.fixture(autouse=True)
def pi(tmp_path, monkeypatch):
    system = tmp_path / "sys"
    add_device(system / "firmware/devicetree/base", model="Raspberry Pi 4 Model B Rev 1.5 of the Quills\0")
    add_device(system / "class/thermal/thermal_zone0", temp=61300)
    add_device(system / "class/hwmon/hwmon1", in0_lcrit_alarm=1)
    plug_in(system / "usb", serial="10000000c0ffee", product="Quill's stick")
    monkeypatch.setattr(bug_report, "SYSTEM", system)
    monkeypatch.setattr(bug_report, "TIMED_RUNS", 1)
    monkeypatch.setattr(device, "USB_DEVICES", system / "usb")
    monkeypatch.setattr(platform, "release", lambda: "6.12.47+rpt-rpi-v8-quill")
    monkeypatch.setattr(platform, "node", lambda: "quill-box")
    monkeypatch.setattr(socket, "gethostname", lambda: "quill-box")


def report_of(state, *options):
    result = invoke(state, "doctor", "--report", *options)
    assert result.exit_code == 0, result.exception
    assert not [word for word in (*PRIVATE, str(state.parent)) if word in result.output.lower()]
    return result.stdout


def test_the_report_has_the_box_and_nothing_of_the_household(tmp_path, model, plain_origin, monkeypatch):
    state = tmp_path / "quill-state"
    use_model(state, model, load_manifest(model).amended(name="The Quills' own", credit="Ottoline Quill"))
    (tmp_path / "quill-list.txt").write_text("quill-bets.example\n")
    for command in (*HOUSEHOLD, ("list", "add", tmp_path / "quill-list.txt")):
        result = invoke(state, *command)
        assert result.exit_code == 0, result.output
    with Box(state, "--workers", 1, "--coral", "off") as box:
        Client(box).get(plain_origin.serve(b"hello", path="/quill-diary"))
        report = json.loads(report_of(state, "--json"))
        proxy = ProxyControl(state).status()
    assert report["board"]["model"] == "Raspberry Pi 4 Model B Rev 1.5"
    assert (report["board"]["temperature, C"], report["board"]["low voltage"]) == (61, "yes")
    assert report["software"]["kernel"] == "6.12.47+rpt-rpi-v8"
    assert (report["coral"]["USB sticks"], report["coral"]["USB speed, Mbit/s"]) == (1, "5000")
    assert report["services"]["proxy running"] == "yes"
    assert report["self-test"]["explicit card's score"] > 0.9 > report["self-test"]["plain card's score"]
    assert report["timings"]["inference, ms"] > 0
    assert not [title for title, facts in report.items() if "stopped by" in facts]

    failure = CoralState(CoralStage.FAILED, error="its process crashed in /home/quill")
    scanner = replace(proxy.scanner, coral_state=failure, notices=[Notice(Topic.LEARNING, "Quill", "Quill")])
    monkeypatch.setattr(ProxyControl, "status", lambda _: replace(proxy, scanner=scanner))
    assert "crashed" in report_of(state)


def test_a_box_without_a_firewall_is_not_said_to_have_passed_its_check(tmp_path):
    state = tmp_path / "quill-state"
    with Box(state, "--workers", 1, "--coral", "off"):
        eventually(lambda: fresh_result(dns_status(state), Check.FIREWALL), 60)
        report = json.loads(report_of(state, "--json"))
    assert report["services"]["firewall check"] == "found no fault"


def test_a_box_that_is_down_and_damaged_still_gives_a_report(tmp_path):
    state = tmp_path / "quill-state"
    (state / CHOICE_FILE).parent.mkdir(parents=True)
    (state / CHOICE_FILE).write_text("quill-model")
    (state / "settings.db").write_text("not a database")
    report = json.loads(report_of(state, "--json"))
    assert report["services"]["proxy running"] == report["services"]["DNS running"] == "no"
    assert report["coral"]["USB sticks"] == 1
    assert report["timings"] == {"stopped by": "ModelError"}
    assert (state / "settings.db").read_text() == "not a database"
