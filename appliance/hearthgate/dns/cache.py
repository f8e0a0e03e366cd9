"""Answers as wire bytes, in a cache of bounded size."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from hearthgate.dns.wire import STALE, Records, extended_error

MAX_BYTES = 16 * 2**20
_ENTRY_OVERHEAD_BYTES = 700
STALE_TTL = 30  # RFC 8767, 4
MAX_STALE_SECONDS = 3 * 86400
_IS_STALE = extended_error(STALE)


class Key(NamedTuple):
    name: bytes
    """In wire format and lower case."""
    type: int
    options: int
    server: str | None
    """A name to look up in its place."""


class Template(NamedTuple):
    rcode: int
    counts: bytes
    pieces: list[bytes]
    """The records, cut where their TTLs go."""
    flags: int


@dataclass(frozen=True, slots=True)
class Answer:
    expires: float
    plain: Template
    filtered: Template
    aliases: tuple[str, ...]
    addresses: tuple[str, ...]

    def records(self, now: float, filtered: bool) -> Records:
        rcode, counts, pieces, flags = self.filtered if filtered else self.plain
        if now >= self.expires + 1:
            return Records(rcode, counts, STALE_TTL.to_bytes(4).join(pieces), flags, _IS_STALE)
        return Records(rcode, counts, int(self.expires - now).to_bytes(4).join(pieces), flags, b"")

    @property
    def size(self) -> int:
        return _ENTRY_OVERHEAD_BYTES + 2 * sum(map(len, self.plain.pieces)) + 100 * len(self.plain.pieces)


class Cache:
    """The oldest stored goes first. What is in use is fetched anew as it expires, and so stays young."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._answers: OrderedDict[tuple[object, ...], Answer] = OrderedDict()
        self._room = max_bytes
        self.get = self._answers.get

    def put(self, key: Key, answer: Answer) -> None:
        self.forget(key)
        self._answers[key] = answer
        self._room -= answer.size
        while self._room < 0:
            self._room += self._answers.popitem(last=False)[1].size

    def forget(self, key: Key) -> None:
        if old := self._answers.pop(key, None):
            self._room += old.size
