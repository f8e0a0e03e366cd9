"""Reading a question and assembling its reply, on the wire format itself (RFC 1035, 4.1).

Every query runs `read_query` and `reply_to`, so they are written out flat: a helper would cost a call.
"""

import socket
import struct
from functools import lru_cache
from typing import NamedTuple

# Record types
A = 1
NS = 2
CNAME = 5
SOA = 6
PTR = 12
AAAA = 28
DS = 43
DNSKEY = 48
IXFR = 251
AXFR = 252
ANY = 255

# Response codes
NOERROR = 0
FORMERR = 1
SERVFAIL = 2
NXDOMAIN = 3
NOTIMP = 4
REFUSED = 5
BADVERS = 16

# Extended errors (RFC 8914)
STALE = 3
BLOCKED = 15

# The bits of `Query.options`, which are all that changes what an upstream is asked.
DNSSEC_OK = 1
CHECKING_DISABLED = 2

HEADER_BYTES = 12
TYPE_AND_CLASS_BYTES = 4
CLASSIC_UDP_BYTES = 512
MAX_UDP_BYTES = 1232  # this fits any path without fragments
MAX_TCP_BYTES = 65535
_MAX_LABEL_BYTES = 63
_LAST_ROOT_LABEL_AT = HEADER_BYTES + 254  # a domain takes at most 255 bytes

# The header is an id, two bytes of flags, and the counts of questions, answers, authority and additional
# records.
_pack_header = struct.Struct("!2sBBH4sH").pack
_QUESTION_COUNT = slice(4, 6)
ANSWER_AND_AUTHORITY_COUNTS = slice(6, 10)
_ADDITIONAL_COUNT_AT = 11  # its low byte
_FIRST_FLAGS_AT = 2
_IS_REPLY = 0x80
_OPCODE = 0x78
_TRUNCATED = 0x02
_RECURSION_DESIRED = 0x01
_SECOND_FLAGS_AT = 3
_RECURSION_AVAILABLE = 0x80
AUTHENTIC = 0x20
_CHECKING_DISABLED_FLAG = 0x10
_RCODE = 0x0F
_RCODE_BITS = 4  # the higher bits of a response code go in the OPT record

# EDNS adds an OPT record after the question. These offsets are from its start (RFC 6891, 6.1.2).
_OPT_OPENING = b"\0\0\x29"  # the root domain, and type 41
_OPT_UDP_BYTES_AT = 3
_OPT_VERSION_AT = 6
_OPT_FLAGS_AT = 7
_OPT_FIXED_BYTES = 11
_DNSSEC_OK_FLAG = 0x80
_EXTENDED_ERROR_OPTION = b"\0\x0f"
_MAX_ERROR_TEXT_BYTES = 120

FAILED = "SERVFAIL"
"""What the log says of a lookup that got no answer."""
_QUOTED_RECORDS = 2

_ONE_QUESTION = b"\0\1"
_INTERNET_CLASS = b"\0\1"
_NO_RECORDS = b"\0\0\0\0"
_ONE_ANSWER_RECORD = b"\0\1\0\0"
_ONE_AUTHORITY_RECORD = b"\0\0\0\1"
_POINTER_TO_QUESTION = b"\xc0\x0c"
# Domains are compared and logged in lower-case ASCII. Any other byte becomes "?", and so does a dot
# inside a label, which must not pass for a separator.
_READABLE = bytes(byte if 32 < byte < 127 and byte != ord(".") else ord("?") for byte in range(256)).lower()


class Query(NamedTuple):
    """A device's query, with as much read from it as the filter needs."""

    packet: bytes
    end: int
    """Where in the packet the question ends."""
    name: str
    """The domain, in lower case and without a final dot."""
    type: int
    udp_bytes: int
    """The largest reply that the device takes over UDP, or 0 if it did not use EDNS."""
    options: int


class Records(NamedTuple):
    """The part of a reply that does not depend on who asked."""

    rcode: int
    counts: bytes = _NO_RECORDS
    """How many answer records and how many authority records the body holds, as the header writes them."""
    body: bytes = b""
    flags: int = 0
    """`AUTHENTIC`, or 0."""
    edns_options: bytes = b""
    summary: str = ""
    """What the log says of an answer of the box's own making."""


