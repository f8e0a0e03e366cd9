"""What the scanner can say about a picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

Size = tuple[int, int]
# The grade of a picture that one of the household's own categories blocks.
UNWANTED = "unwanted"


class Match(NamedTuple):
    """One of the household's own categories, and the score that it gives a picture."""

    category: str
    unwanted: bool
    sites: Sequence[str] | None
    """Where it acts. None is everywhere."""
    score: float


@dataclass(frozen=True, slots=True)
class Scored:
    size: Size
    score: float
    grade: str
    classes: Mapping[str, float]
    colours: Sequence[Sequence[int]]
    """The average red, green and blue of the top half, and of the bottom half."""
    protected: bool = False
    """The model is too sure of it for it to be learned as fine."""
    matches: Sequence[Match] = ()


@dataclass(frozen=True, slots=True)
class Tiny:
    """Too small to show anything: an icon, a spacer or a hairline."""

    size: Size


@dataclass(frozen=True, slots=True)
class Unscanned:
    why: str
    size: Size | None = None


Scan = Scored | Tiny | Unscanned
