"""Looking for another DHCP server. With two servers, devices would bypass the box at random."""

import secrets
import socket
import struct
import time
from contextlib import suppress

from hearthgate.system.lan import own_addresses

# The waits must add up to over three seconds, which is how long dnsmasq takes to check that an address is
# free before it offers that address.
TRIES = 2
WAIT_SECONDS = 2.0

_SERVER_PORT = 67
_CLIENT_PORT = 68
_MAX_REPLY_BYTES = 1500

# RFC 2131, section 2: op, htype, hlen, (hops), xid, (secs), flags, (four addresses), chaddr, (sname, file).
# The fields in brackets are left as zeros.
_HEADER = struct.Struct("!BBBx4s2xH16x16s192x")
_XID = slice(4, 8)
_BOOT_REQUEST = 1
_BOOT_REPLY = 2
_ETHERNET = 1
_BROADCAST_FLAG = 0x8000
_MAGIC_COOKIE = bytes([99, 130, 83, 99])
# Option 53, the message type, has one byte, in which 1 is DISCOVER (RFC 2132, section 9.6).
_DISCOVER_OPTION = bytes([53, 1, 1])
_END_OPTION = bytes([255])
# Servers and relays may drop a message that is shorter than BOOTP's (RFC 1542, section 2.1).
_MIN_MESSAGE_BYTES = 300
# A MAC that starts with this byte is locally administered, and so belongs to no manufacturer.
_LOCAL_MAC_PREFIX = b"\x02"


def other_dhcp_server(interface: str) -> str | None:
    """Return the address of a DHCP server that answers on this interface and is not the box, if any.

    This sends a DISCOVER and never requests what is offered, so it takes no lease (RFC 2131, section 4.4.1).
    """
    transaction_id = secrets.token_bytes(4)
    discover = _discover(transaction_id, mac=_LOCAL_MAC_PREFIX + secrets.token_bytes(5))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        sock.bind(("", _CLIENT_PORT))
        for _ in range(TRIES):
            sock.sendto(discover, ("255.255.255.255", _SERVER_PORT))
            if server := _wait_for_offer(sock, transaction_id):
                return server
    return None


def _discover(transaction_id: bytes, mac: bytes) -> bytes:
    # The reply must be broadcast, since no interface has this MAC.
    header = _HEADER.pack(_BOOT_REQUEST, _ETHERNET, len(mac), transaction_id, _BROADCAST_FLAG, mac)
    message = header + _MAGIC_COOKIE + _DISCOVER_OPTION + _END_OPTION
    return message.ljust(_MIN_MESSAGE_BYTES, b"\0")


def _wait_for_offer(sock: socket.socket, transaction_id: bytes) -> str | None:
    """Return the address of the first other server to reply within `WAIT_SECONDS`."""
    deadline = time.monotonic() + WAIT_SECONDS
    with suppress(TimeoutError):
        while (seconds_left := deadline - time.monotonic()) > 0:
            sock.settimeout(seconds_left)
            reply, (server, _) = sock.recvfrom(_MAX_REPLY_BYTES)
            answers_probe = reply[_XID] == transaction_id and reply[0] == _BOOT_REPLY
            if answers_probe and server not in own_addresses():
                return str(server)
    return None
