"""Asking an origin again, for more of a file than the device asked for."""

import io
import re
from contextlib import closing
from http import HTTPStatus
from typing import NamedTuple

from hearthgate.content.containers import ContainerError
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.context import FilteredRequest
from hearthgate.http.messages import Request, Response

CONDITIONS = ("If-Range", "If-None-Match", "If-Modified-Since")
_ASKS_FOR_LESS = ("Range", *CONDITIONS)
# An origin may send less of a range than was asked for. The rest is asked for, in this many parts at most.
MAX_PARTS = 64

_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(\d{1,18}|\*)", re.IGNORECASE)


class ByteRange(NamedTuple):
    """The part of a file that a 206 carries."""

    first: int
    last: int
    total: int | None
    """The file's length, if the origin knows it."""


def byte_range_of(response: Response) -> ByteRange | None:
    found = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
    if not found or response.status != HTTPStatus.PARTIAL_CONTENT:
        return None
    first, last, total = found.groups()
    return ByteRange(int(first), int(last), None if total == "*" else int(total))


def start_of_reply(response: Response, asked_from: int) -> int:
    """Return where in its file a 200 or a 206 starts. An origin may ignore a range, or choose another."""
    if response.status == HTTPStatus.OK:
        return 0
    part = byte_range_of(response)
    return part.first if part else asked_from


def unconditional(request: Request, **more: str) -> Request:
    """Return a GET for all of the same file, with `more` headers added."""
    headers = request.headers.copy()
    for name in _ASKS_FOR_LESS:
        headers.popall(name, None)
    headers.update(more)
    return Request("GET", request.target, headers, pseudo_order=request.pseudo_order)


async def read_range(filtered: FilteredRequest, position: int, size: int) -> bytes:
    """Return `size` bytes of the file that a request is for, or fewer at its end. Raises `ContainerError`."""
    found = io.BytesIO()
    last = position + size - 1
    for _ in range(MAX_PARTS):
        first = position + found.tell()
        headers = {"Range": f"bytes={first}-{last}", "Accept-Encoding": "identity"}
        response = await filtered.fetch(unconditional(filtered.request, **headers))
        if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return found.getvalue()
        if response.status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
            raise ContainerError(f"asked for another part of it, the site said {response.status}")
        skip = first - start_of_reply(response, first)
        if skip < 0:
            raise ContainerError("asked for one part of it, the site sent another")
        part = byte_range_of(response)
        # A range is read to its very end, which returns its connection to the pool.
        enough = size + 1 if part else size
        with closing(SniffedBody(response, filtered.lease)) as body:
            async for piece in body.decoded():
                found.write(piece[skip:])
                skip = max(0, skip - len(piece))
                if found.tell() >= enough:
                    break
        if not part or found.tell() >= size or part.last + 1 == part.total:
            found.truncate(size)
            return found.getvalue()
    raise ContainerError("the site sends too little of it at a time")
