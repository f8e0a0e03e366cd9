"""Lists a model's classes in a line or so, whether it has five or a thousand."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from hearthgate_models.manifest import PictureClass

MAX_NAMED = 12


def describe_classes(classes: Sequence[PictureClass]) -> str:
    """Name each class with its weight. Of a model with many, give the numbers for each grade and weight."""
    if len(classes) <= MAX_NAMED:
        return ", ".join(f"{kind.name} ({kind.grade}, weight {kind.weight:g})" for kind in classes)
    numbers = defaultdict(list)
    for number, kind in enumerate(classes):
        numbers[kind.grade, kind.weight].append(number)
    return "; ".join(
        f"{as_ranges(group)} ({grade}, weight {weight:g})" for (grade, weight), group in numbers.items()
    )


def as_ranges(numbers: Iterable[int]) -> str:
    """Write rising numbers as `0-150, 152, 269-999`."""
    ranges = []
    for _, run in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in run)
        ranges.append(f"{first}-{others[-1]}" if others else str(first))
    return ", ".join(ranges)
