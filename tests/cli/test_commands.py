import json
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import click
import pytest
from cryptography import x509

from hearthgate.cli import main
from hearthgate.policy.network import Topology
from hearthgate.policy.people import Documents, Mode, Style, Video, YouTube
from hearthgate.policy.rules import RuleKind
from hearthgate.store.database import open_settings
from hearthgate.store.household.lists import record_failure
from hearthgate.store.household.profiles import PRESETS
from tests.store.lines import add_lines
from tests.support.box import FREE_PORTS, HEARTHGATE, invoke
from tests.support.pictures import CARD, PHOTO


def all_commands(command=main):
    yield command
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from all_commands(subcommand)


def test_every_command_has_an_example():
    assert [command.name for command in all_commands() if "Example:" not in (command.help or "")] == []


@pytest.mark.parametrize(
    ("path", "parameter", "words"),
    [
        ("device set", "mode", [*Mode, "profile"]),
        ("device set", "style", [*Style, "profile"]),
        ("network set", "way", [*Topology, "off"]),
        ("profile add", "preset", PRESETS),
        ("profile set", "style", Style),
        ("profile set", "video", Video),
        ("profile set", "documents", Documents),
        ("profile set", "youtube", YouTube),
        ("rule add", "kind", [RuleKind.ALLOW, RuleKind.BLOCK, RuleKind.NEVER_INTERCEPT, RuleKind.ZONE]),
    ],
)
def test_choices_that_are_spelt_out_agree_with_their_types(path, parameter, words):
    group, name = path.split()
    parameters = {param.name: param for param in main.commands[group].commands[name].params}
    assert list(parameters[parameter].type.choices) == list(words)


def test_help_imports_nothing_heavy():
    code = """import sys, hearthgate.cli
dict(hearthgate.cli.main.commands)
print({'numpy', 'PIL', 'aiohttp', 'sqlite_utils'} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("command", ["device list", "status", "log"])
def test_a_listing_imports_nothing_that_it_does_not_use(tmp_path, command):
    code = """import sys, hearthgate.cli
