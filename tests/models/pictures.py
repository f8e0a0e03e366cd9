import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from hearthgate_models.cards import card


def card_image(name):
    return Image.open(io.BytesIO(card(name))).convert("RGB")


def encode(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def sample(name):
    """Return the explicit test card or `clouds(1, (240, 120))` as a HEIC file without tiles."""
    return Path(__file__).with_name("samples").joinpath(name).read_bytes()


def animate(frames, file_format, **options):
    quick = {"duration": 100, "loop": 0, "quality": 90, "speed": 10, "method": 0, "compress_level": 1}
    if file_format == "GIF":
        frames = [frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames]
    return encode(frames[0], file_format, save_all=True, append_images=frames[1:], **quick | options)


def joined(images, gutter, colour="white", stacked=False):
    if stacked:
        flipped = [image.transpose(Image.Transpose.TRANSPOSE) for image in images]
        return joined(flipped, gutter, colour).transpose(Image.Transpose.TRANSPOSE)
    width = sum(image.width + gutter for image in images) - gutter
    sheet = Image.new("RGB", (width, max(image.height for image in images)), colour)
    left = 0
    for image in images:
        sheet.paste(image, (left, (sheet.height - image.height) // 2))
        left += image.width + gutter
    return sheet


def page_of_text(size, seed=1, font_size=16, ink="black", paper="white"):
    page = Image.new("RGB", size, paper)
    random = np.random.default_rng(seed)
    words = ["the", "kettle", "is", "on", "and", "Monday", "brings", "light", "rain", "to", "every", "valley"]
    for top in range(10, size[1], font_size * 3 // 2):
        line = " ".join(random.choice(words, random.integers(size[0] // font_size // 2)))
        ImageDraw.Draw(page).text((10, top), line, ink, font_size=font_size)
    return page


def clouds(seed, size=(224, 224)):
    """Return coloured noise at several scales, which excites the network much as a photo does."""
    random = np.random.default_rng(seed)
    octaves = [
        Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)).resize(size)
        for side in (3, 9, 27, 81)
    ]
    return Image.fromarray(np.average(octaves, axis=0, weights=(5, 3, 2, 1)).astype(np.uint8))
