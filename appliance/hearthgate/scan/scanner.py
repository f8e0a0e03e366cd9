"""Scoring a picture once: from the cache, by joining a job under way, or with a new one."""

import asyncio
import hashlib
from pathlib import Path

from cachetools import LRUCache

from hearthgate.errors import UserError
from hearthgate.policy.scans import Scan, Unscanned
from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.pool import Job, WorkerPool
from hearthgate.scan.process import SubprocessError
from hearthgate.scan.protocol import VIDEO_REQUEST, Option
from hearthgate.scan.recent import RecentPictures
from hearthgate.scan.worker import Reply, VideoReply
from hearthgate_models.manifest import load_manifest

MAX_PICTURE_BYTES = 96 * 2**20
CACHED_SCANS = 20_000
# They are large, so each is held only until whoever asked has had time to take it.
HELD_EMBEDDINGS = 64
# Room for the largest picture that the decoder accepts, on a Pi.
SCAN_SECONDS = 20.0
WAIT_SECONDS = 60.0
HASH_INLINE_BYTES = 2**20

TOO_LARGE = Unscanned(f"over {MAX_PICTURE_BYTES >> 20} MB")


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
        self.model, self.overlay, self._recent = model, overlay, recent
        self.manifest = load_manifest(model)
        self._cache: LRUCache[bytes, Scan] = LRUCache(CACHED_SCANS)
        self._embeddings: LRUCache[bytes, bytes] = LRUCache(HELD_EMBEDDINGS)
        self._jobs: dict[bytes, Job] = {}
        self.pool = WorkerPool(
            size=workers,
            arguments=(model, private) if private else (model,),
            overlay=overlay,
            coral=coral,
            scan_seconds=scan_seconds,
            check_seconds=check_seconds,
            finish=self._finish,
            forget_scores=self.forget_scores,
        )

    async def start(self) -> None:
        try:
            await self.pool.start()
        except (SubprocessError, OSError) as error:
            raise UserError(f"The model in {self.model} cannot be run: {error}") from error

    async def drain(self) -> None:
        """Wait until every picture handed in so far has its answer."""
        while self._jobs:
            await asyncio.sleep(0.05)

    async def stop(self) -> None:
        await self.pool.stop()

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
            job = self._jobs[digest] = Job(digest, picture, owner, options)
            self.pool.queue.put(owner, job, background=picture.startswith(VIDEO_REQUEST))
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

    def _finish(self, job: Job, outcome: Reply | Unscanned) -> None:
        del self._jobs[job.digest]
        if isinstance(outcome, Reply):
            self._remember(job.digest, outcome)
        for waiter in job.waiters:
            if not waiter.done():
                waiter.set_result(outcome.scan if isinstance(outcome, Reply) else outcome)

    def _remember(self, digest: bytes, reply: Reply) -> None:
        if not isinstance(reply.scan, VideoReply):
            self._cache[digest] = reply.scan
        if reply.embedding:
            self._embeddings[digest] = reply.embedding
        if reply.thumbnail and self._recent:
            self._recent.keep_thumbnail(digest, reply.thumbnail)
