"""Where an installed box keeps its versions, and the updater its own files."""

import re
from pathlib import Path

_STATE = Path("var/lib/hearthgate")


class Layout:
    """The paths of one installation. Only root can write to any of them but `state` and `cache`."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.root = root
        self.state = root / _STATE
        self.cache = root / "var/cache/hearthgate"
        self.options = root / "etc/default/hearthgate"
        self.repository = root / "etc/hearthgate/repository"
        self.progress = root / "run/hearthgate-update/progress.json"
        self.order = root / "run/hearthgate-update/order.json"
        self.home = root / "opt/hearthgate"
        self.link = self.home / "venv"
        self.versions = self.home / "versions"
        self.copies = self.home / "copies"
        self.work = self.home / "work"
        self.journal = self.home / "journal.json"
        self.reserve = self.home / "reserve"
        self.status = self.home / "status.json"
        self.rescue = self.home / "rescue.pyz"
        self.lock = self.home / "lock"

    @property
    def current(self) -> Path:
        """The folder of the version that the units run."""
        return self.versions / self.link.readlink().name

    @property
    def is_offline(self) -> bool:
        """Whether the owner has told the box to download nothing."""
        options = self.options.read_text(errors="replace") if self.options.exists() else ""
        return bool(re.search(r"^[^#\n]*--offline\b", options, re.MULTILINE))


def installation_of(state_dir: Path) -> Layout | None:
    """Return the installation whose state folder this is, or None if the install script did not make it."""
    depth = len(_STATE.parts)
    if state_dir.parts[-depth:] != _STATE.parts:
        return None
    layout = Layout(state_dir.parents[depth - 1])
    return layout if layout.link.is_symlink() else None


def number_of(version: Path) -> str:
    """Return a version's number. Its folder's name adds a random part, since two builds can share one."""
    return version.name.rpartition("-")[0]
