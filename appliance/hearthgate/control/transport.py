"""Asking a running service about itself, over a Unix socket in the state folder: a line of JSON each way.

An answer proves that the service's event loop is alive, and nothing is written to the card.
"""

import inspect
import json
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from hearthgate_models.files import descriptor_of

ANSWER_SECONDS = 2.0


def ask(state_dir: Path, part: str, question: str, **arguments: object) -> Any:
    """None if that part is not running, or does not answer."""
    with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as sock, _path(state_dir, part) as path:
        sock.settimeout(ANSWER_SECONDS)
        sock.connect(path)
        sock.sendall(json.dumps([question, arguments]).encode() + b"\n")
        with sock.makefile("rb") as reply:
            return json.loads(reply.readline())
    return None


@asynccontextmanager
async def answering(
    state_dir: Path, part: str, answers: Mapping[str, Callable[..., object]]
) -> AsyncIterator[None]:
    import asyncio  # commands only ask, and start sooner without it

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            question, arguments = json.loads(await reader.readline())
            reply = answers[question](**arguments)
            writer.write(json.dumps(await reply if inspect.isawaitable(reply) else reply).encode() + b"\n")
        writer.close()

    sock = socket.socket(socket.AF_UNIX)
    with _path(state_dir, part) as path:
        Path(path).unlink(missing_ok=True)
        sock.bind(path)
        Path(path).chmod(0o600)
    server = await asyncio.start_server(answer, sock=sock)
    try:
        yield
    finally:
        server.close()


@contextmanager
def _path(state_dir: Path, part: str) -> Iterator[str]:
    """A socket's path holds 108 bytes at most, so a deep state folder is reached by its descriptor."""
    with descriptor_of(state_dir) as folder:
        yield f"/proc/self/fd/{folder}/{part}.sock" if sys.platform == "linux" else f"{state_dir}/{part}.sock"
