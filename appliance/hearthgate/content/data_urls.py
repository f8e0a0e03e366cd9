"""Finding data URLs in a stream of bytes, whatever the language and the escaping around them.

The result never depends on where the stream was divided, and every byte is looked at a bounded number
of times.
"""

import binascii
import io
import re
import string
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import re2

from hearthgate.content.escapes import escaped, unescape
from hearthgate.content.sniff import Content, sniff

MAX_URL_BYTES = 48 * 2**20
# No piece of a stream can hold this many. Only a nested text or a multipart frame is read in one go.
MAX_URLS_AT_ONCE = 50_000
# Whether a payload is worth holding is settled on this much of it.
GLANCE_BYTES = 1024
_MAX_HEAD_BYTES = 320
# The blank line that ends an event can begin this many bytes before the chunk that completes it.
_END_OVERLAP_BYTES = 2

_DIGITS = string.ascii_letters + string.digits + "+/"
_SPACE = "\n\r\t "
_IN_TYPE = r"-\w.+/;=%\\&#{}*()\[\]\x80-\xff "
_COMMA = f"(?:,|{escaped(',')})"

# Most text has no data URL, and RE2 finds that out three times as fast as the patterns below.
_ANY_BYTES = re2.Options()
_ANY_BYTES.encoding = re2.Options.Encoding.LATIN1
_SCHEME = re2.compile(rb"(?i)data[:%\\&]", _ANY_BYTES)

# A head ends in `base64,`, or in a comma that the percent-encoded signature of a picture follows.
# These two patterns run on a lower-cased copy, which is several times faster than ignoring case.
_HEAD = re.compile(
    rf"data(?::|{escaped(':')})(?:[{_IN_TYPE}]|(?<==)\"[\w.+/ -]{{0,40}}\"){{0,200}}?"
    rf"(?:(?P<base64>base64) {{0,8}}{_COMMA}|,(?=%(?:89|ff|00|4[27]|52)|gif8|riff|bm%))".encode()
)
_UNFINISHED_HEAD = re.compile(rf"d(?:a(?:t(?:a(?:[:%\\&][{_IN_TYPE}:,\"]*)?)?)?)?\Z".encode())

# A payload has certainly ended where one of these matches. In an event stream a blank line ends it too,
# so that no event waits for the next.
_PAST_BASE64 = re.compile(rb"[^A-Za-z0-9+/=%\\&#;{}\s]")
_PAST_BASE64_IN_EVENTS = re.compile(_PAST_BASE64.pattern + rb"|\n\r?\n")
_PAST_PERCENT = re.compile(rb"""[^!-~]|["'()<>\\`]""")

_DIGIT_ESCAPE = escaped(_DIGITS)
_LINE = rf"(?:(?-i:[A-Za-z0-9+/]{{1,1024}})|{_DIGIT_ESCAPE})"
_BREAK = rf"(?:\\?\r?\n|\t|{escaped(_SPACE)})"
# A bare space usually ends the URL (`src=… alt=`, `… 2x`), but some editors wrap lines with one.
_WRAPPING_SPACE = r" {1,128}(?:[a-z0-9+/]{20,}(?: {1,128}(?!\d+[xwh]\Z)[a-z0-9+/]{1,19}(?==*\Z))?)"
_WRAP = rf"{_BREAK}(?:\s|{escaped(_SPACE)}){{0,128}}(?=[a-z0-9+/]|{_DIGIT_ESCAPE})|{_WRAPPING_SPACE}"
# A payload is read in blocks, since the matcher and `unquote` take memory for every escape that they pass.
_BASE64_BLOCK = re.compile(rf"(?:{_LINE}|{_WRAP}){{1,256}}".encode(), re.IGNORECASE)
_PERCENT_BLOCK = re.compile(rb".{1,65536}[^%]{0,2}")
_PADDING = re.compile(rf"(?:=|{escaped('=')}){{0,2}}".encode(), re.IGNORECASE)
_ESCAPE = re.compile(escaped(_DIGITS + _SPACE).encode(), re.IGNORECASE)
_NOT_DIGITS = bytes(set(range(256)) - set(_DIGITS.encode()))


class DataUrlError(Exception):
    """A data URL is too large to hold, or there are too many."""


@dataclass(frozen=True, slots=True)
class DataUrl:
    """One data URL that has been found, with its payload decoded."""

    head: bytes
    """The URL from `data` to its comma, as written."""
    written: memoryview
    """The whole URL, as written."""
    payload: bytes


class _Unfinished(NamedTuple):
    """What is known of a URL that is worth holding, while its end has yet to arrive."""

    head_bytes: int
    is_base64: bool
    past: re.Pattern[bytes]
    """It matches the first byte after the URL."""


