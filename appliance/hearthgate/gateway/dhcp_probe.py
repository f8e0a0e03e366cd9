"""Looking for another DHCP server. With two, devices would go round the box at random."""

import secrets
import socket
import time
from contextlib import suppress

from hearthgate.system.lan import own_addresses

TRIES = 2
# Servers check that an address is free before they offer it, which takes dnsmasq three seconds.
WAIT_SECONDS = 2.0
_SERVER_PORT, _CLIENT_PORT = 67, 68


def other_dhcp_server(interface: str) -> str | None:
    """Sends a DISCOVER that is never followed up, so no lease is taken (RFC 2131, 4.4.1)."""
    transaction, mac = secrets.token_bytes(4), b"\x02" + secrets.token_bytes(5)
    header = b"\1\1\6\0" + transaction + b"\0\0\x80\0" + bytes(16) + mac
    discover = (header.ljust(236, b"\0") + b"\x63\x82\x53\x63\x35\1\1\xff").ljust(300, b"\0")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        for option in (socket.SO_REUSEADDR, socket.SO_BROADCAST):
            sock.setsockopt(socket.SOL_SOCKET, option, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        sock.bind(("", _CLIENT_PORT))
        for _ in range(TRIES):
            sock.sendto(discover, ("255.255.255.255", _SERVER_PORT))
            deadline = time.monotonic() + WAIT_SECONDS
            with suppress(TimeoutError):
                while (left := deadline - time.monotonic()) > 0:
                    sock.settimeout(left)
                    reply, (server, _) = sock.recvfrom(1500)
                    if reply[:1] == b"\2" and reply[4:8] == transaction and server not in own_addresses():
                        return str(server)
    return None
