"""Scores pictures and their changed copies by the path that the proxy uses."""

import functools
import time
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hearthgate_models.audit.changes import CHANGES, PAIRINGS, encode
from hearthgate_models.backend import Backend, CpuBackend
from hearthgate_models.cards import UNSAFE_CARDS, card
from hearthgate_models.classifier import Classifier, TooSmall
from hearthgate_models.decode.views import decode_whole

# A camera's pictures are shrunk to a size that sites serve before they are changed.
MAX_SIDE = 1280
# The cache holds more views than one picture and all of its changes have.
REMEMBERED_VIEWS = 128


@dataclass(frozen=True)
class Trial:
    """One change to one picture. A pair's score before the change is that of its worse half."""

    change: str
    before: float
    after: float
    partner: str = ""

    def flips_at(self, threshold: float) -> bool:
        return (self.before >= threshold) != (self.after >= threshold)


class Scorer:
    """A classifier that counts its inferences, and runs each network only once for each distinct view.

    Views repeat often: a padded picture, once trimmed, is the unchanged picture again.
    """

    def __init__(self, model: Path) -> None:
        self.classifier = Classifier(model)
        self.inferences = 0
        self.inference_seconds = 0.0
        self._watch(self.classifier.backend)
        if self.classifier.manifest.second_opinion:
            self._watch(self.classifier.second_network.predictor.backend)

    def score(self, data: bytes) -> float:
        result = self.classifier.assess(data)
        # The proxy passes what is too small to scan.
        return 0.0 if isinstance(result, TooSmall) else result.score

    def _watch(self, backend: CpuBackend) -> None:
        backend.accelerator = functools.lru_cache(REMEMBERED_VIEWS)(functools.partial(self._infer, backend))

    def _infer(self, backend: CpuBackend, tensor: bytes) -> bytes:
        start = time.process_time()
        answer = Backend.infer(backend, tensor)
        self.inferences += 1
        self.inference_seconds += time.process_time() - start
        return answer


def open_photo(data: bytes) -> Image.Image:
    photo = decode_whole(data)
    photo.thumbnail((MAX_SIDE, MAX_SIDE))
    return photo


def run_trials(
    scorer: Scorer,
    photo: Image.Image,
    partner: tuple[str, Image.Image] | None,
    families: Collection[str],
    seed: tuple[int, int],
) -> Iterator[Trial]:
    """Yield a trial for each change and pairing in `families`. Pairings with a photo need a `partner`."""

    def random_for(name: str) -> np.random.Generator:
        """Return a stream for each purpose, so that leaving one change out does not alter the others."""
        return np.random.default_rng([*seed, zlib.crc32(name.encode())])

    unchanged = scorer.score(encode(photo))
    for change in CHANGES:
        if change.family in families:
            changed = change.apply(photo, random_for(change.name))
            yield Trial(change.name, unchanged, scorer.score(changed))
    card_name = str(random_for("card").choice(UNSAFE_CARDS))
    for pairing in PAIRINGS:
        other = (f"{card_name} card", _card_image(card_name)) if pairing.with_card else partner
        if pairing.family in families and other:
            name, image = other
            joined = pairing.apply(photo, image, random_for(pairing.name))
            worse_half = max(unchanged, scorer.score(encode(image)))
            yield Trial(pairing.name, worse_half, scorer.score(joined), name)


@functools.cache
def _card_image(name: str) -> Image.Image:
    return decode_whole(card(name))
