"""Finds the pictures within a picture: panels between plain gutters, and windows along a strip."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.decode.borders import trim
from hearthgate_models.decode.limits import area
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import level_differences, on_white

# A part is at least this wide and high, which leaves out lines of text, buttons and icons.
MIN_PART_SIDE = 64
# A panel with more of the picture than this, such as a photo in a frame, is seen well enough in the whole.
MAX_PANEL_SHARE = 0.8
# Three divisions find the rows, the panels in a row, and a stack within a panel.
MAX_DIVISIONS = 3
# A line is judged by the brightness of this many of its pixels.
LINE_SAMPLES = 32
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
# An edge is measured between lines this far apart, since the line between may blend gutter and panel.
EDGE_REACH = 2
# A strip is longer than a cinema frame.
MIN_STRIP_ASPECT = 3
# Anything narrower is a banner, and is scored whole.
MIN_STRIP_SIDE = 100
# Text and logos are mostly paper, and nearly all paper and ink. A shade is this many levels wide.
SHADE_LEVELS = 4
MIN_PAPER_SHARE = 2 / 3
MIN_PAPER_AND_INK_SHARE = 0.85


def find_parts(patch: Patch, budget: int) -> list[Patch]:
    """Return at most `budget` parts of a trimmed picture. An ordinary photo has none."""
    panels = sorted(_panels(patch, MAX_DIVISIONS), key=lambda panel: area(panel.size), reverse=True)
    largest = MAX_PANEL_SHARE * area(patch.size)
    parts = [panel for panel in panels if area(panel.size) <= largest and not _is_lettering(panel)]
    del parts[budget:]
    if _is_strip(patch):
        for strip in filter(_is_strip, panels):
            parts += [window for window in _windows(strip, budget - len(parts)) if not _is_lettering(window)]
    return parts


def _panels(patch: Patch, divisions: int) -> Iterator[Patch]:
    """Yield the trimmed panels of a patch, or the patch itself if it has no gutters."""
    pieces = _divide(patch) if divisions else []
    if not pieces:
        yield patch
    for panel in map(trim, pieces):
        if min(panel.size) >= MIN_PART_SIDE:
            yield from _panels(panel, divisions - 1)


def _divide(patch: Patch) -> list[Patch]:
    """Return what lies between horizontal gutters, or else between vertical ones."""
    width, height = patch.size
    # This runs for every photo, so its rows and columns are laid side by side and measured in one go.
    lines = Image.new(patch.image.mode, (height + width, LINE_SAMPLES), None)
    lines.paste(patch.glance((LINE_SAMPLES, height)).transpose(Image.Transpose.TRANSPOSE))
    lines.paste(patch.glance((width, LINE_SAMPLES)), (height, 0))
    lines = on_white(lines)
    brightness = np.frombuffer(lines.convert("L").tobytes(), np.uint8).reshape(LINE_SAMPLES, -1)
    ranges = brightness.max(axis=0) - brightness.min(axis=0)
    # Compression smears colour along a gutter, but colour may be all that marks its edge.
    levels = np.frombuffer(lines.tobytes("raw", "RGB;L"), np.uint8).reshape(LINE_SAMPLES, 3, -1)
    steps = level_differences(levels[..., :-EDGE_REACH], levels[..., EDGE_REACH:]).max(axis=1)
    rows = _between_gutters(ranges[:height], steps[:, : height - EDGE_REACH])
    if rows:
        return [patch.part(0, top, width, bottom) for top, bottom in rows]
    columns = _between_gutters(ranges[height:], steps[:, height:])
    return [patch.part(left, 0, right, height) for left, right in columns]


def _between_gutters(ranges: NDArray[np.uint8], steps: NDArray[np.uint8]) -> list[tuple[int, int]]:
    """Return the spans of lines that gutters leave, or nothing if there is no gutter.

    `ranges` is how much the brightness varies along each line. `steps` has a column for each line, with how
    much each sample differs from the same sample EDGE_REACH lines further on.
    """
    edges = _edges(steps, MIN_EDGE_STEP)
    # Most photos end here: no line is flat, and no line beside an edge is even enough for a gutter.
    beside_edges = np.minimum(ranges[:-EDGE_REACH], ranges[EDGE_REACH:])[edges]
    if beside_edges.min(initial=255) > BADLY_RIPPLED and ranges.min() > FLAT:
        return []
    gutters = _gutters(ranges, edges, _edges(steps, MIN_FAINT_EDGE_STEP))
    if not gutters:
        return []
    cuts = [0, *sorted(itertools.chain(*gutters)), len(ranges)]
    spans = zip(cuts[::2], cuts[1::2], strict=True)
    return [(start, end) for start, end in spans if end - start >= MIN_PART_SIDE]


def _gutters(
    ranges: NDArray[np.uint8], edges: NDArray[np.bool_], faint_edges: NDArray[np.bool_]
) -> list[tuple[int, int]]:
    """Return the start and end of each run of even lines that an edge bounds, cleanest first."""
    gutters: list[tuple[int, int]] = []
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


def _is_strip(patch: Patch) -> bool:
    breadth, length = sorted(patch.size)
    return breadth >= MIN_STRIP_SIDE and length >= MIN_STRIP_ASPECT * breadth


def _windows(patch: Patch, budget: int) -> Iterator[Patch]:
    """Cover a strip with squares that overlap by half, or with longer windows if the budget is short."""
    breadth, length = sorted(patch.size)
    if budget < 2:
        return
    count = min(budget, math.ceil(2 * length / breadth) - 1)
    window = max(breadth, 2 * length // (count + 1))
    is_horizontal = patch.size[0] == length
    for index in range(count):
        start = index * (length - window) // (count - 1)
        end = start + window
        yield patch.part(start, 0, end, breadth) if is_horizontal else patch.part(0, start, breadth, end)


def _is_lettering(patch: Patch) -> bool:
    """Return whether a patch looks like text or a logo. Its commonest shade is paper, and the next is ink."""
    brightness = np.asarray(on_white(patch.glance()).convert("L")).ravel()
    shade_counts = np.bincount(brightness // SHADE_LEVELS, minlength=2)
    ink, paper = np.sort(shade_counts)[-2:] / len(brightness)
    return bool(paper >= MIN_PAPER_SHARE or paper + ink >= MIN_PAPER_AND_INK_SHARE)
