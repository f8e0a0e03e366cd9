"""A box in a folder. Its system programs are mocks, and its releases are small stand-ins for Hearthgate."""

import json
import sqlite3
import zipfile
from contextlib import closing

from hearthgate.updates import updater
from hearthgate.updates.layout import Layout, number_of
from hearthgate.updates.status import read_status

PASSING = {"pictures": "passed", "lists": "passed", "upstream": "passed", "firewall": "passed"}
PROGRAMS = {
    "setpriv": 'shift 4; exec "$@"',
    "unshare": 'shift; exec "$@"',
    "ip": 'echo "$@" >>"$ROOT/ip.log"',
    "getent": 'test -e "$ROOT/internet"',
    "dpkg": 'shift; for name; do rm "$ROOT/packages/$name"; done',
    "systemctl": """
        case "$*" in
        stop*dns*) rm -f "$ROOT/run/started" ;;
        *start*dns*) [ -e "$ROOT/run/started" ] || . "$ROOT/opt/hearthgate/venv/share/hearthgate/start.sh" ;;
        show*) echo active ;;
        "start update-hearthgate.service") exec sh "$ROOT/service.sh" ;;
        esac""",
    **dict.fromkeys(("systemd-sysusers", "systemd-tmpfiles", "udevadm", "sync"), ""),
}
SCRIPT = """#!python
import os, sys
os.execv("/bin/sh", ["sh", sys.prefix + "/share/hearthgate/command.sh", *sys.argv[1:]])
"""
SERVICE = (
    "[Service]\nExecStart=/opt/hearthgate/venv/bin/hearthgate {}\n[Install]\nWantedBy=multi-user.target\n"
)


def write_wheel(folder, name, number, files, requires=()):
    info = f"{name}-{number}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {number}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{number}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{member},,\n" for member in [*files, f"{info}/RECORD"]))
    return path


def release(
    folder,
    number,
    checks=None,
    migrates=(),
    status=None,
    constraints="",
    requires=(),
    blocked_in=("neutral",),
):
    """Write a wheel. Each version has a unit and a Debian package of its own, and may migrate databases."""
    report = json.dumps({"dns": True, "proxy": True, "checks": PASSING | (checks or {})})
    status = status or f"test -e \"$ROOT/run/started\" && echo '{report}'"
    opens = {
        name: "true" if name in migrates else f'! grep -q later "$2/{name}.db"'
        for name in ("settings", "activity")
    }
    migrations = "".join(f'cp "$ROOT/later.db" "$ROOT/var/lib/hearthgate/{name}.db"\n' for name in migrates)
    share = {
        "constraints.txt": constraints,
        "places.txt": "command.sh /usr/local/bin/hearthgate\n",
        "units/hearthgate-dns.service": SERVICE.format(number),
        f"units/hearthgate-only-{number}.timer": "[Install]\nWantedBy=timers.target\n",
        "start.sh": f'{migrations}echo {number} >"$ROOT/run/started"\n',
        "install-packages.sh": f"""
            [ "$1" = --missing ] && echo for-{number} || touch "$ROOT/packages/for-{number}"
        """,
        "command.sh": f"""#!/bin/sh
            case "$*" in
            status*) {status} ;;
            scan*) echo '{json.dumps({"blocked_in": blocked_in})}' ;;
            *"device list") {opens["settings"]} ;;
            *log) {opens["activity"]} ;;
            esac""",
    }
    data = f"hearthgate-{number}.data"
    files = {f"{data}/data/share/hearthgate/{name}": text for name, text in share.items()}
    files |= {f"{data}/scripts/hearthgate": SCRIPT, "hearthgate/updates/__main__.py": ""}
    return write_wheel(folder, "hearthgate", number, files, requires)


def unpack(layout, release, version, *, is_offline):
    """Stands in for `versions.build`, in which pip takes seconds. The shell stands in for Python."""
    (version / "bin").mkdir(parents=True)
    (version / "share/hearthgate/units").mkdir(parents=True)
    with zipfile.ZipFile(release.wheel) as wheel:
        for name in wheel.namelist():
            if place := name.partition(".data/data/")[2]:
                (version / place).write_bytes(wheel.read(name))
    (version / "bin/python").symlink_to("/bin/sh")
    (version / "bin/hearthgate").symlink_to(version / "share/hearthgate/command.sh")


def write_database(path, text):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA synchronous = OFF; CREATE TABLE t AS SELECT '{text}' AS text")


class MockBox(Layout):
    def __init__(self, folder, monkeypatch):
        super().__init__(folder / "root")
        self.wheels = folder / "wheels"
        for path in (self.state, self.cache, self.root / "run/systemd/system", self.root / "packages"):
            path.mkdir(parents=True)
        (folder / "mocks").mkdir()
        for name, script in PROGRAMS.items():
            (folder / "mocks" / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / "mocks" / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(folder / "mocks"), prepend=":")
        monkeypatch.setenv("ROOT", str(self.root))
        write_database(self.state / "settings.db", "the household")
        write_database(self.state / "activity.db", "the history")
        write_database(self.root / "later.db", "later")
        (self.state / "ca.pem").write_text("the key")

    def install(self, source):
        with updater.sole_updater(self):
            updater.install(self, str(source))
        return read_status(self)

    def update_to(self, number, **traits):
        return self.install(release(self.wheels, number, **traits))

    @property
    def running(self):
        """The version that the link names, which must also be the one that was last started."""
        assert (self.root / "run/started").read_text().strip() == number_of(self.current)
        return number_of(self.current)

    def contents(self):
        """Everything that a version may change."""
        paths = (
            path for top in ("etc", "usr", "var/lib", "packages") for path in (self.root / top).rglob("*")
        )
        return {
            str(path.relative_to(self.root)): (path.read_bytes(), path.stat().st_mode)
            for path in paths
            if path.is_file() and not path.name.startswith(".draft-")
        }
