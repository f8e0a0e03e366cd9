"""Quantises a checkpoint's network, and writes it as a model that is yet to be calibrated."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hearthgate_models.builder.activations import derive_table
from hearthgate_models.builder.layers import FloatNetwork, Pool
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.head import serialise_head
from hearthgate_models.library import write_model
from hearthgate_models.manifest import Manifest, PictureClass, load_manifest, parse_manifest
from hearthgate_models.mobilenet_v4.network import FEATURES
from hearthgate_models.nsfwjs import RECIPE_FOLDER

NETWORK_FILE = "backbone.tflite"
HEAD_FILE = "head.npy"
MAX_TABLE_PHOTOS = 100
# The Edge TPU keeps about this much of a network in its own memory, and is sent the rest for each picture.
EDGE_TPU_CACHE_BYTES = 7 * 2**20


@dataclass(frozen=True)
class Description:
    """The fields of a manifest that do not follow from the network."""

    name: str
    licence: str
    credit: str
    classes: Sequence[PictureClass]


def split_photos(photos: Sequence[Path]) -> tuple[Sequence[Path], Sequence[Path]]:
    """Return the photos to quantise by, and as many others to check the result on."""
    stride = max(2, math.ceil(len(photos) / MAX_TABLE_PHOTOS))
    return photos[::stride], photos[1::stride]


def build_model(
    folder: Path, network: FloatNetwork, description: Description, photos: Sequence[Path]
) -> Manifest:
    """Write the model into `folder`, and return its manifest. Raises `ModelError`."""
    # The last layers answer to the classes, so unsafe pictures may take them further than ordinary photos do.
    roomy = [FEATURES, *(layer.source for layer in network.layers if isinstance(layer, Pool))]
    table = derive_table(network, (photo.read_bytes() for photo in photos), roomy)
    files = {NETWORK_FILE: write_tflite(network, table, [FEATURES]), HEAD_FILE: serialise_head(network.dense)}
    pins = {
        name: {"file": name, "sha256": hashlib.sha256(content).hexdigest()} for name, content in files.items()
    }
    default = load_manifest(RECIPE_FOLDER)
    width, height = network.size
    manifest = parse_manifest(
        {
            "name": description.name,
            "licence": description.licence,
            "credit": description.credit,
            "network": pins[NETWORK_FILE],
            "head": pins[HEAD_FILE],
            "input": {"width": width, "height": height, "channels": "RGB", "mean": [0] * 3, "std": [255] * 3},
            "output": "logits",
            "classes": [asdict(kind) for kind in description.classes],
            # Site scores and the rules for video were measured on the default model's scale, so the new
            # model's raw scores are carried onto that.
            "thresholds": dict(default.thresholds),
            "keeps_thresholds": True,
            "certain_score": default.certain_score,
            "protected_probability": default.protected_probability,
            "view_discount": asdict(default.view_discount),
            "precisions": {"assumed": True, **default.precisions},
        }
    )
    write_model(folder, manifest, files)
    return manifest
