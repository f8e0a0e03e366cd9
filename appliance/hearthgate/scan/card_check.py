"""Shows workers the test cards. The first fresh worker sets the right answers, so any model will do."""

from math import isclose

from hearthgate.policy.scans import Scored
from hearthgate.scan.worker import Worker
from hearthgate_models.cards import NAMES, card

# One machine gives the same answers, but for the order in which floats are summed.
TOLERANCE = 1e-3


class CardCheck:
    def __init__(self) -> None:
        self._expected: list[list[float]] = []

    @property
    def model_is_constant(self) -> bool:
        return len(set(map(tuple, self._expected))) == 1

    async def passes(self, worker: Worker) -> bool:
        found = []
        for name in NAMES:
            scan = (await worker.scan(card(name))).scan
            if not isinstance(scan, Scored):
                return False
            found.append(list(scan.classes.values()))
        self._expected = self._expected or found
        return all(
            isclose(value, expected, abs_tol=TOLERANCE)
            for rows in zip(found, self._expected, strict=True)
            for value, expected in zip(*rows, strict=True)
        )
