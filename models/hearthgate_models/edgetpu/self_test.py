"""Holds an accelerator's answers against the CPU's, so that it needs to know nothing about the model."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.backend import Backend
from hearthgate_models.cards import NAMES, card
from hearthgate_models.errors import ModelError

# The chip rounds differently. An output may be off by this share of how much the cards differ in it,
SHARE_OF_SPREAD = 0.25
# or by this many quantisation steps, for a model that hardly tells the cards apart.
ROUNDING_STEPS = 2


class CheckedBackend:
    """Raises `ModelError` rather than give an answer from an accelerator that is seen to be wrong."""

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
        self._last = (b"", b"")
        self.check()

    def check(self) -> None:
        found = self._answers(self._accelerator)
        for values, expected, tolerance in zip(found, self._expected, self._tolerances, strict=True):
            if not np.sqrt(np.square(values - expected).mean(axis=1)).max() <= tolerance:  # NaN fails too
                raise ModelError("it gave wrong answers for the test cards")

    def infer(self, tensor: bytes) -> bytes:
        answer = self._accelerator.infer(tensor)
        (last_tensor, last_answer), self._last = self._last, (tensor, answer)
        if len(set(answer)) == 1 or (answer == last_answer and tensor != last_tensor):
            self.check()  # a flat or repeated answer is how a stuck chip looks
        return answer

    def _answers(self, backend: Backend) -> list[NDArray[np.float32]]:
        """For each output of the network, a row for each card."""
        by_card = [[*backend.dequantise(backend.infer(tensor))] for tensor in self.cards]
        return [np.stack(rows) for rows in zip(*by_card, strict=True)]
