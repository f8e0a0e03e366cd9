"""Making the queries that go upstream, and turning their replies into cache entries."""

import secrets
from collections.abc import Sequence

import dns.flags
import dns.message
import dns.name
import dns.rrset
from dns.rdata import Rdata
from dns.rdatatype import RdataType
from dns.rdtypes.svcbbase import ALPNParam, MandatoryParam, ParamKey, SVCBBase
from dns.rrset import RRset

from hearthgate.dns.cache import Answer, Template
from hearthgate.dns.relevance import relevant_records
from hearthgate.dns.replies import Reply
from hearthgate.dns.wire import (
    ANSWER_AND_AUTHORITY_COUNTS,
    AUTHENTIC,
    CHECKING_DISABLED,
    DNSSEC_OK,
    HEADER_BYTES,
    MAX_TCP_BYTES,
    MAX_UDP_BYTES,
    TYPE_AND_CLASS_BYTES,
    summarise,
)
from hearthgate.policy.safe_search import SAFE_SERVERS

MAX_NEGATIVE_TTL = 3600
_SERVICE_TYPES = (RdataType.SVCB, RdataType.HTTPS)
# The log quotes records of these types. Others are long, or are free text.
_QUOTED_TYPES = frozenset(map(RdataType.make, ("A", "AAAA", "CNAME", "MX", "NS", "PTR", "SRV")))


def make_query(domain: bytes | str, kind: int, options: int) -> dns.message.Message:
    """A query of the box's own, so that nothing of the device's goes upstream: no id, cookie or subnet."""
    flags = dns.flags.RD | dns.flags.AD
    if options & CHECKING_DISABLED:
        flags |= dns.flags.CD
    return dns.message.make_query(
        _parse_domain(domain),
        RdataType.make(kind),
        use_edns=0,
        want_dnssec=bool(options & DNSSEC_OK),
        payload=MAX_UDP_BYTES,
        flags=flags,
    )


def to_cache_entry(reply: Reply, now: float, asked_as: bytes | None = None) -> Answer:
    """Keep what a reply says about its question, ready to be sent.

    With `asked_as`, the entry answers for that domain instead, by a CNAME to the one that was looked up.
    This is how SafeSearch is forced. Raises `DNSException` for a reply that contradicts itself.
    """
    question = reply.question[0]
    answer, authority, data, aliases = relevant_records(reply)

    ttl = min((rrset.ttl for rrset in answer + authority), default=0)
    if not data:
        ttl = min(ttl, _negative_ttl(authority))

    domain = question.name
    flags = reply.flags & AUTHENTIC
    if asked_as:
        domain = _parse_domain(asked_as)
        flags = 0  # nobody has signed the CNAME
        # A safe server is used wherever it leads. A rewrite's target is judged like any other name.
        if question.name.to_text(omit_final_dot=True) in SAFE_SERVERS:
            aliases = []
        answer.insert(0, dns.rrset.from_text(domain, ttl, "IN", "CNAME", question.name.to_text()))

    plain = _template(domain, question.rdtype, reply.rcode(), answer, authority, flags)
    filtered = plain
    if any(rrset.rdtype in _SERVICE_TYPES for rrset in answer):
        # A changed record no longer matches its signature, so the signatures and the flag go too.
        stripped = [_without_bypasses(rrset) for rrset in answer if rrset.rdtype != RdataType.RRSIG]
        stripped = [rrset for rrset in stripped if rrset]
        filtered = _template(domain, question.rdtype, reply.rcode(), stripped, authority, 0)

    addresses = []
    if data and question.rdtype in (RdataType.A, RdataType.AAAA):
        addresses = [record.address for record in data[0]]
    return Answer(
        expires=now + ttl,
        plain=plain,
        filtered=filtered,
        aliases=tuple(alias.to_text(omit_final_dot=True).lower() for alias in aliases),
        addresses=tuple(addresses),
        summary=summarise(reply.rcode(), [_briefly(record) for rrset in data for record in rrset]),
        received=now,
        upstream=reply.server.label,
    )


def _parse_domain(domain: bytes | str) -> dns.name.Name:
    """Bytes are in wire format."""
    return dns.name.from_text(domain) if isinstance(domain, str) else dns.name.from_wire(domain, 0)[0]


def _briefly(record: Rdata) -> str:
    if record.rdtype in _QUOTED_TYPES:
        return record.to_text().removesuffix(".")
    return f"{RdataType.to_text(record.rdtype)} record"


def _negative_ttl(authority: Sequence[RRset]) -> int:
    """A negative answer lasts for its SOA's minimum, and without an SOA it is not cached (RFC 2308, 5)."""
    for rrset in authority:
        if rrset.rdtype == RdataType.SOA:
            return min(int(rrset[0].minimum), MAX_NEGATIVE_TTL)
    return 0


def _template(
    domain: dns.name.Name,
    kind: RdataType,
    rcode: int,
    answer: list[RRset],
    authority: list[RRset],
    flags: int,
) -> Template:
    """Write the records with a random TTL, and cut the bytes wherever that number appears.

    If the number also appears inside a record, there are too many pieces, and another is tried.
    """
    message = dns.message.make_query(domain, kind, use_edns=False)
    message.answer = list(answer)
    message.authority = list(authority)
    rrsets = answer + authority
    question_end = HEADER_BYTES + len(domain.to_wire() or b"") + TYPE_AND_CLASS_BYTES
    while True:
        marker = 2**30 + secrets.randbits(30)
        for rrset in rrsets:
            rrset.ttl = marker
        wire = message.to_wire(max_size=MAX_TCP_BYTES, want_shuffle=False)
        pieces = wire[question_end:].split(marker.to_bytes(4))
        if len(pieces) == 1 + sum(map(len, rrsets)):
            # These are made plain integers, since dnspython's enumerations would slow every cached query.
            return Template(int(rcode), wire[ANSWER_AND_AUTHORITY_COUNTS], pieces, int(flags))


def _without_bypasses(rrset: RRset) -> RRset:
    """Take ECH and HTTP/3 out of HTTPS records. ECH would hide the SNI, and HTTP/3 would avoid the proxy."""
    if rrset.rdtype not in _SERVICE_TYPES:
        return rrset
    stripped = RRset(rrset.name, rrset.rdclass, rrset.rdtype)
    for record in rrset:
        if not isinstance(record, SVCBBase):
            continue  # It could not be read, so it may hold anything.
        params = {key: value for key, value in record.params.items() if key != ParamKey.ECH}
        if alpn := params.pop(ParamKey.ALPN, None):
            if kept := [protocol for protocol in alpn.ids if not protocol.startswith((b"h3", b"quic"))]:
                params[ParamKey.ALPN] = ALPNParam(kept)  # type: ignore[no-untyped-call]
            else:
                params.pop(ParamKey.NO_DEFAULT_ALPN, None)
        # A record is invalid if it lacks a key that it calls mandatory (RFC 9460, 8).
        mandatory = params.pop(ParamKey.MANDATORY, None)
        still_mandatory = [key for key in mandatory.keys if key in params] if mandatory else []
        if still_mandatory:
            params[ParamKey.MANDATORY] = MandatoryParam(still_mandatory)  # type: ignore[no-untyped-call]
        stripped.add(record.replace(params=params), rrset.ttl)
    return stripped
