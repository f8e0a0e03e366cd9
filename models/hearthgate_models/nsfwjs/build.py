"""The makers' weights to the files of a model folder."""

import hashlib
from pathlib import Path

from hearthgate_models.errors import ModelError
from hearthgate_models.head import serialise_head
from hearthgate_models.manifest import Manifest
from hearthgate_models.nsfwjs.activations import load_table
from hearthgate_models.nsfwjs.fetch import Weights
from hearthgate_models.nsfwjs.network import Network, Pool, read_network
from hearthgate_models.nsfwjs.tflite import write_tflite

SPACE_FILE = Path(__file__).with_name("space.npy")
# The last layer keeps little but the five classes. Early ones know colour and texture, and later ones things.
POOLED_LAYERS = ("block_6_expand", "block_7_expand", "block_12_depthwise", "block_14_depthwise")


def build_files(weights: Weights, manifest: Manifest) -> dict[str, bytes]:
    """Return the content of each file that the default manifest names."""
    network = read_network(weights)
    contents = (int8_backbone(network), serialise_head(network.dense), SPACE_FILE.read_bytes())
    files = {}
    for pinned, content in zip(manifest.files, contents, strict=True):
        if (found := hashlib.sha256(content).hexdigest()) != pinned.sha256:
            raise ModelError(
                f"the build of {pinned.name} has SHA-256 {found}, not {pinned.sha256}. "
                "Install the versions of ai-edge-litert, flatbuffers and numpy that constraints.txt names"
            )
        files[pinned.name] = content
    return files


def int8_backbone(network: Network) -> bytes:
    pools, table = [Pool(f"{name}_pool", name) for name in POOLED_LAYERS], load_table()
    table |= {pool.name: table[pool.source] for pool in pools}
    outputs = [layer.name for layer in (network.layers[-1], *pools)]
    return write_tflite([*network.layers, *pools], table, outputs)


def float_backbone(network: Network) -> bytes:
    """The reference against which the int8 build is measured."""
    return write_tflite(network.layers, None, [network.layers[-1].name])
