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

# linux/netlink.h, linux/rtnetlink.h and linux/neighbour.h
_HEADER, _NEIGHBOUR, _ATTRIBUTE = struct.Struct("=IHHII"), struct.Struct("=BxxxiHBB"), struct.Struct("=HH")
_RTMGRP_NEIGH, _RTM_NEWNEIGH, _RTM_GETNEIGH, _REQUEST_DUMP = 4, 28, 30, 0x301
_NDA_DST, _NDA_LLADDR, _NUD_NOARP = 1, 2, 0x40


class Neighbours:
    """An entry that the kernel ages out stays here: whoever takes the address next makes a new one."""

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
        """A lone UDP query leaves no entry, so the kernel is made to look for its sender."""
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
        self._sock.send(_HEADER.pack(size, _RTM_GETNEIGH, _REQUEST_DUMP, 0, 0) + bytes(_NEIGHBOUR.size))

    def _read(self) -> None:
        assert self._sock
        while True:
            try:
                data = self._sock.recv(2**16)
            except BlockingIOError:
                break
            except OSError:  # the kernel had no room for some changes
                self._ask_for_all()
                continue
            for address, mac in _entries(data):
                self.macs.pop(address, None)
                self.macs[address] = mac
                if len(self.macs) > MAX_ENTRIES:
                    del self.macs[next(iter(self.macs))]
        self._changed.set()


def _entries(data: bytes) -> Iterator[tuple[str, str]]:
    for kind, message in _records(data, _HEADER):
        if kind == _RTM_NEWNEIGH:
            family, _, state, _, _ = _NEIGHBOUR.unpack_from(message)
            attributes = dict(_records(message[_NEIGHBOUR.size :], _ATTRIBUTE))
            mac = attributes.get(_NDA_LLADDR, b"")
            if family in (socket.AF_INET, socket.AF_INET6) and len(mac) == 6 and not state & _NUD_NOARP:
                yield socket.inet_ntop(family, attributes[_NDA_DST]), mac.hex(":")


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes are laid out alike: a length and a type, then a body padded to four bytes."""
    position = 0
    while position + header.size <= len(data):
        length, kind = header.unpack_from(data, position)[:2]
        yield kind, data[position + header.size : position + length]
        position += max(header.size, (length + 3) & ~3)
