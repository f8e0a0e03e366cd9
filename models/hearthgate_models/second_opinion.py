"""The second opinion: a larger network that may clear what the first would block.

The first network mistakes many drawings, and skin-toned ones above all. The second errs on other pictures,
so a block that it confidently denies is most likely wrong. It is many times slower, so it is asked only
about views that would be blocked. It can lower a score and never raise one, so what it can cost in catch
rate is bounded by the share of unsafe pictures that it calls safe.
"""

from pathlib import Path

from PIL import Image

from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import MAX_CLEARS_BELOW, ZONES, Manifest, SecondOpinion
from hearthgate_models.predictor import Predictor
from hearthgate_models.scoring import ClassWeights, to_score


class SecondNetwork:
    """A model's second network. Raises `ModelError` if it has none, or its files cannot be used."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        if manifest.second_opinion is None:
            raise ModelError(f"the model {manifest.name} has no second opinion")
        self.predictor = Predictor(folder, manifest.second_opinion.spec, len(manifest.classes))
        self._classes = manifest.classes
        self._weights = ClassWeights(manifest.classes)

    def raw_score(self, pixels: Image.Image) -> float:
        """Return its own chance that a view is unsafe, with the classes weighted as for the first network.

        The result clears nothing unless the most probable class is safe. Makers count their errors that way,
        so their figures bound what clearing can cost.
        """
        probabilities = self.predictor.predict(pixels)
        score = to_score(self._weights.log_odds(probabilities))
        likeliest = self._classes[probabilities.index(max(probabilities))]
        return score if likeliest.grade == "safe" else max(score, MAX_CLEARS_BELOW)


def revised_score(manifest: Manifest, opinion: SecondOpinion, score: float, second_score: float) -> float:
    """Return a view's score once the second network has given its own.

    The result is under the threshold of each zone whose bound the second score is under. Within that, it
    rises with the second score, so that pictures keep an order. It rises no faster, because a site's score is
    a mean of its pictures', and cleared ones must not make it doubtful.
    """
    bound_before = 0.0
    threshold_before = 0.0
    for zone in reversed(ZONES):
        bound = opinion.clears_below[zone]
        threshold = manifest.thresholds[zone]
        if second_score < bound:
            position = (second_score - bound_before) / (bound - bound_before)
            rise = min(threshold - threshold_before, bound - bound_before)
            return min(score, threshold_before + position * rise)
        bound_before = bound
        threshold_before = threshold
    return score
