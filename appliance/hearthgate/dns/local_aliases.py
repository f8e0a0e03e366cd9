"""Putting a parent's CNAME records in front of the answer for the name that they lead to."""

from collections.abc import Sequence
from itertools import pairwise

import dns.message
import dns.name
import dns.rrset
from dns.rdatatype import RdataType

from hearthgate.dns.local import LOCAL_TTL
from hearthgate.dns.wire import (
    ANSWER_AND_AUTHORITY_COUNTS,
    HEADER_BYTES,
    MAX_TCP_BYTES,
    Query,
    Records,
    read_query,
    reply_to,
)


def behind_aliases(query: Query, aliases: Sequence[str], records: Records) -> Records:
    """Turn the records of the last alias into an answer to the query.

    Records point into the message that they were written for, so they have to be read and written again.
    """
    kind = RdataType.make(query.type)
    asked = dns.name.from_wire(query.packet, HEADER_BYTES)[0]
    names = [asked, *map(dns.name.from_text, aliases)]
    last_query = read_query(dns.message.make_query(names[-1], kind).to_wire())
    found = dns.message.from_wire(reply_to(last_query, records, over_tcp=True), continue_on_error=True)

    message = dns.message.make_query(asked, kind)
    links = [
        dns.rrset.from_text(name, LOCAL_TTL, "IN", "CNAME", target.to_text())
        for name, target in pairwise(names)
    ]
    message.answer = links + found.answer
    message.authority = found.authority
    wire = message.to_wire(max_size=MAX_TCP_BYTES, prefer_truncation=True, want_shuffle=False)
    # Nobody has signed the aliases, so the answer is not authentic.
    return records._replace(counts=wire[ANSWER_AND_AUTHORITY_COUNTS], body=wire[query.end :], flags=0)
