"""Scoring a page by its title, its metadata and its visible words."""

import math
import re
import string
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

SAMPLE_BYTES = 2**16
# This many words are a full page's worth of evidence.
FULL_WORDS = 60
# The balance of phrases at which a page scores a half, and how fast the score rises from there.
EVEN_BALANCE, SPREAD = 18, 4
HEADLINE_EMPHASIS = 2

_HIDDEN = re.compile(
    rb"<(?:script\b.*?(?:</script|\Z)|style\b.*?(?:</style|\Z)|!--.*?(?:--|\Z))>?", re.DOTALL
)
_TAG = re.compile(rb"<[^<>]*>")
_TITLE = re.compile(rb"<title[^<>]*>([^<]*)")
_META = re.compile(rb"<meta\b[^<>]*")
_ATTRIBUTE = re.compile(
    rb"""\s(name|property|http-equiv|content)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"'/]+))"""
)
_DESCRIBING = (b"description", b"keywords", b"og:title", b"og:description")
_ADULT_RATING = re.compile(rb"\s*(?:rta-5042-1996-1400-1577-rta|adult)\s*", re.IGNORECASE)
_KEPT = (string.ascii_lowercase + string.digits).encode() + bytes(range(128, 256))
_TO_WORDS = bytes(byte if byte in _KEPT else ord(" ") for byte in range(256))


class PageText(NamedTuple):
    score: float
    amount: float
    """How much there was to go on, from 0 to 1."""
    labelled: bool
    """It calls itself adult."""
    phrases: tuple[str, ...]
    """The weightiest that counted for it."""


def _load_phrases() -> dict[bytes, list[tuple[bytes, int]]]:
    """By first word."""
    document, phrases = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text()), defaultdict(list)
    for section, sign in (("for", 1), ("against", -1)):
        for weight, listed in document[section].items():
            for phrase in map(str.encode, listed):
                phrases[phrase.split()[0]].append((phrase, sign * int(weight)))
    return dict(phrases)


_PHRASES = _load_phrases()


def score_page(sample: bytes, target: str = "", rating_header: str = "") -> PageText:
    """Words that are in the page's own address do not count: anyone can make a page repeat those."""
    page = _HIDDEN.sub(b" ", sample[:SAMPLE_BYTES].lower())
    metadata = dict(_metadata(page))
    ratings = (metadata.get(b"rating", b""), rating_header.encode(errors="replace"))
    if any(map(_ADULT_RATING.fullmatch, ratings)):
        return PageText(1.0, 1.0, True, ("labels itself adult",))
    headline = _words(
        b" ".join([*_TITLE.findall(page)[:1], *(metadata.get(name, b"") for name in _DESCRIBING)])
    )
    visible, echoed = (
        _words(_TAG.sub(b" ", page)),
        set(_words(unquote_to_bytes(target.encode(errors="replace")).lower())),
    )
    in_headline, in_all = _joined(headline), _joined(headline + visible)
    found = {}
    for first in _PHRASES.keys() & {*headline, *visible}:
        for phrase, weight in _PHRASES[first]:
            count = in_all.count(padded := b" %s " % phrase.replace(b" ", b"  "))
            if count and not (weight > 0 and echoed.issuperset(phrase.split())):
                # A word's tenth use says less than its first, so no single word can decide.
                found[phrase] = (
                    weight
                    * min(2, 1 + math.log(count) / 2)
                    * (HEADLINE_EMPHASIS if padded in in_headline else 1)
                )
    score = 1 / (1 + math.exp(min(50, (EVEN_BALANCE - sum(found.values())) / SPREAD)))
    weightiest = [
        phrase.decode() for phrase in sorted(found, key=lambda each: -found[each]) if found[phrase] > 0
    ]
    return PageText(score, max(score, min(1, len(visible) / FULL_WORDS)), False, tuple(weightiest[:5]))


def _metadata(page: bytes) -> Iterator[tuple[bytes, bytes]]:
    for tag in _META.findall(page):
        attributes = {name: b"".join(values) for name, *values in _ATTRIBUTE.findall(tag)}
        content = attributes.pop(b"content", b"")
        yield from ((name, content) for name in attributes.values())


def _words(text: bytes) -> list[bytes]:
    return text.translate(_TO_WORDS).split()


def _joined(words: list[bytes]) -> bytes:
    """Each word has a space of its own on both sides, so that repeats can be counted."""
    return b" %s " % b"  ".join(words)
