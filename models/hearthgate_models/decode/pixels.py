"""Colour modes, scaling and page colours. Later steps see only RGB and premultiplied RGBa."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageChops

from hearthgate_models.decode.limits import Size

Colour = tuple[int, int, int]

# When less than this share of the page shows through, its colour cannot change what the picture shows.
MIN_SEE_THROUGH = 0.01
# Large pictures are first shrunk by a whole factor, to no less than this multiple of the network's size.
REDUCING_GAP = 2.0
# A glance reads a grid of this many pixels a side, whatever the picture's size.
GLANCE_SIDE = 32


def normalise(image: Image.Image) -> Image.Image:
    """Convert to RGB, or to premultiplied RGBa so that invisible colours count for nothing."""
    image.load()
    if image.mode.startswith("I;16"):
        image = _grey_to_8_bits(image)
    if image.has_transparency_data:
        return (image if image.mode == "RGBA" else image.convert("RGBA")).convert("RGBa")
    return image if image.mode == "RGB" else image.convert("RGB")


def squash(image: Image.Image, size: Size) -> Image.Image:
    # Averaging boxes reads every pixel and is a third quicker than bilinear, but enlarges into squares.
    shrinking = image.width >= size[0] and image.height >= size[1]
    resampling = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
    return image.resize(size, resampling, reducing_gap=REDUCING_GAP)


def glance(image: Image.Image, size: Size = (GLANCE_SIDE, GLANCE_SIDE)) -> Image.Image:
    return image.resize(size, Image.Resampling.NEAREST)


def on_white(image: Image.Image) -> Image.Image:
    return next(on_pages(image))


def on_pages(image: Image.Image) -> Iterator[Image.Image]:
    """The page's colour is unknown, and a picture can be made to show only on light or only on dark."""
    if image.mode == "RGB":
        yield image
        return
    *colours, alpha = image.split()
    on_black = Image.merge("RGB", colours)
    see_through = ImageChops.invert(alpha)
    yield ImageChops.add(on_black, see_through.convert("RGB"))
    if np.asarray(see_through).mean() >= MIN_SEE_THROUGH * 255:
        yield on_black


def colours_of_halves(image: Image.Image) -> tuple[Colour, Colour]:
    levels = on_white(image).resize((1, 2), Image.Resampling.BOX).tobytes()
    return (levels[0], levels[1], levels[2]), (levels[3], levels[4], levels[5])


def _grey_to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's `convert` clips 16-bit grey at 255, which leaves a white sheet."""
    levels = np.asarray(image)
    grey = Image.fromarray((levels >> 8).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(levels != image.info["transparency"]))
    return grey
