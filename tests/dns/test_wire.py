import contextlib

import dns.flags
import dns.message
import dns.name
import dns.rcode
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.dns.wire import QueryError, address_records, read_query, reply_to

labels = st.lists(st.binary(min_size=1, max_size=40), max_size=5)


@given(
    labels,
    st.sampled_from(["A", "AAAA", "HTTPS"]),
    st.sampled_from([-1, 0]),
    st.booleans(),
    st.integers(0, 60),
)
def test_dnspython_reads_every_reply_as_an_answer_to_its_query(labels, kind, edns, dnssec, count):
    sent = dns.message.make_query(dns.name.Name([*labels, b""]), kind, use_edns=edns, want_dnssec=dnssec)
    query = read_query(sent.to_wire())
    assert query.name.count(".") == max(0, len(labels) - 1)
    wire = reply_to(query, address_records([f"10.0.0.{n}" for n in range(count)], 60), False)
    reply = dns.message.from_wire(wire)
    assert sent.is_response(reply) and reply.question[0].name.labels == sent.question[0].name.labels
    assert (reply.edns, reply.ednsflags) == (sent.edns, sent.ednsflags)
    assert len(wire) <= max(512, sent.payload)
    assert sum(map(len, reply.answer)) == (0 if reply.flags & dns.flags.TC else count)


@given(st.dictionaries(st.integers(0, 39), st.integers(0, 255), max_size=5), st.integers(0, 41))
def test_damage_gives_a_query_or_a_query_error(changes, length):
    packet = bytearray(dns.message.make_query("example.test", "A", use_edns=0).to_wire())
    for position, value in changes.items():
        packet[position] = value
    with contextlib.suppress(QueryError):
        assert reply_to(read_query(bytes(packet[:length])), address_records([], 1), False)[:2] == packet[:2]


@pytest.mark.parametrize(
    ("options", "rcode"),
    [({"use_edns": 1}, "BADVERS"), ({"rdclass": "CH"}, "REFUSED"), ({"flags": 5 << 11}, "NOTIMP")],
)
def test_what_is_not_served_is_refused_by_name(options, rcode):
    with pytest.raises(QueryError) as raised:
        read_query(dns.message.make_query("example.test", "A", **options).to_wire())
    assert dns.message.from_wire(raised.value.reply).rcode().name == rcode