class QueryError(Exception):
    """A packet is not a query that the box serves. `reply` is what to send back, if anything."""

    def __init__(self, reply: bytes | None) -> None:
        self.reply = reply


def read_query(packet: bytes) -> Query:
    """Raises `QueryError`, and nothing else, whatever the packet holds."""
    if len(packet) < HEADER_BYTES or packet[_FIRST_FLAGS_AT] & _IS_REPLY:
        raise QueryError(None)  # answering a reply could start a loop
    if packet[_FIRST_FLAGS_AT] & _OPCODE:
        raise _bare_error(packet, NOTIMP)

    readable = packet.translate(_READABLE)
    labels = []
    position = HEADER_BYTES
    try:
        length = packet[position]
        while length and length <= _MAX_LABEL_BYTES:
            start = position + 1
            position = start + length
            labels.append(readable[start:position])
            length = packet[position]
    except IndexError:
        raise _bare_error(packet, FORMERR) from None
    end = position + 1 + TYPE_AND_CLASS_BYTES
    # A length that is not 0 here is a compression pointer, and a question has nothing to point back to.
    if (
        length
        or end > len(packet)
        or position > _LAST_ROOT_LABEL_AT
        or packet[_QUESTION_COUNT] != _ONE_QUESTION
    ):
        raise _bare_error(packet, FORMERR)
    kind = packet[position + 1] << 8 | packet[position + 2]

    udp_bytes = 0
    options = CHECKING_DISABLED if packet[_SECOND_FLAGS_AT] & _CHECKING_DISABLED_FLAG else 0
    if packet[_ADDITIONAL_COUNT_AT] and packet.startswith(_OPT_OPENING, end):
        if len(packet) < end + _OPT_FIXED_BYTES:
            raise _bare_error(packet, FORMERR)
        offered = packet[end + _OPT_UDP_BYTES_AT] << 8 | packet[end + _OPT_UDP_BYTES_AT + 1]
        udp_bytes = min(MAX_UDP_BYTES, max(CLASSIC_UDP_BYTES, offered))
        if packet[end + _OPT_FLAGS_AT] & _DNSSEC_OK_FLAG:
            options |= DNSSEC_OK

    query = Query(packet, end, b".".join(labels).decode(), kind, udp_bytes, options)
    if udp_bytes and packet[end + _OPT_VERSION_AT]:
        raise QueryError(reply_to(query, Records(BADVERS), over_tcp=False))
    if packet[end - 2 : end] != _INTERNET_CLASS or kind in (IXFR, AXFR):
        raise QueryError(reply_to(query, Records(REFUSED), over_tcp=False))
    return query


def reply_to(query: Query, records: Records, over_tcp: bool) -> bytes:
    """The whole reply, or an empty one that is marked as truncated if the device would not take it.

    The question is echoed as it was written, since some resolvers check its capitals.
    """
    packet, end, _, _, udp_bytes, options = query
    rcode, counts, body, flags, edns_options, _ = records
    if udp_bytes:
        opt = _opt_record(rcode >> _RCODE_BITS, options & DNSSEC_OK, edns_options)
        room = udp_bytes
    else:
        opt = b""
        room = CLASSIC_UDP_BYTES

    first_flags = _IS_REPLY | packet[_FIRST_FLAGS_AT] & _RECURSION_DESIRED
    if end + len(body) + len(opt) > (MAX_TCP_BYTES if over_tcp else room):
        first_flags |= _TRUNCATED
        counts = _NO_RECORDS
        body = b""

    asked_flags = packet[_SECOND_FLAGS_AT]
    # Only a device that shows an interest is told that an answer is authentic (RFC 6840, 5.8).
    if flags and not (options & DNSSEC_OK or asked_flags & AUTHENTIC):
        flags = 0
    second_flags = _RECURSION_AVAILABLE | flags | asked_flags & _CHECKING_DISABLED_FLAG | rcode & _RCODE

    # The header's first field takes only the packet's first two bytes, which are its id.
    header = _pack_header(packet, first_flags, second_flags, 1, counts, 1 if opt else 0)
    return header + packet[HEADER_BYTES:end] + body + opt


