"""Keeping a browser from timing out while a document is held. Safari waits about a minute in silence."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import ExitStack
from typing import Any, TypeVar

from hearthgate.content.inline import MAX_STUB_BYTES
from hearthgate.content.pieces import streamed
from hearthgate.http.messages import Body, RequestFailure

# The headers wait this long for the verdict. Until they have gone, a refusal can be a block page.
HEAD_SECONDS = 20.0
# After that one byte is sent this often, and never enough of them to depict anything.
DRIP_SECONDS = 10.0
MAX_DRIPPED_BYTES = MAX_STUB_BYTES

_T = TypeVar("_T")


class DocumentChanged(RequestFailure):
    """The origin has sent bytes other than those that were scanned or promised."""

    def __init__(self) -> None:
        super().__init__(502, "The document changed while it was being checked", "Try again.")


def run_beside(work: Coroutine[Any, Any, _T], cleanup: ExitStack) -> asyncio.Task[_T]:
    """Run something beside a request, until that request ends at the latest."""
    task = asyncio.create_task(work)
    cleanup.callback(_abandon, task)
    return task


async def dripped(clearing: asyncio.Task[Body], opening: bytes) -> AsyncIterator[bytes]:
    """Yield the body that a task clears, and meanwhile a few bytes of `opening`, with which it must begin.

    The last byte of `opening` always waits, so that a short body cannot be completed before its verdict.
    """
    spare = opening[:-1][:MAX_DRIPPED_BYTES]
    sent = b""
    while not clearing.done():
        if byte := spare[len(sent) : len(sent) + 1]:
            sent += byte
            yield byte
        await asyncio.wait([clearing], timeout=DRIP_SECONDS)
    body = clearing.result()
    async for piece in streamed(body) if isinstance(body, bytes) else body:
        if not piece.startswith(sent[: len(piece)]):
            raise DocumentChanged
        if rest := piece[len(sent) :]:
            yield rest
        sent = sent[len(piece) :]


def _abandon(task: asyncio.Task[Any]) -> None:
    """Cancel a task or, if it has failed, take its exception so that asyncio does not log it."""
    if not task.cancel() and not task.cancelled():
        task.exception()
