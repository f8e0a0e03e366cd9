"""Keeps worker processes alive and honest, and feeds them jobs."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hearthgate.policy.scans import Scan, Unscanned
from hearthgate.scan.card_check import CardCheck
from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.process import START_SECONDS, SubprocessError
from hearthgate.scan.protocol import Option
from hearthgate.scan.queue import FairQueue
from hearthgate.scan.worker import Reply, Worker

RESTART_SECONDS = 1.0

CRASHED, HUNG, WRONG = "crashed", "hung", "gave wrong answers for the test cards"

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Job:
    digest: bytes
    picture: bytes
    owner: int
    options: Option
    waiters: set[asyncio.Future[Scan]] = field(default_factory=set)
    retried: bool = False


class WorkerFailure(NamedTuple):
    cause: str
    when: float


@dataclass(eq=False)
class WorkerPool:
    size: int
    arguments: Sequence[Path]
    overlay: bytes
    coral: Coral | None
    scan_seconds: float
    check_seconds: float | None
    """How often each worker is shown the test cards."""
    finish: Callable[[Job, Reply | Unscanned], None]
    """Called once for each job, with a worker's reply or with why there is none."""
    forget_scores: Callable[[], None]

    def __post_init__(self) -> None:
        self.queue: FairQueue[Job] = FairQueue()
        self.card_check = CardCheck()
        self.is_confined = True
        self.running_workers = 0
        self.last_failure: WorkerFailure | None = None
        self._supervisors: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Raises what the first worker that could not start raised."""
        started = await asyncio.gather(
            *(self._start_worker() for _ in range(self.size)), return_exceptions=True
        )
        self._supervisors = [
            asyncio.create_task(self._supervise(each)) for each in started if isinstance(each, Worker)
        ]
        if failures := [each for each in started if isinstance(each, BaseException)]:
            await self.stop()
            raise failures[0]

    async def stop(self) -> None:
        await asyncio.sleep(0)  # a task that never began would not end its worker
        for task in self._supervisors:
            task.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    async def _start_worker(self) -> Worker:
        worker = await Worker.start("hearthgate.scan.sandboxed.main", *self.arguments)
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
                self.last_failure = WorkerFailure(cause, time.monotonic())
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
            except (SubprocessError, OSError) as error:
                log.error("A scanner process cannot start: %s", error)
                await asyncio.sleep(RESTART_SECONDS)

    async def _work(self, worker: Worker) -> str:
        """Feed one worker until it fails, and say how it did."""
        check_due = time.monotonic()
        while True:
            if self.check_seconds and time.monotonic() >= check_due:
                if cause := await self._check(worker):
                    return cause
                check_due = time.monotonic() + self.check_seconds
            try:
                async with asyncio.timeout(self.check_seconds and check_due - time.monotonic()):
                    job = await self.queue.get()
            except TimeoutError:
                continue
            if not job.waiters:
                self.finish(job, Unscanned("nobody wants it any more"))
                continue
            try:
                async with asyncio.timeout(self.scan_seconds):
                    reply = await self._score(worker, job.picture, job.options)
            except TimeoutError:
                self.finish(job, Unscanned("the scanner timed out"))
                return HUNG
            except (SubprocessError, asyncio.CancelledError):
                self._retry_once(job)
                return CRASHED
            self.finish(job, reply)

    async def _score(self, worker: Worker, picture: bytes, options: Option) -> Reply:
        if (coral := self.coral) and coral.is_working:
            failures = coral.failures
            result = await worker.scan(picture, coral, options)
            if coral.failures == failures:  # or else some of its views rest on a chip that was failing
                return result
        return await worker.scan(picture, None, options)

    async def _check(self, worker: Worker) -> str | None:
        try:
            async with asyncio.timeout(self.scan_seconds):
                if await self.card_check.passes(worker):
                    return None
        except TimeoutError:
            return HUNG
        except SubprocessError:
            return CRASHED
        self.forget_scores()
        return WRONG

    def _retry_once(self, job: Job) -> None:
        # The picture may be innocent of the first crash, but hardly of a second.
        if job.retried:
            self.finish(job, Unscanned("the scanner crashed"))
        else:
            job.retried = True
            self.queue.put(job.owner, job)
