"""Telling systemd that a service is ready, and still alive (sd_notify(3))."""

import os
import socket
from contextlib import suppress

WATCHDOG_SECONDS = 1.0


def notify(state: str) -> None:
    """Send a state such as `READY=1`. This never blocks or raises, and does nothing without systemd."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # it is in the abstract namespace
        address = "\0" + address[1:]
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.sendto(state.encode(), socket.MSG_DONTWAIT, address)
