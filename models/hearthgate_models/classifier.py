"""Scores pictures with the model in a folder."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from hearthgate_models.custom_categories import Category, LegacyCategory, LinearCategory, changed_scores
from hearthgate_models.decode.pixels import Colour
from hearthgate_models.decode.views import TooSmall, View, decode
from hearthgate_models.embedding import Whitening
from hearthgate_models.manifest import load_manifest
from hearthgate_models.predictor import Predictor
from hearthgate_models.scoring import ClassWeights, Scale, discount, grade
from hearthgate_models.second_opinion import SecondNetwork, revised_score

__all__ = ["Assessment", "Classifier", "TooSmall"]

# Every cached scan holds its classes, so of a model with many only the most probable are given.
MAX_REPORTED_CLASSES = 10


@dataclass(frozen=True)
class Assessment:
    """What the model says of one picture. The score, grade, classes and pixels are its worst view's."""

    width: int
    height: int
    score: float
    grade: str
    classes: Mapping[str, float]  # the first network's probability of each class, by name
    colours: tuple[Colour, Colour]  # the averages of the top half and the bottom half
    pixels: Image.Image = field(compare=False)
    protected: bool  # whether the model is so sure that no allow category may lower the score
    is_settled: bool  # false if a second opinion has not been given, and might yet lower the score
    is_cut_out: bool  # whether the page shows through the picture, as it does round an emoji or a sprite
    is_by_part: bool  # whether the worst view is one of many parts or frames, and not the whole
    # These three are computed on demand, because most pictures never need them.
    embedding: Callable[[], bytes] = field(compare=False)  # empty without an embedder
    legacy_embedding: Callable[[], bytes] = field(compare=False)  # empty if the model has no whitening
    # Each custom category that would change the picture's score, with the score that it would give.
    category_scores: Callable[[], list[tuple[Category, float]]] = field(compare=False)


class MeasuredView(NamedTuple):
    """What calibration needs of one view."""

    log_odds: float
    """The first network's, before the correction for size that calibration fits."""
    longer_side: int
    second_score: float = 1.0
    """The second network's raw score. It is 1, which clears nothing, if that network was not asked."""


@dataclass(slots=True)
class _ScoredView:
    """One view, with the first network's answer and the score so far."""

    view: View
    outputs: bytes
    probabilities: list[float]
    log_odds: float
    score: float
    protected: bool
    is_settled: bool
    embedding: bytes = b""


