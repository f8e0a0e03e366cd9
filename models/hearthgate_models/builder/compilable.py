"""Takes out of an int8 graph what the Edge TPU or its compiler may mishandle.

This works on the finished graph, so that it can also mend a file that an earlier version wrote.
"""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

# A channel's sum is its bias plus its products, and its multiplier turns that sum into output levels. Every
# live channel of the built-in networks is within these bounds. A dead one can be a thousand times outside.
MAX_BIAS = 2**20
MIN_MULTIPLIER = 2**-16
DESCRIPTION = b"Built by Hearthgate"
GRAPH_NAME = b"main"
FILE_IDENTIFIER = b"TFL3"

_CONVOLUTIONS = (schema.BuiltinOptions.Conv2DOptions, schema.BuiltinOptions.DepthwiseConv2DOptions)


def compilable_file(model: Any) -> bytes:
    """Mend a `schema.ModelT` of the builder's in place, and return it as a TFLite file."""
    (graph,) = model.subgraphs
    model.description = DESCRIPTION
    graph.name = GRAPH_NAME
    for operator in graph.operators:
        output = graph.tensors[operator.outputs[0]]
        if operator.builtinOptionsType in _CONVOLUTIONS and output.type == schema.TensorType.INT8:
            _, kernel, bias = (graph.tensors[index] for index in operator.inputs)
            _coarsen_faint_channels(model.buffers, kernel, bias, output)
        elif operator.builtinOptionsType == schema.BuiltinOptions.Pool2DOptions:
            _drop_idle_strides(operator.builtinOptions, graph.tensors[operator.inputs[0]])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=FILE_IDENTIFIER)
    return bytes(builder.Output())


def mended(content: bytes) -> bytes:
    """Return a file that an earlier builder wrote as today's would write it, and any other file unchanged."""
    if not schema.Model.ModelBufferHasIdentifier(content, 0):
        return content
    model = schema.ModelT.InitFromPackedBuf(content)
    return compilable_file(model) if _is_from_earlier_builder(model) else content


def _is_from_earlier_builder(model: Any) -> bool:
    """It wrote no description, and named each convolution's kernel after the layer."""
    if model.description or len(model.subgraphs) > 1:
        return False
    (graph,) = model.subgraphs
    names = [tensor.name or b"" for tensor in graph.tensors]
    return all(
        names[operator.inputs[1]] == names[operator.outputs[0]] + b"/kernel"
        for operator in graph.operators
        if operator.builtinOptionsType in _CONVOLUTIONS
    )


def _coarsen_faint_channels(buffers: list[Any], kernel: Any, bias: Any, output: Any) -> None:
    """Give coarser steps to each channel whose bias or multiplier is out of bounds.

    Such a channel has weights that are all but zero, so the fine steps told nothing that reaches the output.
    """
    biases = buffers[bias.buffer].data.view("<i4")
    multipliers = bias.quantization.scale.astype(np.float64) / float(output.quantization.scale[0])
    excess = np.maximum(np.abs(biases) / MAX_BIAS, MIN_MULTIPLIER / multipliers)
    # A power of two scales a float without rounding it.
    _, exponents = np.frexp(excess)
    factors = np.ldexp(1.0, np.maximum(exponents, 0))
    for tensor, dtype in ((kernel, "i1"), (bias, "<i4")):
        axis = tensor.quantization.quantizedDimension
        values = buffers[tensor.buffer].data.view(dtype).reshape(tensor.shape).copy()
        by_channel = np.moveaxis(values, axis, 0)
        for channel in np.flatnonzero(factors > 1):
            by_channel[channel] = np.rint(by_channel[channel] / factors[channel])
        buffers[tensor.buffer].data = values.reshape(-1).view(np.uint8)
        tensor.quantization.scale = (tensor.quantization.scale * factors).astype(np.float32)


def _drop_idle_strides(options: Any, source: Any) -> None:
    """A window that covers its whole source never moves, so any stride gives the same result."""
    _, height, width, _ = source.shape
    if options.padding == schema.Padding.VALID and (options.filterHeight, options.filterWidth) == (
        height,
        width,
    ):
        options.strideH = 1
        options.strideW = 1
