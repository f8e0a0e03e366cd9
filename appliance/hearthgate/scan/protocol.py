"""A child's side of its pipes. Requests have a binary head; a reply is a line of JSON, then any bytes."""

import json
import os
import signal
import struct
import sys
from enum import IntFlag, auto

# The options, and the length of what follows.
REQUEST_HEAD = struct.Struct("!BI")
# Begins a request that is not a picture. A line of JSON follows, then the bytes that it is about.
VIDEO_REQUEST = b"video request "


class Option(IntFlag):
    NONE = 0
    ACCELERATED = auto()
    """The Edge TPU may be asked."""
    EMBED_ONLY_FLAGGED = auto()
    """No one will keep the embedding of a picture that every zone passes."""


class SupervisorPipe:
    def __init__(self) -> None:
        for stop in (signal.SIGINT, signal.SIGTERM):  # these reach a whole group, but are for the parent
            signal.signal(stop, signal.SIG_IGN)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the parent has been killed, follow it quietly
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # whatever a C library prints must not be taken for a reply

    def receive(self) -> tuple[bytes, Option]:
        if not (head := sys.stdin.buffer.read(REQUEST_HEAD.size)):
            raise SystemExit
        options, length = REQUEST_HEAD.unpack(head)
        return sys.stdin.buffer.read(length), Option(options)

    def send(self, reply: dict[str, object], attachment: bytes = b"") -> None:
        if attachment:
            reply = reply | {"attached": len(attachment)}
        self._replies.write(json.dumps(reply).encode() + b"\n" + attachment)
        self._replies.flush()
