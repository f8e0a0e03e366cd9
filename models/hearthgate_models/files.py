"""Atomic writes: a reader, or a box that loses power, sees the old file or the new one, never a part.

The rest of Hearthgate writes through this module too. It lives here because this is the lowest package.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path


def atomic_write(
    path: Path, content: bytes | memoryview, *, private: bool = True, overwrite: bool = True
) -> None:
    """Write a whole file, and create its folder if that is missing.

    Only the owner can read a `private` file. Without `overwrite`, a file that exists is kept, so that of
    several processes that create one at the same moment, exactly one succeeds.
    """
    path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{secrets.token_hex(8)}")
    opener = partial(os.open, mode=0o600 if private else 0o666)
    try:
        with open(draft, "xb", opener=opener) as file:
            file.write(content)
        move_into_place(draft, path, overwrite=overwrite)
    finally:
        draft.unlink(missing_ok=True)


def move_into_place(draft: Path, path: Path, *, overwrite: bool = True) -> None:
    """Give a finished file its name. The name outlasts a power cut only once its folder is synced too."""
    with descriptor_of(draft) as file, descriptor_of(path.parent) as folder:
        os.fsync(file)
        if overwrite:
            draft.replace(path)
        else:
            with suppress(FileExistsError):
                path.hardlink_to(draft)
        os.fsync(folder)


@contextmanager
def descriptor_of(path: Path) -> Iterator[int]:
    """Yield a read-only descriptor of a file or, unlike `open`, of a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
