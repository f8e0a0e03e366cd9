"""The per-user cache folder, and the lock under which processes write to a folder of models."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from hearthgate_models.errors import ModelError


def cache_folder() -> Path:
    return platformdirs.user_cache_path("hearthgate")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Create the folder and wait to be its only writer. Any `OSError` meanwhile becomes a `ModelError`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise ModelError(f"cannot write to {folder}: {error.strerror}") from error
