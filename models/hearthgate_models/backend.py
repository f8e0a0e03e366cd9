"""Runs a TFLite network on one CPU core, through XNNPACK."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import Input

TENSOR_TYPES = (np.float32, np.int8, np.uint8)
STDERR = 2


class CpuBackend:
    def __init__(self, network: bytes, spec: Input) -> None:
        try:
            self._interpreter = Interpreter(model_content=network, num_threads=1)
            with _stderr_muted():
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
        self._channels = spec.channels
        self._tensor_value = self._tabulate_levels(spec)
        # Most quantised inputs are the levels plus a constant, which is much faster to add than to look up.
        offsets = self._tensor_value - np.arange(256).astype(self._input["dtype"])[:, None]
        self._offset = offsets[0, 0] if offsets.itemsize == 1 and np.ptp(offsets) == 0 else None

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
        levels = pixels.tobytes("raw", self._channels)
        if self._offset is not None:
            shifted: NDArray[np.generic] = np.frombuffer(levels, self._tensor_value.dtype) + self._offset
            return shifted
        return self._tensor_value[np.frombuffer(levels, np.uint8).reshape(-1, 3), np.arange(3)]

    def _tabulate_levels(self, spec: Input) -> NDArray[np.generic]:
        """Return what the input tensor holds for each of 256 levels and three channels."""
        values = (np.arange(256.0)[:, None] - np.array(spec.mean)) / np.array(spec.std)
        scale, zero_point = self._input["quantization"]
        if self._input["dtype"] is not np.float32:
            limits = np.iinfo(self._input["dtype"])
            values = np.rint(values / scale + zero_point).clip(limits.min, limits.max)
        table: NDArray[np.generic] = values.astype(self._input["dtype"])
        return table


@contextmanager
def _stderr_muted() -> Iterator[None]:
    """LiteRT announces XNNPACK from C++, and has no setting against it. Its errors arrive as exceptions."""
    saved = os.dup(STDERR)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), STDERR)
        yield
    finally:
        os.dup2(saved, STDERR)
        os.close(saved)
