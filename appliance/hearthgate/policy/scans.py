"""What the scanner can say about a picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Size = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Scored:
    size: Size
    score: float
    grade: str
    classes: Mapping[str, float]
    colours: Sequence[Sequence[int]]
    """The average red, green and blue of the top half, and of the bottom half."""


@dataclass(frozen=True, slots=True)
class Tiny:
    """Too small to show anything: an icon, a spacer or a hairline."""

    size: Size


@dataclass(frozen=True, slots=True)
class Unscanned:
    why: str
    size: Size | None = None


Scan = Scored | Tiny | Unscanned
