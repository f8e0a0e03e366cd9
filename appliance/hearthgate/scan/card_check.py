"""Noticing a worker whose answers have gone wrong, by showing it the test cards."""

from math import inf, isclose

from hearthgate.scan.protocol import PictureScored, ScorePicture
from hearthgate.scan.worker import Worker
from hearthgate_models.cards import NAMES, card

# One machine gives the same answers each time, but for the order in which floats are summed.
TOLERANCE = 1e-3

_FIRST_OPINION_ONLY = ScorePicture(blocks_from=inf)


class CardCheck:
    """Takes the first worker's answers as the right ones, so that the check works with any model."""

    def __init__(self) -> None:
        self._expected: list[list[float]] = []

    @property
    def model_is_constant(self) -> bool:
        """Whether the model gave one answer for every test card, as a broken model does."""
        return len(set(map(tuple, self._expected))) == 1

    async def passes(self, worker: Worker) -> bool:
        answers = []
        for name in NAMES:
            reply = await worker.run(_FIRST_OPINION_ONLY, card(name))
            if not isinstance(reply, PictureScored):
                return False
            answers.append(list(reply.scan.classes.values()))
        if not self._expected:
            self._expected = answers
        return all(
            isclose(probability, expected, abs_tol=TOLERANCE)
            for answer, expected_answer in zip(answers, self._expected, strict=True)
            for probability, expected in zip(answer, expected_answer, strict=True)
        )
