"""A folder of ordinary photos, and the copies of them that sites would serve."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from hearthgate_models.decode.limits import is_too_small
from hearthgate_models.decode.views import Picture, decode, decode_whole
from hearthgate_models.errors import PictureError

# These longer sides are half an octave apart up to twice the default network's input, where size matters.
SIZES = (40, 56, 80, 112, 160, 224, 320, 480, 960)
# A JPEG is decoded several times faster when only this much is wanted of it.
PROBE_SIZE = (32, 32)


@dataclass(frozen=True)
class Recipe:
    """How a site might shrink and encode a photo."""

    format: str
    quality: int
    resampling: Image.Resampling
    mirrored: bool

    def apply(self, photo: Image.Image, longer_side: int) -> bytes:
        copy = ImageOps.mirror(photo) if self.mirrored else photo.copy()
        copy.thumbnail((longer_side, longer_side), self.resampling)
        file = io.BytesIO()
        copy.save(file, self.format, quality=self.quality)
        return file.getvalue()


# The network is not symmetric, so a mirrored copy is partly a new photo, and steadies the tails.
RECIPES = (
    Recipe("JPEG", 85, Image.Resampling.LANCZOS, mirrored=False),
    Recipe("JPEG", 75, Image.Resampling.BICUBIC, mirrored=True),
    Recipe("WEBP", 85, Image.Resampling.LANCZOS, mirrored=True),
    Recipe("BMP", 100, Image.Resampling.BICUBIC, mirrored=False),  # BMP stands in for PNG, and is quicker.
)


def find_photos(folder: Path) -> list[Path]:
    """Return every file under the folder that is not hidden, in a fixed order."""
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))


def is_photo(path: Path) -> bool:
    """Return whether a file is a readable picture, and large enough to be scanned."""
    try:
        return isinstance(decode(path.read_bytes(), PROBE_SIZE), Picture)
    except (PictureError, OSError):
        return False


def served_copies(data: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Yield each of `SIZES` up to the one nearest the photo's own, with a copy for each recipe.

    At the last size, the first copy is the file itself. Raises `PictureError` if the file cannot be decoded.
    """
    photo = decode_whole(data)
    if is_too_small(photo.size):
        return
    own_side = max(photo.size)
    own_size = min(SIZES, key=lambda size: max(size / own_side, own_side / size))
    photo.thumbnail((2 * SIZES[-1], 2 * SIZES[-1]))
    for size in SIZES[: SIZES.index(own_size)]:
        yield size, [recipe.apply(photo, size) for recipe in RECIPES]
    yield own_size, [data, *(recipe.apply(photo, own_size) for recipe in RECIPES[1:])]
