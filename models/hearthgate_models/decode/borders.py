"""Trims plain borders, which would otherwise hide a picture from the network.

Plain lines are peeled off the edges until none is left. Any stretch of a plain line is plain too, so the
order of peeling does not matter, and a picture ends up the same whatever padding was put round it.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.decode.limits import is_too_small
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import on_white

# No channel of a plain line varies by more than this many levels.
MAX_PLAIN_RANGE = 8
# An edge is first checked at this many places.
SPOT_CHECKS = 12
# Lines are read this many at a time.
BAND_LINES = 32
# Lossy formats ripple a border as far out as one block from the picture's edge.
MAX_RIPPLE_LINES = 16
# On average, a rippled line is at most this many levels from the border's brightness.
MAX_RIPPLE = 8
# On average, the picture's first line is at least this many levels from the border's brightness.
MIN_EDGE = 16

# A side is an index into a box's four numbers.
SIDES = range(4)
LEFT, TOP, RIGHT, BOTTOM = SIDES
OPPOSITE = (RIGHT, BOTTOM, LEFT, TOP)
# Adding this to a side moves it one line towards the middle.
INWARDS = (1, 1, -1, -1)
GREEN = 1


def trim(patch: Patch) -> Patch:
    """Return the picture inside the borders, or all of it if too little would be left to scan."""
    image = patch.image
    whole = list(patch.box)
    box = whole.copy()
    before = None
    while box != before:
        before = box.copy()
        for side in SIDES:
            while depth := _plain_depth(image, box, side):
                box[side] += INWARDS[side] * depth
                if is_too_small((box[RIGHT] - box[LEFT], box[BOTTOM] - box[TOP])):
                    return patch
    if box == whole:
        return patch
    clean = box.copy()
    for side in SIDES:
        if box[side] != whole[side]:
            clean[side] += INWARDS[side] * _ripple_depth(image, box, side)
    inner = Patch(image, (clean[LEFT], clean[TOP], clean[RIGHT], clean[BOTTOM]))
    return patch if is_too_small(inner.size) else inner


def has_border(patch: Patch) -> bool:
    """Return whether the outermost line is plain on all four sides."""
    return all(_plain_depth(patch.image, list(patch.box), side) for side in SIDES)


def _plain_depth(image: Image.Image, box: list[int], side: int) -> int:
    """Count the plain lines at one side of the box, up to a band of them."""
    if not _may_be_plain(image, box, side):
        return 0
    ranges = np.ptp(_as_columns(_band(image, box, side, BAND_LINES), side), axis=0)
    return _leading(ranges.max(axis=1) <= MAX_PLAIN_RANGE)


def _may_be_plain(image: Image.Image, box: list[int], side: int) -> bool:
    """Look at a few pixels of the outermost line, which settles nearly every photo."""
    line = box[side] + min(0, INWARDS[side])  # A box's right and bottom lie just outside it.
    upright = side in (LEFT, RIGHT)
    start, end = (box[TOP], box[BOTTOM]) if upright else (box[LEFT], box[RIGHT])
    places = range(start, end, max(1, (end - start) // SPOT_CHECKS))
    pixels = cast("Mapping[tuple[int, int], tuple[int, ...]]", image.load())
    greens = [pixels[(line, place) if upright else (place, line)][GREEN] for place in places]
    return max(greens) - min(greens) <= MAX_PLAIN_RANGE


def _ripple_depth(image: Image.Image, box: list[int], side: int) -> int:
    """Count the lines that still look like the border, if they end at a sharp edge."""
    with_border = box.copy()
    with_border[side] -= INWARDS[side]
    band = on_white(_band(image, with_border, side, MAX_RIPPLE_LINES + 2)).convert("L")
    brightness = _as_columns(band, side).astype(np.int16)
    distances = np.abs(brightness[:, 1:] - brightness[:, :1]).mean(axis=0)
    depth = _leading(distances <= MAX_RIPPLE)
    return depth if depth < len(distances) and distances[depth] >= MIN_EDGE else 0


def _band(image: Image.Image, box: list[int], side: int, lines: int) -> Image.Image:
    """Return the outermost lines at one side of the box."""
    opposite = OPPOSITE[side]
    band = box.copy()
    band[opposite] = box[side] + INWARDS[side] * min(lines, abs(box[opposite] - box[side]))
    return image.crop((band[LEFT], band[TOP], band[RIGHT], band[BOTTOM]))


def _as_columns(band: Image.Image, side: int) -> NDArray[np.uint8]:
    """Stand the lines upright, outermost first: NumPy reduces down columns much the fastest."""
    upright = band.transpose(Image.Transpose.TRANSPOSE) if side in (TOP, BOTTOM) else band
    return np.asarray(upright if INWARDS[side] > 0 else upright.transpose(Image.Transpose.FLIP_LEFT_RIGHT))


def _leading(flags: NDArray[np.bool_]) -> int:
    """Count the true flags before the first false one."""
    return len(flags) if flags.all() else int(flags.argmin())
