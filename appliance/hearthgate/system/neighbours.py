"""The kernel's table of which MAC is behind each address on the local links, kept current over netlink."""

import asyncio
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress

from hearthgate.system.lan import is_on_link

MAX_ENTRIES = 2**14
SOLICIT_SECONDS = 0.25
_DISCARD_PORT = 9
_MAX_MESSAGE_BYTES = 2**16
_MAC_BYTES = 6

# These come from linux/netlink.h, linux/rtnetlink.h and linux/neighbour.h.
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_NEIGHBOUR = struct.Struct("=BxxxiHBB")  # ndmsg
_ATTRIBUTE = struct.Struct("=HH")  # rtattr
_ALIGNMENT = 4
_RTMGRP_NEIGH = 4
_RTM_NEWNEIGH = 28
_RTM_GETNEIGH = 30
_NLM_F_REQUEST = 0x1
_NLM_F_DUMP = 0x300
_NDA_DST = 1
_NDA_LLADDR = 2
_NUD_NOARP = 0x40


class Neighbours:
    """Keeps `macs`, which maps each address on the local links to its MAC. It is empty except on Linux.

    An entry stays after the kernel ages it out. That is safe, because the kernel reports the next machine
    that takes the address, and the entry is then replaced.
    """

    def __init__(self) -> None:
        self.macs: dict[str, str] = {}
        self._changed = asyncio.Event()
        self._sock: socket.socket | None = None
        if sys.platform == "linux":
            self._sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
            self._sock.bind((0, _RTMGRP_NEIGH))
            asyncio.get_running_loop().add_reader(self._sock.fileno(), self._read)
            self._ask_for_all()
            self._read()

    async def find(self, address: str) -> str | None:
        """The MAC behind an address, or None if it is not on a local link or does not answer in time.

        Receiving a UDP query makes no entry. Sending an empty datagram back makes the kernel look for one.
        """
        if self._sock and address not in self.macs and is_on_link(address):
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.sendto(b"", (address, _DISCARD_PORT))
                async with asyncio.timeout(SOLICIT_SECONDS):
                    while address not in self.macs:
                        self._changed.clear()
                        await self._changed.wait()
        return self.macs.get(address)

    def close(self) -> None:
        if self._sock:
            asyncio.get_running_loop().remove_reader(self._sock.fileno())
            self._sock.close()

    def _ask_for_all(self) -> None:
        assert self._sock
        size = _HEADER.size + _NEIGHBOUR.size
        header = _HEADER.pack(size, _RTM_GETNEIGH, _NLM_F_REQUEST | _NLM_F_DUMP, 0, 0)
        self._sock.send(header + bytes(_NEIGHBOUR.size))

    def _read(self) -> None:
        assert self._sock
        while True:
            try:
                data = self._sock.recv(_MAX_MESSAGE_BYTES)
            except BlockingIOError:
                break
            except OSError:  # the kernel had no room for some changes, and dropped them
                self._ask_for_all()
                continue
            for address, mac in _entries(data):
                self.macs.pop(address, None)  # this moves it to the end, so the oldest is evicted first
                self.macs[address] = mac
                if len(self.macs) > MAX_ENTRIES:
                    del self.macs[next(iter(self.macs))]
        self._changed.set()


def _entries(data: bytes) -> Iterator[tuple[str, str]]:
    """Each address and its MAC that a batch of netlink messages announces."""
    for kind, message in _records(data, _HEADER):
        if kind == _RTM_NEWNEIGH:
            family, _, state, _, _ = _NEIGHBOUR.unpack_from(message)
            attributes = dict(_records(message[_NEIGHBOUR.size :], _ATTRIBUTE))
            mac = attributes.get(_NDA_LLADDR, b"")
            is_ip = family in (socket.AF_INET, socket.AF_INET6)
            if is_ip and len(mac) == _MAC_BYTES and not state & _NUD_NOARP:
                yield socket.inet_ntop(family, attributes[_NDA_DST]), mac.hex(":")


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """The type and body of each message or attribute. Both open with a length and a type, and are padded."""
    position = 0
    while position + header.size <= len(data):
        length, kind = header.unpack_from(data, position)[:2]
        yield kind, data[position + header.size : position + length]
        padding = -length % _ALIGNMENT
        position += max(header.size, length + padding)
