import hashlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from hearthgate_models.backend import CpuBackend
from hearthgate_models.builder.activations import derive_table, load_table
from hearthgate_models.builder.layers import INPUT, Convolution, FloatNetwork
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.embedder.build import build_network
from hearthgate_models.errors import ModelError
from hearthgate_models.head import Head, serialise_head
from hearthgate_models.manifest import Input
from hearthgate_models.nsfwjs.build import first_backbone, second_backbone, table_file
from hearthgate_models.nsfwjs.fetch import INCEPTION_V3, MOBILENET_V2
from hearthgate_models.nsfwjs.network import read_network
from tests.models.edge_tpu import edge_tpu_operators, risks_to_compiling
from tests.models.pictures import card_image, clouds, encode

# This is what NSFWJS 4.3.0 itself gives the plain test card, at each network's size.
NSFWJS_ON_PLAIN = {
    "mobilenet_v2": [0.32205, 0.01008, 0.66388, 0.00307, 0.00093],
    "inception_v3": [0.1928, 0.02157, 0.76841, 0.01292, 0.00429],
}


@pytest.fixture(scope="module")
def networks(weights, second_weights):
    return {MOBILENET_V2.name: read_network(weights), INCEPTION_V3.name: read_network(second_weights)}


def logits(network, table, images):
    backbone = write_tflite(network, table, [network.layers[-1].name])
    backend = CpuBackend(backbone, Input(network.size, "RGB", (0, 0, 0), (255, 255, 255)))
    head = Head(serialise_head(network.dense), backend.output_length)
    resized = [image.resize(network.size, Image.Resampling.NEAREST) for image in images]
    return np.array([head.run(backend.run(image)) for image in resized])


def test_the_build_gives_the_same_bytes_everywhere(networks, classifier):
    digest = hashlib.sha256(first_backbone(networks["mobilenet_v2"])).hexdigest()
    assert digest == "638766f4817e9132c616aec615a5f7975602b4421ba092f5126a52c292492021"
    digest = hashlib.sha256(second_backbone(networks["inception_v3"])).hexdigest()
    assert digest == classifier.manifest.second_opinion.spec.network.sha256


def test_a_build_that_differs_is_refused(weights, classifier):
    altered = read_network(replace(weights, shards=(bytes(32) + weights.shards[0][32:],)))
    with pytest.raises(ModelError, match=r"the build of backbone\.tflite has SHA-256"):
        classifier.manifest.network.checked_build(first_backbone(altered))


@pytest.mark.parametrize("name", NSFWJS_ON_PLAIN)
def test_the_float_network_matches_nsfwjs(networks, name):
    odds = np.exp(logits(networks[name], None, [card_image("plain")])[0])
    assert odds / odds.sum() == pytest.approx(NSFWJS_ON_PLAIN[name], abs=1e-4)


@pytest.mark.parametrize("pinned", [MOBILENET_V2, INCEPTION_V3], ids=lambda pinned: pinned.name)
def test_int8_follows_float_with_the_committed_table_and_a_fresh_one(networks, pinned):
    network = networks[pinned.name]
    images = [clouds(seed) for seed in range(20)]
    expected = logits(network, None, images)
    fresh = derive_table(network, [encode(clouds(seed)) for seed in range(20, 30)])
    for table in (load_table(table_file(pinned)), fresh):
        assert np.abs(logits(network, table, images) - expected).mean() < 0.25


def test_the_graph_holds_only_what_the_edge_tpu_maps(default_folder):
    assert edge_tpu_operators(default_folder) == {"CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "AVERAGE_POOL_2D"}


def test_no_built_in_network_holds_a_risk_to_compiling(default_folder):
    assert risks_to_compiling((default_folder / "backbone.tflite").read_bytes()) == set()
    assert risks_to_compiling((default_folder / "second.tflite").read_bytes()) == set()
    assert risks_to_compiling(build_network()) == set()


@pytest.mark.parametrize(("kind", "depth"), [("full", 24), ("depthwise", 1)])
def test_channels_at_every_stage_of_dying_are_tamed_and_still_follow_float(kind, depth):
    chance = np.random.default_rng(0)
    fading = np.logspace(0, -12, 24).reshape(-1, 1, 1, 1)
    first = Convolution("first", INPUT, "full", chance.normal(size=(24, 1, 1, 3)), np.zeros(24))
    kernel = fading * chance.normal(size=(24, 3, 3, depth)) / depth
    faint = Convolution("faint", "first", kind, kernel, chance.normal(size=24))
    network = FloatNetwork((48, 48), (first, faint))
    table = derive_table(network, [encode(clouds(seed)) for seed in range(10)])
    content = write_tflite(network, table, ["faint"])
    assert risks_to_compiling(content) == set()

    spec = Input(network.size, "RGB", (0, 0, 0), (255, 255, 255))
    picture = clouds(0).resize(network.size)
    exact = CpuBackend(write_tflite(network, None, ["faint"]), spec).run(picture)
    errors = np.abs(CpuBackend(content, spec).run(picture) - exact).reshape(-1, 24)
    assert errors.mean(axis=0).max() < table["faint"].scale
