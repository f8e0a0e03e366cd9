"""Reading the head of an HTTP/1 response as Chromium does.

Sites are tested against browsers, so whatever a browser puts up with is in use somewhere. Such leniency
cannot smuggle anything: the proxy writes each head afresh, from what is read here, with one framing.
"""

import re
from dataclasses import dataclass

from hearthgate.http.framing import Framing
from hearthgate.http.messages import TOKEN_CHARACTER, Headers, InvalidMessage, has_no_body, list_items

MAX_JUNK_BYTES = 4
"""How much may come before the status line, apart from blank lines."""
RESET_CONTENT = 205

_START = re.compile(rb".{0,%d}?(?=http)" % MAX_JUNK_BYTES, re.IGNORECASE | re.DOTALL)
_STATUS_LINE = re.compile(r"....(?:/([0-9])[^. \n]*\.([0-9]))?[^ \n]* *([0-9]*) *(.*)")
# A folded line continues the line before it (RFC 9112, 5.2), and is dropped with it if that is no field.
# Only the first of several line ends can begin a match, which keeps the search linear.
_FOLD = re.compile(r"\n(?<!\n\n)\n*+[ \t]+")
_FIELD = re.compile(rf"\n({TOKEN_CHARACTER}+)[ \t]*:[ \t]*(.*[^ \t\n]|)")
_LENGTH = re.compile(r"0*([0-9]{1,18})")


@dataclass(slots=True)
class ResponseHead:
    """A status line and its headers. The hop-by-hop ones are still in, but no Content-Length that is void."""

    status: int
    reason: str
    headers: Headers
    upgrade: str | None
    """The protocol that the origin switches to."""
    keep_alive: bool
    """Whether the connection is fit for another request."""
    framing: int | Framing
    """The body's length, or what else ends it."""


def find_status_line(data: bytearray, text_start: int) -> int | None:
    """Return where the status line begins, if it does. `text_start` is where any blank lines end."""
    junk = _START.match(data, text_start)
    return junk.end() if junk else None


def headless() -> ResponseHead:
    """Return the head that is implied by a response of HTTP/0.9, which is nothing but a body."""
    return ResponseHead(200, "", Headers(), None, keep_alive=False, framing=Framing.CLOSE)


def parse_response_head(head: bytes | bytearray, method: str) -> ResponseHead:
    """Parse a head from its status line on. Raises `InvalidMessage` only where Chromium gives up too."""
    if b"\0" in head:
        raise InvalidMessage("a header holds a zero byte")
    # A bare CR ends a line too.
    text = head.decode(errors="surrogateescape").replace("\r\n", "\n").replace("\r", "\n")
    status_line = _STATUS_LINE.match(text)
    assert status_line, "the head must begin where `find_status_line` says"
    major, minor, code, reason = status_line.groups("")
    is_http11 = major + minor >= "11"
    status = _status_of(code)
    if "\n " in text or "\n\t" in text:
        text = _FOLD.sub(" ", text)
    headers = Headers(_FIELD.findall(text))
    options = list_items(headers, "Connection")
    keep_alive = "close" not in options and (is_http11 or "keep-alive" in options)
    has_codings = "Transfer-Encoding" in headers
    # A reply that could be read in two ways may have left some of itself on the connection.
    if has_codings and ("Content-Length" in headers or not is_http11):
        keep_alive = False
    framing = _settle_framing(headers, is_http11)
    if status < 200 or status == 204:
        headers.popall("Content-Length", None)  # Strict HTTP/2 clients would refuse it (RFC 9110, 8.6).
    if has_no_body(method, status):
        framing = 0
    elif status == RESET_CONTENT and framing != 0:
        framing = 0
        keep_alive = False
    elif framing is Framing.CLOSE:
        keep_alive = False
    upgrade = headers.get("Upgrade") if "upgrade" in options else None
    return ResponseHead(
        status, reason.strip() if reason.isprintable() else "", headers, upgrade, keep_alive, framing
    )


def _status_of(digits: str) -> int:
    """Return a status that can be sent on, and that a browser treats as it would treat these digits."""
    digits = digits.lstrip("0")
    if len(digits) == 3:
        return int(digits)
    return 200 if len(digits) < 3 else 500


def _settle_framing(headers: Headers, is_http11: bool) -> int | Framing:
    """Return what ends the body. Leave one Content-Length in the headers if that does, and otherwise none."""
    claims_chunks = "chunked" in list_items(headers, "Transfer-Encoding")
    if claims_chunks and is_http11:
        headers.popall("Content-Length", None)
        return Framing.CHUNKS
    lengths = set(list_items(headers, "Content-Length"))
    if len(lengths) > 1:
        raise InvalidMessage("its length is ambiguous")
    if lengths and (length := _LENGTH.fullmatch(lengths.pop())):
        headers["Content-Length"] = length[1]
        return int(length[1])
    headers.popall("Content-Length", None)
    return Framing.CHUNKS_OR_CLOSE if claims_chunks else Framing.CLOSE
