"""Runs a TFLite network: on one CPU core through XNNPACK, or on a delegate."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import Input
from hearthgate_models.runtime import cpu_runtime

TENSOR_TYPES = (np.float32, np.int8, np.uint8)
STDERR = 2


class Backend:
    def __init__(
        self, network: bytes, spec: Input, runtime: ModuleType | None = None, delegates: Sequence[object] = ()
    ) -> None:
        try:
            self._interpreter = (runtime or cpu_runtime()).Interpreter(
                model_content=network, num_threads=1, experimental_delegates=list(delegates)
            )
            with _stderr_muted():
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ModelError(f"the network is not a TFLite file that LiteRT can run: {error}") from error
        inputs = self._interpreter.get_input_details()
        width, height = self.size = spec.size
        self._shape = [1, height, width, 3]
        if (shapes := [each["shape"].tolist() for each in inputs]) != [self._shape]:
            raise ModelError(
                f"the manifest's input means shape {self._shape}, but the network takes {shapes}"
            )
        self._input, self._outputs = inputs[0], self._interpreter.get_output_details()
        for tensor in (self._input, self._outputs[0]):
            quantised = tensor["dtype"] is not np.float32
            if tensor["dtype"] not in TENSOR_TYPES or (quantised and not tensor["quantization"][0]):
                raise ModelError(f"tensor {tensor['name']} must be float32, or quantised int8 or uint8")
        self.output_length = int(np.prod(self._outputs[0]["shape"]))
        self.pooled_length = sum(int(np.prod(each["shape"])) for each in self._outputs[1:])
        self.output_steps: list[float] = [each["quantization"][0] for each in self._outputs]
        self._channels = spec.channels
        self._tensor_value = self._tabulate_levels(spec)
        # Most quantised inputs are the levels plus a constant, which is much faster to add than to look up.
        offsets = self._tensor_value - np.arange(256).astype(self._input["dtype"])[:, None]
        self._offset = offsets[0, 0] if offsets.itemsize == 1 and np.ptp(offsets) == 0 else None

    def run(self, pixels: Image.Image) -> NDArray[np.float32]:
        """Return the network's first output for an RGB picture of the input's size."""
        return self.outputs(pixels)[0]

    def outputs(self, pixels: Image.Image) -> list[NDArray[np.float32]]:
        """Return every output of the network, each flattened."""
        return [*self.dequantise(self.infer(self.to_tensor(pixels)))]

    def infer(self, tensor: bytes) -> bytes:
        """The input tensor's bytes to those of all outputs, end to end: the form that crosses a pipe."""
        values = np.frombuffer(tensor, self._input["dtype"]).reshape(self._shape)
        self._interpreter.set_tensor(self._input["index"], values)
        self.invoke()
        return b"".join(self._interpreter.get_tensor(each["index"]).tobytes() for each in self._outputs)

    def dequantise(self, answer: bytes) -> Iterator[NDArray[np.float32]]:
        offset = 0
        for each in self._outputs:
            raw = np.frombuffer(answer, each["dtype"], math.prod(each["shape"]), offset)
            offset += raw.nbytes
            scale, zero_point = each["quantization"]
            yield (raw.astype(np.float32) - zero_point) * (scale or 1)

    def stand_in_for(self, other: "Backend") -> None:
        """Answer in the same layout as `other`. A compiler may reorder the outputs, but not change them."""
        order = {each["name"]: place for place, each in enumerate(other._outputs)}
        self._outputs.sort(key=lambda each: order.get(each["name"], 0))
        if self._layout() != other._layout():
            raise ModelError("the compiled model's tensors are not those of the model in use")

    def invoke(self) -> None:
        """Bare inference, on the picture that was last given to `run`."""
        self._interpreter.invoke()

    def to_tensor(self, pixels: Image.Image) -> bytes:
        levels = pixels.tobytes("raw", self._channels)
        tensor: NDArray[np.generic]
        if self._offset is not None:
            tensor = np.frombuffer(levels, self._tensor_value.dtype) + self._offset
        else:
            tensor = self._tensor_value[np.frombuffer(levels, np.uint8).reshape(-1, 3), np.arange(3)]
        return tensor.tobytes()

    def _layout(self) -> list[tuple[Any, ...]]:
        tensors = (self._input, *self._outputs)
        return [(each["dtype"], each["shape"].prod(), each["quantization"]) for each in tensors]

    def _tabulate_levels(self, spec: Input) -> NDArray[np.generic]:
        """Return what the input tensor holds for each of 256 levels and three channels."""
        values = (np.arange(256.0)[:, None] - np.array(spec.mean)) / np.array(spec.std)
        scale, zero_point = self._input["quantization"]
        if self._input["dtype"] is not np.float32:
            limits = np.iinfo(self._input["dtype"])
            values = np.rint(values / scale + zero_point).clip(limits.min, limits.max)
        table: NDArray[np.generic] = values.astype(self._input["dtype"])
        return table


class CpuBackend(Backend):
    """Asks its `accelerator` first, if it is given one. An empty answer leaves the work to the CPU."""

    accelerator: Callable[[bytes], bytes] | None = None

    def infer(self, tensor: bytes) -> bytes:
        return (self.accelerator and self.accelerator(tensor)) or super().infer(tensor)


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
