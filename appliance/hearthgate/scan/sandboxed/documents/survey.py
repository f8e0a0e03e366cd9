"""What has been found in a document so far, and what is left of its budget."""

import io
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, NamedTuple, TypeVar

from hearthgate.policy.document_scans import Fault, Package, Unread
from hearthgate.scan.document_limits import (
    MAX_BYTES_AT_ANY_RATIO,
    MAX_HELD_BYTES,
    MAX_RATIO,
    SURVEY_CPU_SECONDS,
)
from hearthgate.scan.sandboxed.documents.sampling import Candidate, spread

T = TypeVar("T")


class UnreadError(Exception):
    """A document, or one part of it, cannot be read."""

    def __init__(self, fault: Fault, why: str) -> None:
        super().__init__(why)
        self.unread = Unread(fault, why)


class Part(NamedTuple):
    """A file inside a document: a member, an attachment or a data URL."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]

    @classmethod
    def holding(cls, name: str, data: bytes) -> "Part":
        return cls(name, len(data), partial(io.BytesIO, data))

    def read(self, count: int) -> bytes:
        """Return at most this many of its first bytes."""
        with self.open() as opened:
            return opened.read(count)


class Survey:
    """The findings for one document, with all that is nested in it."""

    def __init__(self, document_bytes: int) -> None:
        self.candidates: list[Candidate] = []
        self.package: Package | None = None
        self.is_complete = True
        self._counts: Counter[str] = Counter()
        self._held_bytes = 0
        self._bytes_to_unpack = max(MAX_BYTES_AT_ANY_RATIO, MAX_RATIO * document_bytes)
        self._ends = time.process_time() + SURVEY_CPU_SECONDS

    def in_time(self, items: Sequence[T]) -> Iterator[T]:
        """Yield items while there is time, so that those which are reached lie all over the document."""
        for item in spread(items):
            if not self.has_time():
                return
            yield item

    def has_time(self) -> bool:
        """Whether the survey may go on. It is incomplete once this has said no."""
        self.is_complete = time.process_time() < self._ends
        return self.is_complete

    def count(self, things: str, number: int, limit: int) -> None:
        """Add to a total that nested documents share. Raises `UnreadError` past its limit."""
        self._counts[things] += number
        if self._counts[things] > limit:
            raise UnreadError(Fault.BOMB, f"it has over {limit:,} {things}")

    def unpack(self, size: int) -> None:
        """Account for what an archive would unpack to. Raises `UnreadError` if that is beyond reason."""
        self._bytes_to_unpack -= size
        if self._bytes_to_unpack < 0:
            raise UnreadError(Fault.BOMB, f"it unpacks to over {MAX_RATIO} times its size")

    def hold(self, size: int) -> None:
        """Account for bytes that stay in memory. Raises `UnreadError` if there is no room for them."""
        if self._held_bytes + size > MAX_HELD_BYTES:
            raise UnreadError(Fault.OVER_LIMIT, f"the files in it come to over {MAX_HELD_BYTES >> 20} MB")
        self._held_bytes += size


def within(outer: str, inner: str) -> str:
    """Return the place of something inside something else."""
    return ", ".join(filter(None, (outer, inner)))
