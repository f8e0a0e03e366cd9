"""Reads the makers' TensorFlow.js files into float layers, with batch normalisation and ReLU6 folded in."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.head import Floats
from hearthgate_models.nsfwjs.fetch import Weights

INPUT = "input_1"
INPUT_SHAPE = (1, 224, 224, 3)


@dataclass(frozen=True)
class Convolution:
    """A convolution of the layer named `source`, with the normalisation and ReLU6 that follow it."""

    name: str
    source: str
    kind: Literal["full", "depthwise"]
    kernel: NDArray[np.float64]  # output channel, height, width, input channel (one, if depthwise)
    bias: NDArray[np.float64]
    stride: int
    relu6: bool = False


@dataclass(frozen=True)
class Add:
    """The sum of the layers named in `sources`: a residual connection."""

    name: str
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Pool:
    """The average over the whole picture."""

    name: str
    source: str


Layer = Convolution | Add | Pool


@dataclass(frozen=True)
class FloatNetwork:
    """The network in floating point: the backbone's layers in order, and the head's kernels and biases."""

    layers: tuple[Layer, ...]
    dense: tuple[tuple[Floats, Floats], ...]


def read_network(weights: Weights) -> FloatNetwork:
    description = json.loads(weights.topology)
    tensors = _read_tensors(description["weightsManifest"][0]["weights"], weights.shard)
    _input_layer, *keras_layers = description["modelTopology"]["model_config"]["config"]["layers"]
    layers: dict[str, Layer] = {}
    dense = []
    # For each Keras layer, this names the layer here that gives its output.
    folded_into = {INPUT: INPUT}
    for keras in keras_layers:
        name = keras["name"]
        config = keras["config"]
        sources = tuple(folded_into[node[0]] for node in keras["inbound_nodes"][0])
        source = sources[0]
        match keras["class_name"], layers.get(source):
            case "Conv2D", _:
                kernel = tensors[f"{name}/kernel"].transpose(3, 0, 1, 2)
                layers[name] = Convolution(name, source, "full", kernel, np.zeros(1), config["strides"][0])
            case "DepthwiseConv2D", _:
                kernel = tensors[f"{name}/depthwise_kernel"].transpose(2, 0, 1, 3)
                layers[name] = Convolution(
                    name, source, "depthwise", kernel, np.zeros(1), config["strides"][0]
                )
            case "BatchNormalization", Convolution() as convolution:
                layers[source] = _with_normalisation(convolution, tensors, name, config["epsilon"])
            case "ReLU", Convolution() as convolution:
                layers[source] = replace(convolution, relu6=True)
            case "Add", _:
                layers[name] = Add(name, sources)
            case "AveragePooling2D", _:
                layers[name] = Pool(name, source)
            case "Dense", _:
                dense.append(
                    (tensors[f"{name}/kernel"].astype(np.float32), tensors[f"{name}/bias"].astype(np.float32))
                )
            case _:
                pass  # Flatten and Dropout do nothing here, and each ZeroPadding2D equals SAME padding.
        folded_into[name] = name if name in layers else source
    return FloatNetwork(tuple(layers.values()), tuple(dense))


def _with_normalisation(
    convolution: Convolution, tensors: dict[str, NDArray[np.float64]], name: str, epsilon: float
) -> Convolution:
    """Fold the batch normalisation called `name` into a convolution that has no bias of its own."""
    gain = tensors[f"{name}/gamma"] / np.sqrt(tensors[f"{name}/moving_variance"] + epsilon)
    bias = tensors[f"{name}/beta"] - tensors[f"{name}/moving_mean"] * gain
    return replace(convolution, kernel=convolution.kernel * gain.reshape(-1, 1, 1, 1), bias=bias)


def _read_tensors(entries: list[dict[str, Any]], shard: bytes) -> dict[str, NDArray[np.float64]]:
    """Unpack the shard, which holds the tensors end to end with one byte for each value."""
    stream = np.frombuffer(shard, np.uint8)
    tensors = {}
    for entry in entries:
        levels, stream = np.split(stream, [math.prod(entry["shape"])])
        scale = entry["quantization"]["scale"]
        lowest = entry["quantization"]["min"]
        tensors[entry["name"]] = levels.reshape(entry["shape"]).astype(np.float64) * scale + lowest
    return tensors
