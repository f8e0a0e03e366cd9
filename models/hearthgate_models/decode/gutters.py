"""Finds gutters: plain bands between pictures that share a file."""

import itertools

import numpy as np
from numpy.typing import NDArray

from hearthgate_models.decode.lines import EDGE_REACH, Lines, Span

# Brightness varies by at most this much along a clean gutter, and along one that compression has rippled.
CLEAN = 6
RIPPLED = 24
BADLY_RIPPLED = 56
GUTTER_RANGES = (CLEAN, RIPPLED, BADLY_RIPPLED)
NARROW_GUTTER_LINES = range(3, 17)
# At a panel's edge, this many of the samples differ from the gutter by this many levels in some channel.
MIN_EDGE_SAMPLES = 13
MIN_EDGE_STEP = 24
# A gutter may be about as bright as its panels. A line whose brightness varies by no more than FLAT is rare
# in nature, so beside such a line a faint edge is enough.
FLAT = 1
MIN_FAINT_EDGE_STEP = 8


def between_gutters(lines: Lines) -> list[Span]:
    """Return the spans of lines that gutters leave, or nothing if there is no gutter."""
    ranges = lines.ranges
    edges = _edges(lines.steps, MIN_EDGE_STEP)
    # Most photos end here: no line is flat, and no line beside an edge is even enough for a gutter.
    beside_edges = np.minimum(ranges[:-EDGE_REACH], ranges[EDGE_REACH:])[edges]
    if beside_edges.min(initial=255) > BADLY_RIPPLED and ranges.min() > FLAT:
        return []
    gutters = _gutters(ranges, edges, _edges(lines.steps, MIN_FAINT_EDGE_STEP))
    if not gutters:
        return []
    cuts = [0, *sorted(itertools.chain(*gutters)), len(ranges)]
    return list(zip(cuts[::2], cuts[1::2], strict=True))


def _gutters(
    ranges: NDArray[np.uint8], edges: NDArray[np.bool_], faint_edges: NDArray[np.bool_]
) -> list[Span]:
    """Return the start and end of each run of even lines that an edge bounds, cleanest first."""
    gutters: list[Span] = []
    for max_range in GUTTER_RANGES:
        even = ranges <= max_range
        even[:EDGE_REACH] = False
        even[-EDGE_REACH:] = False
        for start, end in _runs(even):
            least_range = ranges[start:end].min()
            bounds = faint_edges if least_range <= FLAT else edges
            edge_before = bounds[start - EDGE_REACH]
            edge_after = bounds[end - 1]
            if not (edge_before or edge_after):
                continue
            if any(start <= cleaner_start < end for cleaner_start, _ in gutters):
                continue
            # A clear sky has one straight edge too, so with only one the gutter must be clean or narrow.
            allowed = RIPPLED if end - start in NARROW_GUTTER_LINES else CLEAN
            if (edge_before and edge_after) or least_range <= allowed:
                gutters.append((start, end))
    return gutters


def _edges(steps: NDArray[np.uint8], min_step: int) -> NDArray[np.bool_]:
    """Flag each line at which enough samples change by at least `min_step`."""
    samples: NDArray[np.uint8] = (steps >= min_step).view(np.uint8).sum(axis=0, dtype=np.uint8)
    return samples >= MIN_EDGE_SAMPLES


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """Return the start and end of each run of true flags. The first and the last flag must be false."""
    changes = (flags[1:] != flags[:-1]).nonzero()[0] + 1
    runs: list[list[int]] = changes.reshape(-1, 2).tolist()
    return runs
