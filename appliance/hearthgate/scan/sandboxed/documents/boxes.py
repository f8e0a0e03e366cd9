"""Rectangles on a page, and joining the strips or tiles into which a PDF's maker may have cut a picture."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

# Pieces this many pixels apart still touch.
MAX_GAP = 2.0


class Box(NamedTuple):
    """A rectangle on a page as it is shown, in pixels from the top left."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: Iterable[tuple[float, float]]) -> "Box":
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs), max(ys))

    @property
    def size(self) -> tuple[float, float]:
        return self.right - self.left, self.bottom - self.top

    @property
    def pixels(self) -> tuple[int, int]:
        width, height = self.size
        return round(width), round(height)

    @property
    def transposed(self) -> "Box":
        return Box(self.top, self.left, self.bottom, self.right)

    def clipped(self, width: float, height: float) -> "Box":
        return Box(max(self.left, 0), max(self.top, 0), min(self.right, width), min(self.bottom, height))


def union(boxes: Iterable[Box]) -> Box:
    return Box.around(corner for box in boxes for corner in (box[:2], box[2:]))


def joined(boxes: Sequence[Box]) -> list[Box]:
    """Return the boxes, with each run that shares whole edges made into one."""
    columns = [column.transposed for column in _stacked(boxes)]
    return [block.transposed for block in _stacked(columns)]


def _stacked(boxes: Sequence[Box]) -> Iterator[Box]:
    """Join the boxes that have the same sides, and lie one on top of the next."""
    columns = defaultdict(list)
    for box in sorted(boxes, key=lambda box: box.top):
        columns[round(box.left), round(box.right)].append(box)
    for run, *lower in columns.values():
        for box in lower:
            if box.top <= run.bottom + MAX_GAP:
                run = union((run, box))
            else:
                yield run
                run = box
        yield run
