"""Feeding jobs to the workers, and replacing a worker that fails.

    when a worker           its job
    crashes or freezes      is tried once more, and then ends in `NoReply`
    runs past the deadline  ends in `NoReply`
    fails the test cards    had ended already, but every cached score is dropped

In each case the worker is killed and another is started. The jobs in the queue wait for it, or go to the
other workers. A picture whose job ends in `NoReply` is `Unscanned`, and is replaced by a placeholder.

A job that asks for the second opinion is *paused*, and its worker scores the pictures of pages until the
answer comes. It begins no background job, which could be long. A worker holds one paused job at most. So if
one of those pictures asks too, it is *put off*: its reply is dropped, and it is done again by the next worker
that has no paused job.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple

from hearthgate.scan.card_check import CardCheck
from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.process import START_SECONDS, SubprocessError, cause_of
from hearthgate.scan.protocol import CategoriesLoaded, Job, JobReply, LoadCategories, Rest
from hearthgate.scan.queue import FairQueue
from hearthgate.scan.second_opinion import SecondOpinionProcess
from hearthgate.scan.worker import SecondOpinionSource, Worker

RESTART_SECONDS = 1.0
# A worker that has had no job for this long gives back its spare memory.
REST_AFTER_SECONDS = 1.0
# A job that is this old gets no more second opinions, so that a flood of flagged pictures drains quickly.
SECOND_OPINION_SECONDS = 10.0

log = logging.getLogger(__name__)


class NoReply(NamedTuple):
    """The outcome of a job that no worker finished."""

    why: str


Outcome = JobReply | NoReply


@dataclass(slots=True, eq=False)
class QueuedJob:
    """A job from when it is submitted until it has an outcome."""

    job: Job
    data: bytes
    owner: int
    """The id of the device whose turn it takes."""
    digest: bytes | None = None
    """The hash of a picture, under which its scan is cached."""
    waiters: set[asyncio.Future[Outcome]] = field(default_factory=set)
    is_background: bool = False
    """It waits behind every picture of a page, as video and the pictures in a document do."""
    retried: bool = False
    second_opinion_until: float = field(default_factory=lambda: time.monotonic() + SECOND_OPINION_SECONDS)
    is_put_off: bool = False
    """In its latest run it asked for a second opinion, and its worker could not pause it."""


class WorkerFault(StrEnum):
    """How a worker failed. Messages for parents call a worker a scanner, and put these words after it."""

    CRASHED = "crashed"
    HUNG = "hung"
    WRONG = "gave wrong answers for the test cards"


class _WorkerLost(Exception):
    """A worker failed. Any job that it held has been finished, or queued again."""

    def __init__(self, fault: WorkerFault) -> None:
        self.fault = fault


class WorkerFailure(NamedTuple):
    """A worker's fault, and its time on the monotonic clock."""

    cause: WorkerFault
    when: float


