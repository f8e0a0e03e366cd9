"""Finds seams: straight lines along which two pictures touch.

At a seam the levels step further than they do just to either side, and they do so between the same two lines
from one end to the other. An edge within a photo, such as a horizon or a door, is softer, strays from one
line to the next, or stops short.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.decode.lines import EDGE_REACH, LINE_SAMPLES, Lines, steps_between

# About one photo in fifty has a line as strong as this.
CLEAR_SEAM = 0.54
# It takes a stronger one to show that a picture is a collage, unless it lies within this many lines of the
# middle, which a photo's own lines seldom do.
STRONG_SEAM = 0.62
MIDDLE_LINES = 2
# It takes a strong one to cut off a sliver, too. A piece's aspect is its length over that of the seam.
MAX_SLIVER_ASPECT = 0.3
# A long panel of a collage is most likely a row of pictures. There a faint seam is enough, if it leaves
# pieces that are shaped like pictures.
FAINT_SEAM = 0.38
MIN_ROW_ASPECT = 1.8
MIN_CELL_ASPECT = 0.65
# A panel that is less broad than this many of the least gap is a band at the edge of a picture, and no row.
MIN_ROW_GAPS = 1.4
# The blocks of a lossy format have straight edges too, but slight ones.
MIN_BOLDNESS = 15
# A picture may have straight lines of its own, such as tiles or panes. They are mostly less bold than the
# seams round it, so they are left for a later division, and the picture is found whole first.
MIN_RELATIVE_BOLDNESS = 0.65
# A line is looked at closely if its first few samples stand out at least as often as a seam's must.
# A fence or a chart has many such lines, so only this many of the likeliest are.
MAX_CANDIDATES = 24
CLOSE_SAMPLES = 128
# A close look takes in this many lines on each side.
CLOSE_REACH = 6
# A line is measured in stretches and judged by the weaker half of them, since a seam must run the whole way.
STRETCHES = 4


class Seam(NamedTuple):
    """A line that may be a seam. Seams sort by boldness."""

    boldness: float  # its strength times its mean step in levels
    strength: float  # the share of its length along which the step stands out
    line: int  # the first line after it


def find_seams(lines: Lines, min_gap: int, *, in_collage: bool, is_coarse: bool = False) -> list[Seam]:
    """Return the boldest seams, which lie at least `min_gap` lines from each other and the ends.

    A coarse decode blurs a seam, so there the first need not be strong. Small parts are then looked for again
    in a finer one.
    """
    breadth = lines.length
    is_row = in_collage and MIN_ROW_GAPS * min_gap <= breadth <= lines.total / MIN_ROW_ASPECT
    seams: list[Seam] = []
    for seam in sorted(_measured(lines, FAINT_SEAM if is_row else CLEAR_SEAM, min_gap), reverse=True):
        if seams and seam.boldness < MIN_RELATIVE_BOLDNESS * seams[0].boldness:
            break
        gap = min(abs(seam.line - line) for line in [0, lines.total, *(other.line for other in seams)])
        if gap >= min_gap and seam.strength >= _strength_needed(gap / breadth):
            seams.append(seam)
    if in_collage or is_coarse or any(_shows_collage(seam, lines) for seam in seams):
        return seams
    return []


def _shows_collage(seam: Seam, lines: Lines) -> bool:
    return seam.strength >= STRONG_SEAM or abs(seam.line - lines.total / 2) <= MIDDLE_LINES


def _strength_needed(aspect: float) -> float:
    if aspect <= MAX_SLIVER_ASPECT:
        return STRONG_SEAM
    return CLEAR_SEAM if aspect < MIN_CELL_ASPECT else FAINT_SEAM


def _measured(lines: Lines, min_strength: float, min_gap: int) -> list[Seam]:
    """Return the lines that are strong enough, away from the ends."""
    margin = max(min_gap, CLOSE_REACH)
    if lines.total < 2 * margin:
        return []
    counts = _stands_out(lines.steps, EDGE_REACH).view(np.uint8).sum(axis=0, dtype=np.uint8)
    # The first count is of the step across this line.
    first = EDGE_REACH + 2
    counts = counts[margin - first : lines.total - margin - first + 1]
    likely = np.flatnonzero(counts >= min_strength * LINE_SAMPLES)
    if not likely.size:
        return []
    # Both lines beside a seam have a step across it, and one close look covers the two.
    candidates: list[int] = []
    for index in sorted(likely.tolist(), key=counts.item, reverse=True):
        if len(candidates) < MAX_CANDIDATES and all(abs(index - other) > 1 for other in candidates):
            candidates.append(index)
    seams = [_look_closely(lines, margin + index) for index in candidates]
    return [seam for seam in seams if seam.strength >= min_strength and seam.boldness >= MIN_BOLDNESS]


def _look_closely(lines: Lines, near: int) -> Seam:
    """Return the best seam on either side of a line.

    Steps between neighbouring lines tell a seam from a photo's own edges. Steps across a line find a seam
    that resizing has blurred. The strength is the mean of the two.
    """
    levels = lines.levels(near - CLOSE_REACH, near + CLOSE_REACH, CLOSE_SAMPLES)
    # Entry n of `sharp` is for the step into line `near - 1 + n`, and of `blurred` for the step across it.
    sharp = _strengths(steps_between(levels, 1), 1)[2:6]
    steps = steps_between(levels, EDGE_REACH)
    blurred = _strengths(steps, EDGE_REACH)[1:]
    strength = float(sharp.max() + blurred.max()) / 2
    mean_step = int(steps.sum(axis=0).max()) / CLOSE_SAMPLES
    return Seam(strength * mean_step, strength, near - 1 + int(sharp.argmax()))


def _strengths(steps: NDArray[np.uint8], reach: int) -> NDArray[np.float64]:
    flags = _stands_out(steps, reach)
    by_stretch = flags.reshape(STRETCHES, -1, flags.shape[1]).sum(axis=1)
    by_stretch.sort(axis=0)
    strengths: NDArray[np.float64] = by_stretch[: STRETCHES // 2].sum(axis=0) / (len(flags) / 2)
    return strengths


def _stands_out(steps: NDArray[np.uint8], reach: int) -> NDArray[np.bool_]:
    """Flag each step that beats the nearest on both sides that share no line with it.

    It must do so by more than one level for each line that it spans, which rounding alone could give.
    The first and the last `reach + 1` steps lack a side, and are left out.
    """
    away = reach + 1
    middle = steps[:, away:-away]
    beside = np.maximum(steps[:, : -2 * away], steps[:, 2 * away :])
    flags: NDArray[np.bool_] = np.maximum(middle, beside) - beside > reach
    return flags
