"""A network in floating point, as a list of layers. Each layer names the layers that it reads."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.head import Floats

INPUT = "input_1"
"""The name of the picture itself: RGB, with levels from 0 to 1."""

Doubles = NDArray[np.float64]


class Rectifier(StrEnum):
    """The activation function after a convolution. The values are TFLite's names."""

    NONE = "NONE"
    RELU = "RELU"
    RELU6 = "RELU6"


@dataclass(frozen=True)
class Convolution:
    """A convolution, with the batch normalisation and the rectifier that follow it folded in."""

    name: str
    source: str
    kind: Literal["full", "depthwise"]
    kernel: Doubles
    """The axes are output channel, height, width and input channel, of which a depthwise kernel has one."""
    bias: Doubles
    stride: int = 1
    rectifier: Rectifier = Rectifier.NONE
    padded: bool = True
    """True for TensorFlow's SAME padding, and False for none."""

    def normalised(self, gain: Doubles, mean: Doubles, shift: Doubles) -> "Convolution":
        """Fold in a batch normalisation, which gives `(output - mean) * gain + shift`."""
        kernel = self.kernel * gain.reshape(-1, 1, 1, 1)
        return replace(self, kernel=kernel, bias=shift - (mean - self.bias) * gain)


@dataclass(frozen=True)
class Pad:
    """Zeros on all four sides. PyTorch pads a strided convolution so, where SAME padding is lopsided."""

    name: str
    source: str
    margin: int


@dataclass(frozen=True)
class Add:
    """The sum of two layers: a residual connection."""

    name: str
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Concatenate:
    """The channels of several layers, side by side."""

    name: str
    sources: tuple[str, ...]


@dataclass(frozen=True)
class WindowPool:
    """The maximum or the average in a square window that slides over the picture."""

    name: str
    source: str
    kind: Literal["max", "average"]
    side: int
    stride: int
    padded: bool


@dataclass(frozen=True)
class Pool:
    """The average over the whole picture."""

    name: str
    source: str


Layer = Convolution | Pad | Add | Concatenate | WindowPool | Pool


@dataclass(frozen=True)
class FloatNetwork:
    """The backbone's layers in order, and the kernels and biases of the head that follows them."""

    size: tuple[int, int]
    """The input's width and height."""
    layers: tuple[Layer, ...]
    dense: tuple[tuple[Floats, Floats], ...] = ()
