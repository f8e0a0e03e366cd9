"""Derives the default model's whitening from ordinary photos. `embedding` explains the file.

To derive it again: python -m hearthgate_models.nsfwjs.whitening PHOTO_FOLDER
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hearthgate_models.backend import CpuBackend
from hearthgate_models.decode import Picture, decode
from hearthgate_models.embedding import derive_whitening
from hearthgate_models.manifest import load_manifest
from hearthgate_models.nsfwjs import RECIPE_FOLDER
from hearthgate_models.nsfwjs.build import WHITENING_FILE, first_backbone
from hearthgate_models.nsfwjs.fetch import MOBILENET_V2, Fetcher, weights_folder
from hearthgate_models.nsfwjs.network import read_network
from hearthgate_models.photos import find_photos

# The whitening is derived from one photo in this many. The others are left for judging the result.
PHOTO_STRIDE = 3


def photos_for_whitening(folder: Path) -> Sequence[Path]:
    return find_photos(folder)[::PHOTO_STRIDE]


def main(folder: Path) -> None:
    network = read_network(Fetcher(weights_folder()).fetch(MOBILENET_V2))
    backend = CpuBackend(first_backbone(network), load_manifest(RECIPE_FOLDER).input)
    rows = []
    for path in photos_for_whitening(folder):
        picture = decode(path.read_bytes(), backend.size)
        if isinstance(picture, Picture):
            _, *pooled = backend.outputs(picture.views[0].pixels)
            rows.append(np.concatenate(pooled))
    WHITENING_FILE.write_bytes(derive_whitening(np.stack(rows)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
