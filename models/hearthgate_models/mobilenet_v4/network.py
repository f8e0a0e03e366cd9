"""Reads the tensors of a timm MobileNetV4 into float layers.

The tensors' names and shapes give the whole structure, so every width and depth of the convolutional
variants is read alike. The first block of each stage but the last halves the picture.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hearthgate_models.builder.equalise import equalised
from hearthgate_models.builder.layers import (
    INPUT,
    Add,
    Convolution,
    Doubles,
    FloatNetwork,
    Layer,
    Pad,
    Pool,
    Rectifier,
)
from hearthgate_models.errors import ModelError
from hearthgate_models.mobilenet_v4.config import Config

POOLED = "global_pool"
"""The layer that averages the last stage."""
FEATURES = "conv_head"
"""The layer that the classifier reads."""

# This is PyTorch's default for batch normalisation, which timm keeps.
EPSILON = 1e-5
# A channel is taken to stay within this many standard deviations of its mean.
DEVIATIONS = 4
_NORMALISATION = ("weight", "bias", "running_mean", "running_var")


def read_network(tensors: Mapping[str, Doubles], config: Config) -> FloatNetwork:
    """Return the network, which takes levels from 0 to 1. Raises `ModelError` for another architecture."""
    reader = _Reader(tensors)
    reader.standardise(np.array(config.mean), np.array(config.std))
    reader.convolve("conv_stem", "bn1", stride=2)
    stages = list(itertools.takewhile(reader.has, (f"blocks.{stage}" for stage in itertools.count())))
    for stage in stages:
        for number in itertools.count():
            if not reader.has(f"{stage}.{number}"):
                break
            halves = number == 0 and stage != stages[-1]
            reader.block(f"{stage}.{number}", stride=2 if halves else 1)
    if reader.last not in reader.magnitudes:
        raise ModelError("it is not a MobileNetV4: its last stage does not end in a convolution")
    # The last two convolutions are left as they are, since the network puts out what they make.
    del reader.magnitudes[reader.last]
    reader.layers.append(Pool(POOLED, reader.last))
    reader.convolve(FEATURES, "norm_head")
    del reader.magnitudes[FEATURES]
    kernel = reader.take("classifier.weight", (len(config.labels), reader.channels)).T.astype(np.float32)
    bias = reader.take("classifier.bias", (len(config.labels),)).astype(np.float32)
    reader.check_all_taken()
    return FloatNetwork(config.size, tuple(equalised(reader.layers, reader.magnitudes)), ((kernel, bias),))


class _Reader:
    """Appends layers one after another, and takes each tensor once."""

    def __init__(self, tensors: Mapping[str, Doubles]) -> None:
        self._left = dict(tensors)
        self._names = set(tensors)
        self.channels = 3
        self.layers: list[Layer] = []
        self.magnitudes: dict[str, Doubles] = {}
        """How far from 0 each channel of each convolution goes, by its batch normalisation."""

    @property
    def last(self) -> str:
        return self.layers[-1].name

    def has(self, module: str) -> bool:
        return any(name.startswith(f"{module}.") for name in self._names)

    def take(self, name: str, shape: tuple[int, ...] | None = None) -> Doubles:
        if name not in self._left:
            raise ModelError(f"it is not a convolutional MobileNetV4: it has no tensor {name}")
        tensor = self._left.pop(name)
        if shape and tensor.shape != shape:
            raise ModelError(
                f"the tensor {name} has shape {tensor.shape}, but the config and its neighbours need {shape}"
            )
        return tensor

    def check_all_taken(self) -> None:
        if self._left:
            raise ModelError(f"it is not a convolutional MobileNetV4: it has a tensor {min(self._left)}")

    def standardise(self, mean: Doubles, std: Doubles) -> None:
        """Standardise the channels in a layer, so that the input is plain levels, which need no look-up."""
        kernel = (1 / std).reshape(-1, 1, 1, 1)
        self.layers.append(Convolution("standardise", INPUT, "depthwise", kernel, -mean / std))

    def block(self, block: str, stride: int) -> None:
        source = self.last
        channels = self.channels
        if self.has(f"{block}.conv"):
            self.convolve(f"{block}.conv", f"{block}.bn1", stride)
            return
        if self.has(f"{block}.conv_exp"):
            self.convolve(f"{block}.conv_exp", f"{block}.bn1", stride)
            self.convolve(f"{block}.conv_pwl", f"{block}.bn2", rectified=False)
        else:
            self._inverted_bottleneck(block, stride)
        if stride == 1 and channels == self.channels:
            self.layers.append(Add(f"{block}.add", (source, self.last)))

    def convolve(self, name: str, normalisation: str, stride: int = 1, *, rectified: bool = True) -> None:
        weight = self.take(f"{name}.weight")
        is_depthwise = weight.ndim == 4 and weight.shape[:2] == (self.channels, 1)
        if weight.ndim != 4 or not (is_depthwise or weight.shape[1] == self.channels):
            raise ModelError(f"the tensor {name}.weight does not fit the {self.channels} channels before it")
        if stride > 1:
            self.layers.append(Pad(f"{name}.pad", self.last, weight.shape[-1] // 2))
        convolution = Convolution(
            name,
            self.last,
            "depthwise" if is_depthwise else "full",
            weight.transpose(0, 2, 3, 1),
            np.zeros(1),
            stride,
            padded=stride == 1,
        )
        gamma, beta, mean, variance = (
            self.take(f"{normalisation}.{part}", (len(weight),)) for part in _NORMALISATION
        )
        if variance.min() < 0:
            raise ModelError(f"the tensor {normalisation}.running_var holds a negative variance")
        convolution = convolution.normalised(gamma / np.sqrt(variance + EPSILON), mean, beta)
        self.layers.append(replace(convolution, rectifier=Rectifier.RELU if rectified else Rectifier.NONE))
        self.channels = len(weight)
        self.magnitudes[name] = np.abs(beta) + DEVIATIONS * np.abs(gamma)

    def _inverted_bottleneck(self, block: str, stride: int) -> None:
        """Either depthwise convolution may be missing. The later of those present takes the stride."""
        has_middle = self.has(f"{block}.dw_mid")
        if self.has(f"{block}.dw_start"):
            start_stride = 1 if has_middle else stride
            self.convolve(f"{block}.dw_start.conv", f"{block}.dw_start.bn", start_stride, rectified=False)
        self.convolve(f"{block}.pw_exp.conv", f"{block}.pw_exp.bn")
        if has_middle:
            self.convolve(f"{block}.dw_mid.conv", f"{block}.dw_mid.bn", stride)
        self.convolve(f"{block}.pw_proj.conv", f"{block}.pw_proj.bn", rectified=False)
