"""Checks an accelerator by comparing its answers with the CPU's, which works for any model."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.backend import Backend
from hearthgate_models.cards import NAMES, card
from hearthgate_models.errors import ModelError

# The chip rounds differently, so an output may be off by this share of its spread across the test cards.
SHARE_OF_SPREAD = 0.25
# An output may always be off by this many quantisation steps, since a model may hardly tell the cards apart.
ROUNDING_STEPS = 2
# Some networks magnify rounding, and those magnify a nudge of their input about as much. So an output may
# also be off by this many times what it moves when one level in every NUDGE_STRIDE changes by one.
TIMES_NUDGE = 2
NUDGE_STRIDE = 97


class CheckedBackend:
    """An accelerator that has passed the self-test. It raises `ModelError` whenever it fails that test."""

    def __init__(self, accelerator: Backend, cpu: Backend) -> None:
        accelerator.stand_in_for(cpu)
        self._accelerator = accelerator
        pictures = [Image.open(io.BytesIO(card(name))).convert("RGB").resize(cpu.size) for name in NAMES]
        self.cards = [cpu.to_tensor(picture) for picture in pictures]
        self._expected = _answers(cpu, self.cards)
        nudged = _answers(cpu, [cpu.to_tensor(_nudged(picture)) for picture in pictures])
        self._tolerances = [
            max(
                SHARE_OF_SPREAD * np.sqrt(values.var(axis=0).mean()),
                ROUNDING_STEPS * step,
                TIMES_NUDGE * np.median(_errors(moved, values)),
            )
            for values, moved, step in zip(self._expected, nudged, cpu.output_steps, strict=True)
        ]
        self._last_tensor = b""
        self._last_answer = b""
        self.check()

    def check(self) -> None:
        """Run the self-test: every test card must get nearly the answer that the CPU gave it."""
        found = _answers(self._accelerator, self.cards)
        for values, expected, tolerance in zip(found, self._expected, self._tolerances, strict=True):
            if not _errors(values, expected).max() <= tolerance:  # The test is negated so that NaN fails it.
                raise ModelError("it gave wrong answers for the test cards")

    def infer(self, tensor: bytes) -> bytes:
        """Return the answer. A flat or repeated one suggests a stuck chip, and sets off the self-test."""
        answer = self._accelerator.infer(tensor)
        is_flat = len(set(answer)) == 1
        is_repeated = answer == self._last_answer and tensor != self._last_tensor
        self._last_tensor = tensor
        self._last_answer = answer
        if is_flat or is_repeated:
            self.check()
        return answer


def _answers(backend: Backend, tensors: Sequence[bytes]) -> list[NDArray[np.float32]]:
    """Return an array for each output of the network, with a row for each tensor."""
    by_tensor = [list(backend.dequantise(backend.infer(tensor))) for tensor in tensors]
    return [np.stack(rows) for rows in zip(*by_tensor, strict=True)]


def _errors(found: NDArray[np.float32], expected: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the root-mean-square error of each row."""
    errors: NDArray[np.float32] = np.sqrt(np.square(found - expected).mean(axis=1))
    return errors


def _nudged(picture: Image.Image) -> Image.Image:
    levels = np.array(picture)
    levels.reshape(-1)[::NUDGE_STRIDE] ^= 1
    return Image.fromarray(levels)
