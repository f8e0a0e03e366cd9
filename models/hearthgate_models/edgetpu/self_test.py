"""Checks an accelerator by comparing its answers with the CPU's, which works for any model."""

import io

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


class CheckedBackend:
    """An accelerator that has passed the self-test. It raises `ModelError` whenever it fails that test."""

    def __init__(self, accelerator: Backend, cpu: Backend) -> None:
        accelerator.stand_in_for(cpu)
        self._accelerator = accelerator
        pictures = (Image.open(io.BytesIO(card(name))).convert("RGB").resize(cpu.size) for name in NAMES)
        self.cards = [cpu.to_tensor(picture) for picture in pictures]
        self._expected = self._answers(cpu)
        self._tolerances = [
            max(SHARE_OF_SPREAD * np.sqrt(values.var(axis=0).mean()), ROUNDING_STEPS * step)
            for values, step in zip(self._expected, cpu.output_steps, strict=True)
        ]
        self._last_tensor = b""
        self._last_answer = b""
        self.check()

    def check(self) -> None:
        """Run the self-test: every test card must get nearly the answer that the CPU gave it."""
        found = self._answers(self._accelerator)
        for values, expected, tolerance in zip(found, self._expected, self._tolerances, strict=True):
            errors = np.sqrt(np.square(values - expected).mean(axis=1))
            if not errors.max() <= tolerance:  # The test is negated so that NaN fails it.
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

    def _answers(self, backend: Backend) -> list[NDArray[np.float32]]:
        """Return an array for each output of the network, with a row for each test card."""
        by_card = [list(backend.dequantise(backend.infer(tensor))) for tensor in self.cards]
        return [np.stack(rows) for rows in zip(*by_card, strict=True)]
