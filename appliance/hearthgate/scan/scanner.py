"""The way in to scanning: hand over a picture, and get a `Scan`."""

import asyncio
import hashlib
from math import inf
from pathlib import Path
from weakref import WeakValueDictionary

from cachetools import LRUCache

from hearthgate.errors import UserError
from hearthgate.policy.document_scans import DocumentScan, Fault, Unread
from hearthgate.policy.documents import lowest_unsafe_score
from hearthgate.policy.scans import Scan, Scored, Unscanned
from hearthgate.policy.zones import Zone
from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.document_limits import MAX_DOCUMENT_BYTES
from hearthgate.scan.documents import DocumentReader, UnfinishedError
from hearthgate.scan.pool import NoReply, Outcome, QueuedJob, WorkerPool
from hearthgate.scan.process import SubprocessError
from hearthgate.scan.protocol import PictureReply, PictureScored, ScorePicture, VideoJob, VideoReply
from hearthgate.scan.recent import RecentPictures, picture_id
from hearthgate.scan.second_opinion import SecondOpinionProcess
from hearthgate_models.embedder import EMBEDDER_VERSION
from hearthgate_models.manifest import load_manifest

MAX_PICTURE_BYTES = 96 * 2**20
CACHED_SCANS = 20_000
# A document counts as one, and one more for each picture in it.
CACHED_DOCUMENT_PICTURES = 10_000
# Embeddings are large, so each is held only until whoever asked for the scan has had time to take it.
HELD_EMBEDDINGS = 64
# A Pi can score the largest picture that the decoder accepts in this time.
SCAN_SECONDS = 20.0
# This covers the wait in the queue as well.
WAIT_SECONDS = 60.0
# A larger picture is hashed in a thread, to keep the event loop free.
HASH_INLINE_BYTES = 2**20

TOO_LARGE = Unscanned(f"over {MAX_PICTURE_BYTES >> 20} MB")
DOCUMENT_TOO_LARGE = Unread(Fault.OVER_LIMIT, f"it is over {MAX_DOCUMENT_BYTES >> 20} MB")
_WRONG_REPLY = NoReply("the scanner gave no answer")


async def digest_of(picture: bytes) -> bytes:
    if len(picture) > HASH_INLINE_BYTES:
        return (await asyncio.to_thread(hashlib.sha256, picture)).digest()
    return hashlib.sha256(picture).digest()


