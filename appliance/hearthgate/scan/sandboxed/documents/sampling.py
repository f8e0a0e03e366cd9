"""Which of a document's pictures are scored, and in what order."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from hearthgate.scan.document_limits import MAX_PICTURES, MAX_SMALL_PICTURES

# A picture is at full size from this many pixels along its longer side, if it is no mere rule or banner.
FULL_SIZE_SIDE = 200
MIN_FULL_SIZE_SHORTER_SIDE = 80

T = TypeVar("T")


class Candidate(NamedTuple):
    """A picture that has been found, and not yet decoded."""

    place: str
    shown: tuple[float, float]
    """Its width and height on a screen, in pixels."""
    extract: Callable[[], bytes]

    @property
    def is_full_size(self) -> bool:
        return is_full_size(self.shown)


def is_full_size(shown: tuple[float, float]) -> bool:
    return max(shown) >= FULL_SIZE_SIDE and min(shown) >= MIN_FULL_SIZE_SHORTER_SIDE


def spread(items: Sequence[T]) -> Iterator[T]:
    """Yield every item once, halving the gaps between them: the first, the middle, the quarters and so on."""
    bits = max(len(items) - 1, 0).bit_length()
    for turn in range(2**bits):
        index = int(f"{turn:0{bits}b}"[::-1], 2)
        if index < len(items):
            yield items[index]


def choose(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the sample, with what is shown largest first.

    Candidates come in the order of `spread`, and those of about one size keep it.
    """
    by_size = sorted(candidates, key=lambda candidate: -int(min(candidate.shown)).bit_length())
    full_size = [candidate for candidate in by_size if candidate.is_full_size]
    small = [candidate for candidate in by_size if not candidate.is_full_size]
    return full_size[:MAX_PICTURES] + small[:MAX_SMALL_PICTURES]
