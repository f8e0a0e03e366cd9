"""Turning an upstream's reply into the form that is cached."""

import secrets
from collections.abc import Sequence

import dns.flags
import dns.message
import dns.name
import dns.rrset
from dns.rdatatype import RdataType
from dns.rdtypes.svcbbase import ALPNParam, MandatoryParam, ParamKey, SVCBBase

from hearthgate.dns.cache import Answer, Template
from hearthgate.dns.wire import AUTHENTIC, CHECKING_DISABLED, DNSSEC_OK, HEADER_BYTES, MAX_UDP_BYTES

MAX_TTL = 86400
MAX_NEGATIVE_TTL = 3600
_PROOFS = (RdataType.SOA, RdataType.NSEC, RdataType.NSEC3, RdataType.RRSIG)


def make_query(name: bytes | str, kind: int, options: int) -> dns.message.Message:
    """A query of our own, so nothing of the device's goes upstream: no id, cookie or subnet."""
    flags = dns.flags.RD | dns.flags.AD | (dns.flags.CD if options & CHECKING_DISABLED else 0)
    return dns.message.make_query(
        _name(name),
        RdataType.make(kind),
        use_edns=0,
        want_dnssec=bool(options & DNSSEC_OK),
        payload=MAX_UDP_BYTES,
        flags=flags,
    )


def to_cache_entry(reply: dns.message.Message, now: float, asked_as: bytes | None = None) -> Answer:
    """`asked_as` is a name to answer for, by a CNAME to the one that was looked up.

    Raises `DNSException` for a reply that contradicts itself.
    """
    assert isinstance(reply, dns.message.QueryMessage)
    question, chain = reply.question[0], reply.resolve_chaining()
    names = [question.name, *(cname[0].target for cname in chain.cnames)]
    # Records about other names are how a cache gets poisoned.
    answer = [
        rrset
        for rrset in reply.answer
        if rrset.name in names
        or (
            RdataType.DNAME in (rrset.rdtype, rrset.covers) and any(n.is_subdomain(rrset.name) for n in names)
        )
    ]
    authority = [rrset for rrset in reply.authority if rrset.rdtype in _PROOFS]
    ttl = min((rrset.ttl for rrset in (*answer, *authority)), default=0)
    if chain.answer is None and not (question.rdtype == RdataType.ANY and answer):
        soa = next((rrset[0] for rrset in authority if rrset.rdtype == RdataType.SOA), None)
        ttl = min(ttl, soa.minimum if soa else 0, MAX_NEGATIVE_TTL)  # RFC 2308, 5
    name, flags = question.name, reply.flags & AUTHENTIC
    if asked_as:
        name, flags = _name(asked_as), 0
        answer.insert(0, dns.rrset.from_text(name, ttl, "IN", "CNAME", question.name.to_text()))

    def template(rrsets: Sequence[dns.rrset.RRset], flags: int) -> Template:
        return _template(name, question.rdtype, reply.rcode(), rrsets, authority, flags)

    plain = filtered = template(answer, flags)
    if any(isinstance(rrset[0], SVCBBase) for rrset in answer):
        filtered = template([_without_bypasses(each) for each in answer if each.rdtype != RdataType.RRSIG], 0)
    is_address = question.rdtype in (RdataType.A, RdataType.AAAA)
    return Answer(
        expires=now + min(ttl, MAX_TTL),
        plain=plain,
        filtered=filtered,
        aliases=() if asked_as else tuple(each.to_text(omit_final_dot=True).lower() for each in names[1:]),
        addresses=tuple(record.address for record in chain.answer or ()) if is_address else (),
    )


def _name(name: bytes | str) -> dns.name.Name:
    return dns.name.from_text(name) if isinstance(name, str) else dns.name.from_wire(name, 0)[0]


def _template(
    name: dns.name.Name,
    kind: RdataType,
    rcode: int,
    answer: Sequence[dns.rrset.RRset],
    authority: Sequence[dns.rrset.RRset],
    flags: int,
) -> Template:
    """Written with a random TTL, which then shows where to cut."""
    message = dns.message.make_query(name, kind, use_edns=False)
    message.answer, message.authority = list(answer), list(authority)
    while True:
        marker = 2**30 + secrets.randbits(30)
        for rrset in (*answer, *authority):
            rrset.ttl = marker
        wire = message.to_wire(max_size=65535, want_shuffle=False)
        pieces = wire[HEADER_BYTES + len(name.to_wire() or b"") + 4 :].split(marker.to_bytes(4))
        if len(pieces) == 1 + sum(map(len, (*answer, *authority))):
            # Plain integers: arithmetic on dnspython's enumerations would slow every cached query.
            return Template(int(rcode), wire[6:10], pieces, int(flags))


def _without_bypasses(rrset: dns.rrset.RRset) -> dns.rrset.RRset:
    """ECH would hide the site's name from the proxy, and HTTP/3 would go round it."""
    if not isinstance(rrset[0], SVCBBase):
        return rrset
    records = []
    for record in rrset:
        params = {key: value for key, value in record.params.items() if key != ParamKey.ECH}
        if alpn := params.pop(ParamKey.ALPN, None):
            if kept := [each for each in alpn.ids if not each.startswith((b"h3", b"quic"))]:
                params[ParamKey.ALPN] = ALPNParam(kept)  # type: ignore[no-untyped-call]
            else:
                params.pop(ParamKey.NO_DEFAULT_ALPN, None)
        if (mandatory := params.pop(ParamKey.MANDATORY, None)) and (
            keys := [k for k in mandatory.keys if k in params]
        ):
            params[ParamKey.MANDATORY] = MandatoryParam(keys)  # type: ignore[no-untyped-call]
        records.append(record.replace(params=params))
    return dns.rrset.from_rdata_list(rrset.name, rrset.ttl, records)
