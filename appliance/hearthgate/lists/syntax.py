"""Reading the lines of a list: hosts, plain domains, wildcards, dnsmasq and Adblock domain rules."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum

from hearthgate.errors import UserError
from hearthgate.policy.domains import DOMAIN, canonical_ip, public_suffixes, split_authority

# A longer word is skipped. No domain is nearly this long, and IDNA encoding takes quadratic time.
MAX_WORD_LENGTH = 1024

_COMMENT_STARTS = ("!", "[", "//", ";")
# Around a line there may be a byte order mark, a no-break space, or the end-of-file mark of DOS.
_BLANKS = " \t\r\n\ufeff\xa0\x1a"
# An Adblock rule that hides part of a page blocks no domain.
_COSMETIC = re.compile(r"\S#[@?$%]{0,2}#|^#[@?$%]{0,2}#[^\s#]|\$\$")
# These Adblock options still block the whole domain.
_UNCONDITIONAL = "(?:important|all|doc|document)"
_ADBLOCK = re.compile(rf"(@@)?\|\|([^^/$|]+)(?:\^\|?)?(?:\${_UNCONDITIONAL}(?:,{_UNCONDITIONAL})*)?")
_DNSMASQ = re.compile(r"(address|local|server)=/([^\s#]+)/([^/\s]{0,64})(?:\s+#.*)?")
_WHOLE_SITE = re.compile(r"(?:https?://)?([^/]+)/?", re.IGNORECASE)
_LOCAL_HOSTS = {"localhost.localdomain"}


class Skip(StrEnum):
    """Why an entry is left out. The values are shown to parents, and stored."""

    COSMETIC = "cosmetic rules"
    CONDITIONAL = "rules for a path, a pattern or one app"
    PUBLIC_SUFFIX = "public suffixes and local names"
    ADDRESS = "IP addresses"
    REDIRECT = "hosts entries that do not block"
    UNREADABLE = "lines that are not domains"


_Entry = tuple[list[str] | Skip, bool]
"""A line's domains as they are written, or why it is skipped; and whether the line is an exception."""


def read_list(lines: Iterable[str], skipped: Counter[Skip]) -> Iterator[tuple[str, bool]]:
    """Each domain, and whether it is an exception. What is left out is counted in `skipped`.

    Raises `UserError` if the lines are a web page.
    """
    is_public = public_suffixes().is_public
    started = False
    for line in lines:
        line = line.strip(_BLANKS)
        if not started and line:
            started = True
            if line.startswith("<"):
                raise UserError("it is a web page, not a list")
        # Most lines of most lists are a plain domain, which needs no more reading.
        words, is_exception = ([line], False) if DOMAIN.fullmatch(line) else _read_line(line)
        if isinstance(words, Skip):
            skipped[words] += 1
            continue
        for word in words:
            domain = word if DOMAIN.fullmatch(word) else _canonical(word)
            if domain is None:
                skipped[Skip.UNREADABLE] += 1
            elif ":" in domain or domain.rpartition(".")[2].isdigit():
                skipped[Skip.ADDRESS] += 1
            elif is_public(domain) or domain in _LOCAL_HOSTS:
                skipped[Skip.PUBLIC_SUFFIX] += 1
            else:
                yield domain, is_exception


def _read_line(line: str) -> _Entry:
    if line.startswith(_COMMENT_STARTS):
        return [], False
    if ("#" in line or "$" in line) and _COSMETIC.search(line):
        return Skip.COSMETIC, False
    words = line.partition("#")[0].split()
    if not words:
        return [], False
    if len(line) > MAX_WORD_LENGTH and max(map(len, words)) > MAX_WORD_LENGTH:
        return Skip.UNREADABLE, False
    if rule := _DNSMASQ.fullmatch(line):
        return _read_dnsmasq(*rule.groups())
    if len(words) > 1:
        return _read_words(words), False
    if rule := _ADBLOCK.fullmatch(words[0]):
        return [rule[2]], bool(rule[1])
    site = _WHOLE_SITE.fullmatch(words[0].strip("\",;'"))
    # A rule with a path or a condition is skipped, since trimming it would block the whole domain.
    if not site or re.search(r"[$|^@]", site[1]):
        return Skip.CONDITIONAL, False
    return [site[1]], False


def _read_dnsmasq(option: str, domains: str, target: str) -> _Entry:
    """Read `address=/domain/target`, or the same with `local` or `server`."""
    # After `address`, "#" means the null address. Otherwise it means the usual servers: an exception.
    if target == "#":
        return domains.split("/"), option != "address"
    if target and not _leads_nowhere(target):
        return Skip.REDIRECT, False
    return domains.split("/"), False


def _read_words(words: list[str]) -> list[str] | Skip:
    """Read a line of several words, which is a hosts entry or a row of domains."""
    if canonical_ip(words[0]):
        return words[1:] if _leads_nowhere(words[0]) else Skip.REDIRECT
    domains = [word.strip(",;") for word in words]
    if all(DOMAIN.fullmatch(domain.lower()) and "." in domain for domain in domains):
        return domains
    return Skip.UNREADABLE


def _leads_nowhere(text: str) -> bool:
    address = canonical_ip(text) or ""
    return address in ("0.0.0.0", "::", "::1") or address.startswith("127.")


def _canonical(word: str) -> str | None:
    """The address or the domain that a word spells, without a wildcard or a port. None if it is neither."""
    if address := canonical_ip(word):
        return address
    try:
        return split_authority(word.removeprefix("*").removeprefix("."))[0]
    except ValueError:
        return None
