"""The parent's side of a child's pipes."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from hearthgate.scan.protocol import REQUEST_HEAD, Option

# Opening a Coral alone can take 25 s.
START_SECONDS = 60
# The largest input that a manifest allows, in eight bits, and some more.
MAX_ATTACHMENT_BYTES = 16 * 2**20
# A child that owes a reply and uses no CPU for this long is stopped or deadlocked, however busy the box is.
FROZEN_SECONDS = 3


class SubprocessError(Exception):
    """The process is gone or cannot be trusted any more."""


class Subprocess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout
        self.greeting: dict[str, Any] = {}
        self._requests_made, self._owes_reply = 0, False

    @classmethod
    async def start(cls, module: str, *arguments: object) -> Self:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module, *map(str, arguments)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=MAX_ATTACHMENT_BYTES,  # a film's index is one long line
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        child = cls(process)
        try:
            async with asyncio.timeout(START_SECONDS):
                child.greeting, _ = await child.reply()
        except BaseException:
            await child.stop()
            raise
        return child

    async def ask(self, request: bytes, options: Option = Option.NONE) -> tuple[dict[str, Any], bytes]:
        if self._requests.is_closing():
            raise SubprocessError("its process crashed")
        self._requests.writelines((REQUEST_HEAD.pack(options, len(request)), request))
        self._requests_made, self._owes_reply = self._requests_made + 1, True
        reply = await self.reply()
        self._owes_reply = False
        return reply

    async def reply(self) -> tuple[dict[str, Any], bytes]:
        try:
            reply: dict[str, Any] = json.loads(await self._replies.readline())
            if "fatal" in reply:
                raise SubprocessError(reply["fatal"])
            if (length := reply.get("attached", 0)) > MAX_ATTACHMENT_BYTES:
                raise SubprocessError("its process sent too much")
            return reply, await self._replies.readexactly(length)
        except (ValueError, TypeError, AttributeError, OSError, EOFError):
            raise SubprocessError("its process crashed") from None

    async def exited(self) -> None:
        await self._process.wait()

    async def frozen(self) -> None:
        """Return once it has made no progress on a request for a while."""
        before, still_seconds = None, 0
        while still_seconds < FROZEN_SECONDS:
            await asyncio.sleep(1)
            now = (self._requests_made, ticks) if self._owes_reply and (ticks := self._cpu_ticks()) else None
            before, still_seconds = now, still_seconds + 1 if now and now == before else 0

    def _cpu_ticks(self) -> list[str]:
        with suppress(OSError):  # user and system time are the 14th and 15th fields, in proc(5)
            return Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return []

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()
