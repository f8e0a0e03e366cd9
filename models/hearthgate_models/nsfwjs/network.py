"""Reads the makers' TensorFlow.js files, which describe a Keras network, into float layers."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np

from hearthgate_models.builder.layers import (
    INPUT,
    Add,
    Concatenate,
    Convolution,
    Doubles,
    FloatNetwork,
    Layer,
    Pool,
    Rectifier,
    WindowPool,
)
from hearthgate_models.nsfwjs.fetch import Weights


class _Tensors:
    """The shards hold the tensors end to end, with one byte for each value. Each is unpacked on demand."""

    def __init__(self, entries: list[dict[str, Any]], shards: bytes) -> None:
        stream = np.frombuffer(shards, np.uint8)
        self._packed = {}
        for entry in entries:
            levels, stream = np.split(stream, [math.prod(entry["shape"])])
            self._packed[entry["name"]] = (levels.reshape(entry["shape"]), entry["quantization"])

    def __getitem__(self, name: str) -> Doubles:
        levels, quantisation = self._packed[name]
        values: Doubles = levels.astype(np.float64) * quantisation["scale"] + quantisation["min"]
        return values


def read_network(weights: Weights) -> FloatNetwork:
    description = json.loads(weights.topology)
    tensors = _Tensors(description["weightsManifest"][0]["weights"], b"".join(weights.shards))
    input_layer, *keras_layers = description["modelTopology"]["model_config"]["config"]["layers"]
    _, height, width, _ = input_layer["config"]["batch_input_shape"]
    layers: dict[str, Layer] = {}
    dense = []
    # For each Keras layer, this names the layer here that gives its output.
    folded_into = {INPUT: INPUT}
    after_zero_padding = set()
    for keras in keras_layers:
        name = keras["name"]
        config = keras["config"]
        inbound = [node[0] for node in keras["inbound_nodes"][0]]
        sources = tuple(folded_into[layer] for layer in inbound)
        source = sources[0]
        # MobileNetV2 spells SAME padding out as a layer of its own. To a 1 x 1 kernel all padding is alike.
        is_pointwise = config.get("kernel_size") == [1, 1]
        padded = config.get("padding") == "same" or inbound[0] in after_zero_padding or is_pointwise
        stride = config.get("strides", [1])[0]
        match keras["class_name"], layers.get(source):
            case "Conv2D", _:
                kernel = tensors[f"{name}/kernel"].transpose(3, 0, 1, 2)
                layers[name] = Convolution(name, source, "full", kernel, np.zeros(1), stride, padded=padded)
            case "DepthwiseConv2D", _:
                kernel = tensors[f"{name}/depthwise_kernel"].transpose(2, 0, 1, 3)
                layers[name] = Convolution(name, source, "depthwise", kernel, np.zeros(1), stride)
            case "BatchNormalization", Convolution() as convolution:
                layers[source] = _normalised(convolution, tensors, config)
            case "ReLU", Convolution() as convolution:
                layers[source] = replace(convolution, rectifier=Rectifier.RELU6)
            case "Activation", Convolution() as convolution:
                layers[source] = replace(convolution, rectifier=Rectifier.RELU)
            case "ZeroPadding2D", _:
                after_zero_padding.add(name)
            case "Add", _:
                layers[name] = Add(name, sources)
            case "Concatenate", _:
                layers[name] = Concatenate(name, sources)
            case "MaxPooling2D", _:
                layers[name] = WindowPool(name, source, "max", config["pool_size"][0], stride, padded)
            case "AveragePooling2D", _ if padded:
                layers[name] = WindowPool(name, source, "average", config["pool_size"][0], stride, padded)
            case "AveragePooling2D", _:
                layers[name] = Pool(name, source)
            case "Dense", _:
                dense_kernel = tensors[f"{name}/kernel"].astype(np.float32)
                dense.append((dense_kernel, tensors[f"{name}/bias"].astype(np.float32)))
            case _:
                pass  # Flatten and Dropout do nothing here.
        folded_into[name] = name if name in layers else source
    return FloatNetwork((width, height), tuple(layers.values()), tuple(dense))


def _normalised(convolution: Convolution, tensors: _Tensors, config: dict[str, Any]) -> Convolution:
    name = config["name"]
    gamma = tensors[f"{name}/gamma"] if config["scale"] else 1
    gain = gamma / np.sqrt(tensors[f"{name}/moving_variance"] + config["epsilon"])
    return convolution.normalised(gain, tensors[f"{name}/moving_mean"], tensors[f"{name}/beta"])
