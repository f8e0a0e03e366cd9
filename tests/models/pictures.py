import io

import numpy as np
from PIL import Image

from hearthgate_models.cards import card


def card_image(name):
    return Image.open(io.BytesIO(card(name))).convert("RGB")


def encode(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def clouds(seed, size=(224, 224)):
    """Coloured noise at several scales, which excites the network more like a photo than static does."""
    random = np.random.default_rng(seed)
    octaves = [
        Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)).resize(size)
        for side in (3, 9, 27, 81)
    ]
    return Image.fromarray(np.average(octaves, axis=0, weights=(5, 3, 2, 1)).astype(np.uint8))
