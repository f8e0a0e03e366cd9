"""Reading a body to its end, and giving a response another."""

import io

from hearthgate.http.messages import Body, Response

# These describe the bytes that the origin sent, so they would be false of any others.
_ABOUT_THE_BYTES = (
    "Content-Encoding",
    "Content-Length",
    "Content-Range",
    "Accept-Ranges",
    "Content-MD5",
    "Digest",
    "Content-Digest",
    "Repr-Digest",
)


async def collect(body: Body, limit: int) -> bytes | None:
    """Return the whole body, or None if it streams on past the limit."""
    if isinstance(body, bytes):
        return body
    whole = io.BytesIO()
    async for chunk in body:
        whole.write(chunk)
        if whole.tell() > limit:
            return None
    return whole.getvalue()


async def discard(body: Body, limit: int) -> None:
    """Read a body and keep none of it, until it ends or passes the limit."""
    if isinstance(body, bytes):
        return
    size = 0
    async for chunk in body:
        size += len(chunk)
        if size > limit:
            return


def with_new_body(response: Response, body: Body) -> Response:
    """Give a response an uncompressed body in place of its own, and return the response."""
    for name in _ABOUT_THE_BYTES:
        response.headers.popall(name, None)
    response.body = body
    return response
