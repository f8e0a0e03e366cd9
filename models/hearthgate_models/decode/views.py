"""Takes a file through the steps of decoding, and names the cause when one fails."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from PIL import Image, UnidentifiedImageError

from hearthgate_models.decode import damage
from hearthgate_models.decode.formats import open_frames
from hearthgate_models.decode.limits import TOO_LARGE, Size, area, is_too_small
from hearthgate_models.decode.orientation import Orientation, orientations_of, oriented, oriented_size
from hearthgate_models.decode.pixels import Colour, colours_of_halves, normalise, on_pages, on_white
from hearthgate_models.decode.regions import Regions, find_regions
from hearthgate_models.errors import PictureError

# This many bytes hold the headers of a GIF and its first frame, with no room for pixels.
MAX_BARE_GIF_BYTES = 24
GIF_SCREEN = struct.Struct("<6xHH")


@dataclass(frozen=True)
class TooSmall:
    """An icon, spacer or hairline, which passes unscanned."""

    width: int
    height: int


@dataclass(frozen=True)
class View:
    """One input for the network: RGB pixels at its input size."""

    pixels: Image.Image
    longer_side: int  # in the file's own pixels, after trimming
    share: float  # how much of the picture it stands for: under 1 for one of many frames or parts


@dataclass(frozen=True)
class Picture:
    """A decoded file: its size as shown, at least one view, and the colours of its top and bottom halves."""

    width: int
    height: int
    views: tuple[View, ...]
    colours: tuple[Colour, Colour]


def decode(data: bytes, target: Size) -> Picture | TooSmall:
    """Decode a file to RGB views that are squashed to `target`. Raises `PictureError`.

    A damaged file gets a second, tolerant try. That sets a global switch in Pillow, so no other thread may
    decode meanwhile.
    """
    spacer = _bare_spacer(data)
    if spacer:
        return spacer
    try:
        return _decode(data, target)
    except _DamageError:
        with suppress(_DamageError), damage.tolerated():
            picture = _decode(damage.mend(data), target)
            if isinstance(picture, TooSmall):
                return picture
            if not (damage.may_hide_failure(data) and _is_blank(picture)):
                return picture
        raise


def decode_whole(data: bytes) -> Image.Image:
    """Return the first frame as shown on a white page: untrimmed, and at its own size."""
    with _failures_named():
        image, _ = open_frames(data)
        return oriented(on_white(normalise(image)), orientations_of(image)[0])


class _DamageError(PictureError):
    """A decoder refused the file, so a second try that tolerates damage may succeed."""


@contextmanager
def _failures_named(size: Size | None = None) -> Iterator[None]:
    """Turn whatever a decoder raises into a `PictureError` with a short cause."""
    try:
        yield
    except PictureError:
        raise
    except Image.DecompressionBombError as error:
        raise PictureError(TOO_LARGE) from error
    except MemoryError as error:
        raise PictureError("too large for the memory", size) from error
    except UnidentifiedImageError as error:
        raise _DamageError("unknown or damaged format") from error
    except Exception as error:  # The decoders report bad data with a dozen unrelated types.
        raise _DamageError("damaged picture", size) from error


def _is_blank(picture: Picture) -> bool:
    return all(view.pixels.getcolors(1) for view in picture.views)


def _bare_spacer(data: bytes) -> TooSmall | None:
    """Sites cut spacer GIFs down until no frame is left, and Pillow will not open those."""
    if data.startswith(b"GIF8") and GIF_SCREEN.size <= len(data) <= MAX_BARE_GIF_BYTES:
        screen = GIF_SCREEN.unpack_from(data)
        return TooSmall(*screen) if is_too_small(screen) else None
    return None


def _decode(data: bytes, target: Size) -> Picture | TooSmall:
    with _failures_named():
        main, frames = open_frames(data)
        orientations = orientations_of(main)
    usual = orientations[0]
    size = oriented_size(main.size, usual)
    views: list[View] = []
    with _failures_named(size):
        for frame in frames:
            if is_too_small(frame.image.size):
                continue
            # A frame may be larger than the size that the file claims.
            size = max(size, oriented_size(frame.image.size, usual), key=area)
            regions = find_regions(frame, data, oriented_size(target, usual))
            if not views:
                colours = colours_of_halves(oriented(regions.whole.glance(), usual))
            views += _views_of(regions, frame.share, orientations, target)
            del regions  # Free this frame's pixels before the next frame is converted.
    if not views:
        return TooSmall(*size)
    return Picture(*size, tuple(views), colours)


def _views_of(
    regions: Regions, frame_share: float, orientations: list[Orientation], target: Size
) -> Iterator[View]:
    """Yield a view for each region of a frame, in each orientation and on each page colour."""
    for region, share in regions.with_shares():
        longer_side = max(region.size) * regions.reduction
        for orientation in orientations:
            upright = oriented(region.squashed(oriented_size(target, orientation)), orientation)
            for pixels in on_pages(upright):
                yield View(pixels, longer_side, frame_share * share)