@dataclass(eq=False)
class WorkerPool:
    """Keeps a fixed number of workers running, and gives each job that is submitted exactly one outcome."""

    size: int
    arguments: Sequence[Path]
    """The command line of `sandboxed.main`."""
    custom_categories: bytes
    coral: Coral | None
    second_opinion: SecondOpinionProcess | None
    job_seconds: float
    check_seconds: float | None
    """How often each worker is shown the test cards. None means never."""
    finish: Callable[[QueuedJob, Outcome], None]
    forget_scores: Callable[[], None]
    """Called when a worker is found to give wrong answers."""

    def __post_init__(self) -> None:
        self.card_check = CardCheck()
        self.is_sandboxed = True
        self.waiting_categories: list[str] = []
        self.running_workers = 0
        self.last_failure: WorkerFailure | None = None
        self._queue: FairQueue[QueuedJob] = FairQueue()
        self._put_off: FairQueue[QueuedJob] = FairQueue()
        self._supervisors: list[asyncio.Task[None]] = []

    def submit(self, queued: QueuedJob) -> None:
        self._queue.put(queued.owner, queued, background=queued.is_background)

    async def start(self) -> None:
        """Start every worker. If one cannot start, stop the rest and raise its error."""
        results = await asyncio.gather(
            *(self._start_worker() for _ in range(self.size)), return_exceptions=True
        )
        workers = [result for result in results if isinstance(result, Worker)]
        errors = [result for result in results if isinstance(result, BaseException)]
        self._supervisors = [asyncio.create_task(self._supervise(worker)) for worker in workers]
        if errors:
            await self.stop()
            raise errors[0]

    async def stop(self) -> None:
        # A task that is cancelled before it has begun would never stop its worker.
        await asyncio.sleep(0)
        for task in self._supervisors:
            task.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    async def _start_worker(self) -> Worker:
        worker = await Worker.start("hearthgate.scan.sandboxed.main", *self.arguments)
        self.is_sandboxed &= worker.is_sandboxed
        try:
            async with asyncio.timeout(START_SECONDS):
                loaded, _ = await worker.ask(LoadCategories(), self.custom_categories)
            if isinstance(loaded, CategoriesLoaded) and loaded.waiting:
                self.waiting_categories = loaded.waiting
        except BaseException:
            await worker.stop()
            raise
        return worker

    async def _supervise(self, worker: Worker) -> None:
        """Keep one place in the pool filled, until cancelled."""
        while True:
            feeding = asyncio.create_task(self._feed(worker))
            frozen = asyncio.create_task(worker.frozen())
            exited = asyncio.create_task(worker.exited())
            tasks = [feeding, frozen, exited]
            self.running_workers += 1
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if feeding.done() and not feeding.exception():
                    fault = feeding.result()
                else:
                    fault = WorkerFault.HUNG if frozen.done() else WorkerFault.CRASHED
                self.last_failure = WorkerFailure(fault, time.monotonic())
            finally:
                self.running_workers -= 1
                for task in tasks:
                    task.cancel()
                await worker.stop()
            log.warning("A scanner process %s; starting another", fault)
            worker = await self._replacement()

    async def _replacement(self) -> Worker:
        while True:
            try:
                return await self._start_worker()
            except (SubprocessError, OSError) as error:
                log.error("A scanner process cannot start: %s", cause_of(error))
                await asyncio.sleep(RESTART_SECONDS)

    async def _feed(self, worker: Worker) -> WorkerFault:
        """Give one worker jobs, with the test cards between them, until it fails."""
        check_due = time.monotonic() if self.check_seconds else inf
        rest_due = inf
        try:
            while True:
                if self.check_seconds and time.monotonic() >= check_due:
                    await self._check(worker)
                    check_due = time.monotonic() + self.check_seconds
                elif queued := await self._next_job(min(check_due, rest_due)):
                    await self._do(worker, queued, may_pause=True)
                    rest_due = time.monotonic() + REST_AFTER_SECONDS
                elif time.monotonic() >= rest_due:
                    async with self._upkeep():
                        await worker.ask(Rest())
                    rest_due = inf
        except _WorkerLost as lost:
            return lost.fault

    async def _next_job(self, until: float) -> QueuedJob | None:
        """Return None if there is no job by `until`, which is on the monotonic clock."""
        # A worker that has put a job off comes here once its paused job ends, so no other need be woken.
        while self._put_off:
            queued = await self._put_off.get()
            if self._can_get_second_opinion(queued):
                return queued
            self.submit(queued)  # It would not pause, and so would hold up the jobs in the queue.
        with suppress(TimeoutError):
            async with asyncio.timeout(None if until == inf else until - time.monotonic()):
                return await self._queue.get()
        return None

    async def _do(self, worker: Worker, queued: QueuedJob, *, may_pause: bool) -> None:
        """Have a worker do one job, and finish that or queue it again. Raises `_WorkerLost`."""
        if not queued.waiters:
            self.finish(queued, NoReply("nobody wants it any more"))
            return
        queued.is_put_off = False
        try:
            async with asyncio.timeout(self.job_seconds) as deadline:
                ask_second = partial(self._ask_second, worker, queued, deadline, may_pause=may_pause)
                reply = await self._run(worker, queued, ask_second)
        except TimeoutError:
            self.finish(queued, NoReply("the scanner timed out"))
            raise _WorkerLost(WorkerFault.HUNG) from None
        except (SubprocessError, asyncio.CancelledError):
            # `_supervise` cancels this task when it sees the worker exit or freeze.
            self._retry_once(queued)
            raise _WorkerLost(WorkerFault.CRASHED) from None
        except _WorkerLost:
            self.submit(queued)  # It was paused, so another job is to blame.
            raise
        if queued.is_put_off:
            self._put_off.put(queued.owner, queued)
        else:
            self.finish(queued, reply)

    def _can_get_second_opinion(self, queued: QueuedJob) -> bool:
        return self.second_opinion is not None and self.second_opinion.has_time(queued.second_opinion_until)

    async def _ask_second(
        self, worker: Worker, queued: QueuedJob, deadline: asyncio.Timeout, pixels: bytes, *, may_pause: bool
    ) -> float | None:
        """Return the second network's score for one of a job's views, and keep its worker busy meanwhile."""
        if not self.second_opinion or len(pixels) != self.second_opinion.input_bytes:
            raise SubprocessError("its process sent a stray tensor")
        if not self._can_get_second_opinion(queued):
            return None
        if not may_pause:
            queued.is_put_off = True
            return None
        answer = asyncio.create_task(self.second_opinion.score(pixels, queued.second_opinion_until))
        try:
            with _clock_stopped(deadline):
                while other := await self._queue.get_foreground_before(answer):
                    with self._making_up_for_delay(queued, answer):
                        await self._do(worker, other, may_pause=False)
            return answer.result()
        finally:
            answer.cancel()

    @contextmanager
    def _making_up_for_delay(self, paused: QueuedJob, answer: asyncio.Task[float | None]) -> Iterator[None]:
        """If a block keeps an answer waiting, give its time back to the jobs that are owed a second opinion.

        Otherwise a slow picture could have earlier, harmless ones blocked.
        """
        began = time.monotonic()
        try:
            yield
        finally:
            if answer.done():
                for owed in (paused, *self._put_off):
                    owed.second_opinion_until += time.monotonic() - began

    async def _run(self, worker: Worker, queued: QueuedJob, ask_second: SecondOpinionSource) -> JobReply:
        run = partial(worker.run, queued.job, queued.data, ask_second=ask_second)
        coral = self.coral
        if coral and coral.is_working:
            failures = coral.failures
            reply = await run(coral)
            # If the Coral failed meanwhile, its earlier outputs are suspect, so the job is done again.
            if coral.failures == failures:
                return reply
        return await run()

    async def _check(self, worker: Worker) -> None:
        async with self._upkeep():
            if not await self.card_check.passes(worker):
                self.forget_scores()
                raise _WorkerLost(WorkerFault.WRONG)

    @asynccontextmanager
    async def _upkeep(self) -> AsyncIterator[None]:
        """Set the deadline for requests that are nobody's job. Raises `_WorkerLost`."""
        try:
            async with asyncio.timeout(self.job_seconds):
                yield
        except TimeoutError:
            raise _WorkerLost(WorkerFault.HUNG) from None
        except SubprocessError:
            raise _WorkerLost(WorkerFault.CRASHED) from None

    def _retry_once(self, queued: QueuedJob) -> None:
        # One crash may have had another cause. A job that sees two is taken to be the cause.
        if queued.retried:
            self.finish(queued, NoReply("the scanner crashed"))
        else:
            queued.retried = True
            self.submit(queued)


@contextmanager
def _clock_stopped(deadline: asyncio.Timeout) -> Iterator[None]:
    """Move a deadline on by the time that this block takes."""
    loop = asyncio.get_running_loop()
    due = deadline.when()
    assert due is not None
    remaining = due - loop.time()
    deadline.reschedule(None)
    yield
    deadline.reschedule(loop.time() + remaining)
