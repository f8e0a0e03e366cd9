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
    width: int
    height: int
    score: float
    grade: str
    classes: Mapping[str, float]
    colours: tuple[Colour, Colour]  # the averages of the top half and the bottom half
    pixels: Image.Image = field(compare=False)  # the view that set the score
    embed: Callable[[], bytes] = field(compare=False)
    protected: bool  # whether the model is too sure of that view for it to be learned as fine
    learned: Sequence[tuple[Category, float]] = ()  # what each added category would make of the score

    @property
    def embedding(self) -> bytes:
        """Of the view that set the score, and empty if the model has none. Most pictures never need it."""
        return self.embed()


class Classifier:
    """Uses one core, and must be used by one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.manifest = manifest = load_manifest(folder)
        self.backend = CpuBackend(manifest.network.read(folder), manifest.input)
        self._head = Head(manifest.head.read(folder) if manifest.head else b"", self.backend.output_length)
        self._scale = Scale(manifest)
        self._space: Whitening | None = None
        if manifest.space and self.backend.pooled_length:
            self._space = Whitening(manifest.space.read(folder), self.backend.pooled_length)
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
        worst = max(views, key=lambda each: each.score)
        if not self.categories:
            return worst
        columns = zip(*((each.embedding, each.score, each.protected) for each in views), strict=True)
        return replace(worst, learned=list(changed_scores(self.categories, *columns)))

    def raw_log_odds(self, view: View) -> float:
        """Return what calibration needs: the evidence before any correction for size."""
        return raw_log_odds(self.manifest.classes, self.probabilities(view.pixels)) - discount(view.share)

    def probabilities(self, pixels: Image.Image) -> list[float]:
        """Return the probability of each class, in the manifest's order, for a view's pixels."""
        return self._probabilities(self.backend.run(pixels))

    def _probabilities(self, last_layer: Floats) -> list[float]:
        values: list[float] = self._head.run(last_layer).tolist()  # too few for NumPy to pay
        if self.manifest.output == "logits":
            highest = max(values)
            odds = [math.exp(value - highest) for value in values]
            total = sum(odds)
            values = [each / total for each in odds]
        # Written so that NaN fails: it would compare as below every threshold.
        if not (min(values) >= 0 and abs(sum(values) - 1) <= PROBABILITY_SUM_TOLERANCE):
            raise ModelError(f"the model put out {values}, not the {self.manifest.output} its manifest names")
        return values

    def _assess_view(self, picture: Picture, view: View) -> Assessment:
        classes = self.manifest.classes
        answer = self.backend.infer(self.backend.to_tensor(view.pixels))
        probabilities = self._probabilities(next(self.backend.dequantise(answer)))
        score = self._scale.score(
            raw_log_odds(classes, probabilities) - discount(view.share), view.longer_side
        )
        by_name = {each.name: probability for each, probability in zip(classes, probabilities, strict=True)}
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
        return self._space.embed(pooled) if self._space else b""
