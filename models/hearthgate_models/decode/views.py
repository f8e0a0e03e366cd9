"""Takes a file through the steps of decoding, and names the cause when one fails."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from PIL import Image, UnidentifiedImageError

from hearthgate_models.decode import damage
from hearthgate_models.decode.cut_outs import has_clear_background, in_own_proportions, shows_whole_on_white
from hearthgate_models.decode.formats import open_frames
from hearthgate_models.decode.limits import TOO_LARGE, Size, area, is_too_small
from hearthgate_models.decode.orientation import Orientation, orientations_of, oriented, oriented_size
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import (
    Colour,
    colours_of_halves,
    is_see_through,
    normalise,
    on_pages,
    on_white,
)
from hearthgate_models.decode.regions import FinerDecode, Regions, find_regions
from hearthgate_models.errors import DamageError, PictureError

# This many bytes hold the headers of a GIF and its first frame, with no room for pixels.
MAX_BARE_GIF_BYTES = 24
# A frame's views keep copies this many times the first network's input, which fills the second's.
KEPT_TIMES_TARGET = 2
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
    # This draws the view for the second opinion, at any size, from the file's own pixels. See `cut_outs`.
    render: Callable[[Size], Image.Image] = field(compare=False)


@dataclass(frozen=True)
class Picture:
    """A decoded file: its size as shown, at least one view, and the colours of its top and bottom halves."""

    width: int
    height: int
    views: tuple[View, ...]
    colours: tuple[Colour, Colour]
    is_cut_out: bool  # whether the page shows through it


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
    except DamageError:
        with suppress(DamageError), damage.tolerated():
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
        raise DamageError("unknown or damaged format") from error
    except Exception as error:  # The decoders report bad data with a dozen unrelated types.
        raise DamageError("damaged picture", size) from error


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
            regions = find_regions(frame, data, oriented_size(target, usual), is_first=not views)
            if not views:
                glance = regions.whole.glance()
                colours = colours_of_halves(oriented(glance, usual))
                is_cut_out = is_see_through(glance)
            views += _views_of(regions, frame.share, orientations, target)
            del regions  # Free an animation's frame before the next is converted.
    if not views:
        return TooSmall(*size)
    return Picture(*size, tuple(views), colours, is_cut_out)


def _views_of(
    regions: Regions, frame_share: float, orientations: list[Orientation], target: Size
) -> Iterator[View]:
    """Yield a view for each region of a frame, in each orientation and on each page colour."""
    for region, share in regions.with_shares():
        longer_side = max(region.size) * regions.reduction
        # A view keeps its pixels for `render`. A frame of an animation is drawn over by the next, so its
        # views keep small copies.
        source = region if frame_share == 1 else region.copy(KEPT_TIMES_TARGET * max(target))
        # A black page would show nothing more of most cut-outs, and would be a second chance to misjudge one.
        page_count = 1 if shows_whole_on_white(region) else None
        for orientation in orientations:
            for page, pixels in enumerate(islice(_on_pages(region, orientation, target), page_count)):
                render = partial(_render, regions.finer_decode, source, orientation, page)
                yield View(pixels, longer_side, frame_share * share, render)


def _on_pages(region: Patch, orientation: Orientation, size: Size) -> Iterator[Image.Image]:
    return on_pages(oriented(region.squashed(oriented_size(size, orientation)), orientation))


def _render(
    finer_decode: FinerDecode | None, region: Patch, orientation: Orientation, page: int, size: Size
) -> Image.Image:
    stored_size = oriented_size(size, orientation)
    if has_clear_background(region):
        image = in_own_proportions(region, stored_size)
    elif finer_decode:
        with _failures_named(), damage.tolerated():
            image = finer_decode.filling(region, stored_size).squashed(stored_size)
    else:
        image = region.squashed(stored_size)
    pages = list(on_pages(oriented(image, orientation)))
    # At another size, too little of the page may show through for the second colour to be drawn.
    return pages[min(page, len(pages) - 1)]
