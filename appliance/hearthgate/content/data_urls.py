"""Finding data URLs in a stream of bytes, whatever the language and the escaping around them.

The result never depends on where the stream was divided, and every byte is looked at a bounded number
of times.
"""

import binascii
import re
import string
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from hearthgate.content.escapes import escaped, unescape
from hearthgate.content.sniff import Content, sniff

MAX_URL_BYTES = 48 * 2**20
# Whether a payload is worth holding is settled on this much of it.
GLANCE_BYTES = 1024
_MAX_HEAD_BYTES = 320

_DIGITS = string.ascii_letters + string.digits + "+/"
_SPACE = "\n\r\t "
_IN_TYPE = r"-\w.+/;=%\\&#{}*()\[\]\x80-\xff "
_COMMA = f"(?:,|{escaped(',')})"

# These two run on a lower-cased copy: a literal start is several times faster than a case-blind one.
_HEAD = re.compile(
    rf"data(?::|{escaped(':')})(?:[{_IN_TYPE}]|(?<==)\"[\w.+/ -]{{0,40}}\"){{0,200}}?"
    rf"(?:(?P<base64>base64) {{0,8}}{_COMMA}|,(?=%(?:89|ff|00|4[27]|52)|gif8|riff|bm%))".encode()
)
_UNFINISHED_HEAD = re.compile(rf"d(?:a(?:t(?:a(?:[:%\\&][{_IN_TYPE}:,\"]*)?)?)?)?\Z".encode())

# Where a payload has certainly ended. In an event stream a blank line counts, so that no event waits.
_PAST_BASE64 = re.compile(rb"[^A-Za-z0-9+/=%\\&#;{}\s]")
_PAST_BASE64_IN_EVENTS = re.compile(_PAST_BASE64.pattern + rb"|\n\r?\n")
_PAST_PERCENT = re.compile(rb"""[^!-~]|["'()<>\\`]""")

_DIGIT_ESCAPE = escaped(_DIGITS)
_LINE = rf"(?:[a-z0-9+/]+|{_DIGIT_ESCAPE})"
_BREAK = rf"(?:\\?\r?\n|\t|{escaped(_SPACE)})"
# A bare space usually ends the URL (`src=… alt=`, `… 2x`), but some editors wrap lines with one.
_WRAPPING_SPACE = r" {1,128}(?:[a-z0-9+/]{20,}(?: {1,128}(?!\d+[xwh]\Z)[a-z0-9+/]{1,19}(?==*\Z))?)"
_WRAP = rf"{_BREAK}(?:\s|{escaped(_SPACE)}){{0,128}}(?=[a-z0-9+/]|{_DIGIT_ESCAPE})|{_WRAPPING_SPACE}"
_BASE64 = re.compile(rf"(?:{_LINE}|{_WRAP})*(?:=|{escaped('=')}){{0,2}}".encode(), re.IGNORECASE)
_ESCAPE = re.compile(escaped(_DIGITS + _SPACE + "=").encode(), re.IGNORECASE)
_NOT_DIGITS = bytes(set(range(256)) - set(_DIGITS.encode()))


class DataUrlError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class DataUrl:
    head: bytes
    """From `data` to the comma, as written."""
    written: bytes
    """The whole URL, as written."""
    payload: bytes


class DataUrlFinder:
    """Divides a stream into plain bytes and the data URLs that hold a picture or text."""

    def __init__(self, *, events: bool = False) -> None:
        self._past_base64 = _PAST_BASE64_IN_EVENTS if events else _PAST_BASE64
        self._held = bytearray()
        self._awaited_end: re.Pattern[bytes] | None = None

    @property
    def held_bytes(self) -> int:
        return len(self._held)

    def feed(self, chunk: bytes, *, last: bool = False) -> list[bytes | DataUrl]:
        if not self._held:
            return self._divide(chunk, last)
        searched = max(0, len(self._held) - 2)
        self._held += chunk
        if self._awaited_end and not last and not self._awaited_end.search(self._held, searched):
            if len(self._held) > MAX_URL_BYTES:
                raise DataUrlError(f"it holds a data URL of over {MAX_URL_BYTES >> 20} MB")
            return []
        return self._divide(bytes(self._held), last)

    def _divide(self, data: bytes, last: bool) -> list[bytes | DataUrl]:
        lowered = data.lower()
        parts: list[bytes | DataUrl] = []
        passed = position = 0
        hold_from, self._awaited_end = len(data), None
        # URLs with every delimiter escaped can share one far end, which is searched for only once.
        ends: dict[re.Pattern[bytes], int] = {}
        while head := _HEAD.search(lowered, position):
            start, is_base64 = head.end(), bool(head["base64"])
            past = self._past_base64 if is_base64 else _PAST_PERCENT
            if ends.get(past, -1) < start:
                found = past.search(data, start)
                ends[past] = found.start() if found else len(data)
            end = ends[past]
            open_ended = end == len(data) and not last
            if open_ended and end - start < GLANCE_BYTES + 2:
                hold_from = head.start()
                break
            content = sniff(
                _read(data[start : min(end, start + GLANCE_BYTES)], is_base64)[1], "", b"image" in head[0]
            )
            if content is not Content.PICTURE and (content is Content.OTHER or not is_base64):
                position = start
                continue
            if open_ended:
                hold_from, self._awaited_end = head.start(), past
                break
            length, payload = _read(memoryview(data)[start:end], is_base64)
            position = start + length
            url = DataUrl(data[head.start() : start], data[head.start() : position], payload)
            parts += data[passed : head.start()], url
            passed = position
        else:
            tail = max(position, len(data) - _MAX_HEAD_BYTES)
            if not last and (unfinished := _UNFINISHED_HEAD.search(lowered, tail)):
                hold_from = unfinished.start()
        self._held = bytearray(data[hold_from:])
        return [*parts, data[passed:hold_from]]


def _read(written: bytes | memoryview, is_base64: bool) -> tuple[int, bytes]:
    """How many of these bytes are the payload, and what it says."""
    if not is_base64:
        return len(written), unquote_to_bytes(bytes(written))
    match = _BASE64.match(written)
    assert match
    digits = bytes(written[: match.end()])
    if digits.translate(None, _DIGITS.encode() + b"="):
        digits = _ESCAPE.sub(lambda escape: unescape(escape[0]), digits)
    digits = digits.translate(None, _NOT_DIGITS)
    # One digit too many is an error to a browser, but the rest is still worth a look.
    return match.end(), binascii.a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + b"==")
