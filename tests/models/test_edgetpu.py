import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from hearthgate_models.backend import Backend, CpuBackend
from hearthgate_models.builder.activations import load_table
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.edgetpu.self_test import CheckedBackend
from hearthgate_models.errors import ModelError
from hearthgate_models.nsfwjs.build import table_file
from hearthgate_models.nsfwjs.fetch import MOBILENET_V2
from hearthgate_models.nsfwjs.network import read_network
from tests.models.pictures import clouds
from tests.support.box import invoke

MAPPED = "CONV_2D        35         Mapped to Edge TPU\nADD            10         Mapped to Edge TPU"


def stand_in_compiler(rows=MAPPED, status=0):
    return f"""#!/bin/sh
out="$3/$(basename "$4" .tflite)_edgetpu"
cp "$4" "$out.tflite"
printf 'Edge TPU Compiler version 16.0\\n\\nOperator       Count      Status\\n\\n{rows}\\n' > "$out.log"
echo 'Compilation succeeded!'
exit {status}
""".encode()


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (
            stand_in_compiler(f"{MAPPED}\nMEAN   1   Operation not supported"),
            "1 MEAN (Operation not supported)",
        ),
        (stand_in_compiler(rows=""), "lists no operations"),
        (stand_in_compiler(), "has not been compiled"),
        (stand_in_compiler(status=3), "status 3"),
        (b"not a program", "failed"),
    ],
    ids=["unmapped", "empty log", "unchanged", "failure", "not a program"],
)
def test_a_bad_compilation_is_refused(tmp_path, default_folder, script, complaint):
    program = tmp_path / "compiler"
    program.write_bytes(script)
    program.chmod(0o755)
    result = invoke(tmp_path, "model", "compile", "--compiler", program)
    assert result.exit_code == 1 and complaint in result.output
    assert not list(tmp_path.rglob("*.tflite"))


def test_the_int8_file_has_the_shapes_and_quantisation_that_the_chip_needs(default_folder):
    model = schema.ModelT.InitFromPackedBuf((default_folder / "backbone.tflite").read_bytes())
    (graph,) = model.subgraphs
    for tensor in graph.tensors:
        assert tensor.shapeSignature is None and min(tensor.shape) > 0
        if model.buffers[tensor.buffer].data is None:
            assert (len(tensor.shape), tensor.shape[0], len(tensor.quantization.scale)) == (4, 1, 1)
        else:
            assert not tensor.quantization.zeroPoint.any()
    for operator in graph.operators:
        options = operator.builtinOptions
        if isinstance(options, schema.Pool2DOptionsT):
            assert options.fusedActivationFunction == schema.ActivationFunctionType.NONE


def test_every_output_comes_from_the_accelerator_in_the_cpus_order(weights, classifier):
    float_network = read_network(weights)
    layers = float_network.layers
    table = load_table(table_file(MOBILENET_V2))
    spec = classifier.manifest.input
    names = [layers[-1].name, layers[-4].name]
    network = write_tflite(float_network, table, names)
    reordered = write_tflite(float_network, table, names[::-1])
    cpu = CpuBackend(network, spec)
    worker = CpuBackend(network, spec)
    worker.accelerator = CheckedBackend(Backend(reordered, spec), cpu).infer
    worker.invoke = lambda: pytest.fail("the worker ran the network itself")
    found = worker.outputs(clouds(1))
    expected = cpu.outputs(clouds(1))
    assert len(found) == 2 and all(map(np.array_equal, found, expected))
    with pytest.raises(ModelError, match="not those of the model"):
        CheckedBackend(classifier.backend, cpu)


def test_a_repeated_answer_sets_off_the_self_test(default_folder, classifier):
    chip = Backend((default_folder / "backbone.tflite").read_bytes(), classifier.manifest.input)
    checked = CheckedBackend(chip, classifier.backend)
    checked.infer(chip.to_tensor(clouds(1)))
    chip.invoke = lambda: None
    with pytest.raises(ModelError, match="wrong answers"):
        checked.infer(chip.to_tensor(clouds(2)))


def test_bench_times_the_cpu_and_claims_no_coral(tmp_path, default_folder):
    _, *rows, coral = invoke(tmp_path, "model", "bench", "--runs", 1).stdout.splitlines()
    assert len(rows) == 5 and all(float(row.split()[-2]) > 0 for row in rows)
    assert "not timed" in coral
