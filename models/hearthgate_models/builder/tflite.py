"""Writes layers as a TFLite flatbuffer, without TensorFlow."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hearthgate_models.builder.compilable import compilable_file
from hearthgate_models.builder.layers import (
    INPUT,
    Add,
    Concatenate,
    Convolution,
    FloatNetwork,
    Pad,
    Pool,
    WindowPool,
)
from hearthgate_models.builder.quantise import Activation, Tensor, quantise_convolution

SCHEMA_VERSION = 3
# The options of each operator, and the version that TensorFlow's converter gives it in int8.
OPERATORS = {
    "CONV_2D": ("Conv2DOptions", 3),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2DOptions", 3),
    "ADD": ("AddOptions", 2),
    "AVERAGE_POOL_2D": ("Pool2DOptions", 2),
    "MAX_POOL_2D": ("Pool2DOptions", 2),
    "CONCATENATION": ("ConcatenationOptions", 2),
    "PAD": ("PadOptions", 2),
}
CHANNEL_AXIS = 3


def write_tflite(
    network: FloatNetwork, table: Mapping[str, Activation] | None, outputs: Sequence[str]
) -> bytes:
    """Write an int8 backbone given a table of every activation, or a float one given None."""
    graph = _Graph(network.size, table)
    for layer in network.layers:
        match layer:
            case Convolution():
                graph.convolution(layer)
            case Pad():
                graph.pad(layer)
            case Add():
                graph.add(layer)
            case Concatenate():
                graph.concatenate(layer)
            case WindowPool():
                graph.window_pool(layer)
            case Pool():
                graph.pool(layer)
    return graph.serialise(outputs)


class _Graph:
    """A TFLite graph under construction. Layers must be added after the layers that they read."""

    def __init__(self, size: tuple[int, int], table: Mapping[str, Activation] | None) -> None:
        self._table = table
        self._tensors: dict[str, Any] = {}
        self._operators: list[tuple[str, Any]] = []
        self._buffers = [schema.BufferT()]  # Buffer 0 is empty, and stands for every activation.
        width, height = size
        self._activation(INPUT, (1, height, width, 3))

    def convolution(self, layer: Convolution) -> None:
        if self._table:
            kernel, bias = quantise_convolution(layer, self._table[layer.source])
        else:
            kernel = Tensor(layer.kernel.astype("<f4"))
            bias = Tensor(layer.bias.astype("<f4"))
        depthwise = layer.kind == "depthwise"
        kernel_name = f"{layer.name}/kernel"
        bias_name = f"{layer.name}/bias"
        self._constant(kernel_name, kernel, channel_axis=CHANNEL_AXIS if depthwise else 0)
        self._constant(bias_name, bias, channel_axis=0)
        height, width = self._slid_over(layer, layer.kernel.shape[1:3])
        self._activation(layer.name, (1, height, width, len(layer.kernel)))
        extra_options = {"depthMultiplier": 1} if depthwise else {}
        self._operator(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            [layer.source, kernel_name, bias_name],
            layer.name,
            padding=_padding(layer),
            strideH=layer.stride,
            strideW=layer.stride,
            fusedActivationFunction=getattr(schema.ActivationFunctionType, layer.rectifier),
            **extra_options,
        )

    def add(self, layer: Add) -> None:
        self._activation(layer.name, self._tensors[layer.sources[0]].shape)
        self._operator("ADD", layer.sources, layer.name)

    def pad(self, layer: Pad) -> None:
        _, height, width, channels = self._tensors[layer.source].shape
        margins = np.array([[0, 0], [layer.margin] * 2, [layer.margin] * 2, [0, 0]], "<i4")
        self._constant(f"{layer.name}/margins", Tensor(margins), channel_axis=0)
        self._activation(layer.name, (1, height + 2 * layer.margin, width + 2 * layer.margin, channels))
        self._operator("PAD", [layer.source, f"{layer.name}/margins"], layer.name)

    def concatenate(self, layer: Concatenate) -> None:
        shapes = [self._tensors[source].shape for source in layer.sources]
        channels = sum(shape[CHANNEL_AXIS] for shape in shapes)
        self._activation(layer.name, (*shapes[0][:CHANNEL_AXIS], channels))
        self._operator("CONCATENATION", layer.sources, layer.name, axis=CHANNEL_AXIS)

    def window_pool(self, layer: WindowPool) -> None:
        height, width = self._slid_over(layer, (layer.side, layer.side))
        self._activation(layer.name, (1, height, width, self._tensors[layer.source].shape[CHANNEL_AXIS]))
        self._operator(
            "MAX_POOL_2D" if layer.kind == "max" else "AVERAGE_POOL_2D",
            [layer.source],
            layer.name,
            padding=_padding(layer),
            strideH=layer.stride,
            strideW=layer.stride,
            filterHeight=layer.side,
            filterWidth=layer.side,
        )

    def pool(self, layer: Pool) -> None:
        _, height, width, channels = self._tensors[layer.source].shape
        if self._table and self._table[layer.name].scale != self._table[layer.source].scale:
            # TFLite's pool cannot change the scale. A convolution with equal weights can, and averages too.
            kernel = np.full((channels, height, width, 1), 1 / (height * width))
            bias = np.zeros(channels)
            self.convolution(Convolution(layer.name, layer.source, "depthwise", kernel, bias, padded=False))
            return
        self._activation(layer.name, (1, 1, 1, channels))
        self._operator(
            "AVERAGE_POOL_2D",
            [layer.source],
            layer.name,
            padding=schema.Padding.VALID,
            strideH=height,
            strideW=width,
            filterHeight=height,
            filterWidth=width,
        )

    def serialise(self, outputs: Sequence[str]) -> bytes:
        used = [name for name in OPERATORS if name in dict(self._operators)]
        for name, operator in self._operators:
            operator.opcodeIndex = used.index(name)
        codes = []
        for name in used:
            _, int8_version = OPERATORS[name]
            code = getattr(schema.BuiltinOperator, name)
            version = int8_version if self._table else 1
            codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version))
        subgraph = schema.SubGraphT(
            tensors=list(self._tensors.values()),
            inputs=self._indices([INPUT]),
            outputs=self._indices(outputs),
            operators=[operator for _, operator in self._operators],
        )
        model = schema.ModelT(
            version=SCHEMA_VERSION, operatorCodes=codes, subgraphs=[subgraph], buffers=self._buffers
        )
        return compilable_file(model)

    def _slid_over(self, layer: Convolution | WindowPool, window: Sequence[int]) -> list[int]:
        """Return the height and the width that sliding a window over a layer's source gives."""
        lengths = self._tensors[layer.source].shape[1:CHANNEL_AXIS]
        if not layer.padded:
            lengths = [length - side + 1 for length, side in zip(lengths, window, strict=True)]
        return [math.ceil(length / layer.stride) for length in lengths]

    def _activation(self, name: str, shape: Sequence[int]) -> None:
        tensor = schema.TensorT(name=name, shape=list(shape), type=schema.TensorType.FLOAT32)
        if self._table:
            row = self._table[name]
            tensor.type = schema.TensorType.INT8
            tensor.quantization = schema.QuantizationParametersT(
                scale=[row.scale], zeroPoint=[row.zero_point]
            )
        self._tensors[name] = tensor

    def _constant(self, name: str, constant: Tensor, channel_axis: int) -> None:
        values = constant.values.swapaxes(0, channel_axis)
        tensor_type = getattr(schema.TensorType, values.dtype.name.upper())
        tensor = schema.TensorT(
            name=name, shape=list(values.shape), type=tensor_type, buffer=len(self._buffers)
        )
        if constant.scales is not None:
            tensor.quantization = schema.QuantizationParametersT(
                scale=constant.scales.astype(np.float32),
                zeroPoint=np.zeros(len(constant.scales), np.int64),
                quantizedDimension=channel_axis,
            )
        self._tensors[name] = tensor
        self._buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))

    def _operator(self, name: str, inputs: Sequence[str], output: str, **options: int) -> None:
        options_name, _ = OPERATORS[name]
        operator = schema.OperatorT(
            inputs=self._indices(inputs),
            outputs=self._indices([output]),
            builtinOptionsType=getattr(schema.BuiltinOptions, options_name),
            builtinOptions=getattr(schema, f"{options_name}T")(**options),
        )
        self._operators.append((name, operator))

    def _indices(self, names: Sequence[str]) -> list[int]:
        order = list(self._tensors)
        return [order.index(name) for name in names]


def _padding(layer: Convolution | WindowPool) -> int:
    padding: int = schema.Padding.SAME if layer.padded else schema.Padding.VALID
    return padding
