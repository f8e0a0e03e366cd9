"""Checks that a file is a model's network compiled for the Edge TPU, and keeps it.

The file comes from a closed program or from an upload, so it is only read here, in Python, and never run.
Whether its weights are right shows in the self-test, once a chip has it.
"""

import struct
from pathlib import Path
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as schema

from hearthgate_models.edgetpu.device import CUSTOM_OPERATOR, MAX_COMPILED_BYTES, compiled_path
from hearthgate_models.errors import ModelError
from hearthgate_models.files import atomic_write
from hearthgate_models.manifest import load_manifest
from hearthgate_models.storage import writing_to

# No file that fits the chip has a longer list of operations, inputs, outputs or dimensions.
MAX_ITEMS = 64


class _Tensor(NamedTuple):
    """What must be the same in an input or output before and after compiling."""

    type: int
    shape: tuple[int, ...]
    scale: float
    zero_point: int


def keep_compiled(state_dir: Path, model: Path, compiled: bytes) -> Path:
    """Check a compiled file against a model, and return where it is now kept. Raises `ModelError`."""
    manifest = load_manifest(model)
    check_compiled(compiled, manifest.network.read(model))
    path = compiled_path(state_dir, manifest)
    with writing_to(path.parent):
        atomic_write(path, compiled, private=False)
    return path


def check_compiled(compiled: bytes, network: bytes) -> None:
    """Raise `ModelError` unless the file runs wholly on the chip, with the network's inputs and outputs."""
    if len(compiled) > MAX_COMPILED_BYTES:
        raise ModelError(f"the file is over {MAX_COMPILED_BYTES // 2**20} MB, which is too large for a Coral")
    expected = schema.Model.GetRootAs(network).Subgraphs(0)
    try:
        graph = _graph_on_chip(compiled)
        is_same = _inputs_and_outputs(graph, expected) == _inputs_and_outputs(expected, expected)
    except (struct.error, AttributeError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise ModelError("the file is damaged, or was cut short") from error
    if not is_same:
        raise ModelError("the file was compiled from another model than the one in use")


def _graph_on_chip(compiled: bytes) -> Any:
    if not schema.Model.ModelBufferHasIdentifier(compiled, 0):
        raise ModelError("the file is not a picture model")
    model = schema.Model.GetRootAs(compiled)
    graph = model.Subgraphs(0)
    operators = [graph.Operators(index) for index in range(min(graph.OperatorsLength(), MAX_ITEMS))]
    codes = {model.OperatorCodes(operator.OpcodeIndex()).CustomCode() for operator in operators}
    if CUSTOM_OPERATOR not in codes:
        raise ModelError("the file has not been compiled for the Coral")
    if len(codes) > 1 or graph.OperatorsLength() > MAX_ITEMS:
        raise ModelError("only a part of the file was compiled for the Coral")
    for operator in operators:
        # The options hold the chip's program. Reading them fails if they run past the end of the file.
        if not len(operator.CustomOptionsAsNumpy()):
            raise ValueError("an operator has no program")
    return graph


def _inputs_and_outputs(graph: Any, original: Any) -> tuple[list[_Tensor], list[_Tensor]]:
    """Describe a graph's ends. The outputs take the original's order, as in `Backend.stand_in_for`."""
    names = [original.Tensors(index).Name() for index in original.OutputsAsNumpy().tolist()]
    order = {name: place for place, name in enumerate(names)}
    inputs = [graph.Tensors(index) for index in graph.InputsAsNumpy()[:MAX_ITEMS].tolist()]
    outputs = [graph.Tensors(index) for index in graph.OutputsAsNumpy()[:MAX_ITEMS].tolist()]
    outputs.sort(key=lambda tensor: order.get(tensor.Name(), 0))
    return list(map(_describe, inputs)), list(map(_describe, outputs))


def _describe(tensor: Any) -> _Tensor:
    shape = tuple(tensor.ShapeAsNumpy()[:MAX_ITEMS].tolist())
    quantisation = tensor.Quantization()
    if quantisation is None:
        return _Tensor(tensor.Type(), shape, 0, 0)
    return _Tensor(tensor.Type(), shape, quantisation.Scale(0), quantisation.ZeroPoint(0))
