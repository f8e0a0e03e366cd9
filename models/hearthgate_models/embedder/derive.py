"""Derives the embedder's activation table from photos, and its whitening from photos and drawings.

To derive them again: python -m hearthgate_models.embedder.derive PHOTO_FOLDER DRAWING_FOLDER
New files need new hashes and a new `EMBEDDER_VERSION`, which strands every household's examples.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from hearthgate_models.backend import Backend
from hearthgate_models.builder.activations import derive_table, format_table, photos_for_table
from hearthgate_models.decode.views import Picture, decode
from hearthgate_models.embedder import RECIPE_FOLDER, TABLE_FILE, WHITENING
from hearthgate_models.embedder.build import build_network
from hearthgate_models.embedder.network import INPUT
from hearthgate_models.embedding import derive_whitening
from hearthgate_models.errors import PictureError
from hearthgate_models.mobilenet_v4.general import general_checkpoint
from hearthgate_models.photos import find_photos

# The whitening is derived from one picture in this many. The others are left for judging the result.
PHOTO_STRIDE = 3
# Without drawings in it, any two drawings would look alike.
DRAWING_STRIDE = 16


def pictures_for_whitening(photos: Sequence[Path], drawings: Sequence[Path]) -> list[Path]:
    return [*photos[::PHOTO_STRIDE], *drawings[::DRAWING_STRIDE]]


def main(photos: Path, drawings: Path) -> None:
    table = derive_table(general_checkpoint().network(), map(Path.read_bytes, photos_for_table(photos)))
    TABLE_FILE.write_text(format_table(table))
    backend = Backend(build_network(), INPUT)
    rows = []
    for path in pictures_for_whitening(find_photos(photos), find_photos(drawings)):
        with suppress(PictureError):
            picture = decode(path.read_bytes(), backend.size)
            if isinstance(picture, Picture):
                rows.append(np.concatenate(backend.outputs(picture.views[0].pixels)))
    (RECIPE_FOLDER / WHITENING.name).write_bytes(derive_whitening(np.stack(rows)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
