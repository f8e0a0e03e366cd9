"""Asking an origin again for more of what a device has asked for."""

import io

from hearthgate.content.containers import ContainerError
from hearthgate.filtering.body import SniffedBody
from hearthgate.http.messages import Fetch, Request

_ASKS_FOR_LESS = ("Range", "If-Range", "If-None-Match", "If-Modified-Since")


def unconditional(request: Request, **more: str) -> Request:
    headers = request.headers.copy()
    for name in _ASKS_FOR_LESS:
        headers.popall(name, None)
    headers.update(more)
    return Request("GET", request.target, headers)


async def read_range(fetch: Fetch, request: Request, position: int, size: int) -> bytes:
    """Part of the file that a request is for; less at its end. An origin that ignores ranges is read past."""
    asked = {"Range": f"bytes={position}-{position + size - 1}", "Accept-Encoding": "identity"}
    response = await fetch(unconditional(request, **asked))
    if response.status == 416:
        return b""
    if response.status not in (200, 206):
        raise ContainerError(f"asked for another part of it, the site said {response.status}")
    skip, found = position if response.status == 200 else 0, io.BytesIO()
    async for piece in SniffedBody(response, False).decoded():
        found.write(piece[skip:])
        skip = max(0, skip - len(piece))
        if found.tell() >= size + (response.status == 206):  # reading a range to its end frees the connection
            break
    found.truncate(size)
    return found.getvalue()
