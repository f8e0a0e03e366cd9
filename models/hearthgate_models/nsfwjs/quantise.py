"""Float values to the integers and scales of TFLite's int8 scheme."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.nsfwjs.network import Convolution

MAX_WEIGHT = 127
# Half of int32, which leaves the other half for the products that are added to the bias.
MAX_BIAS = 2**30


@dataclass(frozen=True)
class Tensor:
    """A constant. With scales, one for each output channel, its real value is `values * scales`."""

    values: NDArray[np.generic]
    scales: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class Grid:
    """The 256 values that an activation can take: (level - zero_point) * scale."""

    scale: float
    zero_point: int

    @classmethod
    def spanning(cls, low: float, high: float) -> "Grid":
        scale = float(np.float32((high - low) / 255))
        return cls(scale, round(-128 - low / scale))


def quantise_convolution(layer: Convolution, source: Grid) -> tuple[Tensor, Tensor]:
    """Return the int8 kernel and the int32 bias."""
    scales = np.abs(layer.kernel).max(axis=(1, 2, 3)) / MAX_WEIGHT
    # A channel whose weights have all but died still needs room for its bias.
    scales = np.maximum(scales, np.maximum(np.abs(layer.bias), 1) / source.scale / MAX_BIAS)
    kernel = np.rint(layer.kernel / scales.reshape(-1, 1, 1, 1))
    bias = np.rint(layer.bias / (scales * source.scale))
    return Tensor(kernel.astype(np.int8), scales), Tensor(bias.astype("<i4"), scales * source.scale)
