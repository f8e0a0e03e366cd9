"""Reading a question and assembling its reply, on the wire format itself (RFC 1035, 4.1)."""

import socket
import struct
from functools import lru_cache
from typing import NamedTuple

A, SOA, AAAA, IXFR, AXFR = 1, 6, 28, 251, 252
NOERROR, FORMERR, SERVFAIL, NXDOMAIN, NOTIMP, REFUSED, BADVERS = 0, 1, 2, 3, 4, 5, 16
BLOCKED, STALE = 15, 3  # extended errors (RFC 8914)

HEADER_BYTES = 12
CLASSIC_UDP_BYTES = 512
MAX_UDP_BYTES = 1232  # fits any path without fragments
MAX_TCP_BYTES = 65535
DNSSEC_OK, CHECKING_DISABLED = 1, 2
AUTHENTIC = 0x20

_TRUNCATED = 2
_pack_header = struct.Struct("!2sBBH4sH").pack
_QUESTION_NAME = b"\xc0\x0c"  # a compression pointer to it
# Names are only compared and logged in this form. A dot inside a label must not pass for a separator.
_READABLE = bytes(byte if 32 < byte < 127 and byte != ord(".") else ord("?") for byte in range(256)).lower()


class Query(NamedTuple):
    packet: bytes
    end: int
    """Of the question."""
    name: str
    type: int
    udp_bytes: int
    """0 without EDNS."""
    options: int


class Records(NamedTuple):
    """The part of a reply that does not depend on who asked."""

    rcode: int
    counts: bytes = b"\0\0\0\0"
    """Of answer and authority records."""
    body: bytes = b""
    flags: int = 0
    edns_options: bytes = b""


class QueryError(Exception):
    def __init__(self, reply: bytes | None) -> None:
        self.reply = reply


def read_query(packet: bytes) -> Query:
    if len(packet) < HEADER_BYTES or packet[2] & 0x80:
        raise QueryError(None)  # answering a reply could start a loop
    if packet[2] & 0x78:
        raise _bare_error(packet, NOTIMP)
    labels, position, readable = [], HEADER_BYTES, packet.translate(_READABLE)
    try:
        while 0 < (length := packet[position]) < 64:
            position += 1
            labels.append(readable[position : (position := position + length)])
    except IndexError:
        raise _bare_error(packet, FORMERR) from None
    end = position + 5
    if length or end > len(packet) or position > HEADER_BYTES + 254 or packet[4:6] != b"\0\1":
        raise _bare_error(packet, FORMERR)
    udp_bytes, options = 0, CHECKING_DISABLED if packet[3] & 0x10 else 0
    if packet[11] and packet.startswith(b"\0\0\x29", end):
        if len(packet) < end + 11:
            raise _bare_error(packet, FORMERR)
        udp_bytes = min(MAX_UDP_BYTES, max(CLASSIC_UDP_BYTES, packet[end + 3] << 8 | packet[end + 4]))
        options |= packet[end + 7] >> 7
    query = Query(
        packet, end, b".".join(labels).decode(), packet[end - 4] << 8 | packet[end - 3], udp_bytes, options
    )
    if udp_bytes and packet[end + 6]:
        raise QueryError(reply_to(query, Records(BADVERS), False))
    if packet[end - 2 : end] != b"\0\1" or query.type in (IXFR, AXFR):  # only the internet class is served
        raise QueryError(reply_to(query, Records(REFUSED), False))
    return query


def reply_to(query: Query, records: Records, over_tcp: bool) -> bytes:
    """The question is echoed as it was written, since some resolvers check its capitals."""
    packet, end, _, _, udp_bytes, options = query
    rcode, counts, body, flags, edns_options = records
    opt = _opt(rcode >> 4, options & DNSSEC_OK, edns_options) if udp_bytes else b""
    first, second = 0x80 | packet[2] & 1, packet[3]
    if end + len(body) + len(opt) > (MAX_TCP_BYTES if over_tcp else udp_bytes or CLASSIC_UDP_BYTES):
        first, counts, body = first | _TRUNCATED, b"\0\0\0\0", b""
    if flags and not (options & DNSSEC_OK or second & AUTHENTIC):  # RFC 6840, 5.8
        flags = 0
    header = _pack_header(
        packet, first, 0x80 | flags | second & 0x10 | rcode & 15, 1, counts, 1 if opt else 0
    )
    return header + packet[HEADER_BYTES:end] + body + opt


def address_records(addresses: list[str], ttl: int, edns_options: bytes = b"") -> Records:
    if not addresses:
        return negative(NOERROR, ttl, edns_options)
    body = b""
    for address in addresses:
        kind, family = (AAAA, socket.AF_INET6) if ":" in address else (A, socket.AF_INET)
        body += _record(kind, ttl, socket.inet_pton(family, address))
    return Records(NOERROR, len(addresses).to_bytes(2) + b"\0\0", body, 0, edns_options)


def negative(rcode: int, ttl: int, edns_options: bytes = b"") -> Records:
    """With the SOA that lets a client cache it (RFC 2308, 5)."""
    soa = _record(SOA, ttl, b"\0\0" + ttl.to_bytes(4) * 5)
    return Records(rcode, b"\0\0\0\1", soa, 0, edns_options)


def extended_error(code: int, text: str = "") -> bytes:
    data = code.to_bytes(2) + text.encode()[:120]
    return b"\0\x0f" + len(data).to_bytes(2) + data


def _record(kind: int, ttl: int, data: bytes) -> bytes:
    return _QUESTION_NAME + kind.to_bytes(2) + b"\0\1" + ttl.to_bytes(4) + len(data).to_bytes(2) + data


@lru_cache(maxsize=256)
def _opt(extended_rcode: int, dnssec_ok: int, options: bytes) -> bytes:
    fixed = b"\0\0\x29" + MAX_UDP_BYTES.to_bytes(2) + bytes([extended_rcode, 0, dnssec_ok << 7, 0])
    return fixed + len(options).to_bytes(2) + options


def _bare_error(packet: bytes, rcode: int) -> QueryError:
    return QueryError(packet[:2] + bytes([0x80 | packet[2] & 0x79, 0x80 | rcode]) + bytes(8))
