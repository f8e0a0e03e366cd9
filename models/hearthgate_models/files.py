import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def descriptor_of(path: Path) -> Iterator[int]:
    """Unlike `open`, this takes a folder too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def atomic_write(path: Path, content: bytes | memoryview) -> None:
    """Readers, and a box that loses power, see the old file or the new. Only its owner can read it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        try:
            draft.write(content)
            draft.flush()
            move_into_place(Path(draft.name), path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def move_into_place(draft: Path, path: Path) -> None:
    """The new name outlasts a power cut only once its folder is synced as well."""
    with descriptor_of(draft) as file, descriptor_of(path.parent) as folder:
        os.fsync(file)
        draft.replace(path)
        os.fsync(folder)
