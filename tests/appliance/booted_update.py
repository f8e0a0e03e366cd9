"""From the released version, with a household's data, through updates that work and that do not.

This runs last, since it uninstalls. The dependencies that are installed already are used throughout,
because installing them under emulation takes many minutes.
"""

import json
import os
import re
import shutil
import sys
import tomllib
from urllib.parse import urlencode

import pytest

from hearthgate.policy.domains import NOWHERE
from tests.appliance.machine import FAMILY_SIDE, patiently, run
from tests.appliance.steps import REPOSITORY, fetch, is_judged_explicit, wait_for_units
from tests.support.admin import PASSWORD, words_of
from tests.support.pictures import PHOTO
from tests.support.system import needs

pytestmark = needs("qemu-system-aarch64", "git", "curl", "dig", root=True)

RELEASED = "1e5dc91"
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
GUEST = ("--python-version=3.13", *(f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 42)))
# The released version needs the first two, and this one the third. A tag is built with the last.
DOWNLOADS = ("brotli", "pi-heif", "msgspec", "hatchling")
UPDATE_SECONDS = 2400
EXTRA_UNIT = "/etc/systemd/system/hearthgate-extra.timer"
SNAPSHOT = "sudo find /etc /usr/local /var/lib/hearthgate/ca.pem -type f -exec md5sum {} + | sort"
WITH_A_UNIT = {
    "systemd/units/hearthgate-extra.timer": (
        "[Timer]\nOnActiveSec=1w\nUnit=hearthgate-upkeep.service\n[Install]\nWantedBy=timers.target\n"
    )
}
WITH_A_MIGRATION = {
    "appliance/hearthgate/store/schema.py": (
        '\n@settings_migrations()\ndef later_format(db):\n    db.execute("CREATE TABLE later (x)")\n'
    )
}
FILTERING_NOTHING = {
    "appliance/hearthgate/policy/pictures.py": (
        "\n_judge = judge_picture\n"
        "judge_picture = lambda *given, called_fine: _judge(*given, called_fine=True)\n"
    )
}
# Version 1 of a package is left half installed, as by a power cut, and running. The archive has version 2.
SECURITY_ARCHIVE = r"""
mkdir -p /srv/archive/probe/{DEBIAN,usr/lib/probe} && cd /srv/archive
cp /usr/bin/sleep probe/usr/lib/probe/
for number in 1 2; do
    printf 'Package: probe\nVersion: %s\nArchitecture: all\nMaintainer: Test\nDescription: Test\n' $number \
        >probe/DEBIAN/control
    dpkg-deb --build probe $number.deb
done
sum() { sha256sum <$1 | cut -c1-64; }
cp probe/DEBIAN/control Packages
printf 'Filename: ./2.deb\nSize: %s\nSHA256: %s\n' $(wc -c <2.deb) $(sum 2.deb) >>Packages
. /etc/os-release
printf 'Origin: Debian\nLabel: Debian-Security\nCodename: %s-security\nDate: %s\nSHA256:\n %s %s Packages\n' \
    $VERSION_CODENAME "$(date -Ru)" $(sum Packages) $(wc -c <Packages) >Release
echo 'deb [trusted=yes] copy:/srv/archive ./' >/etc/apt/sources.list.d/probe.list
apt-get update -o Dir::Etc::SourceList=/dev/null
dpkg --unpack 1.deb
systemd-run --unit=probe --service-type=exec /usr/lib/probe/sleep 1d
rm -f /var/lib/apt/periodic/* /run/reboot-required
"""


def checkout(folder, commit, number=None, additions=None):
    """Unpack a commit, give it a version, and add text to the ends of some files."""
    folder.mkdir()
    run("tar", "-x", "-C", folder, input=run("git", "-C", REPOSITORY, "archive", commit))
    if number:
        project = folder / "pyproject.toml"
        project.write_text(re.sub(r'(?m)^version = ".*"', f'version = "{number}"', project.read_text()))
    for name, text in (additions or {}).items():
        with (folder / name).open("a") as file:
            file.write(text)
    return folder


def build_wheel(source, folder):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, source)


def prepare(source, downloads):
    """Give a checkout what `install.sh --prepared` takes, with the model that its own code builds."""
    shutil.copytree(downloads, source / "wheels")
    build_wheel(source, source / "wheels")
    code = "from hearthgate_models.library import default_model; print(default_model())"
    model = run(
        sys.executable, "-c", code, env=os.environ | {"PYTHONPATH": str(source / "models")}, text=True
    )
    # The checkout's own `models` folder holds code, so the prepared folder is another.
    prepared = source / "prepared"
    (prepared / "models").mkdir(parents=True)
    run("cp", "-r", model.strip(), prepared / "models")
    (source / "wheels").rename(prepared / "wheels")


