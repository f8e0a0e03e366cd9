"""Bodies move in pieces of bounded size, and whoever gathers them says how much is held."""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from math import inf
from typing import TypeVar

PIECE_BYTES = 2**18
# More than this is searched or decoded in a thread, so that other requests go on.
MAX_ON_LOOP_BYTES = 2**20

_T = TypeVar("_T")

Hold = Callable[[int], Awaitable[None]]
"""Is told how many bytes its caller holds in all. It waits until the budget has room for them, or raises."""


async def in_thread_if_large(size: int, work: Callable[[], _T]) -> _T:
    return await asyncio.to_thread(work) if size > MAX_ON_LOOP_BYTES else work()


def sliced(data: bytes | memoryview) -> Iterator[bytes]:
    for start in range(0, len(data), PIECE_BYTES):
        yield bytes(data[start : start + PIECE_BYTES])


async def streamed(data: bytes | memoryview) -> AsyncIterator[bytes]:
    for piece in sliced(data):
        yield piece


async def gathered(
    pieces: AsyncIterator[bytes], limit: int, hold: Hold, deadline: float = inf
) -> tuple[bytes, bytes | AsyncIterator[bytes]]:
    """Read until the end, or until past the limit or a deadline on the monotonic clock.

    Return what was read, and the whole body. That is the same bytes if the end was reached.
    """
    held = io.BytesIO()
    async for piece in pieces:
        await hold(held.tell() + len(piece))
        held.write(piece)
        if held.tell() > limit or time.monotonic() > deadline:
            start = held.getvalue()
            return start, chained(start, pieces)
    whole = held.getvalue()
    return whole, whole


async def chained(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    for piece in sliced(start):
        yield piece
    async for piece in rest:
        yield piece
