"""Encoded bytes to views: each way in which a browser might show the picture, at the network's size."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    CurImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageChops,
    ImageSequence,
    JpegImagePlugin,
    PngImagePlugin,
    UnidentifiedImageError,
    WebPImagePlugin,
)
from PIL.IcoImagePlugin import IcoFile

from hearthgate_models.errors import PictureError

Size = tuple[int, int]

# A picture is too small to show anything when both sides are under the first, or either is under the second.
MIN_LONGER_SIDE = 36
MIN_SHORTER_SIDE = 8
# Above the 108 megapixels of phone cameras. Formats other than JPEG take four bytes a pixel to decode.
MAX_MEGAPIXELS = 120
# Icon editors write about a dozen sizes and depths.
MAX_ICON_ENTRIES = 32
# How far a tiny GIF is searched for a larger frame. Spinners have a few dozen.
MAX_TINY_GIF_FRAMES = 2000
# The headers of a GIF and its first frame, with no room for pixels.
MAX_BARE_GIF_BYTES = 24
# When less than this share of the page shows through, its colour cannot change what the picture shows.
MIN_SEE_THROUGH = 0.01
# Large pictures are first shrunk by a whole factor, to no less than this multiple of the network's size.
REDUCING_GAP = 2.0

# Naming the plug-ins keeps Pillow's other decoders unloaded and out of a web page's reach.
FORMATS = [
    str(plugin.format)
    for plugin in (
        JpegImagePlugin.JpegImageFile,
        PngImagePlugin.PngImageFile,
        GifImagePlugin.GifImageFile,
        WebPImagePlugin.WebPImageFile,
        AvifImagePlugin.AvifImageFile,
        BmpImagePlugin.BmpImageFile,
        CurImagePlugin.CurImageFile,
    )
]
ICO_SIGNATURE = b"\0\0\1\0"
GIF_SCREEN = struct.Struct("<6xHH")
TOO_LARGE = f"over {MAX_MEGAPIXELS} megapixels"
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

# Pillow's own guard covers what it allocates while opening a file, before the size can be checked here.
Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * 1_000_000
# Odd metadata is routine on the web, and would fill the log.
warnings.filterwarnings("ignore", module=r"PIL\.")


@dataclass(frozen=True)
class TooSmall:
    """An icon, spacer or hairline, which passes unscanned."""

    width: int
    height: int


@dataclass(frozen=True)
class View:
    pixels: Image.Image
    longer_side: int  # before scaling


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    views: tuple[View, ...]


def decode(data: bytes, target: Size | None) -> Picture | TooSmall:
    """Decode to RGB views squashed to `target`, or left at their own size if that is None."""
    if spacer := _bare_spacer(data):
        return spacer
    size = None
    try:
        images = _open(data)
        largest = max(images, key=_pixel_count)
        size = _turned(largest.size, _turns(largest)[0])
        if sum(map(_pixel_count, images)) > MAX_MEGAPIXELS * 1_000_000:
            raise PictureError(TOO_LARGE, size)
        views = tuple(
            view for image in images if not is_too_small(image.size) for view in _views(image, target)
        )
    except PictureError:
        raise
    except Image.DecompressionBombError as error:
        raise PictureError(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise PictureError("unknown or damaged format") from error
    except MemoryError as error:
        raise PictureError("too large for the memory", size) from error
    except Exception as error:  # Pillow's decoders report bad data with a dozen unrelated types.
        raise PictureError("damaged picture", size) from error
    return Picture(*size, views) if views else TooSmall(*size)


def is_too_small(size: Size) -> bool:
    return max(size) < MIN_LONGER_SIDE or min(size) < MIN_SHORTER_SIDE


def _bare_spacer(data: bytes) -> TooSmall | None:
    """Sites cut spacer GIFs down until no frame is left, and Pillow will not open those."""
    if data.startswith(b"GIF8") and GIF_SCREEN.size <= len(data) <= MAX_BARE_GIF_BYTES:
        screen = GIF_SCREEN.unpack_from(data)
        return TooSmall(*screen) if is_too_small(screen) else None
    return None


def _pixel_count(image: Image.Image) -> int:
    return image.width * image.height


def _open(data: bytes) -> list[Image.Image]:
    if data.startswith(ICO_SIGNATURE):
        return _icon_entries(data)
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if image.format == "GIF" and is_too_small(image.size):
        _seek_larger_frame(image)
    return [image]


def _icon_entries(data: bytes) -> list[Image.Image]:
    """A browser may pick any entry, and the directory need not tell the truth about their sizes."""
    icon = IcoFile(io.BytesIO(data))
    if icon.nb_items > MAX_ICON_ENTRIES:
        raise PictureError(f"over {MAX_ICON_ENTRIES} sizes in one icon")
    return [icon.frame(index) for index in range(icon.nb_items)]


def _seek_larger_frame(gif: Image.Image) -> None:
    """A frame may overflow the GIF's logical screen, and some decoders then grow the screen."""
    # A spacer's pixels are often cut short.
    with suppress(OSError):
        for index, frame in enumerate(ImageSequence.Iterator(gif)):
            if not is_too_small(frame.size):
                return
            if index == MAX_TINY_GIF_FRAMES:
                raise PictureError(f"over {MAX_TINY_GIF_FRAMES} frames", gif.size)


def _turns(image: Image.Image) -> list[Image.Transpose | None]:
    """Return each way up in which the picture may be shown, Chromium's first."""
    turn = _exif_turn(image)
    # Chromium ignores a WebP's EXIF, which other viewers may obey.
    return [None, turn] if image.format == "WEBP" and turn is not None else [turn]


def _exif_turn(image: Image.Image) -> Image.Transpose | None:
    # Not `getexif`, which also obeys XMP and PNG chunks after the pixels. Browsers ignore both.
    if "exif" not in image.info:
        return None
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        return TURN_BY_ORIENTATION.get(exif.get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return None  # A browser draws a picture with broken EXIF as it is stored.


def _turned(size: Size, turn: Image.Transpose | None) -> Size:
    return (size[1], size[0]) if turn in SIDEWAYS_TURNS else size


def _views(image: Image.Image, target: Size | None) -> Iterator[View]:
    longer_side = max(image.size)
    for turn in _turns(image):
        scaled = _scale(image, _turned(target, turn) if target else image.size)
        for pixels in _on_backgrounds(scaled if turn is None else scaled.transpose(turn)):
            yield View(pixels, longer_side)


def _scale(image: Image.Image, size: Size) -> Image.Image:
    drafted = image.draft(None, size)
    # Averaging boxes reads every pixel and is a third quicker than bilinear, but enlarges into squares.
    shrinking = image.width >= size[0] and image.height >= size[1]
    resampling = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
    return _normalise(image).resize(size, resampling, drafted[1] if drafted else None, REDUCING_GAP)


def _normalise(image: Image.Image) -> Image.Image:
    """Convert to RGB, or to premultiplied RGBa so that invisible colours do not bleed when scaled."""
    if image.mode == "I;16":
        image = _grey_to_8_bits(image)
    if image.has_transparency_data:
        return (image if image.mode == "RGBA" else image.convert("RGBA")).convert("RGBa")
    return image if image.mode == "RGB" else image.convert("RGB")


def _grey_to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's `convert` clips 16-bit grey at 255, which leaves a white sheet."""
    levels = np.asarray(image)
    grey = Image.fromarray((levels >> 8).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(levels != image.info["transparency"]))
    return grey


def _on_backgrounds(image: Image.Image) -> Iterator[Image.Image]:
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
