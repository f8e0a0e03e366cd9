"""The units and other files that a version puts outside its own folder, and starting and stopping them.

A version lists them as data: `units/`, and `places.txt` for the rest. So the running updater can place a
later version's files, and take them away again, without running any of its code.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath

from hearthgate.updates.commands import UpdateError, run
from hearthgate.updates.layout import Layout
from hearthgate_models.files import atomic_write

Files = dict[str, str]
"""Each file's text, by its path from the root."""

UNITS = "etc/systemd/system"
# Version 0.1.0 placed these, and kept no list of its files.
RETIRED = (f"{UNITS}/hearthgate-lists.timer", f"{UNITS}/hearthgate-lists.service")

_PROBLEM = "The box's services could not be set up."


def files_of(share: Path) -> Files:
    """Return the files that a `systemd` folder asks for. Version 0.1.0 has no such folder."""
    if not (share / "places.txt").exists():
        return {}
    units = share / "units"
    sources = {f"{UNITS}/{path.relative_to(units)}": path for path in units.rglob("*") if path.is_file()}
    for line in (share / "places.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            name, place = line.split()
            sources[place.removeprefix("/")] = share / name
    return {place: source.read_text("utf-8") for place, source in sorted(sources.items())}


def files_in_place(layout: Layout, places: Iterable[str]) -> Files:
    """Return what is at these places now, with whatever the owner has changed."""
    paths = {place: layout.root / place for place in (*places, *RETIRED)}
    return {place: path.read_text("utf-8") for place, path in paths.items() if path.is_file()}


def is_booted(layout: Layout) -> bool:
    """This is false while an image is being built."""
    return (layout.root / "run/systemd/system").is_dir()


def systemctl(*arguments: str, problem: str = _PROBLEM) -> str:
    return run("systemctl", *arguments, problem=problem)


def write_files(layout: Layout, files: Files) -> None:
    for place, text in files.items():
        path = layout.root / place
        if not path.is_file() or path.read_bytes() != text.encode():
            atomic_write(path, text.encode(), private=False)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    if enabled := _enabled(files):
        systemctl("--quiet", "enable", *enabled)


def remove_files(layout: Layout, files: Files) -> None:
    for place in files:
        path = layout.root / place
        if str(PurePath(place).parent) == UNITS:
            # These are what `systemctl enable` made. `disable` would fail on a unit that is badly written.
            for link in path.parent.glob(f"*.*/{path.name}"):
                link.unlink()
            if is_booted(layout):
                # A unit that has failed stays listed after its file has gone.
                with suppress(UpdateError):
                    systemctl("reset-failed", path.name)
        path.unlink(missing_ok=True)
        if path.parent.parent == layout.root / UNITS:
            # A folder of drop-ins stays if the owner has one of their own in it.
            with suppress(OSError):
                path.parent.rmdir()


def replace_files(layout: Layout, old: Files, new: Files) -> None:
    """Put one version's files in the place of another's. This can be done again after being cut short."""
    remove_files(layout, {place: text for place, text in old.items() if place not in new})
    write_files(layout, new)
    for program, folder in (
        (["systemd-sysusers"], "sysusers.d"),
        (["systemd-tmpfiles", "--create"], "tmpfiles.d"),
    ):
        for place in new:
            if PurePath(place).parent.name == folder:
                run(*program, layout.root / place, problem=_PROBLEM)
    if is_booted(layout):
        systemctl("daemon-reload")


def tell_the_system(old: Files, new: Files) -> None:
    """Have udev and systemd-resolved follow those of their files that have changed."""
    changed = {PurePath(place).parent.name for place, _ in old.items() ^ new.items()}
    # Early in a boot they may not be listening yet, and then they read the files as they start.
    with suppress(UpdateError):
        if "resolved.conf.d" in changed:
            systemctl("--no-block", "try-restart", "systemd-resolved.service")
    with suppress(UpdateError):
        if "rules.d" in changed:
            run("udevadm", "control", "--reload", problem=_PROBLEM)
            run("udevadm", "trigger", "--subsystem-match=usb", "--subsystem-match=apex", problem=_PROBLEM)


def stop_services(layout: Layout, files: Files) -> None:
    """Stop all that runs Hearthgate's code. The Wi-Fi, DHCP and the firewall's table stay as they are."""
    units = _units(files_in_place(layout, files))
    triggers = [name for name in units if not name.endswith(".service")]
    services = [
        name.replace("@.", "@*.")
        for name, text in units.items()
        if name.startswith("hearthgate-") and "/opt/hearthgate/" in text
    ]
    # The triggers go first, so that they cannot start a service again.
    for names in filter(None, (triggers, services)):
        try:
            systemctl("stop", *names)
        except UpdateError:
            # systemd refuses to stop a unit that it could not load, and such a unit is not running.
            if {"active", "activating"} & set(
                systemctl("show", "--value", "-p", "ActiveState", *names).split()
            ):
                raise


def start_services(files: Files, *, wait: bool) -> None:
    options = [] if wait else ["--no-block"]
    systemctl(*options, "start", *_enabled(files), problem="Its services did not start.")


def _units(files: Files) -> dict[str, str]:
    return {
        PurePath(place).name: text for place, text in files.items() if str(PurePath(place).parent) == UNITS
    }


def _enabled(files: Files) -> list[str]:
    return [name for name, text in _units(files).items() if "[Install]" in text.splitlines()]
