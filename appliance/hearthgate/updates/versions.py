"""Each version is a whole virtual environment in a folder of its own. A link says which one runs."""

import ctypes
import os
import re
import secrets
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from hearthgate.updates.commands import AS_USER, LONGEST_SECONDS, UpdateError, run, run_hearthgate
from hearthgate.updates.layout import Layout
from hearthgate.updates.releases import PIP, Release
from hearthgate_models.files import sync

SHARE = "share/hearthgate"
"""Where a version has the checkout's `systemd` folder, which its wheel carries."""

_SITE_PACKAGES = f"lib/python3.{sys.version_info.minor}/site-packages"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def new_folder(layout: Layout, number: str) -> Path:
    layout.versions.mkdir(exist_ok=True)
    return layout.versions / f"{number}-{secrets.token_hex(3)}"


def adopt_plain_folder(layout: Layout) -> None:
    """Turn an environment that is where the link belongs, as version 0.1.0 has it, into a version."""
    if layout.link.is_symlink() or not layout.link.exists():
        return
    records = layout.link.glob("lib/*/site-packages/hearthgate-*.dist-info")
    version = new_folder(layout, next((record.stem.partition("-")[2] for record in records), "0"))
    # The link is made to point at itself, and changes places with the folder. So the path never fails.
    version.symlink_to(version)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(_AT_FDCWD, bytes(version), _AT_FDCWD, bytes(layout.link), _RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(layout.link))
    sync(layout.home)


def point_at(layout: Layout, version: Path) -> None:
    draft = layout.link.with_suffix(".next")
    draft.unlink(missing_ok=True)
    draft.symlink_to(version)
    draft.replace(layout.link)
    sync(layout.home)


def build(layout: Layout, release: Release, version: Path, *, is_offline: bool) -> None:
    """Make a version's environment. It shares with the running one every dependency that is the same."""
    problem = "The new version's parts could not be fetched or installed."
    can_share = (layout.link / _SITE_PACKAGES / "pip").exists()
    run(sys.executable, "-m", "venv", *(["--without-pip"] if can_share else []), version, problem=problem)
    if can_share:
        _share_dependencies(layout.current, version)
    constraints = layout.work / "constraints.txt"
    constraints.write_bytes(release.constraints)
    options = [f"--constraint={constraints}"]
    if is_offline:
        options.append("--no-index")
    if release.prepared:
        options.append(f"--find-links={(release.prepared / 'wheels').as_uri()}")
    python = version / "bin/python"
    run(python, *PIP, "install", *options, release.wheel, problem=problem)
    # A version whose updater is broken would be the last that the box could install.
    run(python, "-m", "hearthgate.updates", "--help", problem="The new version does not start.")


def _share_dependencies(old: Path, new: Path) -> None:
    """Hard-link the packages. pip unlinks a file before it writes one, so the old version never changes."""
    packages = [path for path in (old / _SITE_PACKAGES).iterdir() if not path.name.startswith("hearthgate")]
    run("cp", "--archive", "--link", *packages, new / _SITE_PACKAGES, problem="The SD card may be full.")
    for script in (old / "bin").iterdir():
        copy = new / "bin" / script.name
        if script.is_file() and not copy.exists() and script.name != "hearthgate":
            shebang = b"#!" + bytes(new / "bin/python")
            copy.write_bytes(re.sub(rb"\A#!\S*/python\S*", shebang, script.read_bytes()))
            shutil.copymode(script, copy)


def missing_packages(version: Path) -> list[str]:
    """Return the Debian packages that a version needs and the box lacks."""
    script = version / SHARE / "install-packages.sh"
    return run("bash", script, "--missing", problem="The box's packages could not be listed.").split()


def install_packages(version: Path, *, is_offline: bool) -> None:
    script = version / SHARE / "install-packages.sh"
    problem = "The system packages that the new version needs could not be installed."
    run("bash", script, *(["--offline"] if is_offline else []), problem=problem)


def remove_packages(packages: list[str]) -> None:
    """Remove what an update brought. dpkg refuses a package that something else has come to need."""
    if packages:
        with suppress(UpdateError):
            run("dpkg", "--remove", *packages, problem="The packages stay.")


def install_model(layout: Layout, release: Release, version: Path, *, is_offline: bool) -> None:
    """Have the version's model ready. Each model has its own folder, so the last version's stays."""
    problem = "The new version's picture model could not be fetched or built."
    if release.prepared and (release.prepared / "models").exists():
        # Root reads and the services' user writes, since neither may use the other's folder.
        with tempfile.TemporaryFile(dir=layout.work) as archive:
            run("tar", "-c", "-C", release.prepared, "models", stdout=archive, problem=problem)
            archive.seek(0)
            run(*AS_USER, "tar", "-x", "-C", layout.cache, stdin=archive, problem=problem)
    run_hearthgate(
        layout, version, "model", "show", problem=problem, seconds=LONGEST_SECONDS, is_offline=is_offline
    )


def prune(layout: Layout, previous: str) -> None:
    """Delete all but the running version, and the previous one with its copy of the settings."""
    kept = {layout.current, layout.versions / previous, layout.copies / previous}
    for folder in {*layout.versions.glob("*"), *layout.copies.glob("*"), *layout.home.glob("work")} - kept:
        if folder.is_symlink():
            folder.unlink()
        else:
            shutil.rmtree(folder)
