"""Scanning files on disk through the same workers as the proxy."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from math import inf
from pathlib import Path
from typing import NamedTuple

from hearthgate.policy.scans import Scan, Unscanned
from hearthgate.scan.scanner import MAX_PICTURE_BYTES, TOO_LARGE, Scanner, digest_of


class ScannedFile(NamedTuple):
    """A file with its scan. The digest is empty if the file was not read."""

    path: Path
    digest: bytes
    scan: Scan


async def scan_files(
    scanner: Scanner, paths: Iterable[Path], ahead: int, embed_from: float = inf
) -> AsyncIterator[ScannedFile]:
    """Yield each file with its scan, in order, keeping `ahead` of them under way at once."""
    running: deque[asyncio.Task[ScannedFile]] = deque()
    for path in paths:
        running.append(asyncio.create_task(_scan_file(scanner, path, embed_from)))
        if len(running) >= ahead:
            yield await running.popleft()
    for task in running:
        yield await task


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each file, and all but the hidden files under each folder."""
    for path in paths:
        if path.is_dir():
            files = filter(Path.is_file, path.rglob("*"))
            yield from sorted(file for file in files if not file.name.startswith("."))
        else:
            yield path


async def _scan_file(scanner: Scanner, path: Path, embed_from: float) -> ScannedFile:
    try:
        # A pipe or a device has no size to ask for beforehand.
        with path.open("rb") as file:
            picture = file.read(MAX_PICTURE_BYTES + 1)
    except OSError as error:
        return ScannedFile(path, b"", Unscanned(str(error.strerror).lower()))
    if len(picture) > MAX_PICTURE_BYTES:
        return ScannedFile(path, b"", TOO_LARGE)
    digest = await digest_of(picture)
    return ScannedFile(path, digest, await scanner.scan(picture, digest, embed_from=embed_from))
