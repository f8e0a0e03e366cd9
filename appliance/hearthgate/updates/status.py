"""What the updater publishes for anyone to read, and the flags by which the admin site asks for its work.

A flag is an empty file in the state folder. Root notes that it is there and never reads it, so the admin
site can ask for an update but cannot say which.
"""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from hearthgate.updates.layout import Layout
from hearthgate_models.files import atomic_write

Record = TypeVar("Record")

LOOKING = "Looking for a new version."


class Flag(StrEnum):
    """The names of the files for which update-hearthgate.path watches."""

    CHECK = "update.check"
    APPLY = "update.apply"


@dataclass(frozen=True)
class Status:
    """What the last check found, and how the last attempt to change version ended."""

    newest: str = ""
    checked: float = 0
    check_problem: str = ""
    answered: float = 0
    """When a check last got through."""
    previous: str = ""
    """The folder of the version to which a rollback would go."""
    ended: float = 0
    succeeded: bool = False
    outcome: str = ""
    detail: str = ""
    rejected: str = ""
    """The number of the version that failed its trial in that attempt."""


@dataclass(frozen=True)
class Progress:
    """What the updater is doing now."""

    step: str = ""
    pid: int = 0


def save(path: Path, record: Any) -> None:
    atomic_write(path, json.dumps(asdict(record), indent=2).encode(), private=False)


def load(path: Path, kind: type[Record]) -> Record:
    """Read a record. Another version may have written it, so fields that this one lacks are left out."""
    known = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in json.loads(path.read_bytes()).items() if name in known})


def read_status(layout: Layout) -> Status:
    with suppress(FileNotFoundError, ValueError):
        return load(layout.status, Status)
    return Status()


def change_status(layout: Layout, **changes: Any) -> None:
    save(layout.status, replace(read_status(layout), **changes))


def announce(layout: Layout, step: str) -> None:
    save(layout.progress, Progress(step, os.getpid()))
    # The terminal may have gone with an SSH session.
    with suppress(OSError):
        os.write(1, f"{step}\n".encode())


def current_step(layout: Layout) -> str:
    """Return what the updater is doing, or nothing if none is running."""
    try:
        progress = load(layout.progress, Progress)
        # Being refused shows that root's process is there.
        with suppress(PermissionError):
            os.kill(progress.pid, 0)
    except (FileNotFoundError, ProcessLookupError):
        return ""
    return progress.step


def raised_flags(layout: Layout) -> list[Flag]:
    return [flag for flag in Flag if os.path.lexists(layout.state / flag)]
