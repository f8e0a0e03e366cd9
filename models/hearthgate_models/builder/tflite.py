"""Writes layers as a TFLite flatbuffer, without TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hearthgate_models.builder.quantise import Activation, Tensor, quantise_convolution
from hearthgate_models.nsfwjs.network import INPUT, INPUT_SHAPE, Add, Convolution, Layer, Pool

SCHEMA_VERSION = 3
# The options of each operator, and the version that TensorFlow's converter gives it in int8.
OPERATORS = {
    "CONV_2D": ("Conv2DOptions", 3),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2DOptions", 3),
    "ADD": ("AddOptions", 2),
    "AVERAGE_POOL_2D": ("Pool2DOptions", 2),
}


def write_tflite(
    layers: Sequence[Layer], table: Mapping[str, Activation] | None, outputs: Sequence[str]
) -> bytes:
    """Write an int8 network given a table of every activation, or a float one given None."""
    graph = _Graph(table)
    for layer in layers:
        match layer:
            case Convolution():
                graph.convolution(layer)
            case Add():
                graph.add(layer)
            case Pool():
                graph.pool(layer)
    return graph.serialise(outputs)


class _Graph:
    """A TFLite graph under construction. Layers must be added after the layers that they read."""

    def __init__(self, table: Mapping[str, Activation] | None) -> None:
        self._table = table
        self._tensors: dict[str, Any] = {}
        self._operators: list[Any] = []
        self._buffers = [schema.BufferT()]  # Buffer 0 is empty, and stands for every activation.
        self._activation(INPUT, INPUT_SHAPE)

    def convolution(self, layer: Convolution) -> None:
        if self._table:
            kernel, bias = quantise_convolution(layer, self._table[layer.source])
        else:
            kernel = Tensor(layer.kernel.astype("<f4"))
            bias = Tensor(layer.bias.astype("<f4"))
        depthwise = layer.kind == "depthwise"
        kernel_name = f"{layer.name}/kernel"
        bias_name = f"{layer.name}/bias"
        self._constant(kernel_name, kernel, channel_axis=3 if depthwise else 0)
        self._constant(bias_name, bias, channel_axis=0)
        _, height, width, _ = self._tensors[layer.source].shape
        self._activation(layer.name, (1, height // layer.stride, width // layer.stride, len(layer.kernel)))
        extra_options = {"depthMultiplier": 1} if depthwise else {}
        activations = schema.ActivationFunctionType
        self._operator(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            [layer.source, kernel_name, bias_name],
            layer.name,
            padding=schema.Padding.SAME,
            strideH=layer.stride,
            strideW=layer.stride,
            fusedActivationFunction=activations.RELU6 if layer.relu6 else activations.NONE,
            **extra_options,
        )

    def add(self, layer: Add) -> None:
        self._activation(layer.name, self._tensors[layer.sources[0]].shape)
        self._operator("ADD", layer.sources, layer.name)

    def pool(self, layer: Pool) -> None:
        _, height, width, channels = self._tensors[layer.source].shape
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
        codes = []
        for name, (_, int8_version) in OPERATORS.items():
            code = getattr(schema.BuiltinOperator, name)
            version = int8_version if self._table else 1
            codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version))
        subgraph = schema.SubGraphT(
            tensors=list(self._tensors.values()),
            inputs=self._indices([INPUT]),
            outputs=self._indices(outputs),
            operators=self._operators,
        )
        model = schema.ModelT(
            version=SCHEMA_VERSION, operatorCodes=codes, subgraphs=[subgraph], buffers=self._buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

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
        self._operators.append(
            schema.OperatorT(
                opcodeIndex=list(OPERATORS).index(name),
                inputs=self._indices(inputs),
                outputs=self._indices([output]),
                builtinOptionsType=getattr(schema.BuiltinOptions, options_name),
                builtinOptions=getattr(schema, f"{options_name}T")(**options),
            )
        )

    def _indices(self, names: Sequence[str]) -> list[int]:
        order = list(self._tensors)
        return [order.index(name) for name in names]
