"""Bodies move in pieces of bounded size, and whoever gathers them says how much is held."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

PIECE_BYTES = 2**18

Hold = Callable[[int], Awaitable[None]]
"""Is told how many bytes its caller holds in all. It waits until the budget has room for them, or raises."""


def sliced(data: bytes | memoryview) -> Iterator[bytes]:
    for start in range(0, len(data), PIECE_BYTES):
        yield bytes(data[start : start + PIECE_BYTES])


async def streamed(data: bytes | memoryview) -> AsyncIterator[bytes]:
    for piece in sliced(data):
        yield piece
