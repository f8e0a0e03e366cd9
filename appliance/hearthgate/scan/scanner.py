"""The score cache, and the supervision of the workers behind it."""

import asyncio
import hashlib
import logging
import time
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache

from hearthgate.errors import UserError
from hearthgate.policy.scans import Scan, Unscanned
from hearthgate.scan.card_check import CardCheck
from hearthgate.scan.coral import Coral
from hearthgate.scan.pipes import VIDEO_REQUEST, Option
from hearthgate.scan.process import START_SECONDS, ChildError
from hearthgate.scan.queue import FairQueue
from hearthgate.scan.recent import RecentPictures
from hearthgate.scan.worker import Reply, VideoReply, Worker
from hearthgate_models.manifest import load_manifest

MAX_PICTURE_BYTES = 96 * 2**20
CACHED_SCANS = 20_000
# They are large, so each is held only until whoever asked has had time to take it.
HELD_EMBEDDINGS = 64
# Room for the largest picture that the decoder accepts, on a Pi.
SCAN_SECONDS = 20.0
WAIT_SECONDS = 60.0
RESTART_SECONDS = 1.0
HASH_INLINE_BYTES = 2**20

TOO_LARGE = Unscanned(f"over {MAX_PICTURE_BYTES >> 20} MB")
CRASHED, HUNG, WRONG = "crashed", "hung", "gave wrong answers for the test cards"

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Job:
    digest: bytes
    picture: bytes
    owner: int
    options: Option
    waiters: set[asyncio.Future[Scan]] = field(default_factory=set)
    retried: bool = False


@dataclass(frozen=True, slots=True)
class Failure:
    cause: str
    when: float


async def digest_of(picture: bytes) -> bytes:
    if len(picture) > HASH_INLINE_BYTES:
        return (await asyncio.to_thread(hashlib.sha256, picture)).digest()
    return hashlib.sha256(picture).digest()