@pytest.fixture(scope="module", autouse=True)
def kit(box):
    """Hand the box both checkouts, a repository with a release in it, and two wheels, in /srv."""
    folder = box.folder / "kit"
    folder.mkdir()
    old = checkout(folder / "old", RELEASED)
    new = checkout(folder / "new", "HEAD")
    download = (*PIP, "download", "--only-binary=:all:", *GUEST, "--dest", folder / "downloads")
    run(*download, "--constraint", old / "constraints.txt", *DOWNLOADS[:2])
    run(*download, "--constraint", new / "constraints.txt", *DOWNLOADS[2:])
    for source in (old, new):
        prepare(source, folder / "downloads")

    release = checkout(box.folder / "release", "HEAD", "90.0.0", WITH_A_MIGRATION)
    git = ("git", "-C", release, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for command in ("init -q", "add .", "commit -qm Release", "tag v90.0.0", "tag v95.0.0rc1"):
        run(*git, *command.split())
    run("git", "clone", "--quiet", "--bare", release, folder / "hearthgate.git")
    broken = checkout(
        box.folder / "broken", "HEAD", "91.0.0", WITH_A_MIGRATION | WITH_A_UNIT | FILTERING_NOTHING
    )
    build_wheel(broken, folder)
    build_wheel(checkout(box.folder / "later", "HEAD", "92.0.0", WITH_A_MIGRATION | WITH_A_UNIT), folder)

    box.ssh("sudo tar -x --no-same-owner -C /srv", run("tar", "-c", "-C", folder, "."))
    box.ssh("sudo tee /etc/pip.conf", b"[global]\nno-index = yes\nfind-links = /srv/downloads\n")


def long_command(box, command):
    """Return the exit status and the output of a command that may outlast `Machine.ssh`'s patience."""
    process = box.start(f"{command} 2>&1")
    output = process.communicate(timeout=UPDATE_SECONDS)[0].decode()
    print(f"\n{command}\n{output}")
    return process.returncode, output


def running(box):
    return box.ssh("/opt/hearthgate/venv/bin/hearthgate --version").split()[-1]


def settings_page(box, action=None):
    """Sign in on the box's own loopback, press a button if one is named, and return the page's words."""
    curl = "curl -sS --fail --max-time 120 --cookie cookies --cookie-jar cookies http://localhost"
    box.ssh(f"{curl}/login --data '{urlencode({'password': PASSWORD})}'")
    if action:
        csrf = re.search(r'name="csrf" value="(\w+)"', box.ssh(f"{curl}/settings"))[1]
        box.ssh(f"{curl}/settings/updates/{action} --data csrf={csrf}")
    return words_of(box.ssh(f"{curl}/settings"))


def assert_the_household_is_whole(box):
    wait_for_units(box)
    patiently(lambda: is_judged_explicit(fetch(box, "/card")), 300)
    assert fetch(box, "/photo") == PHOTO
    for name in ("games.example", "listed.example"):
        answer = box.client.run("dig", "+short", f"@{FAMILY_SIDE}", name, text=True).stdout.split()
        assert answer in (["0.0.0.0"], [NOWHERE], [FAMILY_SIDE]), (name, answer)
    devices = {device["name"]: device for device in json.loads(box.ssh("hearthgate device list --json"))}
    assert devices["old-tablet"]["profile"] == "Zoë"
    assert box.ssh("sudo find /var/lib/hearthgate /var/cache/hearthgate ! -user hearthgate") == ""


def test_the_image_takes_debians_security_updates(box):
    timers = "apt-daily.timer apt-daily-upgrade.timer restart-after-updates.timer"
    assert box.ssh(f"systemctl is-active {timers}").split() == ["active"] * 3
    assert "-security" in box.ssh("cat /etc/apt/sources.list")

    box.ssh("sudo bash -e", SECURITY_ARCHIVE.encode())
    assert long_command(box, "sudo systemctl start apt-daily-upgrade.service")[0] == 0
    state = box.ssh("dpkg-query --show --showformat '${Version} ${db:Status-Status}' probe")
    assert state == "2 installed", box.ssh("journalctl -u apt-daily-upgrade")
    # The file is there only because the old program is still running.
    box.ssh("sudo rm /run/reboot-required /etc/apt/sources.list.d/probe.list && sudo systemctl stop probe")


def test_installing_again_changes_nothing_and_uninstalling_keeps_the_data(box):
    before = box.ssh(SNAPSHOT)
    assert long_command(box, "sudo /srv/new/systemd/install.sh --prepared /srv/new/prepared")[0] == 0
    assert box.ssh(SNAPSHOT) == before
    wait_for_units(box)

    box.ssh("sudo cp -al /opt/hearthgate/venv/. /opt/kept")
    box.ssh("sudo /srv/new/systemd/install.sh --uninstall && sudo /srv/new/systemd/install.sh --uninstall")
    assert box.ssh("pgrep --uid hearthgate,hearthgate-dhcp; pgrep hostapd; sudo nft list tables") == ""
    assert FAMILY_SIDE not in box.ssh("ip address")
    assert box.succeeds("test ! -e /opt/hearthgate")
    assert box.ssh("find /etc/systemd/system -name '*-hearthgate.*' -o -name 'hearthgate-dns*'") == ""
    assert {"ca.pem", "settings.db"} <= set(box.ssh("sudo ls /var/lib/hearthgate").split())


def test_the_released_version_is_installed_and_given_a_household(box):
    box.ssh("sudo rm -r /var/lib/hearthgate")
    box.ssh("sudo mkdir /opt/hearthgate && sudo mv /opt/kept /opt/hearthgate/venv")
    box.ssh("sudo sed -i '1s|.*|#!/opt/hearthgate/venv/bin/python3|' /opt/hearthgate/venv/bin/pip")
    box.ssh("sudo rm -r /opt/hearthgate/venv/lib/*/site-packages/msgspec*")
    # The boot file's Wi-Fi would otherwise count as a new choice at the next start.
    box.ssh("sudo sed -i '/^wifi-/d' /boot/firmware/hearthgate.txt")
    assert long_command(box, "sudo /srv/old/systemd/install.sh --prepared /srv/old/prepared")[0] == 0
    assert box.succeeds("test ! -L /opt/hearthgate/venv && systemctl is-active hearthgate-lists.timer")

    (box.folder / "ca.pem").write_bytes(box.output("hearthgate ca export"))
    box.ssh("hearthgate password reset", f"{PASSWORD}\n{PASSWORD}\n".encode())
    box.ssh("hearthgate network set inline --no-rollback")
    box.ssh(
        "hearthgate profile add Zoë --preset child && hearthgate rule add block games.example --profile Zoë"
    )
    box.ssh("echo listed.example | sudo tee /srv/list.txt && hearthgate list add /srv/list.txt")
    address = re.search(r"inet ([\d.]+)", box.client.ip("-4 address show eth0").stdout.decode())[1]

    def is_seen():
        fetch(box, "/photo")
        return address in box.ssh("hearthgate device list --json")

    patiently(is_seen, 300)
    box.ssh(f"hearthgate device set {address} --name old-tablet --profile Zoë --mode pictures")
    patiently(lambda: fetch(box, "/card").startswith(b"<svg"), 300)


def test_the_install_script_upgrades_it(box):
    install = "sudo /srv/new/systemd/install.sh --prepared /srv/new/prepared --repository /srv/hearthgate.git"
    assert long_command(box, install)[0] == 0
    assert running(box) == tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert box.ssh("find /etc/systemd/system -name 'hearthgate-lists*'") == ""
    assert not box.succeeds("systemctl is-active hearthgate-lists.timer")
    assert "games.example" in box.ssh("hearthgate rule list")
    box.ssh("hearthgate device set old-tablet --style score")
    assert_the_household_is_whole(box)


def test_the_button_installs_the_newest_release(box):
    settings_page(box, "check")
    patiently(lambda: "Version 90.0.0 is available." in settings_page(box))
    settings_page(box, "apply")
    patiently(lambda: box.succeeds("test -e /opt/hearthgate/journal.json"))
    patiently(lambda: box.succeeds("test ! -e /opt/hearthgate/journal.json"), UPDATE_SECONDS)
    assert running(box) == "90.0.0", box.ssh("cat /opt/hearthgate/status.json")
    patiently(lambda: re.search(r"was updated from version \S+ to 90.0.0", settings_page(box)), 60)
    assert_the_household_is_whole(box)
    assert len(box.ssh("ls /opt/hearthgate/versions").split()) == 2


def test_a_version_that_filters_nothing_is_taken_back(box):
    before = box.ssh(SNAPSHOT)
    status, output = long_command(box, "hearthgate update apply --offline /srv/hearthgate-91.*.whl")
    assert status == 1
    assert "Version 91.0.0 was tried and taken back. It did not filter pictures" in output
    assert running(box) == "90.0.0"
    assert box.ssh(SNAPSHOT) == before
    patiently(lambda: box.succeeds("systemctl is-active hearthgate-admin"))
    assert "Version 91.0.0 was tried and taken back." in settings_page(box)
    assert_the_household_is_whole(box)


def test_an_update_outlives_its_terminal_and_a_power_cut_in_it_is_taken_back_at_boot(box):
    terminal = box.start("hearthgate update apply /srv/hearthgate-92.*.whl")
    assert terminal.stdout.readline()
    terminal.kill()
    patiently(lambda: box.succeeds(f"test -e {EXTRA_UNIT} && sync"), UPDATE_SECONDS)
    assert "92.0.0" in box.ssh("readlink /opt/hearthgate/venv")
    box.cut_power()
    box.power_on()
    assert_the_household_is_whole(box)
    assert running(box) == "90.0.0"
    assert box.succeeds(f"test ! -e {EXTRA_UNIT} && test ! -e /opt/hearthgate/journal.json")
    assert "Version 92.0.0 was tried and taken back. It was interrupted" in settings_page(box)


def test_a_rollback_says_first_that_it_would_lose_settings(box):
    box.ssh("hearthgate rule add block since.example")
    status, output = long_command(box, "echo no | hearthgate update rollback")
    assert status == 1 and "cannot open today's settings" in output
    assert running(box) == "90.0.0"

    assert long_command(box, "hearthgate update rollback --yes")[0] == 0
    assert running(box) != "90.0.0"
    assert "since.example" not in box.ssh("hearthgate rule list")
    box.ssh("hearthgate device set old-tablet --style score")
    assert_the_household_is_whole(box)
