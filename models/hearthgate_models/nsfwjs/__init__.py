"""The recipe for the default model: NSFWJS's MobileNetV2, with its Inception v3 as the second opinion.

    fetch      the makers' weights, checked against pinned hashes
    network    their Keras description to float layers
    build      those layers through the `builder`, checked against the manifest's hashes
    tables     derives each network's activation table from photos
    whitening  derives space.npy from photos

Only a maintainer runs `tables` and `whitening`. Their results are committed beside them.
"""

from pathlib import Path

# This folder holds the default model's manifest, but not the files that are built from the weights.
RECIPE_FOLDER = Path(__file__).parent
