"""Turns the user's words, such as `--racy sexy=0.4 --explicit 151-268 --safe rest`, into graded classes."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from hearthgate_models.class_lists import as_ranges
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import PictureClass

DEFAULT_WEIGHTS = {"safe": 0.0, "racy": 0.5, "explicit": 1.0}
REST = "rest"
MAX_LISTED = 12
_RANGE = re.compile(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", re.ASCII)


def grade_classes(labels: Sequence[str], choices: Mapping[str, Sequence[str]]) -> list[PictureClass]:
    """Return the classes in the network's order. `choices` has the values of each grade's option.

    Raises `ModelError` unless every class gets one grade. None is safe by default, because an unsafe class
    that was forgotten would then pass in every zone.
    """
    graded: dict[int, tuple[str, float]] = {}
    rest = None
    for grade, values in choices.items():
        for selector, weight in _items(labels, grade, values):
            if selector == REST and REST not in labels:
                if rest:
                    raise ModelError(f"{REST} is given twice")
                rest = (grade, weight)
                continue
            for number in _selected(labels, selector):
                if graded.setdefault(number, (grade, weight)) != (grade, weight):
                    raise ModelError(f"the class {labels[number]!r} is given two grades or two weights")
    left_out = [number for number in range(len(labels)) if number not in graded]
    if rest:
        graded |= dict.fromkeys(left_out, rest)
    elif left_out:
        raise ModelError(
            f"these classes have no grade: {_listed(labels, left_out)}. "
            f"Give each to --explicit, --racy or --safe; `--safe {REST}` takes all that are left"
        )
    if len({grade == "safe" for grade, _ in graded.values()}) == 1:
        raise ModelError("at least one class must be safe, and at least one racy or explicit")
    return [PictureClass(name, *graded[number]) for number, name in enumerate(_distinct(labels))]


def _items(labels: Sequence[str], grade: str, values: Sequence[str]) -> Iterator[tuple[str, float]]:
    """Yield each selector with its weight. Commas and equals signs divide a value, unless it is a label."""
    for value in values:
        is_one_label = value in labels or value.rpartition("=")[0] in labels
        for item in [value] if is_one_label else map(str.strip, value.split(",")):
            if "=" in item and item not in labels:
                selector, _, weight = item.rpartition("=")
                yield selector.strip(), _weight(grade, weight)
            elif item:
                yield item, DEFAULT_WEIGHTS[grade]


def _weight(grade: str, text: str) -> float:
    if grade == "safe":
        raise ModelError("a safe class takes no weight")
    try:
        weight = float(text)
    except ValueError:
        weight = math.nan
    if not 0 < weight <= 1:
        raise ModelError(f"the weight {text!r} must be a number above 0 and at most 1, such as 0.5")
    return weight


def _selected(labels: Sequence[str], selector: str) -> Sequence[int]:
    """Return the numbers of the classes that have this name, in any case, or else this number or range."""
    for spelling in (str, str.casefold):
        named = [number for number, label in enumerate(labels) if spelling(label) == spelling(selector)]
        if named:
            return named
    span = _RANGE.fullmatch(selector)
    if span:
        first = int(span[1])
        last = int(span[2] or first)
        if first <= last < len(labels):
            return range(first, last + 1)
    raise ModelError(f"there is no class {selector!r}. The classes are {_listed(labels, range(len(labels)))}")


def _listed(labels: Sequence[str], numbers: Sequence[int]) -> str:
    if all(label == str(number) for number, label in enumerate(labels)):
        return f"{as_ranges(numbers)} (the config has no label_names)"
    shown = ", ".join(f"{number} {labels[number]!r}" for number in numbers[:MAX_LISTED])
    return shown if len(numbers) <= MAX_LISTED else f"{shown} and {len(numbers) - MAX_LISTED} more"


def _distinct(labels: Sequence[str]) -> list[str]:
    """Add its number to each name that is shared, as "crane" is by ImageNet's bird and machine."""
    counts = Counter(labels)
    return [label if counts[label] == 1 else f"{label} ({number})" for number, label in enumerate(labels)]
