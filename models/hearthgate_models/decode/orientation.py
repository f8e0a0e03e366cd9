"""Which way up a picture is shown."""

import struct

from PIL import ExifTags, Image

from hearthgate_models.decode.limits import Size

Turn = Image.Transpose | None

TURN_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS_TURNS = {TURN_BY_ORIENTATION[orientation] for orientation in (5, 6, 7, 8)}


def turns_of(image: Image.Image) -> list[Turn]:
    """Return each way up in which the picture may be shown, Chromium's first."""
    turn = _exif_turn(image)
    # Chromium ignores a WebP's EXIF, which other viewers may obey.
    return [None, turn] if image.format == "WEBP" and turn is not None else [turn]


def turned(image: Image.Image, turn: Turn) -> Image.Image:
    return image if turn is None else image.transpose(turn)


def turned_size(size: Size, turn: Turn) -> Size:
    return (size[1], size[0]) if turn in SIDEWAYS_TURNS else size


def _exif_turn(image: Image.Image) -> Turn:
    # Not `getexif`, which also obeys XMP and PNG chunks after the pixels. Browsers ignore both.
    if "exif" not in image.info:
        return None
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        return TURN_BY_ORIENTATION.get(exif.get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return None  # A browser draws a picture with broken EXIF as it is stored.
