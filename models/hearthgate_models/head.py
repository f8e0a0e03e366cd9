"""The head: dense layers that turn the network's first output into a value for each class.

They run in NumPy, so that the TFLite graph holds only what the Edge TPU maps. The file is a run of .npy
arrays: kernel, bias, kernel, bias, and so on.
"""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.errors import ModelError

Floats = NDArray[np.float32]


class Head:
    """Dense layers with ReLU between them. An empty file gives a head that passes its input through.

    Raises `ModelError` if the file is malformed, or if a layer does not fit the one before it.
    """

    def __init__(self, content: bytes, input_length: int) -> None:
        self._layers: list[tuple[Floats, Floats]] = []
        self.output_length = input_length
        file = io.BytesIO(content)
        while file.tell() < len(content):
            try:
                kernel = np.lib.format.read_array(file).astype(np.float32)
                bias = np.lib.format.read_array(file).astype(np.float32)
            except ValueError as error:
                raise ModelError(f"the head is not a run of .npy kernels and biases: {error}") from error
            if bias.ndim != 1 or kernel.shape != (self.output_length, len(bias)):
                raise ModelError(
                    f"the head's kernel {kernel.shape} and bias {bias.shape} do not fit "
                    f"the {self.output_length} values before them"
                )
            self._layers.append((kernel, bias))
            self.output_length = len(bias)

    def run(self, values: Floats) -> Floats:
        for index, (kernel, bias) in enumerate(self._layers):
            if index > 0:
                values = np.maximum(values, 0)
            values = values @ kernel + bias
        return values


def serialise_head(layers: Sequence[tuple[Floats, Floats]]) -> bytes:
    file = io.BytesIO()
    for layer in layers:
        for array in layer:
            np.lib.format.write_array(file, array.astype("<f4"), version=(1, 0))
    return file.getvalue()
