"""Joins two streams, so that each gets what the other receives."""

import asyncio
from collections.abc import Awaitable, Callable

from hearthgate.http.stream import Stream

Relay = Callable[[Stream, Stream], Awaitable[None]]
"""Moves what one stream receives to another, and returns when there is no more."""


async def copy_bytes(source: Stream, sink: Stream) -> None:
    while chunk := await source.read(timeout=None):
        sink.write(chunk)
        await sink.drain()


async def relay(first: Stream, second: Stream, forth: Relay = copy_bytes, back: Relay = copy_bytes) -> None:
    """Copy both ways until both directions have ended or one fails, and then close both streams."""

    async def pump(move: Relay, source: Stream, sink: Stream) -> None:
        await move(source, sink)
        if source.is_closing or sink.is_closing or sink.tls:
            sink.close()
        else:
            sink.transport.write_eof()

    first.on_hangup = None
    second.on_hangup = None
    try:
        async with asyncio.TaskGroup() as both:
            both.create_task(pump(forth, first, second))
            both.create_task(pump(back, second, first))
    except* OSError:
        pass  # A peer that resets its connection is no fault of the proxy.
    finally:
        first.close()
        second.close()
