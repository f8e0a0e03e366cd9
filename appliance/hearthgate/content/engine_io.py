"""The packets of engine.io, which carries socket.io, and the bodies in which a poll brings them.

    version 4         packets, with the byte 0x1e between them
    version 3         each packet after its length in UTF-16 units and a colon
    version 3, binary each packet after 0 (text) or 1, its length as one byte to a digit, and 0xff
    JSONP             either kind of text, as a string in a call of `___eio[n]`

In text, a binary packet is `b` and base64. Version 3 puts the packet's type, 4, between those.
"""

import asyncio
import io
import json
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

# Other requests get a turn after this many packets.
PACKETS_IN_TURN = 256

Rewrite = Callable[[bytes, bool], Awaitable[bytes]]
"""Is given a packet and whether it is binary, and returns as many bytes to put in its place."""

# Anything shorter is too small to depict anything.
BASE64_START = re.compile(rb"b[A-Za-z0-9+/]{128}")
_BASE64 = re.compile(rb"b[A-Za-z0-9+/]{128,}+={0,2}")
_POLLING = re.compile(r"[?&]transport=polling(?:&|$)")
_BINARY_PREFIX = re.compile(rb"([\0\x01])([\0-\x09]{1,10})\xff")
_COUNTED = re.compile(rb"\d{1,10}:")
_WIDE_PREFIX = re.compile(rb"((?:\d\0){1,10}):\0")
_SEPARATED = re.compile(rb"(\x1e?)([^\x1e]*)")
_JSONP = re.compile(rb'(___eio\[\d*\]\()(".*")(\);?\s*)', re.DOTALL)
_PAYLOAD_START = re.compile(rb"[\db\x01]|\0[\x01-\x09]|_")
_WIDE = "utf-16-le"


class _Packet(NamedTuple):
    prefix: bytes | None
    """What is written before it. None stands for a count of its characters, which may change."""
    content: bytes
    is_binary: bool = False


def is_poll(target: str, start: bytes) -> bool:
    """Tell from a request's target and the first byte or two of its response whether that brings packets."""
    return bool(_POLLING.search(target) and _PAYLOAD_START.match(start))


def base64_start(packet: bytes) -> int | None:
    """Return where the base64 begins, if a text packet stands for a binary one."""
    if not _BASE64.fullmatch(packet):
        return None
    # Base64 comes in fours, so what is left over is the `b` or the `b4`.
    return {1: 1, 2: 2}.get(len(packet) % 4)


async def rewrite_payload(payload: bytes, rewrite: Rewrite) -> bytes:
    """Rewrite each packet. From where the lengths stop making sense, the rest counts as one packet."""
    call = _JSONP.fullmatch(payload)
    if not call:
        return await _rewrite_packets(payload, rewrite)
    try:
        inner = json.loads(call[2]).encode(errors="replace")
    except ValueError:
        return await rewrite(payload, False)
    rewritten = await _rewrite_packets(inner, rewrite)
    if rewritten == inner:
        return payload
    return call[1] + json.dumps(rewritten.decode(errors="replace")).encode() + call[3]


async def _rewrite_packets(payload: bytes, rewrite: Rewrite) -> bytes:
    output = io.BytesIO()
    has_changed = False
    for number, packet in enumerate(_packets(payload), 1):
        content = await rewrite(packet.content, packet.is_binary)
        has_changed |= content != packet.content
        output.write(b"%d:" % (len(_widened(content)) // 2) if packet.prefix is None else packet.prefix)
        output.write(content)
        if number % PACKETS_IN_TURN == 0:
            await asyncio.sleep(0)
    return output.getvalue() if has_changed else payload


def _packets(payload: bytes) -> Iterator[_Packet]:
    if _BINARY_PREFIX.match(payload):
        return _binary_packets(payload)
    if _COUNTED.match(payload):
        return _counted_packets(_widened(payload))
    return (_Packet(found[1], found[2]) for found in _SEPARATED.finditer(payload))


def _binary_packets(payload: bytes) -> Iterator[_Packet]:
    position = 0
    while prefix := _BINARY_PREFIX.match(payload, position):
        position = prefix.end() + int("".join(map(str, prefix[2])))
        yield _Packet(prefix[0], payload[prefix.end() : position], prefix[1] == b"\x01")
    yield _Packet(b"", payload[position:], is_binary=True)


def _counted_packets(wide: bytes) -> Iterator[_Packet]:
    position = 0
    while prefix := _WIDE_PREFIX.match(wide, position):
        position = prefix.end() + 2 * int(prefix[1].decode(_WIDE))
        yield _Packet(None, _narrowed(wide[prefix.end() : position]))
    yield _Packet(b"", _narrowed(wide[position:]))


def _widened(text: bytes) -> bytes:
    """Read UTF-8 as a browser does, and return the units that JavaScript counts."""
    return text.decode(errors="replace").encode(_WIDE)


def _narrowed(wide: bytes) -> bytes:
    return wide.decode(_WIDE, "replace").encode()
