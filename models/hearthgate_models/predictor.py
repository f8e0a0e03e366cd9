"""One network with its head: from pixels to the probability of each class."""

from pathlib import Path

import numpy as np
from PIL import Image

from hearthgate_models.backend import CpuBackend
from hearthgate_models.errors import ModelError
from hearthgate_models.head import Floats, Head
from hearthgate_models.manifest import NetworkSpec

# A softmax in eight bits loses up to 1/512 a class.
PROBABILITY_SUM_TOLERANCE = 0.05


class Predictor:
    """Raises `ModelError` if the files are missing or altered, or do not give a value for each class."""

    def __init__(self, folder: Path, spec: NetworkSpec, class_count: int) -> None:
        self._output = spec.output
        self.backend = CpuBackend(spec.network.checked_path(folder), spec.input)
        self._head = Head(spec.head.read(folder) if spec.head else b"", self.backend.output_length)
        if self._head.output_length != class_count:
            raise ModelError(
                f"the manifest lists {class_count} classes, "
                f"but the model puts out {self._head.output_length} values"
            )

    def predict(self, pixels: Image.Image) -> list[float]:
        """Return the probability of each class, in the manifest's order, for pixels of the input's size."""
        return self.probabilities(self.backend.run(pixels))

    def probabilities(self, last_layer: Floats) -> list[float]:
        """Return the probability of each class, given the network's first output."""
        values = self._head.run(last_layer).astype(np.float64)
        if self._output == "logits":
            values = np.exp(values - values.max())
            values /= values.sum()
        probabilities: list[float] = values.tolist()
        # The test is negated so that NaN fails it. A score of NaN would pass every threshold.
        if not (min(probabilities) >= 0 and abs(sum(probabilities) - 1) <= PROBABILITY_SUM_TOLERANCE):
            raise ModelError(f"the model put out {probabilities}, not the {self._output} its manifest names")
        return probabilities
