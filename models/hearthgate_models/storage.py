"""Writes that a crash, a power cut or a second process never sees half done."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hearthgate_models.errors import ModelError


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Create the folder and wait to be its only writer."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise ModelError(f"cannot write to {folder}: {error.strerror}") from error


def replace_file(path: Path, content: bytes) -> None:
    """Swap in a whole file. Call this inside `writing_to`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
