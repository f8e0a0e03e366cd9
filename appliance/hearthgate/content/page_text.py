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
# A page's balance is the sum of its phrases' weights. Its score is a logistic curve of that balance, which
# passes a half at EVEN_BALANCE and is steeper for a smaller SPREAD.
EVEN_BALANCE = 18
SPREAD = 4
# A phrase counts this many times over in the title or the metadata.
HEADLINE_EMPHASIS = 2
# Repeating a phrase multiplies its weight by this at most, so that no single phrase can decide.
MAX_REPEAT_FACTOR = 2
MAX_REPORTED_PHRASES = 5
_MAX_EXPONENT = 50  # this keeps `math.exp` from overflowing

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
    """What a page's words say about it."""

    score: float
    """How adult the page is, from 0 to 1."""
    amount: float
    """How much there was to go on, from 0 to 1."""
    labelled: bool
    """The page calls itself adult, in a rating tag or header."""
    phrases: tuple[str, ...]
    """The phrases that raised the score most."""


def _load_phrases() -> dict[bytes, list[tuple[bytes, int]]]:
    """Each phrase with its signed weight, grouped by first word so that most are never searched for."""
    document = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text())
    phrases = defaultdict(list)
    for section, sign in (("for", 1), ("against", -1)):
        for weight, listed in document[section].items():
            for phrase in map(str.encode, listed):
                phrases[phrase.split()[0]].append((phrase, sign * int(weight)))
    return dict(phrases)


_PHRASES = _load_phrases()


def score_page(sample: bytes, target: str = "", rating_header: str = "") -> PageText:
    """Score the start of an HTML page.

    Words from the page's own address never raise its score, since anyone can make a page repeat those.
    """
    page = _HIDDEN.sub(b" ", sample[:SAMPLE_BYTES].lower())
    metadata = dict(_metadata(page))
    ratings = (metadata.get(b"rating", b""), rating_header.encode(errors="replace"))
    if any(map(_ADULT_RATING.fullmatch, ratings)):
        return PageText(score=1.0, amount=1.0, labelled=True, phrases=("labels itself adult",))
    title = _TITLE.findall(page)[:1]
    descriptions = [metadata.get(name, b"") for name in _DESCRIBING]
    headline = _words(b" ".join(title + descriptions))
    visible = _words(_TAG.sub(b" ", page))
    in_address = set(_words(unquote_to_bytes(target.encode(errors="replace")).lower()))

    weights = _weigh_phrases(headline, visible, in_address)
    balance = sum(weights.values())
    score = 1 / (1 + math.exp(min(_MAX_EXPONENT, (EVEN_BALANCE - balance) / SPREAD)))
    amount = max(score, min(1, len(visible) / FULL_WORDS))
    heaviest = sorted(weights, key=lambda phrase: -weights[phrase])[:MAX_REPORTED_PHRASES]
    phrases = tuple(phrase.decode() for phrase in heaviest if weights[phrase] > 0)
    return PageText(score, amount, labelled=False, phrases=phrases)


def _weigh_phrases(headline: list[bytes], visible: list[bytes], in_address: set[bytes]) -> dict[bytes, float]:
    """What each listed phrase that the page uses adds to its balance."""
    headline_text = _joined(headline)
    all_text = _joined(headline + visible)
    weights = {}
    for first_word in _PHRASES.keys() & {*headline, *visible}:
        for phrase, weight in _PHRASES[first_word]:
            padded = b" %s " % phrase.replace(b" ", b"  ")
            count = all_text.count(padded)
            if not count or (weight > 0 and in_address.issuperset(phrase.split())):
                continue
            repeat_factor = min(MAX_REPEAT_FACTOR, 1 + math.log(count) / 2)
            emphasis = HEADLINE_EMPHASIS if padded in headline_text else 1
            weights[phrase] = weight * repeat_factor * emphasis
    return weights


def _metadata(page: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and the content of each meta tag."""
    for tag in _META.findall(page):
        attributes = {name: b"".join(values) for name, *values in _ATTRIBUTE.findall(tag)}
        content = attributes.pop(b"content", b"")
        yield from ((name, content) for name in attributes.values())


def _words(text: bytes) -> list[bytes]:
    return text.translate(_TO_WORDS).split()


def _joined(words: list[bytes]) -> bytes:
    """Give each word a space of its own on both sides, so that `count` finds repeats that adjoin."""
    return b" %s " % b"  ".join(words)
