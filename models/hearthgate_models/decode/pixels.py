"""Colour modes and page colours. Later steps see only RGB and premultiplied RGBa."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

Colour = tuple[int, int, int]

# When less than this share of the page shows through, its colour cannot change what the picture shows.
MIN_SEE_THROUGH = 0.01


def normalise(image: Image.Image) -> Image.Image:
    """Convert to RGB, or to premultiplied RGBa so that invisible colours count for nothing."""
    image.load()
    if image.mode.startswith("I;16"):
        image = _grey_to_8_bits(image)
    if image.has_transparency_data:
        if image.mode != "RGBA":
            image = image.convert("RGBA")
        return image.convert("RGBa")
    return image if image.mode == "RGB" else image.convert("RGB")


def on_white(image: Image.Image) -> Image.Image:
    return next(on_pages(image))


def on_pages(image: Image.Image) -> Iterator[Image.Image]:
    """Yield a normalised picture as it looks on a white page, and on a black one if that differs enough.

    The page's colour is unknown, and a picture can be made to show only on light or only on dark.
    """
    if image.mode == "RGB":
        yield image
        return
    *colours, alpha = image.split()
    on_black = Image.merge("RGB", colours)
    see_through = ImageChops.invert(alpha)
    yield ImageChops.add(on_black, see_through.convert("RGB"))
    if is_see_through(image):
        yield on_black


def is_see_through(image: Image.Image) -> bool:
    """Return whether enough of the page shows through a normalised picture for its colour to matter."""
    if image.mode == "RGB":
        return False
    return bool(255 - np.asarray(image.getchannel("a")).mean() >= MIN_SEE_THROUGH * 255)


def level_differences(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return absolute differences, without copying the levels into a wider type."""
    differences: NDArray[np.uint8] = np.maximum(first, second)
    differences -= np.minimum(first, second)
    return differences


def colours_of_halves(image: Image.Image) -> tuple[Colour, Colour]:
    """Return the average colours of the top half and the bottom half."""
    levels = on_white(image).resize((1, 2), Image.Resampling.BOX).tobytes()
    return (levels[0], levels[1], levels[2]), (levels[3], levels[4], levels[5])


def _grey_to_8_bits(image: Image.Image) -> Image.Image:
    """Scale 16-bit grey down. Pillow's `convert` would clip it at 255, which leaves a white sheet."""
    levels = np.asarray(image)
    grey = Image.fromarray((levels >> 8).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(levels != image.info["transparency"]))
    return grey
