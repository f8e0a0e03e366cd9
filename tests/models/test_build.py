import hashlib
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from hearthgate_models.backend import CpuBackend
from hearthgate_models.builder.activations import derive_table, load_table
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.errors import ModelError
from hearthgate_models.head import Head, serialise_head
from hearthgate_models.nsfwjs.build import build_files, float_backbone, int8_backbone
from hearthgate_models.nsfwjs.network import read_network
from tests.models.pictures import card_image, clouds, encode

# This is what NSFWJS 4.3.0 itself gives the plain test card.
NSFWJS_ON_PLAIN = [0.32205, 0.01008, 0.66388, 0.00307, 0.00093]


@pytest.fixture(scope="module")
def network(weights):
    return read_network(weights)


@pytest.fixture(scope="module")
def logits(network, classifier):
    def run(backbone, images):
        backend = CpuBackend(backbone, classifier.manifest.input)
        head = Head(serialise_head(network.dense), backend.output_length)
        return np.array([head.run(backend.run(image)) for image in images])

    return run


def test_the_build_gives_the_same_bytes_everywhere(network):
    digest = hashlib.sha256(int8_backbone(network)).hexdigest()
    assert digest == "c3e5ed4a8650bfbc7ae5c81d21eedebcef0241a145c12c18129e9481c3778ea7"


def test_a_build_that_differs_is_refused(weights, classifier):
    with pytest.raises(ModelError, match=r"the build of backbone\.tflite has SHA-256"):
        build_files(replace(weights, shard=bytes(32) + weights.shard[32:]), classifier.manifest)


def test_the_float_network_matches_nsfwjs(network, logits):
    odds = np.exp(logits(float_backbone(network), [card_image("plain")])[0])
    assert odds / odds.sum() == pytest.approx(NSFWJS_ON_PLAIN, abs=1e-4)


def test_int8_follows_float_with_the_committed_table_and_a_fresh_one(network, logits):
    images = [clouds(seed) for seed in range(20)]
    expected = logits(float_backbone(network), images)
    fresh = derive_table(network, [encode(clouds(seed)) for seed in range(20, 30)])
    for table in (load_table(), fresh):
        found = logits(write_tflite(network.layers, table, [network.layers[-1].name]), images)
        assert np.abs(found - expected).mean() < 0.25


def test_the_graph_holds_only_what_the_edge_tpu_maps(default_folder):
    content = (default_folder / "backbone.tflite").read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    codes = schema.BuiltinOperator
    types = schema.TensorType
    assert {(code.builtinCode, code.version) for code in model.operatorCodes} == {
        (codes.CONV_2D, 3),
        (codes.DEPTHWISE_CONV_2D, 3),
        (codes.ADD, 2),
        (codes.AVERAGE_POOL_2D, 2),
    }
    assert {tensor.type for tensor in graph.tensors if not tensor.name.endswith(b"/bias")} == {types.INT8}
    assert list(graph.tensors[graph.outputs[0]].shape) == [1, 1, 1, 1280]
    assert len(content) < 7 * 2**20
