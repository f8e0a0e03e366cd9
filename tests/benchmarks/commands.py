"""One use of every command, in an order in which each has something to work on."""

import re
import resource
import subprocess

import click

from hearthgate.cli import main
from tests.benchmarks.tours import PASSPHRASE, compiled_model, export_of, run_tour
from tests.support.admin import PASSWORD
from tests.support.box import HEARTHGATE

LEFT_OUT = {
    "it is for a box that has no household yet": ("setup-code", "start-over", "first-boot"),
    "it needs root, and a real network or installation": (
        *("network apply", "network confirm", "update check", "update apply", "update rollback"),
    ),
    "it needs learning's network, or what that has taught": (
        *("learn setup", "learn clusters", "learn mark", "learn teach", "learn widen", "learn release"),
        *("learn remove", "learn train", "learn rollback"),
    ),
    "its time is the model's": (
        *("audit", "scan", "model import", "model build", "model use", "model calibrate", "model compile"),
        "model bench",
    ),
    "it never ends": ("serve",),
}
READING_COMMANDS = """
    --help; status; doctor; device list; profile list; rule list; list show; list skipped list1; service list
    category list; category offers; request list; exception list; stay-open list; allow-only list Person1
    site list; review list; review passed; broken; report Person1; explain device1 example.com
    explain Person1 youtube.com; log; log --device device7 --blocked; log --search nothing; dns status
    dns names; dns record list; dns forward list; dhcp leases; dhcp fixed list; away list; away status
    network show; network ports; network plan; notify list; notify show; setting list; token list; learn list
    learn status; model show; ca export; completion bash; update is-night
"""
WRITING_COMMANDS = """
    profile add Visitor; profile set Person1 --youtube off; profile schedule Person1 bedtime 21:00-7:00
    profile budget Person1 45m --service roblox; profile remove Visitor; device set device2 --zone neutral
    device review device2; device merge device14 device9; device forget device15; pause --everyone
    extra-time Person1; resume --everyone; request grant 4; request decline 5; rule add block example.net
    rule add allow *.static.example.*; rule remove example.net; service set exempt spotify
    exception undo service-0-spotify; category set block video; category accept Person2 --preset young-child
    category dismiss Person2; category source games {list}; list add {list} --title More; list update More
    list switch More off --profile Person1; list remove More; list restore-defaults; stay-open add whatsapp
    stay-open remove whatsapp; allow-only on Person1; allow-only add Person1 maps.example.org
    allow-only remove Person1 maps.example.org; allow-only off Person1; dns off; dns on
    dns record add tv.lan 10.0.6.3; dns record remove tv.lan; dns forward add work.lan 127.0.0.1:1
    dns forward remove work.lan; dhcp range 10.0.10.1 10.0.11.1; dhcp fixed add device21 10.0.6.4
    dhcp fixed remove device21; away set --silence-hours 6; away add device1 --replace; away remove device1
    away off; network set inline --address 10.0.0.1/20; notify add {hook} --name Hook; notify test Hook
    notify set --off devices; notify remove Hook; review fine {picture}; site forget example.com
    setting set when-down allow; token create spare; token revoke spare; model add-compiled {compiled}
    backup {backup} --passphrase {passphrase}; import {export} --yes; upkeep; clear-history --yes
    restore {backup} --passphrase {passphrase}; password reset; ca rotate --yes
"""
# These hash a password, load a model or a sender, or work through a whole file. They are ranked apart.
LONG_JOBS = (
    "doctor",
    "backup",
    "restore",
    "password reset",
    "import",
    "upkeep",
    "clear-history",
    "model add-compiled",
    "notify add",
    "notify test",
    "list add",
    "list update",
    "category source",
)


class Terminal:
    """Times each command once, in a process of its own, with its start."""

    def __init__(self, state, timings):
        self.state, self._timings = state, timings

    def run(self, kind, line, values):
        command = [HEARTHGATE, "--state-dir", self.state, *(word.format(**values) for word in line.split())]
        before = _children_seconds()
        # In a session of its own, a command has no terminal, and reads a password from standard input.
        options = {"input": f"{PASSWORD}\n" * 2, "start_new_session": line == "password reset"}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        taken = 1000 * (_children_seconds() - before)
        # These two answer with their exit status.
        assert result.returncode == 0 or line in ("doctor", "update is-night"), (line, result.stderr)
        entry = next((name for name in commands() if f"{line} ".startswith(f"{name} ")), line)
        self._timings.add(
            "long job" if entry in LONG_JOBS else kind, entry, entry if "{" in line else line, taken
        )


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def commands(group=main, prefix=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name


def tour(state, household, hook, timings):
    terminal = Terminal(state, timings)
    files = {"list": household.list_text().encode(), "export": export_of(household)}
    files |= {"compiled": compiled_model(state), "backup": b""}
    values = {"hook": hook.url, "picture": "f" * 32, "passphrase": PASSPHRASE}
    for name, content in files.items():
        values[name] = state / f"{name}.given"
        values[name].write_bytes(content)
    for kind, lines in (("reading command", READING_COMMANDS), ("writing command", WRITING_COMMANDS)):
        for line in re.split("[;\n]", lines.strip()):
            terminal.run(kind, line.strip(), values)


def run(lab):
    run_tour(lab, tour, set(commands()), LEFT_OUT)