hearthgate.cli.main(standalone_mode=False)
print({'numpy', 'asyncio', 'importlib.metadata', 'hearthgate.cli.update'} & set(sys.modules))"""
    arguments = [sys.executable, "-c", code, "--state-dir", tmp_path, *command.split()]
    assert subprocess.check_output(arguments, text=True).endswith("set()\n")


def test_scan_takes_files_and_folders_and_reports_what_it_could_not_scan(tmp_path, model):
    (tmp_path / "album/inner").mkdir(parents=True)
    for name, data in {"album/a.jpg": PHOTO, "album/inner/b": CARD, "notes.png": b"words"}.items():
        (tmp_path / name).write_bytes(data)
    paths = [tmp_path / name for name in ("album", "notes.png", "missing.jpg")]
    result = invoke(tmp_path / "state", "scan", *paths, "--json")
    photo, card, notes, missing = map(json.loads, result.stdout.splitlines())
    assert (photo["path"], photo["grade"], photo["blocked_in"]) == (str(tmp_path / "album/a.jpg"), "safe", [])
    assert (card["grade"], card["blocked_in"]) == ("explicit", ["trusted", "neutral", "untrusted"])
    assert 0 <= photo["score"] < card["score"] <= 1
    assert notes.keys() == {"path", "error"}
    assert missing["error"] == "no such file or directory"
    assert result.exit_code == 1


def test_ca_export_prints_the_certificate_and_not_the_key(tmp_path):
    pem = invoke(tmp_path, "ca", "export").stdout_bytes
    assert b"PRIVATE" not in pem
    der = invoke(tmp_path, "ca", "export", "--der").stdout_bytes
    assert x509.load_pem_x509_certificate(pem) == x509.load_der_x509_certificate(der)


def test_a_device_is_found_by_name_or_address(tmp_path):
    name = 'Robin\'s "tablet"; --'
    invoke(tmp_path, "device", "set", "192.168.1.20", "--name", name)
    invoke(tmp_path, "device", "set", name.upper(), "--zone", "Untrusted")
    (device,) = json.loads(invoke(tmp_path, "device", "list", "--json").stdout)
    wanted = {"name": name, "addresses": ["192.168.1.20"], "zone": "untrusted", "mode": "pictures"}
    assert device.items() >= wanted.items()
    invoke(tmp_path, "device", "set", "::ffff:192.168.1.20", "--zone", "auto")
    assert "neutral" in invoke(tmp_path, "device", "list").stdout
    invoke(tmp_path, "device", "forget", name)
    assert json.loads(invoke(tmp_path, "device", "list", "--json").stdout) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("device set nobody --zone trusted", "no device 'nobody'"),
        ("device set 10.0.0.2 --name TV", "already called"),
        ("device set 10.0.0.2 --name 10.0.0.3", "is an address"),
        ("device set tv", "at least one option"),
        ("rule add never-intercept a..b", "not a domain"),
        ("rule remove a.test", "no rule for a.test"),
        ("device set \udcff --zone auto", "not valid utf-8"),
        ("profile schedule Sam homework 4-6pm", "whether 4 is am or pm"),
        ("profile schedule Sam bedtime 9pm-7", "whether 7 is am or pm"),
        ("log --csv --json", "--csv or --json"),
        ("serve --listen nowhere", "--listen"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(tmp_path, arguments, message):
    invoke(tmp_path, "device", "set", "10.0.0.1", "--name", "tv")
    before = invoke(tmp_path, "device", "list", "--json").stdout
    result = invoke(tmp_path, *arguments.split())
    assert result.exit_code != 0 and message in result.stderr
    assert invoke(tmp_path, "device", "list", "--json").stdout == before


def test_commands_that_race_on_a_new_state_folder_lose_nothing(tmp_path):
    def add(number):
        command = [
            HEARTHGATE,
            "--state-dir",
            tmp_path,
            "device",
            "set",
            f"10.0.0.{number}",
            "--zone",
            "trusted",
        ]
        subprocess.run(command, check=True)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(6)))
    assert len(json.loads(invoke(tmp_path, "device", "list", "--json").stdout)) == 6


def test_damaged_settings_are_reported_and_left_alone(tmp_path):
    (tmp_path / "settings.db").write_bytes(b"not a database" * 100)
    assert "no good copy" in invoke(tmp_path, "device", "list").stderr
    assert (tmp_path / "settings.db").read_bytes() == b"not a database" * 100


def test_serve_listens_on_loopback_and_names_a_port_that_is_taken(box, tmp_path):
    assert f"proxy: 127.0.0.1:{box.port}" in box.banner
    command = [HEARTHGATE, "--state-dir", tmp_path, "serve", *FREE_PORTS, "--proxy-port", str(box.port)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "address already in use" in result.stderr and "Traceback" not in result.stderr


def test_a_long_log_is_printed_in_order_and_never_held_whole(tmp_path):
    hosts = [f"{number}.test" for number in range(8000)]
    add_lines(tmp_path, *hosts)
    lines = json.loads(invoke(tmp_path, "log", "-n", 2500, "--json").stdout)
    assert [line["host"] for line in lines] == hosts[-2500:]
    table = invoke(tmp_path, "log", "-n", 2).stdout.splitlines()
    assert [line.split()[4] for line in table[1:]] == hosts[-2:]
    tracemalloc.start()
    try:
        printed = invoke(tmp_path, "log", "-n", 10**6, "--csv").stdout
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert printed.count("\n") == 1 + len(hosts) and peak < 5 * 2**20


def test_a_list_is_found_by_its_number_first_and_never_by_a_shared_title(tmp_path):
    for name, title in (("a", "4"), ("b", "Ours"), ("c", "Same"), ("d", "Same")):
        (tmp_path / name).write_text("adult.test")
        invoke(tmp_path, "list", "add", tmp_path / name, "--title", title)
    invoke(tmp_path, "list", "remove", 4)
    assert "Several lists" in invoke(tmp_path, "list", "remove", "same").stderr
    remaining = json.loads(invoke(tmp_path, "list", "show", "--json").stdout)
    assert [row["id"] for row in remaining] == [1, 2, 3, 5, 6]


def test_what_a_server_said_does_not_drive_the_terminal(tmp_path):
    with closing(open_settings(tmp_path)) as db:
        record_failure(db, 1, "the server answered 404 \x1b]0;title\x07")
    assert "404 \\x1b" in invoke(tmp_path, "status").stdout


@pytest.mark.parametrize(
    ("site", "advice"),
    [("Roblox", "such as roblox.com"), ("myspace", "myspace.com"), ("hearthgate.home.arpa", "box itself")],
)
def test_a_block_rule_that_would_block_nothing_is_refused(tmp_path, site, advice):
    assert advice in invoke(tmp_path, "rule", "add", "block", site).stderr
    assert json.loads(invoke(tmp_path, "rule", "list", "--json").stdout) == []


@pytest.mark.parametrize(
    ("site", "host", "words"), [("xxx", "any.xxx", "every site that ends in .xxx"), ("nas.", "nas", "nas")]
)
def test_a_top_level_domain_or_a_local_name_can_be_blocked(tmp_path, site, host, words):
    assert f": {words} is blocked" in invoke(tmp_path, "rule", "add", "block", site).stdout
    assert "a parent has blocked" in invoke(tmp_path, "explain", "192.168.1.9", host).stdout


def test_explain_takes_a_person_and_tells_of_a_temporary_allow(tmp_path):
    invoke(tmp_path, "profile", "add", "Zoe")
    assert "“Dating” is blocked" in invoke(tmp_path, "explain", "zoe", "tinder.com").stdout
    for address in ("10.0.0.1", "10.0.0.2"):
        invoke(tmp_path, "device", "set", address, "--profile", "Zoe")
    invoke(tmp_path, "rule", "add", "allow", "tinder.com", "--profile", "Zoe", "--for", "1h")
    answers = json.loads(invoke(tmp_path, "explain", "Zoe", "tinder.com", "--json").stdout)
    assert [answer["device"] for answer in answers] == ["10.0.0.1", "10.0.0.2"]
    assert "allowed tinder.com until " in answers[0]["temporary_allow"]
    assert "no device or person" in invoke(tmp_path, "explain", "Zed", "tinder.com").stderr


def test_a_preset_says_what_it_leaves_open_and_the_list_says_who_has_a_category_blocked(tmp_path):
    teen = invoke(tmp_path, "profile", "add", "Ann", "--preset", "teen").stdout
    child = invoke(tmp_path, "profile", "add", "Ben").stdout
    assert "VPNs stay open" in teen and "YouTube is not restricted" in teen
    assert "VPNs" not in child and "middle zone" in child
    rows = {row.split()[0]: row for row in invoke(tmp_path, "category", "list").stdout.splitlines()}
    assert "Ann and Ben" in rows["gambling"] and "nobody" in rows["games"] and "everyone" in rows["adult"]


def test_a_network_choice_that_nothing_has_applied_says_so(tmp_path):
    invoke(tmp_path, "network", "set", "inline")
    assert "not been applied" in invoke(tmp_path, "status").stdout
