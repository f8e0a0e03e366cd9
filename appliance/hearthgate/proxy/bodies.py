"""A response body with its start looked at, to be read on as it came or with its coding undone."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from hearthgate.content.codings import CodingError, Decoder
from hearthgate.content.sniff import SNIFF_BYTES, Content, sniff, too_short_to_tell
from hearthgate.policy.scans import Unscanned
from hearthgate.proxy.budget import BudgetError, Lease
from hearthgate.proxy.messages import Body, Response
from hearthgate.scan.scanner import MAX_PICTURE_BYTES, TOO_LARGE

MAX_PRELUDE_BYTES = 2**20
# A picture is held against the budget, so its origin may not dawdle as a stream's may.
PICTURE_SILENCE_SECONDS = 60.0


class OpenBody:
    def __init__(self, response: Response, picture_requested: bool) -> None:
        headers = response.headers
        self.declared_type = ",".join(headers.getall("Content-Type", ())).lower()
        self.picture_expected = picture_requested or self.declared_type.startswith("image/")
        self.start = b""
        self._length = int(headers["Content-Length"]) if "Content-Length" in headers else None
        self._decoder = Decoder(",".join(headers.getall("Content-Encoding", ())))
        self._undecoded: Iterator[bytes] = iter(())
        self._raw: list[bytes] = []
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

    async def sniff(self) -> Content:
        while too_short_to_tell(self.start):
            if piece := next(self._undecoded, b""):
                self.start += piece
            elif not await self._pull():
                break
            elif sum(map(len, self._raw)) > MAX_PRELUDE_BYTES + len(self._raw[-1]):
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

    async def decoded(self, *, keep_raw: bool = False) -> AsyncIterator[bytes]:
        yield self.start
        while True:
            for count, piece in enumerate(self._undecoded):
                if count:
                    await asyncio.sleep(0)  # one chunk can unpack to a great deal
                yield piece
            if not keep_raw:
                self._raw.clear()
            if not await self._pull():
                return

    async def whole_picture(self, lease: Lease) -> bytes | Unscanned:
        if self._rest is None and not self.is_encoded:
            return self._joined() if len(self._joined()) <= MAX_PICTURE_BYTES else TOO_LARGE
        if (self._length or 0) > MAX_PICTURE_BYTES:
            return TOO_LARGE
        pieces, size = [], 0
        try:
            # Taking it all at once means that pictures wait in line, instead of each holding a part.
            await lease.resize(self._length or 0)
            async with asyncio.timeout(PICTURE_SILENCE_SECONDS) as silence:
                async for piece in self.decoded(keep_raw=True):
                    silence.reschedule(asyncio.get_running_loop().time() + PICTURE_SILENCE_SECONDS)
                    size += len(piece)
                    if size > MAX_PICTURE_BYTES:
                        return TOO_LARGE
                    await lease.resize(max(lease.size, size))
                    pieces.append(piece)
        except TimeoutError:
            return Unscanned("the site stopped sending it")
        except (BudgetError, CodingError) as error:
            return Unscanned(str(error))
        return b"".join(pieces) if self.is_encoded else self._joined()

    def _joined(self) -> bytes:
        self._raw = [b"".join(self._raw)]
        return self._raw[0]

    def _take(self, chunk: bytes) -> None:
        self._raw.append(chunk)
        self._undecoded = self._decoder.feed(chunk)

    async def _pull(self) -> bool:
        chunk = await anext(self._rest, b"") if self._rest else b""
        if not chunk:
            self._rest = None
            return False
        self._take(chunk)
        if self._rest and len(self._raw) == 1 and len(chunk) == self._length:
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
    whole = bytearray()
    async for chunk in body:
        whole += chunk
        if len(whole) > limit:
            return None
    return bytes(whole)
