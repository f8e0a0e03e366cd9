"""Finding a release in the repository that root has named, and turning any source into a wheel."""

import re
import shutil
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from hearthgate.updates.commands import QUESTION_SECONDS, UpdateError, run
from hearthgate.updates.layout import Layout

NO_REPOSITORY = "This box has not been told where new versions are published, so it cannot look for one."
OFFLINE = "This box is set to download nothing, so it cannot look for a new version."
PIP = ("-m", "pip", "--quiet", "--disable-pip-version-check", "--no-cache-dir", "--no-input")

_NUMBER = r"(?:0|[1-9][0-9]{0,8})"
_TAG = re.compile(rf"v({_NUMBER}\.{_NUMBER}\.{_NUMBER})")
_GIT_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:file"}
_UNREACHABLE = (
    "The box could not reach the place where new versions are published. "
    "Check that your home's internet is working, and try again."
)


class Release(NamedTuple):
    """A wheel that has been found to be Hearthgate's."""

    wheel: Path
    number: str
    constraints: bytes
    prepared: Path | None
    """A folder with its dependencies in `wheels` and its model in `models`, so that nothing is downloaded."""


def public_address(remote: str) -> str:
    """Return a repository's address without credentials, as HTTPS or an absolute path.

    Root has no SSH key, so an SSH address becomes the HTTPS one that forges serve beside it.
    """
    remote = remote.strip()
    if remote.startswith("/") and remote.isprintable():
        return remote
    if short := re.fullmatch(r"([^/:]+):(?![/:])(.+)", remote):
        remote = f"ssh://{short[1]}/{short[2]}"
    try:
        parts = urlsplit(remote)
    except ValueError:
        parts = urlsplit("")
    host = parts.netloc.rpartition("@")[2]
    if parts.scheme == "ssh":
        host = re.sub(r":[0-9]*$", "", host)
    is_plain = re.fullmatch(r"[\w\[][\w.:\[\]-]*(/[\w.~%+/-]*)?", host + parts.path)
    if parts.scheme not in ("https", "ssh") or not is_plain:
        raise UpdateError("The repository must be an https:// or SSH address, or a folder's absolute path.")
    return f"https://{host}{parts.path}"


def repository_of(layout: Layout) -> str:
    """Return the address to fetch from, or raise `UpdateError` with why nothing can be fetched."""
    address = layout.repository.read_text("utf-8-sig").strip() if layout.repository.exists() else ""
    if not address:
        raise UpdateError(NO_REPOSITORY, f"Write the repository's address in {layout.repository}.")
    if layout.is_offline:
        raise UpdateError(OFFLINE, f"{layout.options} has --offline. A wheel can still be installed.")
    return public_address(address)


def is_newer(number: str, than: str) -> bool:
    return _rank(number) > _rank(than)


def _rank(number: str) -> tuple[list[int], bool]:
    """A pre-release, such as 1.2.0rc1, comes just before its release."""
    digits = re.match(r"[0-9.]*", number)
    assert digits
    parts = [int(part) for part in digits[0].split(".") if part]
    is_final = not re.match(r"a|b|rc|dev", number[digits.end() :])
    return parts + [0] * (3 - len(parts)), is_final


def newest_release(layout: Layout) -> str:
    """Return the highest number among the tags of the form vX.Y.Z, or nothing if there is none."""
    command = ("git", "ls-remote", "--tags", "--refs", "--", repository_of(layout))
    listing = run(*command, problem=_UNREACHABLE, seconds=QUESTION_SECONDS, env=_GIT_ENV)
    tags = (_TAG.fullmatch(line.partition("\trefs/tags/")[2]) for line in listing.splitlines())
    return max((tag[1] for tag in tags if tag), key=_rank, default="")


def as_source(text: str) -> str:
    """Return what a person typed as a tag or an absolute path, or raise `UpdateError`."""
    if tag := _TAG.fullmatch("v" + text.strip().lower().removeprefix("v")):
        return tag[0]
    if not Path(text).exists():
        raise UpdateError(f"{text} is not a wheel, a folder or a release such as v1.2.0.")
    return str(Path(text).resolve())


def fetch_release(layout: Layout, source: str, *, is_offline: bool) -> Release:
    """Get the wheel of a tag, a checkout, a prepared folder or a wheel file into the work folder."""
    path = Path(source)
    if not path.is_absolute():
        return _from_tag(layout, source)
    if (path / "pyproject.toml").exists():
        return _read_wheel(_build_wheel(layout, path, is_offline))
    if path.is_dir():
        wheels = list(path.glob("wheels/hearthgate-*.whl"))
        if len(wheels) != 1:
            raise UpdateError(f"{path / 'wheels'} must hold one wheel of Hearthgate, and has {len(wheels)}.")
        return _read_wheel(wheels[0])._replace(prepared=path)
    return _read_wheel(Path(shutil.copy(path, layout.work)))


def _from_tag(layout: Layout, tag: str) -> Release:
    checkout = layout.work / "checkout"
    git = ("git", "-C", checkout)
    run("git", "init", "--quiet", checkout, problem=f"The box could not start to download {tag}.")
    # The whole name is given, since a branch could be called the same as the tag.
    fetch = ("fetch", "--quiet", "--depth=1", "--", repository_of(layout), f"refs/tags/{tag}")
    run(*git, *fetch, problem=f"The box could not download {tag}.", env=_GIT_ENV)
    run(*git, "checkout", "--quiet", "FETCH_HEAD", problem=f"The box could not unpack {tag}.")
    release = _read_wheel(_build_wheel(layout, checkout, is_offline=False))
    if f"v{release.number}" != tag:
        raise UpdateError(f"The release {tag} is mislabelled: it holds version {release.number}.")
    return release


def _build_wheel(layout: Layout, checkout: Path, is_offline: bool) -> Path:
    problem = "The new version could not be built."
    python = layout.link / "bin/python"
    if not any(layout.link.glob(f"lib/python3.{sys.version_info.minor}/site-packages/pip")):
        run(sys.executable, "-m", "venv", layout.work / "builder", problem=problem)
        python = layout.work / "builder/bin/python"
    options = ["--no-deps", f"--wheel-dir={layout.work}", *(["--no-index"] if is_offline else [])]
    run(python, *PIP, "wheel", *options, checkout, problem=problem)
    return next(layout.work.glob("*.whl"))


def _read_wheel(wheel: Path) -> Release:
    name = re.fullmatch(r"hearthgate-([0-9][\w.+]*)-[\w.-]+\.whl", wheel.name)
    if not name:
        raise UpdateError(
            f"{wheel.name} is not a wheel of Hearthgate, under the name that it was built with."
        )
    try:
        with zipfile.ZipFile(wheel) as archive:
            constraints = archive.read(f"hearthgate-{name[1]}.data/data/share/hearthgate/constraints.txt")
    except zipfile.BadZipFile as error:
        raise UpdateError(f"{wheel.name} is damaged.", str(error)) from error
    except KeyError:
        raise UpdateError(f"{wheel.name} does not carry a box's units, so it cannot be installed.") from None
    return Release(wheel, name[1], constraints, prepared=None)
