"""The supervisor's end of a subprocess's pipes. `pipe` is the subprocess's end."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from hearthgate.scan.protocol import FRAME_HEAD, Fatal, Reply, Request, decode_reply, frame

# Opening a Coral alone can take 25 s.
START_SECONDS = 60
# This holds a film's index, or the largest input tensor that a manifest allows.
MAX_REPLY_BYTES = 16 * 2**20
# A subprocess that owes a reply and uses no CPU for this long is stopped or deadlocked, even on a busy box.
FROZEN_SECONDS = 3


class SubprocessError(Exception):
    """The subprocess is gone, or cannot be trusted any more."""


def cause_of(error: SubprocessError | OSError) -> str:
    """Return why a subprocess failed. A missed deadline has no words of its own."""
    return "it stopped answering" if isinstance(error, TimeoutError) else str(error)


class Subprocess:
    """A Python module that runs in a process of its own, and answers one request at a time.

    Its replies are untrusted. One that is too large or malformed raises `SubprocessError`, as a crash does.
    """

    greeting: Reply
    """The message that it sent when it was ready."""
    max_reply_bytes = MAX_REPLY_BYTES

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._requests = process.stdin
        self._replies = process.stdout
        self._requests_made = 0
        self._owes_reply = False

    @classmethod
    async def start(cls, module: str, *arguments: object) -> Self:
        """Run a module, and wait for its greeting."""
        # With -P, nothing in the working directory can be imported.
        command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=MAX_REPLY_BYTES,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        started = cls(process)
        try:
            async with asyncio.timeout(START_SECONDS):
                started.greeting, _ = await started._read_reply()
        except BaseException:
            await started.stop()
            raise
        return started

    async def ask(self, request: Request, attachment: bytes = b"") -> tuple[Reply, bytes]:
        """Send a request, and return the reply and its attachment. The caller sets the deadline."""
        if self._requests.is_closing():
            raise SubprocessError("its process crashed")
        self._requests.writelines(frame(request, attachment))
        self._requests_made += 1
        self._owes_reply = True
        reply = await self._read_reply()
        self._owes_reply = False
        return reply

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None

    async def exited(self) -> None:
        await self._process.wait()

    async def frozen(self) -> None:
        """Return once it has made no progress on a request for `FROZEN_SECONDS`."""
        before = None
        still_seconds = 0
        while still_seconds < FROZEN_SECONDS:
            await asyncio.sleep(1)
            now = self._progress()
            still_seconds = still_seconds + 1 if now and now == before else 0
            before = now

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    async def _read_reply(self) -> tuple[Reply, bytes]:
        read = self._replies.readexactly
        try:
            message_bytes, attachment_bytes = FRAME_HEAD.unpack(await read(FRAME_HEAD.size))
            if message_bytes + attachment_bytes > self.max_reply_bytes:
                raise SubprocessError("its process sent too much")
            reply = decode_reply(await read(message_bytes))
            attachment = await read(attachment_bytes)
        except (msgspec.DecodeError, ValueError, RecursionError, OSError, EOFError):
            raise SubprocessError("its process crashed") from None
        if isinstance(reply, Fatal):
            raise SubprocessError(reply.why)
        return reply, attachment

    def _progress(self) -> tuple[int, list[str]] | None:
        """Return a value that changes as it works, or None if it owes nothing or cannot be watched."""
        if self._owes_reply:
            with suppress(OSError):
                after_name = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2]
                # User and system time are the 14th and 15th fields in proc(5), and the name is the 2nd.
                return self._requests_made, after_name.split()[11:13]
        return None
