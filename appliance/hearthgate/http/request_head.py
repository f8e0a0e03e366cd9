"""Reading the head of an HTTP/1 request, strictly (RFC 9112).

A head that could be read in two ways is refused. What a script can make a browser send is not: any method, in
any case, and control characters in a value. The C parsers that Python has take only a fixed list of methods.
"""

import re
from dataclasses import dataclass

from hearthgate.http.framing import Framing
from hearthgate.http.messages import (
    CONTENT_LENGTH,
    MAX_HEAD_BYTES,
    MAX_HEADERS,
    TOKEN_CHARACTER,
    Headers,
    InvalidMessage,
    list_items,
)

TOO_LARGE = f"the headers are over {MAX_HEAD_BYTES >> 10} KB or {MAX_HEADERS} fields"

_REQUEST_LINE = re.compile(rf"({TOKEN_CHARACTER}+) ([^\0- \x7f]+) HTTP/([0-9]\.[0-9])(?=\r\n|\Z)")
_ABSOLUTE_TARGET = re.compile(r"[A-Za-z][-+.0-9A-Za-z]*://[^/?#]")
_FIELD = re.compile(rf"\r\n({TOKEN_CHARACTER}+):[ \t]*(.*[^ \t\r\n]|)")
# These are put in upper case, since the filters go by them.
_FILTERED_METHODS = ("GET", "HEAD", "CONNECT")


@dataclass(slots=True)
class RequestHead:
    """A request line and its headers, with the hop-by-hop ones still in."""

    method: str
    target: str
    headers: Headers
    upgrade: str | None
    """The protocol that the client asks to switch to."""
    is_http11: bool
    """False for HTTP/1.0, which has neither chunked bodies nor interim responses."""
    keep_alive: bool
    """Whether another request may follow on the connection."""
    framing: int | Framing
    """The body's length, or else that it is chunked."""


def parse_request_head(head: bytes | bytearray) -> RequestHead:
    """Parse a head that ends before its last line's CRLF. Raises `InvalidMessage`."""
    text = head.decode(errors="surrogateescape")
    request_line = _REQUEST_LINE.match(text)
    if not request_line:
        raise InvalidMessage("its first line is not a method, a target and a version")
    method, target, version = request_line.groups()
    if method.upper() in _FILTERED_METHODS:
        method = method.upper()
    if not _is_target_for(method, target):
        raise InvalidMessage("its target is not valid")
    headers = _parse_fields(text)
    is_http11 = version >= "1.1"
    hosts = len(headers.getall("Host", ()))
    if hosts > 1 or (is_http11 and not hosts):
        raise InvalidMessage("it must have one Host")
    if "Sec-WebSocket-Key1" in headers:  # The filters cannot read the frames of that draft.
        raise InvalidMessage("it asks for an obsolete kind of WebSocket")
    options = list_items(headers, "Connection")
    upgrade = headers.get("Upgrade") if "upgrade" in options else None
    keep_alive = is_http11 and "close" not in options and method != "CONNECT"
    return RequestHead(method, target, headers, upgrade or None, is_http11, keep_alive, _framing_of(headers))


def _is_target_for(method: str, target: str) -> bool:
    """RFC 9112, 3.2 has the four forms."""
    if method == "CONNECT":
        return "/" not in target and "*" not in target
    if target == "*":
        return method.upper() == "OPTIONS"
    return target[0] == "/" or bool(_ABSOLUTE_TARGET.match(target))


def _parse_fields(head: str) -> Headers:
    lines = head.count("\n")
    if lines > MAX_HEADERS:
        raise InvalidMessage(TOO_LARGE)
    fields = _FIELD.findall(head)
    # Each field accounts for one CRLF. Any other CR or LF is bare, or begins a line that is no field.
    if len(fields) != lines or head.count("\r") != lines or "\0" in head:
        raise InvalidMessage("a header is folded, or is not a name and a value")
    return Headers(fields)


def _framing_of(headers: Headers) -> int | Framing:
    lengths = headers.getall("Content-Length", ())
    codings = headers.getall("Transfer-Encoding", ())
    if len(lengths) + len(codings) > 1:
        raise InvalidMessage("its length is ambiguous")
    if codings:
        # Only "chunked" is ever undone, so any other coding would pass for the body itself.
        if not codings[0].isascii() or codings[0].lower() != "chunked":
            raise InvalidMessage("the transfer coding is not supported")
        return Framing.CHUNKS
    if lengths and not CONTENT_LENGTH.fullmatch(lengths[0]):
        raise InvalidMessage("its length is not valid")
    return int(lengths[0]) if lengths else 0