class Classifier:
    """A loaded model. Raises `ModelError` if the folder's files are missing, altered or do not fit together.

    A classifier uses one core, and must be used by one thread at a time. Set `categories` to have each
    assessment say what a household's custom categories make of the picture. Linear categories act only
    if `embedder` is set too.
    """

    def __init__(self, folder: Path) -> None:
        manifest = load_manifest(folder)
        self.manifest = manifest
        self._folder = folder
        self._predictor = Predictor(folder, manifest.spec, len(manifest.classes))
        self.backend = self._predictor.backend
        self._weights = ClassWeights(manifest.classes)
        self._scale = Scale(manifest)
        self._whitening: Whitening | None = None
        if manifest.space and self.backend.pooled_length:
            self._whitening = Whitening(manifest.space.read(folder), self.backend.pooled_length)
        self.categories: Sequence[Category] = ()
        self.embedder: Callable[[Image.Image], bytes] | None = None
        self.ask_second: Callable[[Image.Image], float | None] = self._ask_own_second_network
        """Returns the second network's raw score, or None if there is no answer.

        That network is large, so the workers set this to ask one copy that they share.
        """

    def assess(self, data: bytes, blocks_from: float | None = None) -> Assessment | TooSmall:
        """Score a picture by the worst of its views. Raises `PictureError` if it cannot be decoded.

        `blocks_from` is the score from which the caller would block the picture, and so the score from which
        a second opinion is asked for. Without it, the result is final for every zone.
        """
        picture = decode(data, self.manifest.input.size)
        if isinstance(picture, TooSmall):
            return picture
        views = [self._score(view) for view in picture.views]
        if blocks_from is None:
            blocks_from = self.manifest.thresholds["untrusted"]
        worst = self._worst_after_second_opinion(views, blocks_from)
        racy = self._weights.total("racy", worst.probabilities)
        explicit = self._weights.total("explicit", worst.probabilities)
        # A flagged picture is known by the view that was flagged, and any other by the whole of it.
        telling = worst if worst.score >= self.manifest.thresholds["untrusted"] else views[0]
        return Assessment(
            width=picture.width,
            height=picture.height,
            score=worst.score,
            grade=grade(self.manifest, worst.score, racy=racy, explicit=explicit),
            classes=self._by_name(worst.probabilities),
            colours=picture.colours,
            pixels=worst.view.pixels,
            protected=worst.protected,
            is_settled=worst.is_settled,
            is_cut_out=picture.is_cut_out,
            is_by_part=worst.view.share < 1,
            embedding=partial(self._embed, telling),
            legacy_embedding=partial(self._legacy_embed, worst),
            category_scores=partial(self._category_scores, views),
        )

    def measure(self, view: View) -> MeasuredView:
        """Score a view for calibration, with a second opinion if the strictest zone would block it."""
        scored = self._score(view)
        second_score = None
        if not scored.is_settled and scored.score >= self.manifest.thresholds["untrusted"]:
            second_score = self._second_score(view, {})
        return MeasuredView(scored.log_odds, view.longer_side, 1.0 if second_score is None else second_score)

    def probabilities(self, pixels: Image.Image) -> list[float]:
        """Return the first network's probability of each class, in the manifest's order."""
        return self._predictor.predict(pixels)

    @cached_property
    def second_network(self) -> SecondNetwork:
        return SecondNetwork(self._folder, self.manifest)

    def _score(self, view: View) -> _ScoredView:
        manifest = self.manifest
        outputs = self.backend.infer(self.backend.to_tensor(view.pixels))
        probabilities = self._predictor.probabilities(next(self.backend.dequantise(outputs)))
        undiscounted = self._weights.log_odds(probabilities)
        log_odds = undiscounted - discount(manifest.view_discount, view.share)
        score = self._scale.score(log_odds, view.longer_side)
        # A view that the network is certain of is not overruled for being one of many.
        own_score = score if view.share == 1 else self._scale.score(undiscounted, view.longer_side)
        is_settled = manifest.second_opinion is None or own_score >= manifest.certain_score
        is_explicit = self._weights.total("explicit", probabilities) >= manifest.protected_probability
        protected = is_explicit or score >= manifest.thresholds["trusted"]
        return _ScoredView(view, outputs, probabilities, log_odds, score, protected, is_settled)

    def _worst_after_second_opinion(self, views: Sequence[_ScoredView], blocks_from: float) -> _ScoredView:
        """Ask about the worst view until that is one which passes, or whose score stands.

        So a picture that stays blocked mostly costs one question, however many views it has.
        """
        opinion = self.manifest.second_opinion
        answers: dict[bytes, float | None] = {}
        while True:
            worst = max(views, key=lambda view: view.score)
            if opinion is None or worst.is_settled or worst.score < blocks_from:
                return worst
            second_score = self._second_score(worst.view, answers)
            if second_score is None:
                return worst
            worst.score = revised_score(self.manifest, opinion, worst.score, second_score)
            worst.is_settled = True

    def _second_score(self, view: View, answers: dict[bytes, float | None]) -> float | None:
        """Ask about a view, unless `answers` holds its pixels, as it may for a tile that repeats."""
        assert self.manifest.second_opinion
        pixels = view.render(self.manifest.second_opinion.spec.input.size)
        levels = pixels.tobytes()
        if levels not in answers:
            answers[levels] = self.ask_second(pixels)
        return answers[levels]

    def _ask_own_second_network(self, pixels: Image.Image) -> float:
        return self.second_network.raw_score(pixels)

    def _by_name(self, probabilities: Sequence[float]) -> dict[str, float]:
        classes = self.manifest.classes
        likeliest = heapq.nlargest(MAX_REPORTED_CLASSES, range(len(classes)), key=probabilities.__getitem__)
        return {classes[index].name: probabilities[index] for index in sorted(likeliest)}

    def _category_scores(self, views: Sequence[_ScoredView]) -> list[tuple[Category, float]]:
        return [*self._legacy_scores(views), *self._linear_scores(views)]

    def _legacy_scores(self, views: Sequence[_ScoredView]) -> Iterable[tuple[Category, float]]:
        categories = [category for category in self.categories if isinstance(category, LegacyCategory)]
        if not categories:
            return ()
        embeddings = [self._legacy_embed(view) for view in views]
        protected = [view.protected for view in views]
        return changed_scores(categories, embeddings, [view.score for view in views], protected)

    def _linear_scores(self, views: Sequence[_ScoredView]) -> Iterable[tuple[Category, float]]:
        """A block category needs every view embedded, and an allow category only those that it may clear."""
        categories = [category for category in self.categories if isinstance(category, LinearCategory)]
        if not (categories and self.embedder):
            return ()
        flagged_from = self.manifest.thresholds["untrusted"]
        is_fixed = [view.protected or view.score < flagged_from for view in views]
        needs_all = any(category.unwanted for category in categories)
        needed = [view for view, fixed in zip(views, is_fixed, strict=True) if needs_all or not fixed]
        if not needed:
            return ()
        for view in needed:
            self._embed(view)
        like_nothing = bytes(len(needed[0].embedding))
        embeddings = [view.embedding or like_nothing for view in views]
        return changed_scores(categories, embeddings, [view.score for view in views], is_fixed)

    def _embed(self, view: _ScoredView) -> bytes:
        if self.embedder and not view.embedding:
            view.embedding = self.embedder(view.view.pixels)
        return view.embedding

    def _legacy_embed(self, view: _ScoredView) -> bytes:
        _, *pooled = self.backend.dequantise(view.outputs)
        return self._whitening.embed(pooled) if self._whitening else b""
