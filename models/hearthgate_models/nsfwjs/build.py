"""The makers' weights to the files of a model folder."""

import hashlib

from hearthgate_models.errors import ModelError
from hearthgate_models.head import serialise_head
from hearthgate_models.manifest import Manifest
from hearthgate_models.nsfwjs.activations import load_table
from hearthgate_models.nsfwjs.fetch import Weights
from hearthgate_models.nsfwjs.network import Network, read_network
from hearthgate_models.nsfwjs.tflite import write_tflite


def build_files(weights: Weights, manifest: Manifest) -> dict[str, bytes]:
    """Return the content of each file that the default manifest names."""
    network = read_network(weights)
    contents = (int8_backbone(network), serialise_head(network.dense))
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
    return write_tflite(network.layers, load_table(), [network.layers[-1].name])


def float_backbone(network: Network) -> bytes:
    """The reference against which the int8 build is measured."""
    return write_tflite(network.layers, None, [network.layers[-1].name])
