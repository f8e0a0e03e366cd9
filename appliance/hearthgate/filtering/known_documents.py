"""What is remembered of scanned documents, so that a range or a second reader need not wait.

An address and a validator only suggest which document is coming, since a file can change behind both. The
proof is a hash of each block: no byte is sent until its block has matched.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from weakref import WeakValueDictionary

from cachetools import TTLCache

from hearthgate.policy.document_scans import DocumentScan

# pdf.js asks for ranges in blocks of this size.
BLOCK_BYTES = 2**16
KNOWN_SECONDS = 86400
MAX_KNOWN_BYTES = 8 * 2**20
# A viewer asks for a hundred ranges, and the log should say that one document was opened.
TOLD_SECONDS = 600
MAX_TOLD = 2000
# A request for a document can wait this long for its answer.
REFUSED_SECONDS = 7 * 86400
MAX_REFUSED = 2000

_HASH_BYTES = 16
# A document's record takes about this much beside its hashes, and as much again for each picture.
_RECORD_BYTES = 2**10


@dataclass(frozen=True, slots=True, eq=False)
class KnownDocument:
    """A document's scan, with the means to recognise any part of it."""

    digest: bytes
    scan: DocumentScan
    block_hashes: bytes

    def has_block(self, position: int, block: bytes) -> bool:
        start = position // BLOCK_BYTES * _HASH_BYTES
        return self.block_hashes[start : start + _HASH_BYTES] == _hash(block)


class KnownDocuments:
    """Scans by a hash of a document's address, validator and length, and of the model's version."""

    def __init__(self) -> None:
        self.documents: TTLCache[int, KnownDocument] = TTLCache(
            MAX_KNOWN_BYTES, KNOWN_SECONDS, getsizeof=_size
        )
        # Each key is a person's id for an address, and the id of a document that was refused them there.
        self.refused: TTLCache[tuple[str, str], bool] = TTLCache(MAX_REFUSED, REFUSED_SECONDS)
        self._turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._told: TTLCache[int, bool] = TTLCache(MAX_TOLD, TOLD_SECONDS)

    def turn(self, key: int) -> asyncio.Lock:
        """Return the lock to hold while fetching a document, so that other requests wait for its scan."""
        return self._turns.setdefault(key, asyncio.Lock())

    def is_news(self, *verdict: object) -> bool:
        """Whether this verdict has not been recorded lately. From now on it has."""
        if hash(verdict) in self._told:
            return False
        self._told[hash(verdict)] = True
        return True


def hash_blocks(document: bytes) -> bytes:
    view = memoryview(document)
    return b"".join(_hash(view[start : start + BLOCK_BYTES]) for start in range(0, len(view), BLOCK_BYTES))


async def in_blocks(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Divide a stream afresh, into whole blocks and a last one that may be shorter."""
    pending = bytearray()
    async for piece in pieces:
        pending += piece
        while len(pending) >= BLOCK_BYTES:
            yield bytes(pending[:BLOCK_BYTES])
            del pending[:BLOCK_BYTES]
    if pending:
        yield bytes(pending)


def _hash(block: bytes | memoryview) -> bytes:
    return hashlib.blake2b(block, digest_size=_HASH_BYTES).digest()


def _size(known: KnownDocument) -> int:
    return len(known.block_hashes) + _RECORD_BYTES * (1 + len(known.scan.pictures))
