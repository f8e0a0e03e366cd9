"""Reads which way up a picture is shown, from its EXIF orientation."""

import struct

from PIL import ExifTags, Image

from hearthgate_models.decode.limits import Size

# An orientation is what must be done to the stored pixels to show them. None leaves them as they are.
Orientation = Image.Transpose | None

ORIENTATION_BY_EXIF_VALUE = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = {
    Image.Transpose.TRANSPOSE,
    Image.Transpose.ROTATE_270,
    Image.Transpose.TRANSVERSE,
    Image.Transpose.ROTATE_90,
}


def orientations_of(image: Image.Image) -> list[Orientation]:
    """Return each orientation in which the picture may be shown, Chromium's first."""
    orientation = _exif_orientation(image)
    # Chromium ignores a WebP's EXIF, which other viewers may obey.
    return [None, orientation] if image.format == "WEBP" and orientation is not None else [orientation]


def oriented(image: Image.Image, orientation: Orientation) -> Image.Image:
    return image if orientation is None else image.transpose(orientation)


def oriented_size(size: Size, orientation: Orientation) -> Size:
    return (size[1], size[0]) if orientation in SIDEWAYS else size


def _exif_orientation(image: Image.Image) -> Orientation:
    # Pillow's `getexif` would also obey XMP, and PNG chunks after the pixels. Browsers ignore both.
    if "exif" not in image.info:
        return None
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        return ORIENTATION_BY_EXIF_VALUE.get(exif.get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return None  # A browser draws a picture with broken EXIF as it is stored.
