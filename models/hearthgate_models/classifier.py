"""Scores pictures with the model in a folder."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from PIL import Image

from hearthgate_models.backend import CpuBackend
from hearthgate_models.custom_categories import Category, changed_scores, is_protected
from hearthgate_models.decode import Picture, TooSmall, View, decode
from hearthgate_models.decode.pixels import Colour
from hearthgate_models.embedding import Whitening
from hearthgate_models.errors import ModelError
from hearthgate_models.head import Floats, Head
from hearthgate_models.manifest import load_manifest
from hearthgate_models.scoring import Scale, discount, grade, raw_log_odds

__all__ = ["Assessment", "Classifier", "TooSmall"]

# A softmax in eight bits loses up to 1/512 a class.
PROBABILITY_SUM_TOLERANCE = 0.05


@dataclass(frozen=True)
class Assessment:
    """What the model says of one picture. All but the size and the colours describe its worst view."""

    width: int
    height: int
    score: float
    grade: str
    classes: Mapping[str, float]  # the probability of each class, by name
    colours: tuple[Colour, Colour]  # the averages of the top half and the bottom half
    pixels: Image.Image = field(compare=False)
    embed: Callable[[], bytes] = field(compare=False)
    protected: bool  # whether the model is so sure that no allow category may lower the score
    # Each custom category that would change the picture's score, with the score that it would give.
    category_scores: Sequence[tuple[Category, float]] = ()

    @property
    def embedding(self) -> bytes:
        """The worst view's embedding, or nothing if the model has no whitening.

        It is computed on demand, because most pictures never need it.
        """
        return self.embed()


class Classifier:
    """A loaded model. Raises `ModelError` if the folder's files are missing, altered or do not fit together.

    A classifier uses one core, and must be used by one thread at a time. Set `categories` to have each
    assessment say what a household's custom categories make of the picture.
    """

    def __init__(self, folder: Path) -> None:
        manifest = load_manifest(folder)
        self.manifest = manifest
        self.backend = CpuBackend(manifest.network.read(folder), manifest.input)
        self._head = Head(manifest.head.read(folder) if manifest.head else b"", self.backend.output_length)
        self._scale = Scale(manifest)
        self._whitening: Whitening | None = None
        if manifest.space and self.backend.pooled_length:
            self._whitening = Whitening(manifest.space.read(folder), self.backend.pooled_length)
        self.categories: Sequence[Category] = ()
        if self._head.output_length != len(manifest.classes):
            raise ModelError(
                f"the manifest lists {len(manifest.classes)} classes, "
                f"but the model puts out {self._head.output_length} values"
            )

    def assess(self, data: bytes) -> Assessment | TooSmall:
        """Score a picture by the worst of its views. Raises `PictureError` if it cannot be decoded."""
        picture = decode(data, self.manifest.input.size)
        if isinstance(picture, TooSmall):
            return picture
        views = [self._assess_view(picture, view) for view in picture.views]
        worst = max(views, key=lambda view: view.score)
        if not self.categories:
            return worst
        changes = changed_scores(
            self.categories,
            [view.embedding for view in views],
            [view.score for view in views],
            [view.protected for view in views],
        )
        return replace(worst, category_scores=list(changes))

    def raw_log_odds(self, view: View) -> float:
        """Return the log-odds that a view is unsafe, before the correction for size that calibration fits."""
        return raw_log_odds(self.manifest.classes, self.probabilities(view.pixels)) - discount(view.share)

    def probabilities(self, pixels: Image.Image) -> list[float]:
        """Return the probability of each class, in the manifest's order, for a view's pixels."""
        return self._probabilities(self.backend.run(pixels))

    def _probabilities(self, last_layer: Floats) -> list[float]:
        # There are so few classes that plain Python is quicker than NumPy.
        values: list[float] = self._head.run(last_layer).tolist()
        if self.manifest.output == "logits":
            highest = max(values)
            weights = [math.exp(value - highest) for value in values]
            total = sum(weights)
            values = [weight / total for weight in weights]
        # The test is negated so that NaN fails it. A score of NaN would pass every threshold.
        if not (min(values) >= 0 and abs(sum(values) - 1) <= PROBABILITY_SUM_TOLERANCE):
            raise ModelError(f"the model put out {values}, not the {self.manifest.output} its manifest names")
        return values

    def _assess_view(self, picture: Picture, view: View) -> Assessment:
        classes = self.manifest.classes
        answer = self.backend.infer(self.backend.to_tensor(view.pixels))
        probabilities = self._probabilities(next(self.backend.dequantise(answer)))
        log_odds = raw_log_odds(classes, probabilities) - discount(view.share)
        score = self._scale.score(log_odds, view.longer_side)
        by_name = {kind.name: probability for kind, probability in zip(classes, probabilities, strict=True)}
        return Assessment(
            picture.width,
            picture.height,
            score,
            grade(self.manifest, score, probabilities),
            by_name,
            picture.colours,
            view.pixels,
            partial(self._embed, answer),
            is_protected(self.manifest, score, by_name),
        )

    def _embed(self, answer: bytes) -> bytes:
        _, *pooled = self.backend.dequantise(answer)
        return self._whitening.embed(pooled) if self._whitening else b""
