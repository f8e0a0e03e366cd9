"""Supervising the process that owns the Edge TPU."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from hearthgate.control.messages import Notice, Topic
from hearthgate.scan.process import Subprocess, SubprocessError
from hearthgate.scan.protocol import CoralReady, Infer, SelfTest
from hearthgate_models.edgetpu.device import AUTO, OFF, find_compiled, is_plugged_in
from hearthgate_models.manifest import load_manifest

# This is hundreds of times what an inference takes, and well inside a picture's own deadline.
ANSWER_SECONDS = 3.0
# How often the chip is given the self-test.
CHECK_SECONDS = 10.0
# How often to look for a Coral while there is none.
LOOK_SECONDS = 5.0
# The wait doubles with each failure, and starts afresh after a run as long as the longest wait.
FIRST_RETRY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 600.0

_ON_CPU = "The model runs on the CPU."
_NO_CORAL = Notice(Topic.BACKEND, _ON_CPU, "That works; a Coral would be faster.", is_fault=False)
_STARTING = Notice(Topic.MODEL, _ON_CPU, "The Coral is starting.", is_fault=False)
_NOT_COMPILED = Notice(
    Topic.MODEL,
    "The model runs on the CPU, since it has not been compiled for the Coral.",
    "Run `hearthgate model compile`.",
    is_fault=False,
)

log = logging.getLogger(__name__)


class Coral:
    """Runs the workers' tensors on the Edge TPU whenever there is one that works.

    When the chip is missing, hangs or gives wrong answers, the workers run the model on the CPU, and the
    chip is tried again later. No picture fails because of it.
    """

    def __init__(self, state_dir: Path, model: Path, device: str) -> None:
        self._state_dir = state_dir
        self._model = model
        self._device = device
        self._manifest = load_manifest(model)
        self._requests: asyncio.Queue[tuple[bytes, asyncio.Future[bytes]]] = asyncio.Queue()
        self._waiting: set[asyncio.Future[bytes]] = set()
        self.is_working = False
        self.notice: Notice | None = _NO_CORAL
        self.failures = 0
        self.inferences = 0
        self.input_bytes = 0
        self.inference_ms = 0.0

    async def infer(self, tensor: bytes) -> bytes:
        """Return all of the network's outputs, or no bytes if the caller must work them out itself."""
        if not self.is_working:
            return b""
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._waiting.add(answer)
        answer.add_done_callback(self._waiting.discard)
        self._requests.put_nowait((tensor, answer))
        return await answer

    async def run(self, forget_scores: Callable[[], None]) -> None:
        """Keep the chip at work whenever it can be, until cancelled."""
        wait = FIRST_RETRY_SECONDS
        while self._device != OFF:
            began = time.monotonic()
            try:
                compiled = self._look()
                if not compiled:
                    await asyncio.sleep(LOOK_SECONDS)
                    continue
                await self._use_chip(compiled, forget_scores)
            except (SubprocessError, OSError) as error:
                cause = "it stopped answering" if isinstance(error, TimeoutError) else str(error)
                log.warning("The Coral is not in use: %s", cause)
                self._report(cause)
            if time.monotonic() - began > LONGEST_RETRY_SECONDS:
                wait = FIRST_RETRY_SECONDS
            await asyncio.sleep(wait)
            wait = min(2 * wait, LONGEST_RETRY_SECONDS)

    def _look(self) -> Path | None:
        """Return the compiled network, if there is one and a Coral to run it on."""
        if self._device == AUTO and not is_plugged_in():
            return None
        compiled = find_compiled(self._state_dir, self._manifest)
        if not compiled:
            self.notice = _NOT_COMPILED
        return compiled

    def _report(self, cause: str) -> None:
        fix = "Pictures are scanned on the CPU, and it will be tried again. Check its cable and power supply."
        self.notice = Notice(Topic.CORAL, f"The Coral is not in use: {cause}.", fix)

    async def _use_chip(self, compiled: Path, forget_scores: Callable[[], None]) -> None:
        """Start the Coral's process and feed it until it fails, which raises."""
        # The last failure stays on show until a retry has succeeded.
        if self.notice and self.notice.topic is not Topic.CORAL:
            self.notice = _STARTING
        process = await Subprocess.start("hearthgate.scan.coral.main", self._model, compiled, self._device)
        assert isinstance(process.greeting, CoralReady)
        self.input_bytes = process.greeting.input_bytes
        self.inference_ms = process.greeting.inference_ms
        self.is_working = True
        self.notice = None
        log.info("The Coral passed its self-test and is in use")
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
            self._fall_back()
            # Any score since the last self-test may be wrong.
            forget_scores()
            await process.stop()

    def _fall_back(self) -> None:
        """Send the workers that are waiting for the chip back to the CPU."""
        self.is_working = False
        self.failures += 1
        self._report("it stopped")
        self._requests = asyncio.Queue()
        for answer in self._waiting:
            if not answer.done():
                answer.set_result(b"")

    async def _feed(self, process: Subprocess) -> None:
        """Pass tensors to the chip, with a self-test every `CHECK_SECONDS`."""
        while True:
            check_due = time.monotonic() + CHECK_SECONDS
            while (remaining := check_due - time.monotonic()) > 0:
                try:
                    async with asyncio.timeout(remaining):
                        tensor, answer = await self._requests.get()
                except TimeoutError:
                    break
                outputs = await _ask(process, Infer(), tensor)
                self.inferences += 1
                if not answer.done():
                    answer.set_result(outputs)
            await _ask(process, SelfTest())


async def _ask(process: Subprocess, request: Infer | SelfTest, tensor: bytes = b"") -> bytes:
    async with asyncio.timeout(ANSWER_SECONDS):
        _, outputs = await process.ask(request, tensor)
    return outputs
