"""Supervises the process that owns the Edge TPU. While it is away, workers use their own CPU network."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from hearthgate.scan.process import Subprocess, SubprocessError
from hearthgate_models.edgetpu.device import AUTO, OFF, find_compiled, is_plugged_in
from hearthgate_models.manifest import load_manifest

# Hundreds of times what an inference takes, and well inside a picture's own deadline.
ANSWER_SECONDS = 3.0
CHECK_SECONDS = 10.0
LOOK_SECONDS = 5.0
# The wait doubles with each failure, and starts afresh after a run as long as the longest wait.
FIRST_RETRY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 600.0

# Topic, problem, fix, and whether it is a fault.
Notice = tuple[str, str, str, bool]
ON_CPU = "The model runs on the CPU."

log = logging.getLogger(__name__)


class Coral:
    def __init__(self, state_dir: Path, model: Path, device: str) -> None:
        self._state_dir, self._model, self._device = state_dir, model, device
        self._manifest = load_manifest(model)
        self._requests: asyncio.Queue[tuple[bytes, asyncio.Future[bytes]]] = asyncio.Queue()
        self._waiting: set[asyncio.Future[bytes]] = set()
        self.is_working = False
        self.notice: Notice | None = ("backend", ON_CPU, "That works; a Coral would be faster.", False)
        self.failures = self.inferences = self.input_bytes = 0
        self.inference_ms = 0.0

    async def infer(self, tensor: bytes) -> bytes:
        """All of the network's outputs, or nothing if the caller must work them out itself."""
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
                if not (compiled := self._look()):
                    await asyncio.sleep(LOOK_SECONDS)
                    continue
                await self._own(compiled, forget_scores)
            except (SubprocessError, OSError) as error:
                cause = "it stopped answering" if isinstance(error, TimeoutError) else str(error)
                log.warning("The Coral is not in use: %s", cause)
                self._report(cause)
            if time.monotonic() - began > LONGEST_RETRY_SECONDS:
                wait = FIRST_RETRY_SECONDS
            await asyncio.sleep(wait)
            wait = min(2 * wait, LONGEST_RETRY_SECONDS)

    def _look(self) -> Path | None:
        if self._device == AUTO and not is_plugged_in():
            return None
        if not (compiled := find_compiled(self._state_dir, self._manifest)):
            problem = "The model runs on the CPU, since it has not been compiled for the Coral."
            self.notice = ("model", problem, "Run `hearthgate model compile`.", False)
        return compiled

    def _report(self, cause: str) -> None:
        fix = "Pictures are scanned on the CPU, and it will be tried again. Check its cable and power supply."
        self.notice = ("coral", f"The Coral is not in use: {cause}.", fix, True)

    async def _own(self, compiled: Path, forget_scores: Callable[[], None]) -> None:
        if self.notice and self.notice[0] != "coral":
            self.notice = ("model", ON_CPU, "The Coral is starting.", False)
        child = await Subprocess.start("hearthgate.scan.coral.main", self._model, compiled, self._device)
        self.input_bytes, self.inference_ms = child.greeting["input_bytes"], child.greeting["inference_ms"]
        self.is_working, self.notice = True, None
        log.info("The Coral passed its self-test and is in use")
        feeding, exited = asyncio.create_task(self._feed(child)), asyncio.create_task(child.exited())
        try:
            await asyncio.wait([feeding, exited], return_when=asyncio.FIRST_COMPLETED)
            if self._waiting:
                await asyncio.wait([feeding])  # its last words may still be in the pipe
            raise (feeding.done() and feeding.exception()) or SubprocessError("its process crashed")
        finally:
            feeding.cancel()
            exited.cancel()
            self._fall_back()
            forget_scores()  # any since the last self-test may be wrong
            await child.stop()

    def _fall_back(self) -> None:
        self.is_working = False
        self.failures += 1
        self._report("it stopped")
        self._requests = asyncio.Queue()
        for answer in self._waiting:
            if not answer.done():
                answer.set_result(b"")

    async def _feed(self, child: Subprocess) -> None:
        while True:
            check_due = time.monotonic() + CHECK_SECONDS
            while (remaining := check_due - time.monotonic()) > 0:
                try:
                    async with asyncio.timeout(remaining):
                        tensor, answer = await self._requests.get()
                except TimeoutError:
                    break
                outputs = await _ask(child, tensor)
                self.inferences += 1
                if not answer.done():
                    answer.set_result(outputs)
            await _ask(child, b"")


async def _ask(child: Subprocess, tensor: bytes) -> bytes:
    async with asyncio.timeout(ANSWER_SECONDS):
        _, outputs = await child.ask(tensor)
    return outputs
