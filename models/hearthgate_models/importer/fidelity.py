"""Compares an int8 build with the float network that it came from, on photos that it was not quantised by."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hearthgate_models.backend import Backend
from hearthgate_models.builder.layers import Doubles, FloatNetwork
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.decode.views import Picture, decode
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import Manifest
from hearthgate_models.mobilenet_v4.network import FEATURES
from hearthgate_models.predictor import Predictor
from hearthgate_models.scoring import ClassWeights, Scale

# A build is broken if its error is more than this share of the spread of the photos' own log-odds.
# ImageNet's checkpoint has a fifth.
MAX_ERROR_SHARE = 0.5
# A network whose log-odds vary less than this from photo to photo is not looking at them.
MIN_SPREAD = 0.01


@dataclass(frozen=True)
class Fidelity:
    """Each photo's log-odds of being unsafe, in float and in int8."""

    exact: Doubles
    built: Doubles
    longer_sides: Sequence[int]
    same_class: float
    """The share of the photos for which both find the same class the most probable."""

    @property
    def error(self) -> float:
        return float(np.abs(self.built - self.exact).mean())

    @property
    def spread(self) -> float:
        """How far a photo is from the average one. Like `error` it is a mean, which no one photo can sway."""
        return float(np.abs(self.exact - self.exact.mean()).mean())

    def check(self) -> None:
        """Raises `ModelError` if the model is of no use."""
        if np.median(self.exact) > 0:
            raise ModelError(
                f"the network takes {np.mean(self.exact > 0):.0%} of the photos for unsafe. "
                "Check that no grades are swapped, and that the photos are ordinary ones"
            )
        if self.spread < MIN_SPREAD:
            raise ModelError("the network gives every photo the same score. Check the weights and the photos")
        if self.error > MAX_ERROR_SHARE * self.spread:
            raise ModelError(
                f"the network does not survive int8: its log-odds are off by {self.error:.2f}, "
                f"and the photos differ by only {self.spread:.2f}"
            )

    def agreement(self, calibrated: Manifest) -> dict[str, float]:
        """Return the share of the photos that get the same verdict from both, in each zone."""
        scale = Scale(calibrated)
        exact, built = (
            np.array(list(map(scale.score, row, self.longer_sides))) for row in (self.exact, self.built)
        )
        return {
            zone: float(np.mean((exact >= threshold) == (built >= threshold)))
            for zone, threshold in calibrated.thresholds.items()
        }


def compare(folder: Path, manifest: Manifest, network: FloatNetwork, photos: Sequence[Path]) -> Fidelity:
    """Run the photos through the model in `folder`, and through `network` with the same head."""
    predictor = Predictor(folder, manifest.spec, len(manifest.classes))
    in_float = Backend(write_tflite(network, None, [FEATURES]), manifest.input)
    pictures = (decode(photo.read_bytes(), network.size) for photo in photos)
    views = [picture.views[0] for picture in pictures if isinstance(picture, Picture)]
    exact = [predictor.probabilities(in_float.run(view.pixels)) for view in views]
    built = [predictor.predict(view.pixels) for view in views]
    weights = ClassWeights(manifest.classes)
    return Fidelity(
        exact=np.array([weights.log_odds(row) for row in exact]),
        built=np.array([weights.log_odds(row) for row in built]),
        longer_sides=[view.longer_side for view in views],
        same_class=float(np.mean(np.argmax(exact, axis=1) == np.argmax(built, axis=1))),
    )