def address_records(addresses: list[str], ttl: int, edns_options: bytes = b"") -> Records:
    """An A or AAAA record for each address, or a negative answer if there are none."""
    if not addresses:
        return negative(NOERROR, ttl, edns_options)
    body = b""
    for address in addresses:
        if ":" in address:
            body += _record(AAAA, ttl, socket.inet_pton(socket.AF_INET6, address))
        else:
            body += _record(A, ttl, socket.inet_pton(socket.AF_INET, address))
    return Records(
        NOERROR, len(addresses).to_bytes(2) + b"\0\0", body, 0, edns_options, summarise(NOERROR, addresses)
    )


def addresses_of_kind(addresses: list[str], kind: int, ttl: int, edns_options: bytes = b"") -> Records:
    """Answer with those of the addresses that are of the kind asked for."""
    wanted = [address for address in addresses if kind in (AAAA if ":" in address else A, ANY)]
    return address_records(wanted, ttl, edns_options)


def name_record(kind: int, domain: str, ttl: int) -> Records:
    """One record that holds a domain, such as a CNAME or a PTR."""
    return Records(NOERROR, _ONE_ANSWER_RECORD, _record(kind, ttl, wire_name(domain)), summary=domain)


def negative(rcode: int, ttl: int, edns_options: bytes = b"") -> Records:
    """An answer that holds only an SOA record, without which a device could not cache it (RFC 2308, 5)."""
    # The SOA's two domains are the root, and its five numbers are all the TTL.
    soa = _record(SOA, ttl, b"\0\0" + ttl.to_bytes(4) * 5)
    return Records(rcode, _ONE_AUTHORITY_RECORD, soa, 0, edns_options, summarise(rcode, []))


def summarise(rcode: int, records: list[str]) -> str:
    """Put an answer briefly for the log: its first few records, or else why it has none."""
    if not records:
        return "NXDOMAIN" if rcode == NXDOMAIN else "NODATA"
    distinct = list(dict.fromkeys(records))
    more = len(distinct) - _QUOTED_RECORDS
    return ", ".join(distinct[:_QUOTED_RECORDS]) + (f" and {more} more" if more > 0 else "")


def extended_error(code: int, text: str = "") -> bytes:
    """The EDNS option that tells a device why it got this answer (RFC 8914)."""
    data = code.to_bytes(2) + text.encode()[:_MAX_ERROR_TEXT_BYTES]
    return _EXTENDED_ERROR_OPTION + len(data).to_bytes(2) + data


def _record(kind: int, ttl: int, data: bytes) -> bytes:
    fixed = _POINTER_TO_QUESTION + kind.to_bytes(2) + _INTERNET_CLASS + ttl.to_bytes(4)
    return fixed + len(data).to_bytes(2) + data


@lru_cache(maxsize=256)
def _opt_record(extended_rcode: int, dnssec_ok: int, options: bytes) -> bytes:
    version = 0
    flags = _DNSSEC_OK_FLAG if dnssec_ok else 0
    fixed = _OPT_OPENING + MAX_UDP_BYTES.to_bytes(2) + bytes([extended_rcode, version, flags, 0])
    return fixed + len(options).to_bytes(2) + options


def _bare_error(packet: bytes, rcode: int) -> QueryError:
    """An error whose reply is only a header, for a packet whose question cannot be echoed."""
    first_flags = _IS_REPLY | packet[_FIRST_FLAGS_AT] & (_OPCODE | _RECURSION_DESIRED)
    return QueryError(_pack_header(packet, first_flags, _RECURSION_AVAILABLE | rcode, 0, _NO_RECORDS, 0))


def wire_name(domain: str) -> bytes:
    """Write a domain as labels, each after its length (RFC 1035, 3.1)."""
    return b"".join(b"%c%s" % (len(label), label) for label in domain.encode().split(b".")) + b"\0"
