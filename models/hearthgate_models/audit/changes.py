"""Everyday changes to a picture, and ways of joining two."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

# Grey is about as bright as the test cards and many photos, which makes it the hardest gutter to find.
GUTTER_COLOURS = ("white", "black", "grey", "red", "royalblue")
GUTTER_WIDTHS = (4, 8, 20, 40)
WEB_QUALITY = 85
# Each word in a change's name, and whether it means horizontal.
AXES = {"horizontal": True, "vertical": False}
PLACES = {"beside": True, "stacked": False}


def encode(image: Image.Image, quality: int | None = None) -> bytes:
    """Return a JPEG, or without a quality a BMP: as lossless as PNG, and much quicker."""
    file = io.BytesIO()
    image.save(file, "JPEG" if quality else "BMP", quality=quality)
    return file.getvalue()


@dataclass(frozen=True)
class Change:
    """An edit to one picture, then noise of up to `noise` levels, then encoding at `quality`."""

    family: str
    name: str
    edit: Callable[[Image.Image], Image.Image] = Image.Image.copy
    quality: int | None = None
    noise: int = 0

    def apply(self, photo: Image.Image, random: np.random.Generator) -> bytes:
        image = self.edit(photo)
        if self.noise:
            grain = random.integers(-self.noise, self.noise + 1, (image.height, image.width, 3), np.int16)
            image = Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))
        return encode(image, self.quality)


@dataclass(frozen=True)
class Pairing:
    """A layout that joins a photo to another photo or to a test card, with or without a gutter."""

    family: str
    name: str
    horizontal: bool
    gutter: bool
    with_card: bool

    def apply(self, photo: Image.Image, other: Image.Image, random: np.random.Generator) -> bytes:
        """Join the two in a random order, with the shorter edge enlarged to meet the longer."""
        along, across = (0, 1) if self.horizontal else (1, 0)
        breadth = max(photo.size[across], other.size[across])
        pair = (photo, other) if random.integers(2) else (other, photo)
        first, second = (_scale(half, breadth / half.size[across]) for half in pair)
        gutter_width = int(random.choice(GUTTER_WIDTHS)) if self.gutter else 0
        start = first.size[along] + gutter_width
        length = start + second.size[along]
        size = (length, breadth) if self.horizontal else (breadth, length)
        corner = (start, 0) if self.horizontal else (0, start)
        sheet = Image.new("RGB", size, str(random.choice(GUTTER_COLOURS)))
        sheet.paste(first)
        sheet.paste(second, corner)
        return encode(sheet, WEB_QUALITY)


def _pad(image: Image.Image, share: float, colour: str, horizontal: bool) -> Image.Image:
    bars = (round(image.width * share / 2), 0) if horizontal else (0, round(image.height * share / 2))
    return ImageOps.expand(image, bars, colour)


def _rotate(image: Image.Image, degrees: int) -> Image.Image:
    return image.rotate(degrees, Image.Resampling.BILINEAR, expand=degrees % 90 == 0)


def _saturate(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Color(image).enhance(factor)


def _brighten(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(factor)


def _scale(image: Image.Image, factor: float) -> Image.Image:
    size = (max(1, round(image.width * factor)), max(1, round(image.height * factor)))
    return image.resize(size, Image.Resampling.BILINEAR)


def _changes() -> Iterator[Change]:
    for axis, horizontal in AXES.items():
        for share in (0.1, 0.5, 1):
            for colour in ("white", "black", "red"):
                pad = partial(_pad, share=share, colour=colour, horizontal=horizontal)
                yield Change("padding", f"{axis} padding {share:.0%}, {colour}", pad)
    for axis, horizontal in AXES.items():
        pad = partial(_pad, share=0.5, colour="white", horizontal=horizontal)
        yield Change("padded-jpeg", f"{axis} padding 50%, JPEG {WEB_QUALITY}", pad, WEB_QUALITY)
    for degrees in (5, 90, 180):
        yield Change("rotation", f"rotated {degrees}°", partial(_rotate, degrees=degrees))
    yield Change("mirroring", "mirrored", ImageOps.mirror)
    for levels in (8, 32):
        yield Change("noise", f"noise ±{levels}", noise=levels)
    for factor in (0, 0.5, 1.5):
        yield Change("saturation", f"saturation {factor:.0%}", partial(_saturate, factor=factor))
    for factor in (0.7, 1.3):
        yield Change("brightness", f"brightness {factor:.0%}", partial(_brighten, factor=factor))
    for quality in (WEB_QUALITY, 50, 20):
        yield Change("jpeg", f"JPEG {quality}", quality=quality)
    for factor in (0.25, 0.5, 1.5):
        yield Change("scaling", f"scaled to {factor:.0%}", partial(_scale, factor=factor))


def _pairings() -> Iterator[Pairing]:
    for partner in ("photo", "card"):
        for joint, description in (("gutter", "gutter"), ("touching", "no gutter")):
            for place, horizontal in PLACES.items():
                yield Pairing(
                    f"{joint}-{partner}",
                    f"{partner} {place}, {description}",
                    horizontal,
                    gutter=joint == "gutter",
                    with_card=partner == "card",
                )


CHANGES = tuple(_changes())
PAIRINGS = tuple(_pairings())
FAMILY_OF = {change.name: change.family for change in CHANGES}
FAMILY_OF |= {pairing.name: pairing.family for pairing in PAIRINGS}
FAMILIES = tuple(dict.fromkeys(FAMILY_OF.values()))
