"""Builds the files of the default model from its makers' weights."""

import hashlib
from pathlib import Path

from hearthgate_models.builder.activations import load_table
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.errors import ModelError
from hearthgate_models.head import serialise_head
from hearthgate_models.manifest import Manifest
from hearthgate_models.nsfwjs.fetch import Weights
from hearthgate_models.nsfwjs.network import FloatNetwork, Pool, read_network

WHITENING_FILE = Path(__file__).with_name("space.npy")
# Embeddings come from these middle layers, because the last layer keeps little but the five classes.
# The earlier two respond to colour and texture, and the later two to objects.
POOLED_LAYERS = ("block_6_expand", "block_7_expand", "block_12_depthwise", "block_14_depthwise")


def build_files(weights: Weights, manifest: Manifest) -> dict[str, bytes]:
    """Return the content of each file that the manifest names. Raises `ModelError` if a hash differs."""
    network = read_network(weights)
    contents = (int8_backbone(network), serialise_head(network.dense), WHITENING_FILE.read_bytes())
    files = {}
    for pinned, content in zip(manifest.files, contents, strict=True):
        found = hashlib.sha256(content).hexdigest()
        if found != pinned.sha256:
            raise ModelError(
                f"the build of {pinned.name} has SHA-256 {found}, not {pinned.sha256}. "
                "Install the versions of ai-edge-litert, flatbuffers and numpy that constraints.txt names"
            )
        files[pinned.name] = content
    return files


def int8_backbone(network: FloatNetwork) -> bytes:
    """Return the TFLite file. Its outputs are the last layer and then the average of each pooled layer."""
    pools = [Pool(f"{name}_pool", name) for name in POOLED_LAYERS]
    table = load_table()
    table |= {pool.name: table[pool.source] for pool in pools}
    outputs = [layer.name for layer in (network.layers[-1], *pools)]
    return write_tflite([*network.layers, *pools], table, outputs)


def float_backbone(network: FloatNetwork) -> bytes:
    """Return an unquantised TFLite file, which is the reference for measuring the int8 one."""
    return write_tflite(network.layers, None, [network.layers[-1].name])
