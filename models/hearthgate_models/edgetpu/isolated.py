"""Both ends of the socket behind which the closed compiler runs on a box.

For each connection systemd starts `python -m hearthgate_models.edgetpu.isolated` as a throwaway user with no
network. It is sent the compiler and the network, so it needs none of the box's folders. Landlock could not
do this, since Raspberry Pi's kernel lacks it.
"""

import os
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from hearthgate_models.edgetpu.compiler import COMPILE_SECONDS, compile_with_archive
from hearthgate_models.edgetpu.device import MAX_COMPILED_BYTES
from hearthgate_models.edgetpu.obstacles import CompileError, Obstacle

SOCKET = Path("/run/hearthgate-compiler.sock")
ANSWER_SECONDS = COMPILE_SECONDS + 300
MAX_MESSAGE_CHARACTERS = 1000
# A request is the sizes of the archive and of the network, and then both.
_SIZES = struct.Struct("!QQ")


class _Reply(msgspec.Struct):
    """The compiled network, or why there is none."""

    compiled: bytes = b""
    obstacle: Obstacle | None = None
    message: str = ""


def has_unit() -> bool:
    """Return whether this system has the unit, and this user may use it."""
    return os.access(SOCKET, os.W_OK)


def compile_in_unit(archive: bytes, network: bytes) -> bytes:
    """Return what the unit made of the network, which is still to be checked. Raises `CompileError`."""
    try:
        with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as replies:
            sock.settimeout(ANSWER_SECONDS)
            sock.connect(str(SOCKET))
            for part in (_SIZES.pack(len(archive), len(network)), archive, network):
                sock.sendall(part)
            reply = msgspec.msgpack.decode(replies.read(2 * MAX_COMPILED_BYTES), type=_Reply)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        message = f"the unit hearthgate-compiler gave no answer, and its journal may say why: {error}"
        raise CompileError(Obstacle.COMPILER, message) from error
    if reply.obstacle:
        raise CompileError(reply.obstacle, reply.message[:MAX_MESSAGE_CHARACTERS])
    return reply.compiled


def _stop_when_the_caller_leaves() -> None:
    with suppress(OSError):
        os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    request = sys.stdin.buffer
    archive, network = map(request.read, _SIZES.unpack(request.read(_SIZES.size)))
    threading.Thread(target=_stop_when_the_caller_leaves, daemon=True).start()
    try:
        reply = _Reply(compile_with_archive(archive, network))
    except CompileError as error:
        reply = _Reply(obstacle=error.obstacle, message=str(error))
    except OSError as error:
        reply = _Reply(obstacle=Obstacle.STORAGE, message=str(error))
    # Standard output may be unbuffered, and could then take only a part.
    with open(sys.stdout.fileno(), "wb", closefd=False) as replies:
        replies.write(msgspec.msgpack.encode(reply))


if __name__ == "__main__":
    # Leaving by an exception ends the compiler and removes its files.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    main()
