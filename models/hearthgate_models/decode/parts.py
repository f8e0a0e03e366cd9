"""Finds the pictures within a picture: panels between gutters or seams, insets, and windows along a strip."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from functools import partial

from hearthgate_models.decode.borders import trim
from hearthgate_models.decode.gutters import between_gutters
from hearthgate_models.decode.insets import MARGIN, find_inset
from hearthgate_models.decode.lettering import is_lettering, is_small_print
from hearthgate_models.decode.limits import area
from hearthgate_models.decode.lines import Lines, lines_of, rows_and_columns
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.seams import find_seams

# A part is at least this wide and high, which leaves out lines of text, buttons and icons.
MIN_PART_SIDE = 64
# A panel with more of the picture than this, such as a photo in a frame, is seen well enough in the whole.
MAX_PANEL_SHARE = 0.8
# A panel that is no longer than this, for its breadth, may be a single picture.
MAX_PICTURE_ASPECT = 2.2
# Seams lie this many pixels apart, and no closer than in a grid with this many cells on its shorter side.
MIN_SEAM_GAP = 80
MAX_CELLS_ACROSS = 12
# Rows, the panels in a row and a stack within a panel each take a division, or two if some seams are faint.
MAX_DIVISIONS = 8
# Dividing stops once there are this many panels for each part in the budget, which bounds the work.
PANELS_PER_PART = 4
# A divided panel is small if it has no more than this many parts' fair share of the area.
SMALL_WHOLE_PARTS = 1.5
# An inset is looked for in a panel that has this share of the picture, which bounds the work.
MIN_INSET_HOST_SHARE = 1 / 12
# An inset is at least this many pixels across, and this many of it would span its panel's breadth. One with
# more than this share of the panel's area is seen well enough in the panel.
MIN_INSET_SIDE = 112
MAX_INSETS_ACROSS = 4
MAX_INSET_SHARE = 0.7
# A strip is longer than a cinema frame.
MIN_STRIP_ASPECT = 3
# Anything narrower is a banner, and is scored whole.
MIN_STRIP_SIDE = 100


def find_parts(patch: Patch, budget: int, reduction: int = 1) -> list[Patch]:
    """Return at most `budget` parts of a trimmed picture. An ordinary photo has none.

    `reduction` is how many times smaller than its file the picture was decoded.
    """
    panels, divided, insets = _panels(patch, PANELS_PER_PART * budget, reduction)
    # What divided a panel may have been a line within one picture, so such a panel is scored whole too.
    wholes = [panel for panel in divided if max(panel.size) <= MAX_PICTURE_ASPECT * min(panel.size)]
    worth_scoring = partial(_worth_scoring, picture=patch, reduction=reduction)
    parts = _fitted(worth_scoring(panels), worth_scoring(wholes), budget)
    parts += worth_scoring(insets)[: budget - len(parts)]
    if _is_strip(patch):
        for strip in filter(_is_strip, panels):
            parts += [window for window in _windows(strip, budget - len(parts)) if not is_lettering(window)]
    return parts


def _panels(patch: Patch, enough: int, reduction: int) -> tuple[list[Patch], list[Patch], list[Patch]]:
    """Divide a patch repeatedly. Return the trimmed panels that are left, those divided, and the insets."""
    min_side = MIN_PART_SIDE // reduction
    min_gap = max(MIN_SEAM_GAP // reduction, min(patch.size) // MAX_CELLS_ACROSS)
    panels = []
    divided = []
    insets = []
    waiting = deque([(patch, 0)])
    found = 0
    while waiting:
        panel, divisions = waiting.popleft()
        if divisions >= MAX_DIVISIONS or found >= enough:
            panels.append(panel)
            continue
        both_ways = rows_and_columns(panel)
        pieces = _divide(both_ways, reduction, min_gap, is_panel=divisions > 0)
        if pieces:
            divided.append(panel)
        else:
            panels.append(panel)
            if area(panel.size) >= MIN_INSET_HOST_SHARE * area(patch.size):
                insets += _insets(panel, both_ways[1], MIN_INSET_SIDE // reduction)
        found += len(pieces)
        waiting += [(piece, divisions + 1) for piece in map(trim, pieces) if min(piece.size) >= min_side]
    return panels, divided, insets


def _divide(both_ways: tuple[Lines, Lines], reduction: int, min_gap: int, *, is_panel: bool) -> list[Patch]:
    """Return what lies between gutters, or else between the seams that run the way of the strongest."""
    min_side = MIN_PART_SIDE // reduction
    for lines in both_ways:
        pieces = [lines.part(start, end) for start, end in between_gutters(lines) if end - start >= min_side]
        if pieces:
            return pieces
    seams_of = partial(find_seams, min_gap=min_gap, in_collage=is_panel, is_coarse=reduction > 1)
    seams, lines = max(
        ((seams_of(lines), lines) for lines in both_ways),
        key=lambda found: max((seam.strength for seam in found[0]), default=0),
    )
    if not seams:
        return []
    cuts = [0, *sorted(seam.line for seam in seams), lines.total]
    return list(itertools.starmap(lines.part, itertools.pairwise(cuts)))


def _insets(panel: Patch, columns: Lines, min_side: int) -> list[Patch]:
    """Return a panel's inset, if it has one. That may reach the panel's edge, so a margin is included."""
    max_area = MAX_INSET_SHARE * area(panel.size)
    if max_area < min_side**2:
        return []
    with_margin = panel.grown(2 * MARGIN)
    if with_margin != panel:
        columns = lines_of(with_margin, are_rows=False)
    least = max(min_side, min(panel.size) // MAX_INSETS_ACROSS)
    inset = find_inset(columns, least, max_area)
    return [trim(inset)] if inset else []


def _worth_scoring(panels: list[Patch], picture: Patch, reduction: int) -> list[Patch]:
    largest = MAX_PANEL_SHARE * area(picture.size)
    return [
        panel
        for panel in panels
        if area(panel.size) <= largest and not is_lettering(panel) and not is_small_print(panel, reduction)
    ]


def _fitted(panels: list[Patch], wholes: list[Patch], budget: int) -> list[Patch]:
    """Return at most `budget` parts that hold every panel, and as many of `wholes` as there is room for.

    A small whole for which there is no room takes the place of its pieces.
    """
    small = SMALL_WHOLE_PARTS * sum(area(panel.size) for panel in panels) / budget
    spare: list[Patch] = []
    for whole in sorted(wholes, key=lambda whole: area(whole.size)):
        if len(panels) + len(spare) >= budget and area(whole.size) <= small:
            panels = [whole, *(panel for panel in panels if not whole.holds(panel))]
        else:
            spare.append(whole)
    return (_grouped(panels, budget) + spare)[:budget]


def _grouped(panels: list[Patch], budget: int) -> list[Patch]:
    """Return at most `budget` patches that hold all the panels, joining neighbours if need be."""
    if len(panels) <= budget:
        return panels
    lefts, tops, rights, bottoms = zip(*(panel.box for panel in panels), strict=True)
    around = Patch(panels[0].image, (min(lefts), min(tops), max(rights), max(bottoms)))
    if budget == 1:
        return [around]
    width, height = around.size
    in_order = sorted(panels, key=lambda panel: panel.box[:2] if width > height else panel.box[1::-1])
    half = budget // 2
    middle = len(panels) * half // budget
    return _grouped(in_order[:middle], half) + _grouped(in_order[middle:], budget - half)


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
