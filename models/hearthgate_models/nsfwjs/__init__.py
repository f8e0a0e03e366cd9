"""The recipe for the default model: NSFWJS's MobileNetV2, as a full-int8 TFLite file and a dense head.

    fetch      the makers' weights, checked against pinned hashes
    network    their Keras description to float layers, with batch normalisation folded in
    quantise   float layers to int8 ones, using the table that `activations` derives from photos
    tflite     layers to a flatbuffer
    build      those steps in order
    whitening  derives space.npy from photos

Only a maintainer runs `activations` and `whitening` on photos. Their results are committed beside them.

The result is the same on every machine, because the build uses only arithmetic that IEEE 754 rounds exactly:
no BLAS, no libm and no floating-point sum whose order is left to NumPy.
"""

from pathlib import Path

# This folder holds the default model's manifest, but not the files that are built from the weights.
RECIPE_FOLDER = Path(__file__).parent
