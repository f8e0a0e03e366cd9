"""Supervising the process that owns the Edge TPU."""

import logging
from collections.abc import Callable
from pathlib import Path

from hearthgate.control.messages import CoralStage, CoralState, Notice
from hearthgate.scan.coral.compilation import Compilation
from hearthgate.scan.coral.wording import coral_notice
from hearthgate.scan.process import Subprocess
from hearthgate.scan.protocol import CoralReady, Infer
from hearthgate.scan.shared_network import SharedNetwork
from hearthgate_models.edgetpu.device import (
    AUTO,
    NO_LIBRARY,
    OFF,
    find_compiled,
    has_card,
    is_plugged_in,
    usb_sticks,
)
from hearthgate_models.edgetpu.obstacles import Obstacle
from hearthgate_models.manifest import load_manifest

# This is hundreds of times what an inference takes, and well inside a picture's own deadline.
ANSWER_SECONDS = 3.0
# How often the chip is given the self-test.
CHECK_SECONDS = 10.0
# How often to look for a Coral while there is none.
LOOK_SECONDS = 5.0

log = logging.getLogger(__name__)


class Coral(SharedNetwork):
    """Runs the workers' tensors on the Edge TPU whenever there is one that works.

    When the chip is missing, hangs or gives wrong answers, the workers run the model on the CPU, and the
    chip is tried again later. No picture fails because of it.
    """

    def __init__(self, state_dir: Path, model: Path, device: str, compilation: Compilation) -> None:
        super().__init__("The Coral", ANSWER_SECONDS, CHECK_SECONDS)
        self._state_dir = state_dir
        self._model = model
        self._device = device
        self._manifest = load_manifest(model)
        self._compilation = compilation
        # This is None while the state is the compilation's.
        self._state: CoralState | None = CoralState(CoralStage.OFF if device == OFF else CoralStage.ABSENT)
        self._has_been_seen = False
        self.input_bytes = 0
        self.inference_ms = 0.0

    @property
    def state(self) -> CoralState:
        state = self._state or self._compilation.state
        # The bus is read now, since the wait after a failure can be minutes long.
        if state.stage is CoralStage.FAILED and self._has_been_seen and not is_plugged_in():
            return CoralState(CoralStage.UNPLUGGED)
        return state

    @property
    def notice(self) -> Notice | None:
        return coral_notice(self.state)

    async def infer(self, tensor: bytes) -> bytes:
        """Return all of the network's outputs, or no bytes if the caller must work them out itself."""
        answer = await self._ask(Infer(), tensor) if self.is_working else None
        return answer[1] if answer else b""

    async def run(self, forget_scores: Callable[[], None]) -> None:
        if self._device != OFF:
            await super().run(forget_scores)

    def retry(self) -> None:
        """Stop waiting after a failure, and look again now."""
        self._compilation.forget_failures()
        if self._state and self._state.stage is CoralStage.FAILED:
            self._state = CoralState(CoralStage.STARTING)
        self._woken.set()

    async def _start(self) -> Subprocess:
        while not (compiled := await self._look()):
            await self._pause(LOOK_SECONDS)
        # The last failure stays on show until a retry has succeeded.
        if self.state.stage is not CoralStage.FAILED:
            self._state = CoralState(CoralStage.STARTING)
        process = await Subprocess.start("hearthgate.scan.coral.main", self._model, compiled, self._device)
        assert isinstance(process.greeting, CoralReady)
        self.input_bytes = process.greeting.input_bytes
        self.inference_ms = process.greeting.inference_ms
        self._state = CoralState(CoralStage.WORKING)
        log.info("The Coral passed its self-test and is in use")
        return process

    async def _look(self) -> Path | None:
        """Return the compiled network, if there is one and a Coral to run it on. Have it made if need be."""
        compiled = find_compiled(self._state_dir, self._manifest)
        if compiled:
            await self._compilation.stop()
        if is_plugged_in():
            self._has_been_seen = True
            if not compiled:
                await self._compilation.want(self._model, self._manifest.network.sha256)
                self._state = None
            return compiled
        if has_card():
            self._state = CoralState(CoralStage.NO_DRIVER)
            return None
        # A Coral that has gone from the bus after a failure may have lost its power, so that stays on show.
        if self.state.stage is CoralStage.UNPLUGGED:
            self._state = self.state
            return None
        if self.state.stage is not CoralStage.FAILED:
            self._state = CoralState(CoralStage.ABSENT)
        # A device that is named is tried even if sysfs does not show it.
        return None if self._device == AUTO else compiled

    def _report(self, cause: str) -> None:
        obstacle = Obstacle.NO_RUNTIME if cause.startswith(NO_LIBRARY) else None
        is_card = has_card() and not usb_sticks()
        self._state = CoralState(CoralStage.FAILED, obstacle, cause, is_card=is_card)
