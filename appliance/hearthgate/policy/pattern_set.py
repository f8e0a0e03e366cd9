"""Finding the patterns that match a name, in time that is linear in the name.

Masks that name a domain are looked up in a table. All the others are searched at once as an RE2 set,
which never backtracks. What they may cost is checked when they are stored, by `check_room`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import re2

from hearthgate.policy.domains import canonical_ip, with_superdomains
from hearthgate.policy.patterns import Pattern, PatternError, Reach, parse_pattern

# A size is a number of RE2's instructions. A usual wildcard takes about 15.
MAX_SIZE = 2_000
# This holds the largest set that `Room` allows. RE2 fills the rest with states, and then starts afresh.
MAX_SET_BYTES = 24 * 2**20
MAX_KNOWN_HOSTS = 8192

Owner = int | str | None
"""Whose a pattern is: a list's, by its id or its category's name, or with None a parent's."""
Matches = Mapping[Owner, Sequence[Pattern]]

_NO_MATCHES: Matches = {}
# A pattern that matches both names of one of these pairs matches much of the internet.
_STRANGERS = [(f"q.{ending}", f"www.zq7-unheard-of.{ending}") for ending in ("com", "net", "org", "co.uk")]


class Room(NamedTuple):
    """How many patterns there may be, and how large their regular expressions may be together."""

    holders: str
    patterns: int
    size: int


# Every exact name from a Pi-hole is a pattern, though it has no size.
ROOM_FOR_RULES = Room("rules", 20_000, 100_000)
ROOM_FOR_LISTS = Room("lists", 20_000, 100_000)


@lru_cache(maxsize=ROOM_FOR_RULES.patterns + ROOM_FOR_LISTS.patterns)
def stored_pattern(line: str) -> Pattern:
    """Read a line that has been checked already. Each change of the settings reads them all again."""
    return parse_pattern(line)


@lru_cache(maxsize=ROOM_FOR_RULES.patterns + ROOM_FOR_LISTS.patterns)
def size_of(regex: str) -> int:
    """Return the size of a regular expression. Raise `PatternError` if it is invalid or too large."""
    try:
        size: int = re2.compile(regex.encode(), _options()).programsize if regex else 0
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")[:80]
        raise PatternError(
            f"its regular expression has a mistake, or needs backtracking ({reason})"
        ) from None
    if size > MAX_SIZE:
        raise PatternError("its regular expression is too large")
    return size


class RoomInUse:
    """The patterns that a room holds, so that more can be checked without counting these again."""

    def __init__(self, room: Room, lines: Iterable[str] = ()) -> None:
        self._room = room
        self._lines = set(lines)
        self._size = _total_size(self._lines)

    def take(self, lines: Iterable[str]) -> None:
        """Add all of these, or raise `PatternError` if the box has no room for them."""
        room = self._room
        new = set(lines) - self._lines
        if len(self._lines) + len(new) > room.patterns:
            raise PatternError(f"the {room.holders} would have over {room.patterns:,} patterns in all")
        size = self._size + _total_size(new)
        if size > room.size:
            raise PatternError(
                f"the {room.holders}' wildcards and regular expressions would take too much memory"
            )
        self._lines |= new
        self._size = size


def check_room(room: Room, lines: Sequence[str]) -> None:
    """Raise `PatternError` if these are more patterns than the box has room for."""
    RoomInUse(room).take(lines)


def _total_size(lines: Iterable[str]) -> int:
    return sum(size_of(stored_pattern(line).regex) for line in lines)


class PatternSet:
    """Some patterns, with their owners."""

    def __init__(self, lines: Iterable[tuple[Owner, str]] = ()) -> None:
        self._by_anchor: defaultdict[str, list[tuple[Owner, Pattern]]] = defaultdict(list)
        by_regex: defaultdict[str, list[tuple[Owner, Pattern]]] = defaultdict(list)
        self.names_clients = False
        for owner, line in lines:
            pattern = stored_pattern(line)
            self.names_clients |= pattern.clients is not None
            if pattern.reach is Reach.REGEX:
                by_regex[pattern.regex].append((owner, pattern))
            else:
                self._by_anchor[pattern.anchor].append((owner, pattern))
        self._anchors = frozenset(self._by_anchor)
        self._by_number = list(by_regex.values())
        self._search = _compiled(tuple(by_regex)).Match if by_regex else None
        self._known: dict[str, Matches] = {}

    def matching(self, domains: Sequence[str]) -> Matches:
        """Return the patterns that match a host, given with its superdomains, whoever asks and for what."""
        host = domains[0]
        matches = self._known.get(host)
        if matches is None:
            numbers = self._search(host.encode()) if self._search else None
            if numbers or not self._anchors.isdisjoint(domains):
                matches = self._gathered(domains, numbers or ())
            else:
                matches = _NO_MATCHES
            if len(self._known) >= MAX_KNOWN_HOSTS:
                self._known.clear()
            self._known[host] = matches
        return matches

    def _gathered(self, domains: Sequence[str], numbers: Sequence[int]) -> Matches:
        # Rules are also looked up for addresses and for services, which `*$denyallow=com` must not match.
        if "." not in domains[0] or canonical_ip(domains[0]):
            return _NO_MATCHES
        found = [entry for number in sorted(numbers) for entry in self._by_number[number]]
        for depth, domain in enumerate(domains):
            out_of_reach = Reach.EXACT if depth else Reach.SUBDOMAINS
            found += (
                entry for entry in self._by_anchor.get(domain, ()) if entry[1].reach is not out_of_reach
            )
        matches: dict[Owner, list[Pattern]] = {}
        for owner, pattern in found:
            if pattern.spared.isdisjoint(domains):
                matches.setdefault(owner, []).append(pattern)
        return matches


class HouseholdPatterns:
    """The patterns of all the rules and lists.

    Most are blocklists' blocks, which can only add to what an index blocks. They are a set of their own, so
    that a name which an index blocks is spared the search of them.
    """

    def __init__(self, overriding: Iterable[tuple[Owner, str]], adding: Iterable[tuple[Owner, str]]) -> None:
        first = PatternSet(overriding)
        second = PatternSet(adding)
        self.overriding = first.matching
        """Finds the matches of rules, exceptions and categories' lists."""
        self._adding = second.matching
        self.names_clients = first.names_clients or second.names_clients
        """Whether any has a `$client`, and so may tell two of a person's devices apart."""

    def matching(self, domains: Sequence[str]) -> Matches:
        first = self.overriding(domains)
        second = self._adding(domains)
        if not (first and second):
            return first or second
        return {owner: [*first.get(owner, ()), *second.get(owner, ())] for owner in {*first, *second}}


def matches_nearly_everything(pattern: Pattern) -> bool:
    pairs = [pair for pair in _STRANGERS if pair[0].endswith(pattern.anchor)]
    if pattern.is_conditional or not pairs:
        return False
    alone = PatternSet([(None, str(pattern))])
    return any(all(alone.matching(with_superdomains(name)) for name in pair) for pair in pairs)


@lru_cache(maxsize=4)
def _compiled(regexes: tuple[str, ...]) -> Any:
    """Most changes of the settings leave the patterns alone, so the last sets are kept."""
    combined = re2.Set.SearchSet(_options())
    for regex in regexes:
        combined.Add(regex.encode())
    combined.Compile()
    return combined


def _options() -> Any:
    options = re2.Options()
    options.max_mem = MAX_SET_BYTES
    # Names are ASCII, and in UTF-8 each dot of an expression would take ten instructions.
    options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive = False
    options.never_capture = True
    options.log_errors = False
    return options
