"""Having a document opened, and the pictures in it scored.

A *document worker* runs in the same sandbox as the others, but has no model and a cap on its memory. It
hands over a document's pictures one at a time, and the pool scores them behind every page's pictures. So a
slow document or a bomb costs the pool no worker. A document worker starts on demand, and ends when idle.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from hearthgate.policy.document_scans import DocumentPicture, DocumentScan, Fault, Unread
from hearthgate.policy.scans import Scan, Scored, Unscanned
from hearthgate.scan.document_limits import (
    MAX_MEMORY_BYTES,
    MAX_PICTURE_BYTES,
    MIN_PICTURES,
    SAMPLE_SECONDS,
    STEP_SECONDS,
)
from hearthgate.scan.pool import NoReply
from hearthgate.scan.process import MAX_REPLY_BYTES, Subprocess, SubprocessError
from hearthgate.scan.protocol import DocumentRead, DocumentStep, NextStep, OpenDocument, PictureFound

# Two let a worksheet pass while a textbook is being read.
WORKERS = 2
IDLE_SECONDS = 30.0
# A document waits this long for a worker.
WAIT_SECONDS = 120.0

_TOO_BUSY = Unread(Fault.SCANNER_FAILED, "the scanner is too busy")
# A busy box can make an ordinary page this slow, so it does not prove a bomb.
_TOO_SLOW = Unread(Fault.SCANNER_FAILED, f"one part of it takes over {STEP_SECONDS:.0f} seconds to open")
_CRASHED = Unread(Fault.BOMB, f"it crashes the scanner, or needs over {MAX_MEMORY_BYTES >> 20} MB of memory")

Scorer = Callable[[bytes], Awaitable[tuple[str, Scan | NoReply]]]
"""Returns a picture's id and its scan."""


class UnfinishedError(Exception):
    """A document was not read to the end. The box may have been the cause, so this is not remembered."""

    def __init__(self, unread: Unread) -> None:
        super().__init__(unread.why)
        self.unread = unread


class _DocumentWorker(Subprocess):
    """A subprocess that runs `sandboxed.documents.main`."""

    max_reply_bytes = MAX_REPLY_BYTES + MAX_PICTURE_BYTES

    async def step(self, request: OpenDocument | NextStep, data: bytes = b"") -> tuple[DocumentStep, bytes]:
        try:
            async with asyncio.timeout(STEP_SECONDS):
                reply, attachment = await self.ask(request, data)
        except TimeoutError:
            raise UnfinishedError(_TOO_SLOW) from None
        except SubprocessError:
            raise UnfinishedError(_CRASHED) from None
        if not isinstance(reply, DocumentStep):
            raise UnfinishedError(_CRASHED)
        return reply, attachment


class DocumentReader:
    """Reads documents with a few document workers."""

    def __init__(self, private: Path | None) -> None:
        self._arguments = (private,) if private else ()
        self._turns = asyncio.Semaphore(WORKERS)
        self._idle: list[_DocumentWorker] = []
        self._retirements: set[asyncio.Task[None]] = set()

    async def read(self, document: bytes, score: Scorer) -> DocumentScan:
        """Return what a document holds. Raises `UnfinishedError`."""
        async with self._worker() as worker:
            return await _sample(worker, document, score)

    async def stop(self) -> None:
        for retirement in self._retirements:
            retirement.cancel()
        await self._stop_idle()

    @asynccontextmanager
    async def _worker(self) -> AsyncIterator[_DocumentWorker]:
        """Lend a worker. One that is left in the middle of a document is ended."""
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            raise UnfinishedError(_TOO_BUSY) from None
        try:
            self._idle = [worker for worker in self._idle if worker.is_running]
            worker = self._idle.pop() if self._idle else await self._start_worker()
            try:
                yield worker
            except BaseException:
                await worker.stop()
                raise
            self._idle.append(worker)
            self._retire_later()
        finally:
            self._turns.release()

    async def _start_worker(self) -> _DocumentWorker:
        try:
            return await _DocumentWorker.start("hearthgate.scan.sandboxed.documents.main", *self._arguments)
        except (SubprocessError, OSError):
            raise UnfinishedError(Unread(Fault.SCANNER_FAILED, "the scanner could not start")) from None

    def _retire_later(self) -> None:
        async def retire() -> None:
            await asyncio.sleep(IDLE_SECONDS)
            await self._stop_idle()

        for earlier in self._retirements:
            earlier.cancel()
        self._retirements = {asyncio.create_task(retire())}

    async def _stop_idle(self) -> None:
        while self._idle:
            await self._idle.pop().stop()


async def _sample(worker: _DocumentWorker, document: bytes, score: Scorer) -> DocumentScan:
    started = time.monotonic()
    pictures: dict[str, DocumentPicture] = {}
    unscanned: Unread | None = None
    step, data = await worker.step(OpenDocument(), document)
    while not isinstance(step, DocumentRead):
        if isinstance(step, PictureFound):
            id, scan = await score(data)
            if isinstance(scan, NoReply):
                raise UnfinishedError(Unread(Fault.SCANNER_FAILED, scan.why))
            if isinstance(scan, Scored):
                pictures.setdefault(id, DocumentPicture(id, step.place, step.is_full_size, scan))
            # Without a size it is no picture that a viewer could show, but data that starts like one.
            elif isinstance(scan, Unscanned) and scan.size and step.is_full_size:
                unscanned = Unread(Fault.DAMAGED, f"a picture in it cannot be read: {scan.why}")
        is_late = time.monotonic() - started > SAMPLE_SECONDS
        if is_late and len(pictures) < MIN_PICTURES:
            raise UnfinishedError(_TOO_BUSY)
        step, data = await worker.step(NextStep(is_last=is_late))
    return DocumentScan(tuple(pictures.values()), step.unread or unscanned, step.package, step.is_complete)