class Scanner:
    """Scores pictures with one model and overlay. The cache lives and dies with them."""

    def __init__(
        self,
        model: Path,
        workers: int,
        scan_seconds: float = SCAN_SECONDS,
        recent: RecentPictures | None = None,
        *,
        private: Path | None = None,
        coral: Coral | None = None,
        check_seconds: float | None = None,
        overlay: bytes = b"",
    ) -> None:
        """Workers are kept out of the folder `private`, and shown the test cards every `check_seconds`."""
        self._recent, self._coral, self._check_seconds = recent, coral, check_seconds
        self._arguments = (model, private) if private else (model,)
        self.card_check = CardCheck()
        self.is_confined = True
        self.last_failure: Failure | None = None
        self.running_workers = 0
        self.model, self.overlay = model, overlay
        self.manifest = load_manifest(model)
        self._size = workers
        self._scan_seconds = scan_seconds
        self._cache: LRUCache[bytes, Scan] = LRUCache(CACHED_SCANS)
        self._embeddings: LRUCache[bytes, bytes] = LRUCache(HELD_EMBEDDINGS)
        self._jobs: dict[bytes, _Job] = {}
        self._queue: FairQueue[_Job] = FairQueue()
        self._supervisors: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        started = await asyncio.gather(
            *(self._start_worker() for _ in range(self._size)), return_exceptions=True
        )
        self._supervisors = [
            asyncio.create_task(self._supervise(w)) for w in started if isinstance(w, Worker)
        ]
        if failures := [result for result in started if isinstance(result, BaseException)]:
            await self.stop()
            raise UserError(f"The model in {self.model} cannot be run: {failures[0]}")

    async def drain(self) -> None:
        """Wait until every picture handed in so far has its answer."""
        while self._jobs:
            await asyncio.sleep(0.05)

    async def stop(self) -> None:
        await asyncio.sleep(0)  # a task that never began would not end its worker
        for task in self._supervisors:
            task.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    def forget_scores(self) -> None:
        self._cache.clear()

    def take_embedding(self, digest: bytes) -> bytes | None:
        """Of a picture that has just been scored, and not answered from the cache."""
        return self._embeddings.pop(digest, None)

    async def scan(
        self, picture: bytes, digest: bytes, owner: int = 0, options: Option = Option.NONE
    ) -> Scan:
        if cached := self._cache.get(digest):
            return cached
        job = self._jobs.get(digest)
        if job is None:
            job = self._jobs[digest] = _Job(digest, picture, owner, options)
            self._queue.put(owner, job, background=picture.startswith(VIDEO_REQUEST))
        waiter: asyncio.Future[Scan] = asyncio.get_running_loop().create_future()
        job.picture = picture
        job.waiters.add(waiter)
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                return await waiter
        except TimeoutError:
            return Unscanned("the scanner is too busy")
        finally:
            job.waiters.discard(waiter)
            if not job.waiters:
                job.picture = b""  # an abandoned job keeps its place in the queue, but not its memory

    async def _start_worker(self) -> Worker:
        worker = await Worker.start("hearthgate.scan.child", *self._arguments)
        self.is_confined &= worker.greeting["confined"]
        try:
            async with asyncio.timeout(START_SECONDS):
                await worker.ask(self.overlay)
        except BaseException:
            await worker.stop()
            raise
        return worker

    async def _supervise(self, worker: Worker) -> None:
        while True:
            work, frozen = asyncio.create_task(self._work(worker)), asyncio.create_task(worker.frozen())
            tasks = [work, frozen, asyncio.create_task(worker.exited())]
            self.running_workers += 1
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                cause = HUNG if frozen.done() else CRASHED
                if work.done() and not work.exception():
                    cause = work.result()
                self.last_failure = Failure(cause, time.monotonic())
            finally:
                self.running_workers -= 1
                for task in tasks:
                    task.cancel()
                await worker.stop()
            log.warning("A scanner process %s; starting another", cause)
            worker = await self._replacement()

    async def _replacement(self) -> Worker:
        while True:
            try:
                return await self._start_worker()
            except (ChildError, OSError) as error:
                log.error("A scanner process cannot start: %s", error)
                await asyncio.sleep(RESTART_SECONDS)

    async def _work(self, worker: Worker) -> str:
        """Feed one worker until it fails, and say how it did."""
        check_due = time.monotonic()
        while True:
            if self._check_seconds and time.monotonic() >= check_due:
                if cause := await self._check(worker):
                    return cause
                check_due = time.monotonic() + self._check_seconds
            try:
                async with asyncio.timeout(self._check_seconds and check_due - time.monotonic()):
                    job = await self._queue.get()
            except TimeoutError:
                continue
            if not job.waiters:
                del self._jobs[job.digest]
                continue
            try:
                async with asyncio.timeout(self._scan_seconds):
                    scan, thumbnail, embedding = await self._score(worker, job.picture, job.options)
            except TimeoutError:
                self._finish(job, Unscanned("the scanner timed out"))
                return HUNG
            except (ChildError, asyncio.CancelledError):
                self._retry_once(job)
                return CRASHED
            if not isinstance(scan, VideoReply):
                self._cache[job.digest] = scan
            if embedding:
                self._embeddings[job.digest] = embedding
            if thumbnail and self._recent:
                self._recent.keep_thumbnail(job.digest, thumbnail)
            self._finish(job, scan)

    async def _score(self, worker: Worker, picture: bytes, options: Option) -> Reply:
        if (coral := self._coral) and coral.is_working:
            failures = coral.failures
            result = await worker.scan(picture, coral, options)
            if coral.failures == failures:  # or else some of its views rest on a chip that was failing
                return result
        return await worker.scan(picture, None, options)

    async def _check(self, worker: Worker) -> str | None:
        try:
            async with asyncio.timeout(self._scan_seconds):
                if await self.card_check.passes(worker):
                    return None
        except TimeoutError:
            return HUNG
        except ChildError:
            return CRASHED
        self.forget_scores()
        return WRONG

    def _retry_once(self, job: _Job) -> None:
        # The picture may be innocent of the first crash, but hardly of a second.
        if job.retried:
            self._finish(job, Unscanned("the scanner crashed"))
        else:
            job.retried = True
            self._queue.put(job.owner, job)

    def _finish(self, job: _Job, scan: Scan) -> None:
        del self._jobs[job.digest]
        for waiter in job.waiters:
            if not waiter.done():
                waiter.set_result(scan)
