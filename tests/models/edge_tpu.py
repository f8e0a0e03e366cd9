"""What the Edge TPU's compiler asks of a graph."""

from ai_edge_litert import schema_py_generated as schema

VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "ADD": 2, "AVERAGE_POOL_2D": 2, "PAD": 2}
NAMES = {getattr(schema.BuiltinOperator, name): name for name in VERSIONS}


def edge_tpu_operators(folder):
    """Check a model's first network against the chip's requirements, and return its operators' names."""
    content = (folder / "backbone.tflite").read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    names = [NAMES[code.builtinCode] for code in model.operatorCodes]
    assert [code.version for code in model.operatorCodes] == [VERSIONS[name] for name in names]
    for tensor in graph.tensors:
        if tensor.name.endswith((b"/bias", b"/margins")):
            assert tensor.type == schema.TensorType.INT32
            assert tensor.buffer
        else:
            assert tensor.type == schema.TensorType.INT8
        if not tensor.buffer:
            assert (len(tensor.shape), tensor.shape[0], len(tensor.quantization.scale)) == (4, 1, 1)
            assert min(tensor.shape) > 0
    for operator in graph.operators:
        if names[operator.opcodeIndex] in ("PAD", "AVERAGE_POOL_2D"):
            source = graph.tensors[operator.inputs[0]].quantization
            result = graph.tensors[operator.outputs[0]].quantization
            assert (source.scale, source.zeroPoint) == (result.scale, result.zeroPoint)
    assert list(graph.tensors[graph.outputs[0]].shape) == [1, 1, 1, 1280]
    assert risks_to_compiling(content) == set()
    assert len(content) < 7 * 2**20
    return set(names)


def risks_to_compiling(content):
    """Read a file, and name each kind of thing in it that the chip or its compiler may mishandle."""
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    found = {"no names": [not (model.description and graph.name)], "stride": [], "bias": [], "multiplier": []}
    for operator in graph.operators:
        found["stride"] += [getattr(operator.builtinOptions, name, 1) > 2 for name in ("strideH", "strideW")]
        last_input = graph.tensors[operator.inputs[-1]]
        if last_input.name.endswith(b"/bias"):
            biases = model.buffers[last_input.buffer].data.view("<i4")
            multipliers = (
                last_input.quantization.scale / graph.tensors[operator.outputs[0]].quantization.scale
            )
            found["bias"].append(abs(biases).max() > 2**20)
            found["multiplier"].append(multipliers.min() < 1e-5)
    return {risk for risk, cases in found.items() if any(cases)}
