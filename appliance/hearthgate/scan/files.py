"""Scanning files on disk through the same workers as the proxy."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from math import inf
from pathlib import Path

from hearthgate.policy.scans import Scan, Unscanned
from hearthgate.scan.scanner import MAX_PICTURE_BYTES, TOO_LARGE, Scanner, digest_of


async def scan_files(
    scanner: Scanner, paths: Iterable[Path], ahead: int, embed_from: float = inf
) -> AsyncIterator[tuple[Path, Scan]]:
    """Yield each file with its scan, in order, keeping `ahead` of them under way at once."""
    running: deque[tuple[Path, asyncio.Task[Scan]]] = deque()
    for path in paths:
        running.append((path, asyncio.create_task(_scan_file(scanner, path, embed_from))))
        if len(running) >= ahead:
            first, task = running.popleft()
            yield first, await task
    for path, task in running:
        yield path, await task


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each file, and all but the hidden files under each folder."""
    for path in paths:
        if path.is_dir():
            files = filter(Path.is_file, path.rglob("*"))
            yield from sorted(file for file in files if not file.name.startswith("."))
        else:
            yield path


async def _scan_file(scanner: Scanner, path: Path, embed_from: float) -> Scan:
    try:
        if path.stat().st_size > MAX_PICTURE_BYTES:
            return TOO_LARGE
        picture = path.read_bytes()
    except OSError as error:
        return Unscanned(str(error.strerror).lower())
    return await scanner.scan(picture, await digest_of(picture), embed_from=embed_from)
