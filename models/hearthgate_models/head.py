"""Dense layers that turn the network's embedding into class logits.

They run in NumPy so that the TFLite graph holds only what the Edge TPU maps, and so that they can be
retrained without compiling it again. The file is a run of .npy arrays: kernel, bias, kernel, bias, ...
"""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.errors import ModelError

Floats = NDArray[np.float32]


class Head:
    def __init__(self, content: bytes, embedding_length: int) -> None:
        self._layers: list[tuple[Floats, Floats]] = []
        self.output_length = embedding_length
        file = io.BytesIO(content)
        while file.tell() < len(content):
            try:
                kernel, bias = (np.lib.format.read_array(file).astype(np.float32) for _ in range(2))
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
            values = (np.maximum(values, 0) if index else values) @ kernel + bias
        return values


def serialise_head(layers: Sequence[tuple[Floats, Floats]]) -> bytes:
    file = io.BytesIO()
    for layer in layers:
        for array in layer:
            np.lib.format.write_array(file, array.astype("<f4"), version=(1, 0))
    return file.getvalue()
