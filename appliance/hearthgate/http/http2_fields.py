"""Turning HTTP/2's header fields into requests and responses, and back.

A message may go on over HTTP/1.1, so nothing is let in that could mean something else there.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, repeat

from hearthgate.http.messages import (
    CONTENT_LENGTH,
    HEAD_COPIES,
    MAX_HEADERS,
    TOKEN_CHARACTER,
    Fields,
    Headers,
    InvalidMessage,
    Request,
    Response,
    end_to_end,
)

# What is charged for the objects of a header field.
FIELD_BYTES = 256

_TOKEN = re.compile(TOKEN_CHARACTER + "+")
_TARGET = re.compile(r"[/*][^\0- \x7f]*")
_STATUS = re.compile(r"[1-9][0-9][0-9]")
_CONTROL = re.compile(r"[\0-\x08\n-\x1f\x7f]")
# A Cookie is split only where joining the parts again gives the same bytes (RFC 9113, 8.2.3).
_BETWEEN_COOKIES = re.compile(rb"; (?<=\S; )(?=\S)")
_REQUEST_PSEUDO_HEADERS = {":method", ":authority", ":scheme", ":path"}
_LONGEST_USUAL_NAME = 64


def bytes_held(fields: Fields) -> int:
    """Return what to charge for a header block."""
    return HEAD_COPIES * sum(map(len, chain(*fields))) + FIELD_BYTES * len(fields)


def decode_request(fields: Fields) -> Request:
    """Return a request without its body. Raises `InvalidMessage`."""
    pseudo, headers = _decode(fields)
    method = pseudo.get(":method", "")
    target = pseudo.get(":path", "")
    lengths = headers.getall("Content-Length", ())
    if not _TOKEN.fullmatch(method) or not _TARGET.fullmatch(target):
        raise InvalidMessage("its method or path is not valid")
    if method == "CONNECT":
        raise InvalidMessage("it asks for a tunnel or a WebSocket (RFC 8441), which was not offered")
    if len(lengths) > 1 or not all(map(CONTENT_LENGTH.fullmatch, lengths)):
        raise InvalidMessage("its length is ambiguous")
    if "Cookie" in headers:
        headers["Cookie"] = "; ".join(headers.getall("Cookie"))
    if ":authority" in pseudo:
        headers.popall("Host", None)
        headers = Headers([("Host", pseudo[":authority"]), *headers.items()])
    elif len(headers.getall("Host", ())) > 1:  # The policy would go by one, and the origin by another.
        raise InvalidMessage("it must have one Host")
    accepts_trailers = headers.get("TE") == "trailers"
    request = Request(method, target, end_to_end(headers), accepts_trailers=accepts_trailers)
    if pseudo.keys() == _REQUEST_PSEUDO_HEADERS:
        request.pseudo_order = tuple(pseudo)
    return request


def decode_response(fields: Fields) -> Response:
    """Return a response without its body. Raises `InvalidMessage`."""
    pseudo, headers = _decode(fields)
    status = pseudo.get(":status", "")
    if not _STATUS.fullmatch(status):
        raise InvalidMessage("its status is not valid")
    if len(headers) > MAX_HEADERS:
        raise InvalidMessage(f"it has over {MAX_HEADERS} header fields")
    # Frames tell where the body ends, so browsers ignore a length that is no number, and so can the proxy.
    lengths = set(map(int, filter(CONTENT_LENGTH.fullmatch, headers.getall("Content-Length", ()))))
    if len(lengths) == 1:
        headers["Content-Length"] = str(lengths.pop())
    else:
        headers.popall("Content-Length", None)
    return Response(int(status), end_to_end(headers))


def decode_trailers(fields: Fields) -> Fields:
    """Return trailers as they can be sent on. Raises `InvalidMessage`."""
    _, headers = _decode(fields)
    headers.popall("Content-Length", None)
    return _encode(end_to_end(headers))


def encode_request(request: Request, host: str) -> Fields:
    """Return a request's fields in its client's order. `host` stands in for a missing Host."""
    pseudo = {
        ":method": request.method,
        ":authority": request.headers.get("Host", host),
        ":scheme": "https",
        ":path": request.target,
    }
    fields = _as_bytes([(name, pseudo[name]) for name in request.pseudo_order])
    for field in _as_bytes(request.headers.items()):
        if field[0] == b"cookie":
            fields += zip(repeat(b"cookie"), _BETWEEN_COOKIES.split(field[1]))
        elif field[0] != b"host":
            fields.append(field)
    if request.accepts_trailers:
        fields.append((b"te", b"trailers"))
    return fields


def encode_response(response: Response) -> Fields:
    return [(b":status", b"%d" % response.status), *_encode(response.headers)]


def _encode(headers: Headers) -> Fields:
    is_plain = "".join(headers.values()).isprintable()
    return _as_bytes(headers.items() if is_plain else _without_controls(headers))


def _without_controls(headers: Headers) -> Iterator[tuple[str, str]]:
    """HTTP/1.1 can carry a control character, but over HTTP/2 one makes a browser drop the response."""
    for name, value in headers.items():
        escaped, escapes = _CONTROL.subn(lambda found: f"%{ord(found[0]):02X}", value)
        # Browsers ignore such a cookie, and must not be given another in its place.
        if not (escapes and name.lower() == "set-cookie"):
            yield name, escaped


def _as_bytes(pairs: Iterable[tuple[str, str]]) -> Fields:
    return [
        (name.lower().encode(), value.strip(" \t").encode("utf-8", "surrogateescape"))
        for name, value in pairs
    ]


def _decode(fields: Fields) -> tuple[dict[str, str], Headers]:
    """Return the pseudo-headers, and the other fields as they would be written over HTTP/1.1.

    Each step takes all the fields at once, which is much cheaper than a loop over them.
    """
    if not fields:
        return {}, Headers()
    raw_names, raw_values = zip(*fields, strict=True)
    text = b"\n".join(raw_values).decode("utf-8", "surrogateescape")
    values = text.split("\n")
    if len(values) > len(fields) or "\r" in text or "\0" in text:
        raise InvalidMessage("a header holds a line break")
    are_usual = max(map(len, raw_names)) <= _LONGEST_USUAL_NAME
    names = list(map(_usual_name if are_usual else _http1_name, raw_names))
    pairs = list(zip(names, map(str.strip, values, repeat(" \t")), strict=True))
    # Only a pseudo-header has a colon in its name.
    pseudo_count = "".join(names).count(":")
    pseudo = dict(pairs[:pseudo_count])
    if "".join(pseudo).count(":") != pseudo_count:
        raise InvalidMessage("a pseudo-header is late or repeated")
    return pseudo, Headers(pairs[pseudo_count:])


def _http1_name(raw: bytes) -> str:
    name = raw.decode("latin-1")
    if not _TOKEN.fullmatch(name.removeprefix(":")):
        raise InvalidMessage("a header's name is not valid")
    # Over HTTP/1.1, browsers write client hints in lower case and other names in title case.
    return name if name.startswith((":", "sec-ch-")) else name.title()


_usual_name = lru_cache(maxsize=1024)(_http1_name)
