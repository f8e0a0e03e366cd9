"""A compiled file that comes from elsewhere: the check, the command, and backups."""

import copy

import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from hearthgate_models.edgetpu import device
from hearthgate_models.edgetpu.compiled import check_compiled
from hearthgate_models.edgetpu.device import MAX_COMPILED_BYTES, compiled_path
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import load_manifest
from tests.scan.coral.stand_ins import compiled_head, network_of
from tests.support.box import invoke

PASSPHRASE = ("--passphrase", "correct horse")


@pytest.fixture(scope="module")
def network(model):
    return network_of(model)


@pytest.fixture(scope="module")
def compiled(network):
    return compiled_head(network)


def other_scale(model):
    model.subgraphs[0].tensors[-1].quantization.scale = [0.5]


def other_shape(model):
    model.subgraphs[0].tensors[0].shape = [1, 299, 299, 3]


def other_type(model):
    model.subgraphs[0].tensors[0].type = schema.TensorType.UINT8


def fewer_outputs(model):
    model.subgraphs[0].outputs.pop()


def partly_on_the_cpu(model):
    model.operatorCodes.append(schema.OperatorCodeT())
    model.subgraphs[0].operators.append(copy.copy(model.subgraphs[0].operators[0]))
    model.subgraphs[0].operators[1].opcodeIndex = 1


def no_program(model):
    model.subgraphs[0].operators[0].customOptions = None


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (other_scale, "another model"),
        (other_shape, "another model"),
        (other_type, "another model"),
        (fewer_outputs, "another model"),
        (partly_on_the_cpu, "only a part"),
        (no_program, "damaged"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(network, change, complaint):
    with pytest.raises(ModelError, match=complaint):
        check_compiled(compiled_head(network, change), network)


def test_the_compiler_may_reorder_the_outputs(network):
    check_compiled(compiled_head(network, lambda model: model.subgraphs[0].outputs.reverse()), network)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 2**16), st.integers(0, 255)), max_size=6), st.integers(0, 2**12))
def test_damage_gives_a_plain_refusal_or_none(compiled, changes, length):
    damaged = bytearray(compiled)
    for place, value in changes:
        damaged[place % len(damaged)] = value
    try:
        check_compiled(bytes(damaged[:length]), compiled)
    except ModelError as error:
        assert "the file" in str(error)


def test_the_command_keeps_only_a_file_that_fits(tmp_path, model, network, compiled):
    path = compiled_path(tmp_path, load_manifest(model))
    assert invoke(tmp_path, "model", "add-compiled", "-", input=compiled).exit_code == 0
    for content, complaint in (
        (b"", "not a picture model"),
        (b"<html>Not found</html>", "not a picture model"),
        (network + device.CUSTOM_OPERATOR, "has not been compiled"),
        (compiled[: len(compiled) // 2], "cut short"),
        (compiled + bytes(MAX_COMPILED_BYTES), "over 32 MB"),
    ):
        result = invoke(tmp_path, "model", "add-compiled", "-", input=content)
        assert result.exit_code == 1 and complaint in result.output
        assert path.read_bytes() == compiled


@pytest.mark.parametrize("place", ["old", "cache"])
def test_a_backup_brings_back_the_file_of_the_model_in_use(tmp_path, model, compiled, monkeypatch, place):
    manifest = load_manifest(model)
    monkeypatch.setattr(device, "cache_folder", lambda: tmp_path / "cache")
    invoke(tmp_path / "old", "backup", tmp_path / "without", *PASSPHRASE)
    path = compiled_path(tmp_path / place, manifest)
    path.parent.mkdir(parents=True)
    path.write_bytes(compiled)
    path.with_stem("of-an-earlier-model").touch()
    invoke(tmp_path / "old", "backup", tmp_path / "with", *PASSPHRASE)
    # A backup that has no such file, as none used to, leaves the box's own in place.
    for backup in ("with", "without"):
        assert invoke(tmp_path / "new", "restore", tmp_path / backup, *PASSPHRASE).exit_code == 0
        restored = compiled_path(tmp_path / "new", manifest)
        assert restored.read_bytes() == compiled and list(restored.parent.iterdir()) == [restored]
