"""Reading the lines of a list: hosts, plain names, wildcards, dnsmasq and Adblock domain rules."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum

from hearthgate.errors import UserError
from hearthgate.policy.domains import NAME, canonical_ip, public_suffixes, split_authority

# No domain is near it, and encoding an international name takes the square of its length.
MAX_WORD_LENGTH = 1024

_COSMETIC = re.compile(r"\S#[@?$%]{0,2}#|^#[@?$%]{0,2}#[^\s#]|\$\$")
_UNCONDITIONAL = "(?:important|all|doc|document)"
_ADBLOCK = re.compile(rf"(@@)?\|\|([^^/$|]+)(?:\^\|?)?(?:\${_UNCONDITIONAL}(?:,{_UNCONDITIONAL})*)?")
_DNSMASQ = re.compile(r"(address|local|server)=/([^\s#]+)/([^/\s]{0,64})(?:\s+#.*)?")
_WHOLE_SITE = re.compile(r"(?:https?://)?([^/]+)/?", re.IGNORECASE)
_LOCAL_NAMES = {"localhost.localdomain"}


class Skip(StrEnum):
    COSMETIC = "cosmetic rules"
    CONDITIONAL = "rules for a path, a pattern or one app"
    PUBLIC_SUFFIX = "public suffixes and local names"
    ADDRESS = "IP addresses"
    REDIRECT = "hosts entries that do not block"
    UNREADABLE = "lines that are not domains"


def read_list(lines: Iterable[str], skipped: Counter[Skip]) -> Iterator[tuple[str, bool]]:
    """Each domain, and whether it is an exception. What is left out is counted in `skipped`."""
    is_public, started = public_suffixes().is_public, False
    for line in lines:
        line = line.strip(" \t\r\n\ufeff\xa0\x1a")
        if not started and line:
            started = True
            if line.startswith("<"):
                raise UserError("it is a web page, not a list")
        names, is_exception = ([line], False) if NAME.fullmatch(line) else _read_line(line)
        if isinstance(names, Skip):
            skipped[names] += 1
            continue
        for name in names:
            domain = name if NAME.fullmatch(name) else _domain(name)
            if domain is None:
                skipped[Skip.UNREADABLE] += 1
            elif ":" in domain or domain.rpartition(".")[2].isdigit():
                skipped[Skip.ADDRESS] += 1
            elif is_public(domain) or domain in _LOCAL_NAMES:
                skipped[Skip.PUBLIC_SUFFIX] += 1
            else:
                yield domain, is_exception


def _read_line(line: str) -> tuple[list[str] | Skip, bool]:
    if line.startswith(("!", "[", "//", ";")):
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
    # Trimming a condition away would widen the rule to the whole domain.
    return [site[1]] if site and not re.search(r"[$|^@]", site[1]) else Skip.CONDITIONAL, False


def _read_dnsmasq(option: str, domains: str, target: str) -> tuple[list[str] | Skip, bool]:
    """After `address`, "#" is the null address. After the others, it is the usual servers: an exception."""
    if target == "#":
        return domains.split("/"), option != "address"
    return domains.split("/") if not target or _leads_nowhere(target) else Skip.REDIRECT, False


def _read_words(words: list[str]) -> list[str] | Skip:
    """A hosts entry, or several names."""
    if canonical_ip(words[0]):
        return words[1:] if _leads_nowhere(words[0]) else Skip.REDIRECT
    names = [word.strip(",;") for word in words]
    return names if all(NAME.fullmatch(name.lower()) and "." in name for name in names) else Skip.UNREADABLE


def _leads_nowhere(text: str) -> bool:
    address = canonical_ip(text) or ""
    return address in ("0.0.0.0", "::", "::1") or address.startswith("127.")


def _domain(name: str) -> str | None:
    try:
        return canonical_ip(name) or split_authority(name.removeprefix("*").removeprefix("."))[0]
    except ValueError:
        return None