class DataUrlFinder:
    """Divides a stream into plain bytes and the data URLs that may hold a picture, a video or text.

    It holds bytes back only while they may belong to such a URL. `events` is for server-sent events.
    """

    def __init__(self, *, events: bool = False) -> None:
        self._past_base64 = _PAST_BASE64_IN_EVENTS if events else _PAST_BASE64
        self._held = bytearray()
        self._unfinished: _Unfinished | None = None

    @property
    def held_bytes(self) -> int:
        return len(self._held)

    def feed(self, chunk: bytes, *, last: bool = False) -> list[bytes | DataUrl]:
        """The parts that this chunk completes, in order. Raises `DataUrlError` past `MAX_URL_BYTES`."""
        if not self._held:
            return self._divide(chunk, last)
        searched = max(0, len(self._held) - _END_OVERLAP_BYTES)
        self._held += chunk
        unfinished = self._unfinished
        if not unfinished:
            return self._divide(bytes(self._held), last)
        found = unfinished.past.search(self._held, searched)
        end = found.start() if found else len(self._held)
        if end > MAX_URL_BYTES:
            raise DataUrlError(f"it holds a data URL of over {MAX_URL_BYTES >> 20} MB")
        if not (found or last):
            return []
        held = memoryview(self._held)
        url = _url_in(held[:end], unfinished.head_bytes, unfinished.is_base64)
        return [url, *self._divide(bytes(held[len(url.written) :]), last)]

    def _divide(self, data: bytes, last: bool) -> list[bytes | DataUrl]:
        """Divide bytes that start outside any URL, and hold back the end if it may be part of one."""
        scheme = _SCHEME.search(data)
        # The search for a head goes on from here.
        position: int = scheme.start() if scheme else max(0, len(data) - len(b"data"))
        lowered = data[:position] + data[position:].lower()
        parts: list[bytes | DataUrl] = []
        passed = 0  # the bytes before this are in `parts`
        hold_from = len(data)
        self._unfinished = None
        # URLs with every delimiter escaped can share one far end, which is searched for only once.
        ends: dict[re.Pattern[bytes], int] = {}
        while head := _HEAD.search(lowered, position):
            start = head.end()
            is_base64 = bool(head["base64"])
            past = self._past_base64 if is_base64 else _PAST_PERCENT
            if ends.get(past, -1) < start:
                found = past.search(data, start)
                ends[past] = found.start() if found else len(data)
            end = ends[past]
            open_ended = end == len(data) and not last
            if open_ended and end - start < GLANCE_BYTES + _END_OVERLAP_BYTES:
                hold_from = head.start()
                break
            if not _is_worth_holding(head[0], data[start : min(end, start + GLANCE_BYTES)], is_base64):
                position = start
                continue
            if open_ended:
                hold_from = head.start()
                self._unfinished = _Unfinished(len(head[0]), is_base64, past)
                break
            url = _url_in(memoryview(data)[head.start() : end], len(head[0]), is_base64)
            parts += [data[passed : head.start()], url]
            if len(parts) > 2 * MAX_URLS_AT_ONCE:
                raise DataUrlError(f"a part of it holds over {MAX_URLS_AT_ONCE:,} data URLs")
            passed = head.start() + len(url.written)
            position = passed
        else:  # no URL is open, but the last bytes may be the start of a head
            tail = max(position, len(data) - _MAX_HEAD_BYTES)
            unfinished = None if last else _UNFINISHED_HEAD.search(lowered, tail)
            if unfinished:
                hold_from = unfinished.start()
        self._held = bytearray(data[hold_from:])
        return [*parts, data[passed:hold_from]]


def may_hold_data_url(text: bytes) -> bool:
    """A quick look at a whole text. If it says no, `DataUrlFinder` would find nothing."""
    scheme = _SCHEME.search(text)
    return bool(scheme and _HEAD.search(text[scheme.start() :].lower()))


def _is_worth_holding(head: bytes, glance: bytes, is_base64: bool) -> bool:
    """Hold every picture. Hold text, video and documents only in base64, which hides their content."""
    _, payload = _read(glance, is_base64)
    content = sniff(payload, picture_expected=b"image" in head)
    return content is Content.PICTURE or (is_base64 and content is not Content.OTHER)


def _url_in(text: memoryview, head_bytes: int, is_base64: bool) -> DataUrl:
    length, payload = _read(text[head_bytes:], is_base64)
    return DataUrl(bytes(text[:head_bytes]), text[: head_bytes + length], payload)


def _read(written: bytes | memoryview, is_base64: bool) -> tuple[int, bytes]:
    """How many of these bytes are the payload, and what they decode to."""
    payload = io.BytesIO()
    if not is_base64:
        payload.writelines(unquote_to_bytes(block[0]) for block in _PERCENT_BLOCK.finditer(written))
        return len(written), payload.getvalue()
    position = 0
    spare = b""  # base64 decodes in fours, so up to three digits wait for the next block
    while block := _BASE64_BLOCK.match(written, position):
        position = block.end()
        digits = spare + _digits_of(block[0])
        whole = len(digits) // 4 * 4
        payload.write(binascii.a2b_base64(digits[:whole]))
        spare = digits[whole:]
    # A single spare digit is dropped. A browser would call it an error, but the rest is still scanned.
    if len(spare) > 1:
        payload.write(binascii.a2b_base64(spare + b"=="))
    padding = _PADDING.match(written, position)
    assert padding
    return padding.end(), payload.getvalue()


def _digits_of(block: bytes) -> bytes:
    """The base64 digits of a block, with escapes undone and white space dropped."""
    block = block.replace(b"\\/", b"/")  # JSON's escape is by far the commonest, and this is much quicker
    if not block.translate(None, _DIGITS.encode()):
        return block
    # A CSS escape is recognised by the character after it, so the block is given one more.
    return _ESCAPE.sub(lambda escape: unescape(escape[0]), block + b"=").translate(None, _NOT_DIGITS)
