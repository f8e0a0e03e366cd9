import contextlib
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.http.client_hello import ClientHello, HelloError, Incomplete, read_client_hello

hosts = st.from_regex(r"[a-z]{1,20}(\.[a-z]{2,9}){1,3}", fullmatch=True)
protocol_lists = st.lists(st.sampled_from(["h2", "http/1.1", "mqtt"]), unique=True)


def real_hello(host, protocols=()):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    if protocols:
        context.set_alpn_protocols(protocols)
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=host).do_handshake()
    return outgoing.read()


def in_records(hello, size):
    pieces = [hello[start : start + size] for start in range(5, len(hello), size)]
    return b"".join(hello[:3] + len(piece).to_bytes(2) + piece for piece in pieces)


@given(st.none() | hosts, protocol_lists, st.integers(1, 600))
def test_any_division_into_records_reads_the_same(host, protocols, size):
    assert read_client_hello(in_records(real_hello(host, protocols), size)) == ClientHello(
        host, tuple(protocols)
    )


@given(st.integers(1, 600), st.floats(0, 1, exclude_max=True))
def test_a_part_asks_for_more_but_never_for_too_much(size, share):
    whole = in_records(real_hello("example.test"), size)
    part = whole[: int(len(whole) * share)]
    assert len(part) < read_client_hello(part).needs <= len(whole)


@given(st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=6))
def test_damage_gives_an_answer_or_a_hello_error(changes):
    hello = bytearray(real_hello("example.test", ["h2"]))
    for position, value in changes.items():
        hello[position] = value
    with contextlib.suppress(HelloError):
        assert isinstance(read_client_hello(bytes(hello)), ClientHello | Incomplete)


def test_the_sni_is_made_canonical_or_refused():
    assert (
        read_client_hello(real_hello("example.test").replace(b"example", b"ExAmPlE")).server_name
        == "example.test"
    )
    with pytest.raises(HelloError):
        read_client_hello(real_hello("example.test").replace(b"example", b"exa\r\nle"))
