"""The embedder: the general MobileNetV4 in int8, which makes the embeddings that learning works on.

    build    fetches the checkpoint and writes the network into a state folder
    network  runs it, always on the CPU
    derive   derives the committed activation table and whitening

It is no part of any model, so it serves under each. A household has it once it has used learning. This
module loads no NumPy.
"""

from pathlib import Path

from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import PinnedFile

RECIPE_FOLDER = Path(__file__).parent
TABLE_FILE = RECIPE_FOLDER / "activations.json"
WHITENING = PinnedFile("whitening.npy", "05ea469439c2be706402909f87dcaa9f7b077aa2a52957b604dc9978dbbed1aa")
NETWORK = PinnedFile("embedder.tflite", "3acd692f5d549a915311a6c2c5e12fc87dcdb48e7bc789c02f6f2d28893c6907")
EMBEDDER_VERSION = "mobilenet-v4-1"
"""Households' embeddings are stored under this. They mean nothing to another network or whitening."""


def has_embedder(state_dir: Path) -> bool:
    """Whether the network is there, and is whole."""
    try:
        NETWORK.checked_path(state_dir)
    except ModelError:
        return False
    return True
