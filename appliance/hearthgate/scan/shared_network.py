"""Supervising a network that runs in a process of its own, and that all the workers share."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

from hearthgate.scan.process import Subprocess, SubprocessError, cause_of
from hearthgate.scan.protocol import Reply, Request, SelfTest

# The wait doubles with each failure, and starts afresh after a run as long as the longest wait.
FIRST_RETRY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 600.0

log = logging.getLogger(__name__)

Answer = tuple[Reply, bytes] | None
"""A reply and its attachment, or None if the process failed before it gave one."""


class SharedNetwork(ABC):
    """Passes requests to one subprocess in turn, tests it between them, and starts it again when it fails.

    Scanning never depends on it. While it is away every request is answered with None, and the worker
    does without.
    """

    def __init__(self, name: str, answer_seconds: float, check_seconds: float) -> None:
        self._name = name
        self._answer_seconds = answer_seconds
        self._check_seconds = check_seconds
        self._requests: asyncio.Queue[tuple[Request, bytes, asyncio.Future[Answer]]] = asyncio.Queue()
        self._waiting: set[asyncio.Future[Answer]] = set()
        self._woken = asyncio.Event()
        self.is_working = False
        self.failures = 0
        self.inferences = 0

    async def run(self, forget_scores: Callable[[], None]) -> None:
        """Keep the process at work whenever it can be, until cancelled."""
        wait = FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                await self._use(await self._start(), forget_scores)
            except (SubprocessError, OSError) as error:
                cause = cause_of(error)
                log.warning("%s is not in use: %s", self._name, cause)
                self._report(cause)
                self._release_waiters()
            if time.monotonic() - began > LONGEST_RETRY_SECONDS:
                wait = FIRST_RETRY_SECONDS
            await self._pause(wait)
            wait = min(2 * wait, LONGEST_RETRY_SECONDS)

    @abstractmethod
    async def _start(self) -> Subprocess:
        """Return the process once it is ready."""

    @abstractmethod
    def _report(self, cause: str) -> None:
        """Note why the network is not in use."""

    async def _pause(self, seconds: float) -> None:
        """Wait this long, or until `_woken` is set."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        self._woken.clear()

    async def _ask(self, request: Request, attachment: bytes) -> Answer:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.add(answer)
        answer.add_done_callback(self._waiting.discard)
        self._requests.put_nowait((request, attachment, answer))
        return await answer

    async def _use(self, process: Subprocess, forget_scores: Callable[[], None]) -> None:
        """Feed the process until it fails, which raises."""
        self.is_working = True
        feeding = asyncio.create_task(self._feed(process))
        exited = asyncio.create_task(process.exited())
        try:
            await asyncio.wait([feeding, exited], return_when=asyncio.FIRST_COMPLETED)
            if self._waiting:
                # The reason for the exit may still be in the pipe, where this task will read it.
                await asyncio.wait([feeding])
            error = feeding.exception() if feeding.done() else None
            raise error or SubprocessError("its process crashed")
        finally:
            feeding.cancel()
            exited.cancel()
            self.is_working = False
            self.failures += 1
            self._report("it stopped")
            self._release_waiters()
            # Any score since the last self-test may be wrong.
            forget_scores()
            await process.stop()

    def _release_waiters(self) -> None:
        self._requests = asyncio.Queue()
        for answer in self._waiting:
            if not answer.done():
                answer.set_result(None)

    async def _feed(self, process: Subprocess) -> None:
        while True:
            check_due = time.monotonic() + self._check_seconds
            while (remaining := check_due - time.monotonic()) > 0:
                try:
                    async with asyncio.timeout(remaining):
                        request, attachment, answer = await self._requests.get()
                except TimeoutError:
                    break
                if answer.done():
                    continue  # Its worker has stopped waiting.
                async with asyncio.timeout(self._answer_seconds):
                    reply = await process.ask(request, attachment)
                self.inferences += 1
                if not answer.done():
                    answer.set_result(reply)
            async with asyncio.timeout(self._answer_seconds):
                await process.ask(SelfTest())
