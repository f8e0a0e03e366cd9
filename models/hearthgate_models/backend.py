"""Runs a TFLite network on one CPU core, through XNNPACK."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import Input

TENSOR_TYPES = (np.float32, np.int8, np.uint8)


class CpuBackend:
    def __init__(self, network: bytes, spec: Input) -> None:
        try:
            self._interpreter = Interpreter(model_content=network, num_threads=1)
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ModelError(f"the network is not a TFLite file that LiteRT can run: {error}") from error
        inputs = self._interpreter.get_input_details()
        width, height = spec.size
        self._shape = [1, height, width, 3]
        if (shapes := [each["shape"].tolist() for each in inputs]) != [self._shape]:
            raise ModelError(
                f"the manifest's input means shape {self._shape}, but the network takes {shapes}"
            )
        self._input, self._output = inputs[0], self._interpreter.get_output_details()[0]
        for tensor in (self._input, self._output):
            quantised = tensor["dtype"] is not np.float32
            if tensor["dtype"] not in TENSOR_TYPES or (quantised and not tensor["quantization"][0]):
                raise ModelError(f"tensor {tensor['name']} must be float32, or quantised int8 or uint8")
        self.output_length = int(np.prod(self._output["shape"]))
        self._spec = spec
        self._byte_table = None if self._input["dtype"] is np.float32 else self._quantised_levels()

    def run(self, pixels: Image.Image) -> NDArray[np.float32]:
        """Return the network's first output for an RGB picture of the input's size."""
        self._interpreter.set_tensor(self._input["index"], self._to_tensor(pixels).reshape(self._shape))
        self.invoke()
        output: NDArray[np.float32] = self._interpreter.get_tensor(self._output["index"]).astype(np.float32)
        scale, zero_point = self._output["quantization"]
        return (output.ravel() - zero_point) * scale if scale else output.ravel()

    def invoke(self) -> None:
        """Bare inference, on the picture that was last given to `run`."""
        self._interpreter.invoke()

    def _to_tensor(self, pixels: Image.Image) -> NDArray[np.generic]:
        levels = pixels.tobytes("raw", self._spec.channels)
        if self._byte_table is None:
            return self._standardise(np.frombuffer(levels, np.uint8).reshape(-1, 3)).astype(np.float32)
        return np.frombuffer(levels.translate(self._byte_table), self._input["dtype"])

    def _standardise(self, levels: NDArray[np.uint8]) -> NDArray[np.float64]:
        return (levels - np.array(self._spec.mean, float)) / np.array(self._spec.std, float)

    def _quantised_levels(self) -> bytes:
        scale, zero_point = self._input["quantization"]
        limits = np.iinfo(self._input["dtype"])
        values = self._standardise(np.arange(256, dtype=np.uint8)[:, None])[:, 0]
        return bytes(np.rint(values / scale + zero_point).clip(limits.min, limits.max).astype(limits.dtype))
