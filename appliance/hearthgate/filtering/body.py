"""A response body with its start looked at, to be read on as it came or with its coding undone."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterator

from hearthgate.content.codings import CodingError, Decoder
from hearthgate.content.pieces import Hold
from hearthgate.content.sniff import SNIFF_BYTES, Content, sniff, too_short_to_tell
from hearthgate.filtering.memory_budget import BudgetError
from hearthgate.http.messages import Body, Response
from hearthgate.policy.scans import Unscanned
from hearthgate.scan.scanner import MAX_PICTURE_BYTES, TOO_LARGE

MAX_PRELUDE_BYTES = 2**20
# A picture is held against the budget, so its origin may not dawdle as a stream's may.
PICTURE_SILENCE_SECONDS = 60.0
# Past this, a compressed picture is held, and sent on, only unpacked.
MAX_PACKED_COPY_BYTES = 4 * 2**20

_ABOUT_THE_BYTES = (
    *("Content-Encoding", "Content-Length", "Content-Range", "Accept-Ranges"),
    *("Content-MD5", "Digest", "Content-Digest", "Repr-Digest"),
)


class SniffedBody:
    def __init__(self, response: Response, picture_requested: bool) -> None:
        headers = response.headers
        self.declared_type = ",".join(headers.getall("Content-Type", ())).lower()
        self.picture_expected = picture_requested or self.declared_type.startswith("image/")
        self.start = b""
        self._length = int(headers["Content-Length"]) if "Content-Length" in headers else None
        self._decoder = Decoder(",".join(headers.getall("Content-Encoding", ())))
        self._undecoded: Iterator[bytes] = iter(())
        self._raw: list[bytes] = []
        self._received = 0
        self._rest: AsyncIterator[bytes] | None = None
        if isinstance(response.body, bytes):
            self._take(response.body)
        else:
            self._rest = response.body

    @property
    def is_encoded(self) -> bool:
        return not self._decoder.is_identity

    @property
    def has_arrived(self) -> bool:
        return self._rest is None

    @property
    def is_only_unpacked(self) -> bool:
        """After `whole_picture`, whether it can no longer be sent as it came."""
        return self.is_encoded and self._received > MAX_PACKED_COPY_BYTES

    async def sniff(self) -> Content:
        while too_short_to_tell(self.start):
            if piece := next(self._undecoded, b""):
                self.start += piece
            elif not await self._pull():
                break
            elif self._received > MAX_PRELUDE_BYTES + len(self._raw[-1]):
                raise CodingError("the compressed data holds nothing")
        return sniff(self.start[:SNIFF_BYTES], self.declared_type, self.picture_expected)

    def as_it_came(self) -> Body:
        raw = b"".join(self._raw)
        return raw if self._rest is None else _after(raw, self._rest)

    def decoded_if_small(self) -> bytes | None:
        """All of it, if it has arrived and unpacks to one more piece at most."""
        if self._rest is not None:
            return None
        for _ in range(2):
            piece = next(self._undecoded, b"")
            if not piece:
                return self.start
            self.start += piece
        return None

    async def decoded(self, *, raw_bytes_kept: int = 0) -> AsyncIterator[bytes]:
        yield self.start
        while True:
            for count, piece in enumerate(self._undecoded):
                if count:
                    await asyncio.sleep(0)  # one chunk can unpack to a great deal
                yield piece
            if self._received > raw_bytes_kept:
                self._raw.clear()
            if not await self._pull():
                return

    async def whole_picture(self, hold: Hold) -> bytes | Unscanned:
        if self._rest is None and not self.is_encoded:
            self._raw = [b"".join(self._raw)]
            return self._raw[0]
        promised = self._length or 0
        if promised > MAX_PICTURE_BYTES:
            return TOO_LARGE
        picture = io.BytesIO()  # it hands over its bytes without copying them
        kept = MAX_PACKED_COPY_BYTES if self.is_encoded else 0
        try:
            # Taking it all at once means that pictures wait in line, instead of each holding a part.
            await hold(promised)
            async with asyncio.timeout(PICTURE_SILENCE_SECONDS) as silence:
                async for piece in self.decoded(raw_bytes_kept=kept):
                    silence.reschedule(asyncio.get_running_loop().time() + PICTURE_SILENCE_SECONDS)
                    size = picture.tell() + len(piece)
                    if size > MAX_PICTURE_BYTES:
                        return TOO_LARGE
                    await hold(max(promised, size + min(kept, self._received)))
                    picture.write(piece)
        except TimeoutError:
            return Unscanned("the site stopped sending it")
        except (BudgetError, CodingError) as error:
            return Unscanned(str(error))
        whole = picture.getvalue()
        if not self.is_encoded:
            self._raw = [whole]
        return whole

    def _take(self, chunk: bytes) -> None:
        self._raw.append(chunk)
        self._received += len(chunk)
        self._undecoded = self._decoder.feed(chunk)

    async def _pull(self) -> bool:
        chunk = await anext(self._rest, b"") if self._rest else b""
        if not chunk:
            self._rest = None
            return False
        self._take(chunk)
        if self._rest and self._received == self._length:
            await anext(self._rest, None)  # that was all of it; the end gives the connection back
            self._rest = None
        return True


async def _after(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield start
    async for chunk in rest:
        yield chunk


async def collect(body: Body, limit: int) -> bytes | None:
    """The whole body, or None if it is longer than the limit."""
    if isinstance(body, bytes):
        return body
    whole = io.BytesIO()
    async for chunk in body:
        whole.write(chunk)
        if whole.tell() > limit:
            return None
    return whole.getvalue()


async def discard(body: Body, limit: int) -> None:
    """Read to the end, or past the limit."""
    if not isinstance(body, bytes):
        async for chunk in body:
            if (limit := limit - len(chunk)) < 0:
                return


def with_new_body(response: Response, body: Body) -> Response:
    for name in _ABOUT_THE_BYTES:
        response.headers.popall(name, None)
    response.body = body
    return response
