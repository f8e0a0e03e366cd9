"""Opens the formats that browsers show. Decoders for the rare ones load when such a file arrives."""

import importlib
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image
from PIL.IcoImagePlugin import IcoFile

from hearthgate_models.decode import damage, jpeg_xl
from hearthgate_models.decode.animation import Frame, choose_frames
from hearthgate_models.decode.limits import MAX_ICON_ENTRIES, check_frames, check_pixels, is_too_small
from hearthgate_models.decode.opening import open_image
from hearthgate_models.errors import PictureError

# The further pages of a TIFF or a stereo JPEG are never shown.
ANIMATED_FORMATS = {"GIF", "PNG", "WEBP", "AVIF"}
# A HEIC file names an HEVC brand in its file type box, as the major brand or as a compatible one.
HEIC_SIGNATURE = re.compile(rb"\0\0..ftyp(?:....){0,13}?(?:hei[cxms]|hev[cx])", re.DOTALL)
# NumPy imports its masked arrays for a median, and Pillow these three for some files.
_LATE_MODULES = ("pillow_heif", "numpy.ma", "PIL.MpoImagePlugin", "PIL.ImageColor", "PIL.ImageFilter")


def load_rare_decoders() -> None:
    """Load now all that would load on first use, for a process that is about to lose its access to files."""
    Image.preinit()
    for module in _LATE_MODULES:
        importlib.import_module(module)
    from imagecodecs import jpegxl_decode  # noqa: F401 (naming the function is what loads its library)


def open_frames(data: bytes) -> tuple[Image.Image, Iterator[Frame]]:
    """Return the main image, for its size and metadata, and the frames or icon entries to score."""
    if data.startswith(damage.ICON_SIGNATURE):
        entries = _icon_entries(data)
        return entries[0], map(Frame, entries)
    if data.startswith((jpeg_xl.CODESTREAM, jpeg_xl.CONTAINER)):
        first, *others = itertools.islice(jpeg_xl.play(data), 2)
        if others:
            return first, choose_frames(lambda: jpeg_xl.play(data))
        return first, iter([Frame(first)])
    image = _open_heic(data) if HEIC_SIGNATURE.match(data) else open_image(data)
    check_pixels(image.size)
    # A frame may overflow a GIF's tiny screen, and some decoders then grow the screen.
    may_show = image.format == "GIF" or not is_too_small(image.size)
    if image.format in ANIMATED_FORMATS and may_show:
        count = _frame_count(image)
        if count > 1:
            check_frames(count, image.size)
            return image, choose_frames(lambda: _play(data), count)
    if image.format == "TIFF":
        image.load()  # Pillow turns a TIFF upright as it loads, which may change its size.
    return image, iter([Frame(image)])


def _open_heic(data: bytes) -> Image.Image:
    """Decode the primary image. libheif joins its tiles and turns it upright, so its EXIF is left behind."""
    from pillow_heif import open_heif

    heif = open_heif(data)
    check_pixels(heif.size)
    return Image.frombytes(heif.mode, heif.size, heif.data, "raw", heif.mode, heif.stride)


def _icon_entries(data: bytes) -> list[Image.Image]:
    """Decode every entry, largest first: a browser may pick any, and the directory may misstate sizes."""
    icon = IcoFile(io.BytesIO(data))
    if icon.nb_items > MAX_ICON_ENTRIES:
        raise PictureError(f"over {MAX_ICON_ENTRIES} sizes in one icon")
    entries = [icon.frame(index) for index in range(icon.nb_items)]
    check_pixels(*(entry.size for entry in entries))
    return sorted(entries, key=lambda entry: entry.width * entry.height, reverse=True)


def _frame_count(image: Image.Image) -> int:
    with damage.ends_the_animation():
        return int(getattr(image, "n_frames", 1))
    # The block above has swallowed an error. It lies past the first frame, so there are at least two.
    return 2


def _play(data: bytes) -> Iterator[Image.Image]:
    image = open_image(data)
    image.load()
    yield image
    if image.info.get("default_image"):
        # An APNG's default image is no part of the animation, but Pillow would draw the first frame over it.
        clear = image.info.get("transparency", 0)
        if isinstance(clear, bytes):  # These are the alphas of a palette, so take its clearest entry.
            clear = clear.index(min(clear))
        image.paste(clear, (0, 0, *image.size))
    with damage.ends_the_animation(), suppress(EOFError):
        for index in itertools.count(1):
            image.seek(index)
            check_pixels(image.size)
            image.load()
            yield image
