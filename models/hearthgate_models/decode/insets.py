"""Finds an inset: a picture that a frame or a page's text surrounds, where no gutter or seam reaches it.

An inset is a rectangle with a sharp, straight edge along most of each side. The upright sides are looked for
first, because a photo seldom has two that face each other, and every line of text has two level ones.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.decode.limits import area
from hearthgate_models.decode.lines import EDGE_REACH, Lines, lines_of, steps_between
from hearthgate_models.decode.patch import Patch

# At an edge, the step beats the steps to either side by this many levels.
MIN_EXCESS = 8
# An upright side shows as an edge in this many neighbouring samples. Only the longest few are tried.
MIN_RUN = 6
MAX_COLUMNS = 4
MAX_ROWS = 6
# Each side has an edge along this share of its length, and the four have this share on average.
MIN_SIDE_SHARE = 0.5
MIN_MEAN_SHARE = 0.75
# An upright side is measured at this many places along the whole patch.
CLOSE_SAMPLES = 256
MAX_ASPECT = 2.2

# A step is compared with those this far away, which are the nearest that share no line with it.
_AWAY = EDGE_REACH + 1
# The first step that has both neighbours leads into this line.
MARGIN = _AWAY + EDGE_REACH


def find_inset(columns: Lines, min_side: int, max_area: float) -> Patch | None:
    """Return the largest inset within these limits, in the patch whose columns these are."""
    runs = _runs(_edges(columns.steps))
    insets = []
    for left, right in itertools.combinations(_peaks(runs.sum(axis=0), 1, MAX_COLUMNS), 2):
        face_each_other = (runs[:, left - MARGIN] & runs[:, right - MARGIN]).any()
        if face_each_other and right - left >= min_side:
            insets += _between(columns, left, right, min_side)
    small_enough = [inset for inset in insets if area(inset.size) <= max_area]
    return max(small_enough, key=lambda inset: area(inset.size), default=None)


def _between(columns: Lines, left: int, right: int, min_side: int) -> list[Patch]:
    """Return each rectangle that two level edges make with these two upright ones."""
    rows = lines_of(columns.part(left, right), are_rows=True)
    row_shares = _edges(rows.steps).mean(axis=0)
    level_edges = _peaks(row_shares, MIN_SIDE_SHARE, MAX_ROWS)
    if len(level_edges) < 2:
        return []
    uprights = np.array([_edge_along(columns, line) for line in (left, right)])
    width = right - left
    found = []
    for top, bottom in itertools.combinations(level_edges, 2):
        if not max(min_side, width / MAX_ASPECT) <= bottom - top <= width * MAX_ASPECT:
            continue
        first = top * CLOSE_SAMPLES // rows.total
        last = bottom * CLOSE_SAMPLES // rows.total
        shares = [
            *uprights[:, first : last + 1].mean(axis=1),
            row_shares[top - MARGIN],
            row_shares[bottom - MARGIN],
        ]
        if min(shares) >= MIN_SIDE_SHARE and np.mean(shares) >= MIN_MEAN_SHARE:
            found.append(columns.patch.part(left, top, right - 1, bottom - 1))
    return found


def _edge_along(lines: Lines, line: int) -> NDArray[np.bool_]:
    """Flag each of many places along a line at which there is an edge just before it."""
    levels = lines.levels(line - MARGIN, line + _AWAY + 1, CLOSE_SAMPLES)
    return _edges(steps_between(levels, EDGE_REACH))[:, 0]


def _edges(steps: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Flag each step that stands out. The result's first column is for line MARGIN."""
    middle = steps[:, _AWAY:-_AWAY]
    beside = np.maximum(steps[:, : -2 * _AWAY], steps[:, 2 * _AWAY :])
    flags: NDArray[np.bool_] = np.maximum(middle, beside) - beside >= MIN_EXCESS
    return flags


def _runs(edges: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Flag each sample at which a run of MIN_RUN edges starts."""
    count = len(edges) - MIN_RUN + 1
    runs = edges[:count].copy()
    for offset in range(1, MIN_RUN):
        runs &= edges[offset : offset + count]
    return runs


def _peaks(scores: NDArray[np.int64] | NDArray[np.float64], least: float, most: int) -> list[int]:
    """Return, in order, the lines that score highest. An edge shows in adjacent lines, and counts once."""
    peaks: list[int] = []
    for index in sorted(np.flatnonzero(scores >= least).tolist(), key=scores.item, reverse=True):
        if len(peaks) < most and all(abs(index - peak) > _AWAY for peak in peaks):
            peaks.append(index)
    return sorted(peak + MARGIN for peak in peaks)
