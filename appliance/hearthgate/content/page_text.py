"""Scoring a page by its title, its metadata and its visible words."""

import math
import re
import string
import tomllib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import re2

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
_MAX_COUNTED = math.ceil(math.exp(2 * (MAX_REPEAT_FACTOR - 1)))  # this many repeats reach that factor
_MAX_EXPONENT = 50  # this keeps `math.exp` from overflowing

# Each of these runs to its end, or else to the end of the sample.
_HIDDEN = re.compile(
    rb"""<(?:
          script\b [^<]*+ (?:<(?!/script)[^<]*+)* (?:</script)?
        | style\b [^<]*+ (?:<(?!/style)[^<]*+)* (?:</style)?
        | !-- [^-]*+ (?:-(?!-)[^-]*+)* (?:--)?
    )>?""",
    re.VERBOSE | re.IGNORECASE,
)
_TAG = re.compile(rb"<[\0-;=?-\xff]*+>")  # These ranges mean `[^<>]`, and are matched twice as fast.
_TITLE = re.compile(rb"<title[^<>]*>([^<]*)", re.IGNORECASE)
_META = re.compile(rb"<meta\b[^<>]*", re.IGNORECASE)
_ATTRIBUTE = re.compile(
    rb"""\s(name|property|http-equiv|content)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"'/]+))"""
)
_DESCRIBING = (b"description", b"keywords", b"og:title", b"og:description")
_ADULT_RATING = re.compile(rb"\s*(?:rta-5042-1996-1400-1577-rta|adult)\s*", re.IGNORECASE)
_KEPT = (string.ascii_letters + string.digits).encode() + bytes(range(128, 256))
_TO_WORDS = bytes(byte if byte in _KEPT else ord(" ") for byte in range(256)).lower()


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


class _Phrase(NamedTuple):
    """A listed phrase."""

    text: bytes
    weight: int
    """It is negative for a phrase that speaks against the page being adult."""
    pattern: re.Pattern[bytes]
    """It finds the phrase in what `_spaced` returns."""


def _load_phrases() -> tuple[list[_Phrase], re2.Set]:
    """Return the phrases, and a set that tells in one pass which of them a text has, by their places."""
    document = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text())
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    finder = re2.Set.SearchSet(options)
    phrases = []
    for section, sign in (("for", 1), ("against", -1)):
        for weight, listed in document[section].items():
            for text in map(str.encode, listed):
                first, *others = text.split()
                rest = b"".join(b" +" + word for word in others)
                finder.Add(b" %s%s " % (first, rest))
                # A search is far quicker if it begins with a letter, and looks back for the space.
                pattern = re.compile(b"%s(?<= %s)%s(?= )" % (first, first, rest))
                phrases.append(_Phrase(text, sign * int(weight), pattern))
    finder.Compile()
    return phrases, finder


_PHRASES, _PHRASE_FINDER = _load_phrases()


def score_page(sample: bytes, target: str = "", rating_header: str = "") -> PageText:
    """Score the start of an HTML page.

    Words from the page's own address never raise its score, since anyone can make a page repeat those.
    """
    page = _HIDDEN.sub(b" ", sample[:SAMPLE_BYTES])
    metadata = dict(_metadata(page))
    ratings = (metadata.get(b"rating", b""), rating_header.encode(errors="replace"))
    if any(map(_ADULT_RATING.fullmatch, ratings)):
        return PageText(score=1.0, amount=1.0, labelled=True, phrases=("labels itself adult",))
    title = _TITLE.search(page)
    descriptions = [metadata.get(name, b"") for name in _DESCRIBING]
    headline = _spaced(b" ".join([title[1] if title else b"", *descriptions]))
    visible = _spaced(_TAG.sub(b" ", page))
    in_address = set(_spaced(unquote_to_bytes(target.encode(errors="replace"))).split())

    weights = _weigh_phrases(headline, visible, in_address)
    balance = sum(weights.values())
    score = 1 / (1 + math.exp(min(_MAX_EXPONENT, (EVEN_BALANCE - balance) / SPREAD)))
    first_words = visible.split(maxsplit=FULL_WORDS)
    amount = max(score, min(1, len(first_words) / FULL_WORDS))
    heaviest = sorted(weights, key=lambda phrase: -weights[phrase])[:MAX_REPORTED_PHRASES]
    phrases = tuple(phrase.decode() for phrase in heaviest if weights[phrase] > 0)
    return PageText(score, amount, labelled=False, phrases=phrases)


def _weigh_phrases(headline: bytes, visible: bytes, in_address: set[bytes]) -> dict[bytes, float]:
    """What each listed phrase that the page uses adds to its balance."""
    all_text = headline + visible
    weights = {}
    for place in sorted(_PHRASE_FINDER.Match(all_text) or ()):
        text, weight, pattern = _PHRASES[place]
        if weight > 0 and in_address.issuperset(text.split()):
            continue
        count = len(list(islice(pattern.finditer(all_text), _MAX_COUNTED)))
        repeat_factor = min(MAX_REPEAT_FACTOR, 1 + math.log(count) / 2)
        emphasis = HEADLINE_EMPHASIS if pattern.search(headline) else 1
        weights[text] = weight * repeat_factor * emphasis
    return weights


def _metadata(page: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and the content of each meta tag."""
    for tag in _META.findall(page):
        attributes = {name: b"".join(values) for name, *values in _ATTRIBUTE.findall(tag.lower())}
        content = attributes.pop(b"content", b"")
        yield from ((name, content) for name in attributes.values())


def _spaced(text: bytes) -> bytes:
    """Return only the words, in lower case, each with one space or more on both sides."""
    return b" %s " % text.translate(_TO_WORDS)
