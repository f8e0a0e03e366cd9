"""Turns float values into the integers and scales of TFLite's int8 scheme."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.builder.layers import INPUT, Convolution

MAX_WEIGHT = 127
# A bias may use half of int32's range, which leaves the other half for the products that are added to it.
MAX_BIAS = 2**30


@dataclass(frozen=True)
class Tensor:
    """A constant. With scales, one for each output channel, its real value is `values * scales`."""

    values: NDArray[np.generic]
    scales: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class Activation:
    """A layer's output, whose 256 levels stand for `low` to `high`."""

    low: float
    high: float
    mean_levels: bytes  # each channel's mean level on ordinary photos

    @property
    def scale(self) -> float:
        return float(np.float32((self.high - self.low) / 255))

    @property
    def zero_level(self) -> int:
        """The level, from 0 to 255, that stands for 0."""
        return round(-self.low / self.scale)

    @property
    def zero_point(self) -> int:
        """The same level as a signed byte, which is how TFLite states it."""
        return self.zero_level - 128


def quantise_convolution(layer: Convolution, source: Activation) -> tuple[Tensor, Tensor]:
    """Return the int8 kernel and the int32 bias."""
    scales = np.abs(layer.kernel).max(axis=(1, 2, 3)) / MAX_WEIGHT
    # A channel whose weights have all but died still needs room for its bias. `compilable` then shrinks it.
    scales = np.maximum(scales, np.maximum(np.abs(layer.bias), 1) / source.scale / MAX_BIAS)
    exact = layer.kernel / scales.reshape(-1, 1, 1, 1)
    spatial = layer.kind == "depthwise" or layer.source == INPUT
    kernel = _round_keeping_sums(exact) if spatial else np.rint(exact)

    # Rounding shifts each channel's mean output, which is most of the error. The bias takes it back.
    means = np.frombuffer(source.mean_levels, np.uint8).astype(np.float64) - source.zero_level
    if layer.kind == "depthwise":
        means = means.reshape(-1, 1, 1, 1)
    shift = _row_sums((kernel - exact) * means)
    bias = np.rint(layer.bias / (scales * source.scale) - shift)
    return Tensor(kernel.astype(np.int8), scales), Tensor(bias.astype("<i4"), scales * source.scale)


def _round_keeping_sums(kernel: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round so that each filter's errors cancel. Neighbouring pixels are alike, so errors would add up."""
    exact = kernel.reshape(len(kernel), -1)
    rounded = np.rint(exact)
    excess = np.rint(_row_sums(rounded - exact))[:, None]
    closest_calls_first = np.argsort((exact - rounded) * np.sign(excess), kind="stable")
    # As many weights as the filter is over or under are rounded in the other direction.
    ranks = np.argsort(closest_calls_first)
    rounded -= np.where(ranks < np.abs(excess), np.sign(excess), 0)
    return np.clip(rounded, -MAX_WEIGHT, MAX_WEIGHT).reshape(kernel.shape)


def _row_sums(values: NDArray[np.float64]) -> NDArray[np.float64]:
    # Unlike `sum`, `cumsum` adds in one order on every machine.
    return np.cumsum(values.reshape(len(values), -1), axis=1)[:, -1]
