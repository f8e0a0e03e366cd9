"""Runs the embedder's network."""

from pathlib import Path

from PIL import Image

from hearthgate_models.backend import Backend
from hearthgate_models.embedder import NETWORK, RECIPE_FOLDER, WHITENING
from hearthgate_models.embedding import Whitening
from hearthgate_models.manifest import Input

INPUT = Input(size=(224, 224), channels="RGB", mean=(0, 0, 0), std=(255, 255, 255))


class Embedder:
    """The embedder in a state folder. Raises `ModelError` if its file is missing or altered."""

    def __init__(self, state_dir: Path) -> None:
        self._backend = Backend(NETWORK.checked_path(state_dir), INPUT)
        length = self._backend.output_length + self._backend.pooled_length
        self._whitening = Whitening(WHITENING.read(RECIPE_FOLDER), length)

    def __call__(self, pixels: Image.Image) -> bytes:
        """Return the embedding of an RGB view of any size."""
        return self._whitening.embed(self._backend.outputs(pixels.resize(INPUT.size)))
