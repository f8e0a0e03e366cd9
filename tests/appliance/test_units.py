import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from hearthgate.cli import main
from tests.support.system import needs

REPOSITORY = Path(__file__).parents[2]
PROGRAMS = "/opt/hearthgate/venv/bin"
MAX_EXPOSURE = 2.5


@pytest.fixture(scope="module")
def units(tmp_path_factory):
    """The units as they are laid out on the image, but running this environment's Hearthgate."""
    folder = tmp_path_factory.mktemp("units")
    for source in ("systemd/units", "image_build/overlay/etc/systemd/system"):
        shutil.copytree(REPOSITORY / source, folder, dirs_exist_ok=True)
    shutil.copytree(
        REPOSITORY / "image_build/security_updates/overlay/etc/systemd/system", folder, dirs_exist_ok=True
    )
    shutil.copy(REPOSITORY / "appliance/hearthgate/updates/recover-hearthgate.service", folder)
    for unit in folder.glob("*.service"):
        unit.write_text(unit.read_text().replace(PROGRAMS, str(Path(sys.executable).parent)))
    return folder


def analyse(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@needs("systemd-analyze", "/usr/sbin/dnsmasq", "/usr/sbin/hostapd")
def test_systemd_finds_nothing_wrong(units):
    result = analyse("verify", "--man=no", *(path for path in units.iterdir() if path.is_file()))
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@needs("systemd-analyze")
@pytest.mark.parametrize("name", ["dns", "proxy", "admin", "dhcp", "hotspot"])
def test_units_that_face_the_network_are_confined(units, name):
    report = analyse("security", "--offline=true", units / f"hearthgate-{name}.service").stdout
    assert float(re.search(r"Overall exposure level .*: (\d+\.\d)", report)[1]) <= MAX_EXPOSURE


@needs("systemd-analyze")
def test_the_proxy_may_read_the_clocks_state_but_not_set_it(units):
    settings = (units / "hearthgate-proxy.service.d/read-clock.conf").read_text()
    assert "\nSystemCallFilter=adjtimex clock_adjtime\n" in settings
    report = analyse("security", "--offline=true", units / "hearthgate-proxy.service").stdout
    assert "cannot change the system clock" in report
    assert re.search(r"ProtectClock= +Service may write", report)


def test_the_units_commands_are_ones_that_hearthgate_takes(units, tmp_path):
    text = "".join(unit.read_text() for unit in units.glob("*.service")).replace("\\\n", "")
    lines = re.findall(r"^ExecStart=\S*/hearthgate (.*)", text, re.MULTILINE)
    assert len(lines) == 6
    for line in lines:
        words = shlex.split(line.replace("$SERVE_OPTIONS", "").replace("/boot/firmware", str(tmp_path)))
        command = main
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words, **main.context_settings)


def test_the_dns_unit_downloads_lists_and_outlives_an_update(units):
    unit = (units / "hearthgate-dns.service").read_text()
    assert "--offline" not in unit and "PrivateNetwork" not in unit
    assert "\nOOMPolicy=continue\n" in unit
    assert not list(units.glob("hearthgate-lists.*"))


@needs("shellcheck")
def test_the_scripts_pass_shellcheck():
    scripts = [*REPOSITORY.glob("systemd/*.sh"), *REPOSITORY.glob("image_build/**/*.sh")]
    result = subprocess.run(["shellcheck", "--severity=warning", *scripts], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize("script", ["systemd/install.sh", "image_build/build.sh"])
def test_a_mistyped_option_prints_the_usage(script):
    result = subprocess.run([REPOSITORY / script, "--unistall"], capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith("Usage:")


def test_the_admin_unit_lets_alerts_reach_the_network(units):
    settings = (units / "hearthgate-admin.service").read_text()
    settings += (units / "hearthgate-.service.d/confinement.conf").read_text()
    assert not re.search(
        r"^(PrivateNetwork|IPAddressDeny|NoExecPaths|TasksMax|BindsTo|Requires)=", settings, re.M
    )
    assert {"AF_INET", "AF_INET6"} <= set(re.search(r"RestrictAddressFamilies=(.*)", settings)[1].split())
