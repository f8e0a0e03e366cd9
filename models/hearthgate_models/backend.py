"""Runs a TFLite network: on one CPU core through XNNPACK, or on a delegate."""

import ctypes
import math
import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
LEVELS = 256


class Backend:
    """A loaded network, whose input is checked against the manifest's. Raises `ModelError` if it cannot run.

    A picture passes through `to_tensor`, `infer` and `dequantise`. The steps exchange plain bytes, so that
    another process can do the middle one. The first output feeds the head, and any others are the pooled
    middle layers from which an embedding is made. A network that is given by its path takes less memory.
    """

    def __init__(
        self,
        network: bytes | Path,
        spec: Input,
        runtime: ModuleType | None = None,
        delegates: Sequence[object] = (),
    ) -> None:
        try:
            if runtime is None:
                runtime = cpu_runtime()
            source = {"model_path": str(network)} if isinstance(network, Path) else {"model_content": network}
            self._interpreter = runtime.Interpreter(
                **source, num_threads=1, experimental_delegates=list(delegates)
            )
            with stderr_muted():
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ModelError(f"the network is not a TFLite file that LiteRT can run: {error}") from error
        if isinstance(network, Path):
            _release_pages(network)
        self.size = spec.size
        width, height = spec.size
        self._shape = [1, height, width, 3]
        inputs = self._interpreter.get_input_details()
        shapes = [tensor["shape"].tolist() for tensor in inputs]
        if shapes != [self._shape]:
            raise ModelError(
                f"the manifest's input means shape {self._shape}, but the network takes {shapes}"
            )
        self._input = inputs[0]
        self._outputs = self._interpreter.get_output_details()
        _check_type(self._input)
        _check_type(self._outputs[0])
        self.output_length = int(np.prod(self._outputs[0]["shape"]))
        self.pooled_length = sum(int(np.prod(output["shape"])) for output in self._outputs[1:])
        # The size of one quantisation step in each output. It is 0 for a float output.
        self.output_steps: list[float] = [output["quantization"][0] for output in self._outputs]
        self._channels = spec.channels
        self._tensor_value = self._tabulate_levels(spec)
        # Most quantised inputs are the levels plus a constant, which is much faster to add than to look up.
        offsets = self._tensor_value - np.arange(LEVELS).astype(self._input["dtype"])[:, None]
        self._offset = offsets[0, 0] if offsets.itemsize == 1 and np.ptp(offsets) == 0 else None

    def run(self, pixels: Image.Image) -> NDArray[np.float32]:
        """Return the network's first output for an RGB picture of the input's size."""
        return self.outputs(pixels)[0]

    def outputs(self, pixels: Image.Image) -> list[NDArray[np.float32]]:
        """Return every output of the network, each flattened."""
        return list(self.dequantise(self.infer(self.to_tensor(pixels))))

    def infer(self, tensor: bytes) -> bytes:
        """Run the network on an input tensor, and return the bytes of all its outputs, end to end."""
        values = np.frombuffer(tensor, self._input["dtype"]).reshape(self._shape)
        self._interpreter.set_tensor(self._input["index"], values)
        self.invoke()
        return b"".join(self._interpreter.get_tensor(output["index"]).tobytes() for output in self._outputs)

    def dequantise(self, answer: bytes) -> Iterator[NDArray[np.float32]]:
        """Split what `infer` returned into outputs, and yield the real values of each."""
        offset = 0
        for output in self._outputs:
            raw = np.frombuffer(answer, output["dtype"], math.prod(output["shape"]), offset)
            offset += raw.nbytes
            scale, zero_point = output["quantization"]
            if not scale:  # A float output is not quantised.
                scale = 1
            yield (raw.astype(np.float32) - zero_point) * scale

    def stand_in_for(self, other: "Backend") -> None:
        """Put the outputs in the same order as those of `other`, since a compiler may have reordered them.

        Raises `ModelError` if the two networks' tensors differ in anything else.
        """
        order = {output["name"]: place for place, output in enumerate(other._outputs)}
        self._outputs.sort(key=lambda output: order.get(output["name"], 0))
        if self._layout() != other._layout():
            raise ModelError("the compiled model's tensors are not those of the model in use")

    def invoke(self) -> None:
        """Run the network on the input that it already holds. This is what "bare inference" times."""
        self._interpreter.invoke()

    def to_tensor(self, pixels: Image.Image) -> bytes:
        """Return the input tensor for an RGB picture of the input's size."""
        levels = pixels.tobytes("raw", self._channels)
        tensor: NDArray[np.generic]
        if self._offset is not None:
            tensor = np.frombuffer(levels, self._tensor_value.dtype) + self._offset
        else:
            tensor = self._tensor_value[np.frombuffer(levels, np.uint8).reshape(-1, 3), np.arange(3)]
        return tensor.tobytes()

    def _layout(self) -> list[tuple[Any, ...]]:
        tensors = (self._input, *self._outputs)
        return [(tensor["dtype"], tensor["shape"].prod(), tensor["quantization"]) for tensor in tensors]

    def _tabulate_levels(self, spec: Input) -> NDArray[np.generic]:
        """Return what the input tensor holds for each of 256 levels and three channels."""
        values = (np.arange(float(LEVELS))[:, None] - np.array(spec.mean)) / np.array(spec.std)
        scale, zero_point = self._input["quantization"]
        if self._input["dtype"] is not np.float32:
            limits = np.iinfo(self._input["dtype"])
            values = np.rint(values / scale + zero_point).clip(limits.min, limits.max)
        table: NDArray[np.generic] = values.astype(self._input["dtype"])
        return table


class CpuBackend(Backend):
    """Offers each tensor to its `accelerator`, if it has one, and uses the CPU if the answer is empty."""

    accelerator: Callable[[bytes], bytes] | None = None

    def infer(self, tensor: bytes) -> bytes:
        if self.accelerator:
            answer = self.accelerator(tensor)
            if answer:
                return answer
        return super().infer(tensor)


def _check_type(tensor: dict[str, Any]) -> None:
    scale, _ = tensor["quantization"]
    is_float = tensor["dtype"] is np.float32
    if tensor["dtype"] not in TENSOR_TYPES or not (is_float or scale):
        raise ModelError(f"tensor {tensor['name']} must be float32, or quantised int8 or uint8")


def _release_pages(network: Path) -> None:
    """Give back the memory of a mapped network, since XNNPACK has made its own copy of the weights.

    The kernel reads a page again if it is wanted after all. LiteRT does not say where it mapped the file.
    """
    ending = b" " + os.fsencode(network.resolve())
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            if line.endswith(ending):
                start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
                ctypes.CDLL(None).madvise(
                    ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED
                )


@contextmanager
def stderr_muted() -> Iterator[None]:
    """Discard standard error, where LiteRT's C++ announces XNNPACK. No setting turns that off.

    Nothing is lost, because LiteRT's errors arrive as exceptions.
    """
    saved = os.dup(STDERR)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), STDERR)
        yield
    finally:
        os.dup2(saved, STDERR)
        os.close(saved)
