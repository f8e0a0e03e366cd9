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
    assert len(content) < 7 * 2**20
    return set(names)
