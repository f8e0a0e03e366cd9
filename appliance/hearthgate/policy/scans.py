"""What the model can say about a picture or a video frame. A scan is the same for every device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

Size = tuple[int, int]

# Key frames that are closer together than this are not scored. It is a little under two, so that each
# segment of a stream with two-second segments is.
SAMPLE_SECONDS = 1.9


class Calibration(Protocol):
    """What a model's scores mean in each zone. A model's manifest is one."""

    @property
    def thresholds(self) -> Mapping[str, float]:
        """The score from which each zone blocks a picture."""

    @property
    def precisions(self) -> Mapping[str, float]:
        """The share of each zone's blocks that are truly unsafe."""

    @property
    def certain_score(self) -> float:
        """The score that no harmless picture is known to reach."""


class CategoryMatch(NamedTuple):
    """A custom category that a picture belongs to, and the score that the category gives it."""

    category: str
    unwanted: bool
    """True for a block category, and False for an allow category."""
    sites: Sequence[str] | None
    """The sites on which the category acts. None means everywhere."""
    score: float


@dataclass(frozen=True, slots=True)
class Scored:
    """A picture that the model has scored, by the worst of its frames and parts."""

    size: Size
    score: float
    """From 0, surely safe, to 1, surely unsafe."""
    grade: str
    """A word for people, such as `explicit`."""
    classes: Mapping[str, float]
    """The probability of each of the model's classes."""
    colours: Sequence[Sequence[int]]
    """The average red, green and blue of the top half, and of the bottom half."""
    protected: bool = False
    """The model is so sure that the picture is unsafe that no custom category may clear it."""
    matches: Sequence[CategoryMatch] = ()
    is_settled: bool = True
    """False if a second opinion has not been given, and might yet lower the score."""
    is_cut_out: bool = False
    """The page shows through it, as it does round an emoji or a sprite."""
    is_by_part: bool = False
    """Its score and its thumbnail are those of one part or frame, and not of the whole."""

    @property
    def highest_score(self) -> float:
        """The most that it can score on any site, with or without the custom categories."""
        return max([self.score, *(match.score for match in self.matches)])


@dataclass(frozen=True, slots=True)
class Tiny:
    """A picture that is too small to show anything: an icon, a spacer or a hairline."""

    size: Size


@dataclass(frozen=True, slots=True)
class Unscanned:
    """A picture that could not be scored. It is never taken to be safe."""

    why: str
    size: Size | None = None
    is_damaged: bool = False
    """The fault is in its bytes, and not in a limit or in the scanner."""


Scan = Scored | Tiny | Unscanned


class Sample(NamedTuple):
    """One scored key frame of a video."""

    time: float
    seconds: float
    """How much of the video it stands for: the time until the next sample."""
    score: float
    grade: str
    thumbnail: bytes = b""
    """A small JPEG, if some zone would count the frame as unsafe."""
