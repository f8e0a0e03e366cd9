"""Both ends of a control socket. Each connection carries one command and one reply."""

import inspect
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from hearthgate.control.messages import Command, Part
from hearthgate_models.files import descriptor_of

ANSWER_SECONDS = 2.0

T = TypeVar("T")

Handlers = Mapping[Command, Callable[..., object]]
"""Each takes its command's arguments by keyword, and returns the reply or an awaitable of it."""


def ask(state_dir: Path, part: Part, command: Command, reply_type: type[T], **arguments: str) -> T | None:
    """Return the reply, or None if the service is not running, does not answer, or answers null."""
    with (
        suppress(OSError, ValueError, msgspec.DecodeError),
        socket.socket(socket.AF_UNIX) as sock,
        _socket_path(state_dir, part) as path,
    ):
        sock.settimeout(ANSWER_SECONDS)
        sock.connect(path)
        sock.sendall(msgspec.json.encode([command, arguments]) + b"\n")
        with sock.makefile("rb") as reply:
            return msgspec.json.decode(reply.readline(), type=reply_type)
    return None


@asynccontextmanager
async def answering(state_dir: Path, part: Part, handlers: Handlers) -> AsyncIterator[None]:
    """Serve a control socket, which only the state folder's owner can use."""
    import asyncio  # Commands only ask, and they start sooner without it.

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, KeyError, TypeError, msgspec.DecodeError):
            line = await reader.readline()
            command, arguments = msgspec.json.decode(line, type=tuple[Command, dict[str, str]])
            reply = handlers[command](**arguments)
            if inspect.isawaitable(reply):
                reply = await reply
            writer.write(msgspec.json.encode(reply) + b"\n")
        writer.close()

    sock = socket.socket(socket.AF_UNIX)
    with _socket_path(state_dir, part) as path:
        Path(path).unlink(missing_ok=True)
        sock.bind(path)
        Path(path).chmod(0o600)
    server = await asyncio.start_server(answer, sock=sock)
    try:
        yield
    finally:
        server.close()


@contextmanager
def _socket_path(state_dir: Path, part: Part) -> Iterator[str]:
    """A socket's path holds 108 bytes at most, so on Linux the state folder is reached by its descriptor."""
    with descriptor_of(state_dir) as descriptor:
        folder = f"/proc/self/fd/{descriptor}" if sys.platform == "linux" else state_dir
        yield f"{folder}/{part}.sock"
