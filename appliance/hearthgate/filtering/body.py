"""Looking into a response's body while keeping the choice to send it on unchanged."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable, Iterator

from hearthgate.content.codings import CodingError, Decoder
from hearthgate.content.documents import shape_of
from hearthgate.content.pieces import Hold
from hearthgate.content.sniff import SNIFF_BYTES, Content, sniff, too_short_to_tell
from hearthgate.http.budget import BudgetError, Lease
from hearthgate.http.messages import Body, Response
from hearthgate.policy.scans import Unscanned
from hearthgate.scan.scanner import MAX_PICTURE_BYTES, TOO_LARGE

# A compressed body must have given enough to sniff by this point, or it would be held without end.
MAX_PRELUDE_BYTES = 2**20
# A picture is held against the budget, so its origin may not fall silent for as long as a stream's may.
PICTURE_SILENCE_SECONDS = 60.0
# A compressed picture is held both compressed and not, up to this size. A larger one is sent on decompressed.
MAX_COMPRESSED_COPY_BYTES = 4 * 2**20
# Chunks shorter than this are joined as they are kept, since each costs far more than its length.
SHORT_CHUNK_BYTES = 2**10

_GRPC_FLAGS = (0, 1)


class SniffedBody:
    """A response's body, which can be read from its start even after `sniff` has looked at that start.

    It is read once, in one of two forms: `as_it_came`, with its Content-Encoding, or `decoded`, without.
    `whole_picture` and `decoded_if_small` keep what they read, so that `as_it_came` can follow them.
    The decompressor waits for room on a lease from `new_lease`, so reading may raise `BudgetError`.
    """

    def __init__(
        self, response: Response, new_lease: Callable[[], Lease], *, picture_requested: bool = False
    ) -> None:
        headers = response.headers
        self.declared_type = ",".join(headers.getall("Content-Type", ())).lower()
        self.picture_expected = picture_requested or self.declared_type.startswith("image/")
        self.start = b""
        """The decoded bytes that have been looked at so far."""
        self.length = int(headers["Content-Length"]) if "Content-Length" in headers else None
        decoder = Decoder(",".join(headers.getall("Content-Encoding", ())))
        self._decoder: Decoder | None = decoder
        self._headers_in_doubt = headers if decoder.doubtful_codings else None
        if decoder.doubtful_codings:  # Every browser must read the body as it is read here.
            headers["Content-Encoding"] = decoder.doubtful_codings
        self.is_encoded = not decoder.is_identity
        self._lease = new_lease() if self.is_encoded else None
        self._pending: Iterator[bytes] = iter(())
        """What the latest chunk has yet to decode to."""
        self._raw: list[bytes] = []
        self._received = 0
        self._rest: AsyncIterator[bytes] | None = None
        if isinstance(response.body, bytes):
            self._take(response.body)
        else:
            self._rest = response.body

    @property
    def has_arrived(self) -> bool:
        return self._rest is None

    @property
    def has_lost_encoded_form(self) -> bool:
        """Whether `whole_picture` dropped the compressed bytes, so that `as_it_came` cannot be used."""
        return self.is_encoded and self._received > MAX_COMPRESSED_COPY_BYTES

    @property
    def is_grpc(self) -> bool:
        return self.declared_type.startswith("application/grpc")

    async def sniff(self, at_least: int = 0) -> Content:
        """Read until the first bytes show what the body is, and until there are `at_least` that many."""
        while too_short_to_tell(self.start) or len(self.start) < at_least:
            if piece := await self._next_piece():
                self.start += piece
            elif not await self._pull():
                break
            elif self._received > MAX_PRELUDE_BYTES + len(self._raw[-1]):
                raise CodingError("the compressed data holds nothing")
        content = sniff(self.start[:SNIFF_BYTES], self.declared_type, self.picture_expected)
        if content in (Content.PICTURE, Content.VIDEO) or not shape_of(self.start):
            return content
        # A gRPC message may hold a document, but its call can go on for ever, and so cannot be held.
        return Content.OTHER if self.is_grpc and self.start[0] in _GRPC_FLAGS else Content.DOCUMENT

    def close(self) -> None:
        """Free the decompressor, once nothing more will be decoded."""
        if self._lease:
            self._decoder = None
            self._pending = iter(())
            self._lease.set(len(self.start) + sum(map(len, self._raw)))

    def as_it_came(self) -> Body:
        self.close()
        raw = b"".join(self._raw)
        return raw if self._rest is None else _prepend(raw, self._rest)

    async def decoded_if_small(self) -> bytes | None:
        """Return the decoded body, if it has all arrived and at most one more piece is left to decode."""
        if self._rest is not None:
            return None
        for _ in range(2):
            piece = await self._next_piece()
            if not piece:
                self.close()
                return self.start
            self.start += piece
        return None

    async def decoded(self, *, raw_bytes_kept: int = 0) -> AsyncIterator[bytes]:
        """Yield the decoded body. The bytes as they came are dropped once they pass `raw_bytes_kept`."""
        yield self.start
        while True:
            is_first = True
            while piece := await self._next_piece():
                if not is_first:
                    # One chunk can decompress to a great deal, so other requests get turns in between.
                    await asyncio.sleep(0)
                is_first = False
                yield piece
            if self._received > raw_bytes_kept:
                self._raw.clear()
            if not await self._pull():
                self.close()
                return

    async def whole_picture(self, hold: Hold) -> bytes | Unscanned:
        """Return the decoded body, or why it cannot be held. `hold` charges it to the memory budget."""
        if self._rest is None and not self.is_encoded:  # The picture is still charged as a chunk in flight.
            self._raw = [b"".join(self._raw)]
            return self._raw[0]
        promised = self.length or 0
        if promised > MAX_PICTURE_BYTES:
            return TOO_LARGE
        # A BytesIO hands over its bytes without copying them.
        picture = io.BytesIO()
        raw_bytes_kept = MAX_COMPRESSED_COPY_BYTES if self.is_encoded else 0
        try:
            # The whole length is charged at once. Pictures then queue, and cannot each hold a part and stall.
            await hold(promised)
            async with asyncio.timeout(PICTURE_SILENCE_SECONDS) as silence:
                async for piece in self.decoded(raw_bytes_kept=raw_bytes_kept):
                    silence.reschedule(asyncio.get_running_loop().time() + PICTURE_SILENCE_SECONDS)
                    size = picture.tell() + len(piece)
                    if size > MAX_PICTURE_BYTES:
                        return TOO_LARGE
                    await hold(max(promised, size + min(raw_bytes_kept, self._received)))
                    picture.write(piece)
        except TimeoutError:
            return Unscanned("the site stopped sending it")
        except (BudgetError, CodingError) as error:
            return Unscanned(str(error))
        whole = picture.getvalue()
        if not self.is_encoded:
            self._raw = [whole]
        return whole

    async def _next_piece(self) -> bytes:
        """Return the next piece that the latest chunk decodes to, or nothing if there is no more."""
        for piece in self._pending:
            if piece:
                return piece
            if self._lease and self._decoder:
                await self._lease.resize(self._decoder.memory_bytes)
        return b""

    def _take(self, chunk: bytes) -> None:
        if self._raw and len(self._raw[-1]) + len(chunk) < SHORT_CHUNK_BYTES:
            self._raw[-1] += chunk
        else:
            self._raw.append(chunk)
        self._received += len(chunk)
        assert self._decoder, "the body has been closed"
        self._pending = self._decoder.feed(chunk)
        if self._headers_in_doubt and self._decoder.is_identity:
            self._headers_in_doubt.popall("Content-Encoding", None)

    async def _pull(self) -> bool:
        """Take the origin's next chunk, or return False if there is none."""
        chunk = await anext(self._rest, b"") if self._rest else b""
        if not chunk:
            self._rest = None
            return False
        self._take(chunk)
        if self._rest and self._received == self.length:
            # That was the last chunk. Running the iterator to its end returns the connection to the pool.
            await anext(self._rest, None)
            self._rest = None
        return True


async def _prepend(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield start
    async for chunk in rest:
        yield chunk
