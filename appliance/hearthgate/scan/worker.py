"""The parent's side of one worker process."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from hearthgate.policy.scans import Scan, Scored, Tiny, Unscanned

START_SECONDS = 60


class WorkerError(Exception):
    """The process is gone or cannot be trusted any more."""


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout

    @classmethod
    async def start(cls, model: Path) -> Self:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "hearthgate.scan.child", str(model)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        worker = cls(process)
        try:
            async with asyncio.timeout(START_SECONDS):
                greeting = await worker._reply()
            if "error" in greeting:
                raise WorkerError(greeting["error"])
        except BaseException:
            await worker.stop()
            raise
        return worker

    async def scan(self, picture: bytes) -> tuple[Scan, str | None]:
        """With a thumbnail, in base64, if some zone would block it."""
        if self._requests.is_closing():
            raise WorkerError("the scanner stopped")
        self._requests.writelines((len(picture).to_bytes(4), picture))
        reply = await self._reply()
        size = reply["size"] and tuple(reply["size"])
        if "error" in reply:
            return Unscanned(reply["error"], size), None
        if "score" not in reply:
            return Tiny(size), None
        return Scored(size, reply["score"], reply["grade"], reply["classes"], reply["colours"]), reply.get(
            "thumbnail"
        )

    async def exited(self) -> None:
        await self._process.wait()

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    async def _reply(self) -> dict[str, Any]:
        try:
            reply: dict[str, Any] = json.loads(await self._replies.readline())
        except (ValueError, OSError):
            raise WorkerError("the scanner stopped") from None
        return reply