class Scanner:
    """Scores pictures and video with one model and one set of custom categories.

    Each picture is scored once: a repeat is answered from the cache, or joins the job that is under way.
    The cache holds scans and not decisions, so all devices share it. A new model gets a new scanner, and
    so an empty cache.
    """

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
        custom_categories: bytes = b"",
    ) -> None:
        """`private` is the state folder. Workers load its embedder, if it has one, and are then kept out.

        They are shown the test cards every `check_seconds`.
        """
        self.model = model
        self.manifest = load_manifest(model)
        self.custom_categories = custom_categories
        self._recent = recent
        self._cache: LRUCache[bytes, Scan] = LRUCache(CACHED_SCANS)
        self._embeddings: LRUCache[bytes, dict[str, bytes]] = LRUCache(HELD_EMBEDDINGS)
        self._picture_jobs: dict[bytes, QueuedJob] = {}
        self._video_jobs: set[QueuedJob] = set()
        self._documents: LRUCache[bytes, DocumentScan] = LRUCache(
            CACHED_DOCUMENT_PICTURES, lambda scan: 1 + len(scan.pictures)
        )
        self._document_turns: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._documents_under_way = 0
        self._document_reader = DocumentReader(private)
        arguments = (model, private) if private else (model,)
        opinion = self.manifest.second_opinion
        self.second_opinion = SecondOpinionProcess(opinion, arguments) if opinion else None
        self._second_opinion_task: asyncio.Task[None] | None = None
        self.pool = WorkerPool(
            size=workers,
            arguments=arguments,
            custom_categories=custom_categories,
            coral=coral,
            second_opinion=self.second_opinion,
            job_seconds=scan_seconds,
            check_seconds=check_seconds,
            finish=self._finish,
            forget_scores=self.forget_scores,
        )

    async def start(self) -> None:
        try:
            await self.pool.start()
        except (SubprocessError, OSError) as error:
            raise UserError(f"The model in {self.model} cannot be run: {error}") from error
        if self.second_opinion:
            self._second_opinion_task = asyncio.create_task(self.second_opinion.run(self.forget_scores))

    async def drain(self) -> None:
        """Wait until every job has its outcome."""
        while self._picture_jobs or self._video_jobs or self._documents_under_way:
            await asyncio.sleep(0.05)

    async def stop(self) -> None:
        await self.pool.stop()
        await self._document_reader.stop()
        if self._second_opinion_task:
            self._second_opinion_task.cancel()
            await asyncio.wait([self._second_opinion_task])

    def forget_scores(self) -> None:
        self._cache.clear()
        self._documents.clear()

    def forget_score(self, digest: bytes) -> None:
        self._cache.pop(digest, None)

    def take_embeddings(self, digest: bytes) -> dict[str, bytes]:
        """Return the embeddings, by version, of a picture that was just scored. A cached scan has none."""
        return self._embeddings.pop(digest, {})

    async def scan(
        self,
        picture: bytes,
        digest: bytes,
        owner: int = 0,
        *,
        embed_from: float = inf,
        blocks_from: float | None = None,
    ) -> Scan:
        """Score a picture in the turn of the device `owner`. Any failure gives `Unscanned`.

        A picture that scores `blocks_from` or more gets a second opinion. The default suits every zone.
        One that scores `embed_from` or more is embedded, for `take_embeddings`.
        """
        if blocks_from is None:
            blocks_from = self.manifest.thresholds[Zone.UNTRUSTED]
        scan = await self._scan(picture, digest, owner, embed_from, blocks_from)
        return Unscanned(scan.why) if isinstance(scan, NoReply) else scan

    async def scan_document(self, document: bytes, digest: bytes, owner: int = 0) -> DocumentScan:
        """Score a sample of the pictures in a PDF or an archive, in the turn of the device `owner`.

        The result suits every zone. A second request for the same document waits for the first.
        """
        if len(document) > MAX_DOCUMENT_BYTES:
            return DocumentScan(unread=DOCUMENT_TOO_LARGE)
        blocks_from = lowest_unsafe_score(self.manifest)

        async def score(picture: bytes) -> tuple[str, Scan | NoReply]:
            digest = await digest_of(picture)
            scan = await self._scan(picture, digest, owner, inf, blocks_from, is_background=True)
            return picture_id(digest), scan

        self._documents_under_way += 1
        try:
            async with self._document_turns.setdefault(digest, asyncio.Lock()):
                scan = self.cached_document(digest) or await self._document_reader.read(document, score)
                self._documents[digest] = scan
                return scan
        except UnfinishedError as error:
            return DocumentScan(unread=error.unread, is_lasting=False)
        finally:
            self._documents_under_way -= 1

    def cached_document(self, digest: bytes) -> DocumentScan | None:
        """Return a document's scan if it is remembered, and no picture in it still lacks a second opinion."""
        scan = self._documents.get(digest)
        return None if scan and self.lacks_second_opinion(scan) else scan

    def lacks_second_opinion(self, scan: DocumentScan) -> bool:
        """Whether a picture of a document went without a second opinion that it could now have."""
        blocks_from = lowest_unsafe_score(self.manifest)
        return any(self._wants_second_opinion(picture.scan, blocks_from) for picture in scan.pictures)

    async def _scan(
        self,
        picture: bytes,
        digest: bytes,
        owner: int,
        embed_from: float,
        blocks_from: float,
        *,
        is_background: bool = False,
    ) -> Scan | NoReply:
        while True:
            cached = self._cache.get(digest)
            if cached and not self._wants_second_opinion(cached, blocks_from):
                return cached
            queued = self._picture_jobs.get(digest)
            if queued is None:
                queued = QueuedJob(
                    ScorePicture(embed_from, blocks_from), picture, owner, digest, is_background=is_background
                )
                self._picture_jobs[digest] = queued
                self.pool.submit(queued)
            queued.data = picture  # A job drops its data when its last waiter leaves.
            outcome = await _outcome_of(queued)
            if not isinstance(outcome, PictureReply):
                return outcome if isinstance(outcome, NoReply) else _WRONG_REPLY
            # The job that was joined may have been for a looser zone, and so have asked for less.
            assert isinstance(queued.job, ScorePicture) and queued.job.blocks_from is not None
            if queued.job.blocks_from <= blocks_from:
                return outcome.scan

    async def video(self, job: VideoJob, data: bytes, owner: int) -> VideoReply | NoReply:
        """Have a worker read some video. It waits behind pictures, since a player has a buffer."""
        queued = QueuedJob(job, data, owner, is_background=True)
        self._video_jobs.add(queued)
        self.pool.submit(queued)
        outcome = await _outcome_of(queued)
        return _WRONG_REPLY if isinstance(outcome, PictureReply) else outcome

    def _wants_second_opinion(self, scan: Scan, blocks_from: float) -> bool:
        """Whether a cached scan would block a picture that the second network has yet to see, and now can."""
        if not isinstance(scan, Scored) or scan.is_settled or scan.score < blocks_from:
            return False
        return self.second_opinion is not None and self.second_opinion.is_available

    def _finish(self, queued: QueuedJob, outcome: Outcome) -> None:
        if queued.digest is None:
            self._video_jobs.remove(queued)
        else:
            del self._picture_jobs[queued.digest]
            # A `NoReply` is not cached, since the same picture may well be scored next time.
            if isinstance(outcome, PictureReply):
                self._remember(queued.digest, outcome, queued.owner)
        for waiter in queued.waiters:
            if not waiter.done():
                waiter.set_result(outcome)

    def _remember(self, digest: bytes, reply: PictureReply, owner: int) -> None:
        self._cache[digest] = reply.scan
        if isinstance(reply, PictureScored):
            if reply.embedding:
                self._embeddings.setdefault(digest, {})[EMBEDDER_VERSION] = reply.embedding
            if reply.legacy_embedding:
                self._embeddings.setdefault(digest, {})[self.manifest.embedding_version] = (
                    reply.legacy_embedding
                )
            if reply.thumbnail and self._recent:
                is_flagged = reply.scan.highest_score >= self.manifest.thresholds[Zone.UNTRUSTED]
                self._recent.keep_thumbnail(digest, reply.thumbnail, owner, is_flagged=is_flagged)


async def _outcome_of(queued: QueuedJob) -> Outcome:
    """Wait for a job. Cancelling one waiter leaves the others waiting."""
    waiter: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    queued.waiters.add(waiter)
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            return await waiter
    except TimeoutError:
        return NoReply("the scanner is too busy")
    finally:
        queued.waiters.discard(waiter)
        if not queued.waiters:
            queued.data = b""  # An abandoned job keeps its place in the queue, but not its memory.
