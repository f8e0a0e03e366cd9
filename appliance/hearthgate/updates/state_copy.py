"""Copying the state folder while the services are stopped, and putting it back.

The services' user packs and unpacks the archives, and root only holds them. So no link in the state folder
can lead root anywhere, and a version on trial cannot damage the copy.
"""

import os
import sys
from enum import StrEnum
from pathlib import Path

from hearthgate.updates.commands import AS_USER, UpdateError, run, run_hearthgate
from hearthgate.updates.layout import Layout
from hearthgate.updates.status import Flag

SETTINGS = "settings.tar"
HISTORY = "history.tar"
"""It is deleted when the trial ends, so that no history outlasts its retention or `clear-history`."""

_IS_HISTORY = ("(", "-name", "activity.*", "-o", "-name", "alerts.json", ")")
# A flag that came back with the copy would start the same update again.
_IS_NO_FLAG = tuple(word for flag in Flag for word in ("!", "-name", flag))
_PACK = 'cd "$0" && find . -mindepth 1 -maxdepth 1 "$@" -print0 | tar --create --null --files-from=-'
_COPY_DATABASES = """
import pathlib, sqlite3, sys
for path in pathlib.Path(sys.argv[1]).glob("*.db"):
    sqlite3.connect(path).backup(sqlite3.connect(pathlib.Path(sys.argv[2], path.name)))
"""


class Loss(StrEnum):
    """What an earlier version cannot open, and so what going back to it costs."""

    NOTHING = "nothing"
    HISTORY = "history"
    SETTINGS = "settings"


def size_of_state(layout: Layout) -> int:
    # The services are running, and `du` would fail on a file that they delete meanwhile.
    sizes = ("find", layout.state, "-ignore_readdir_race", "-printf", "%s ")
    return sum(map(int, run(*AS_USER, *map(str, sizes), problem="The settings could not be read.").split()))


def copy_state(layout: Layout, folder: Path) -> None:
    for name, test in ((SETTINGS, ("!", *_IS_HISTORY, *_IS_NO_FLAG)), (HISTORY, _IS_HISTORY)):
        with (folder / name).open("wb") as archive:
            pack = ("bash", "-o", "pipefail", "-c", _PACK, str(layout.state), *test)
            run(*AS_USER, *pack, stdout=archive, problem="The settings could not be copied.")
            os.fsync(archive.fileno())


def restore_state(layout: Layout, folder: Path) -> None:
    """Make the state folder what it was. This can be done again after being cut short."""
    problem = "The settings could not be put back."
    # It is opened first, so that nothing is deleted unless there is a copy.
    with (folder / SETTINGS).open("rb") as settings:
        run(*AS_USER, "find", layout.state, "-mindepth", "1", "-delete", problem=problem)
        run(*AS_USER, "tar", "-xp", "-C", layout.state, stdin=settings, problem=problem)
    if (folder / HISTORY).exists():
        with (folder / HISTORY).open("rb") as history:
            run(*AS_USER, "tar", "-xp", "-C", layout.state, stdin=history, problem=problem)


def discard_log(layout: Layout) -> None:
    files = ("-maxdepth", "1", "-name", "activity.db*")
    run(*AS_USER, "find", layout.state, *files, "-delete", problem="The activity log could not be cleared.")


def loss_on_return(layout: Layout, version: Path) -> Loss:
    """Have an earlier version open a scratch copy of today's databases."""
    problem = "The settings could not be copied."
    scratch = run(*AS_USER, "mktemp", "--directory", problem=problem).strip()
    try:
        run(*AS_USER, sys.executable, "-I", "-c", _COPY_DATABASES, layout.state, scratch, problem=problem)
        for command, loss in ((("device", "list"), Loss.SETTINGS), (("log",), Loss.HISTORY)):
            try:
                run_hearthgate(layout, version, "--state-dir", scratch, *command, problem=problem)
            except UpdateError:
                return loss
        return Loss.NOTHING
    finally:
        run(*AS_USER, "rm", "-rf", "--", scratch, problem=problem)
