"""Telling systemd that a service is ready, and still alive (sd_notify(3))."""

import os
import socket
from contextlib import suppress

WATCHDOG_SECONDS = 1.0


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(
                state.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address
            )
