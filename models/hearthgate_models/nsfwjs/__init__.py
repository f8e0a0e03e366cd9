"""The recipe for the default model: NSFWJS's MobileNetV2, with its Inception v3 as the second opinion.

    fetch      the makers' weights, checked against pinned hashes
    network    their Keras description to float layers
    build      those layers through the `builder`, checked against the manifest's hashes
    tables     derives each network's activation table from photos

Only a maintainer runs `tables`, and its results are committed beside it. So is space.npy, the whitening of
legacy embeddings, which must never change.
"""

from pathlib import Path

# This folder holds the default model's manifest, but not the files that are built from the weights.
RECIPE_FOLDER = Path(__file__).parent
