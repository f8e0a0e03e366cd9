"""Takes a file through the steps of decoding, and names the cause when one fails."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from PIL import Image, UnidentifiedImageError

from hearthgate_models.decode import damage
from hearthgate_models.decode.formats import open_frames
from hearthgate_models.decode.limits import TOO_LARGE, Size, area, is_too_small
from hearthgate_models.decode.orientation import turned, turned_size, turns_of
from hearthgate_models.decode.pixels import Colour, colours_of_halves, normalise, on_pages, on_white
from hearthgate_models.decode.regions import find_regions
from hearthgate_models.errors import PictureError

# The headers of a GIF and its first frame, with no room for pixels.
MAX_BARE_GIF_BYTES = 24
GIF_SCREEN = struct.Struct("<6xHH")


@dataclass(frozen=True)
class TooSmall:
    """An icon, spacer or hairline, which passes unscanned."""

    width: int
    height: int


@dataclass(frozen=True)
class View:
    pixels: Image.Image
    longer_side: int  # after trimming, before scaling
    share: float  # how much of the picture it stands for: under 1 for one of many frames or parts


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    views: tuple[View, ...]
    colours: tuple[Colour, Colour]


def decode(data: bytes, target: Size) -> Picture | TooSmall:
    """Decode to RGB views squashed to `target`. Raises `PictureError`, and needs the thread to itself."""
    if spacer := _bare_spacer(data):
        return spacer
    try:
        return _decode(data, target)
    except _DamageError:
        with suppress(_DamageError), damage.tolerated():
            picture = _decode(damage.mend(data), target)
            if isinstance(picture, TooSmall) or not (damage.may_hide_failure(data) and _is_blank(picture)):
                return picture
        raise


def decode_whole(data: bytes) -> Image.Image:
    """Return the first frame as shown on a white page: untrimmed, and at its own size."""
    with _failures_named():
        image, _ = open_frames(data)
        return turned(on_white(normalise(image)), turns_of(image)[0])


class _DamageError(PictureError):
    pass


@contextmanager
def _failures_named(size: Size | None = None) -> Iterator[None]:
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
        turns = turns_of(main)
    size = turned_size(main.size, turns[0])
    views: list[View] = []
    with _failures_named(size):
        for frame in frames:
            if is_too_small(frame.image.size):
                continue
            size = max(size, turned_size(frame.image.size, turns[0]), key=area)
            regions = find_regions(frame, data, turned_size(target, turns[0]))
            if not views:
                colours = colours_of_halves(turned(regions.whole.glance(), turns[0]))
            views += (
                View(pixels, max(region.size) * regions.reduction, frame.share * share)
                for region, share in regions.with_shares()
                for turn in turns
                for pixels in on_pages(turned(region.squashed(turned_size(target, turn)), turn))
            )
            del regions  # before the next frame is converted
    return Picture(*size, tuple(views), colours) if views else TooSmall(*size)
