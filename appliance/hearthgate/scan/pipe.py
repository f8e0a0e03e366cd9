"""A subprocess's end of its pipes. `process` is the supervisor's end."""

import os
import signal
import sys

from hearthgate.scan.protocol import FRAME_HEAD, Reply, Request, decode_request, frame


class SupervisorPipe:
    """Takes over standard input and output, and ties the process's life to its supervisor's."""

    def __init__(self) -> None:
        # These signals reach a whole process group, but are meant for the supervisor, which then stops us.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # If the supervisor has been killed, the next write ends this process without a traceback.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        # Whatever a C library prints goes to standard error, so that it cannot be taken for a reply.
        self._replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def receive(self) -> tuple[Request, bytes]:
        """Return the next request and its attachment. The process exits when the supervisor has gone."""
        message_bytes, attachment_bytes = FRAME_HEAD.unpack(_read(FRAME_HEAD.size))
        return decode_request(_read(message_bytes)), _read(attachment_bytes)

    def send(self, reply: Reply, attachment: bytes = b"") -> None:
        self._replies.writelines(frame(reply, attachment))
        self._replies.flush()


def _read(size: int) -> bytes:
    data = sys.stdin.buffer.read(size)
    if len(data) < size:
        raise SystemExit
    return data
