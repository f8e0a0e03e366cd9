"""Fuzzes our own parsers: `pip install atheris`, then `python -m tests.fuzz hello|urls`."""

import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["hearthgate"]):
    from hearthgate.content.data_urls import DataUrlFinder  # noqa: F401
    from hearthgate.http.client_hello import HelloError, Incomplete, read_client_hello

from tests.content.test_data_urls import FRAGMENTS, divide, in_pieces
from tests.http.test_client_hello import real_hello

HELLO = real_hello("example.test", ["h2"])


def hello(data):
    patched = bytearray(HELLO)
    for position, value in zip(data[::2], data[1::2], strict=False):
        patched[position] = value
    for attempt in (data, bytes(patched)):
        with suppress(HelloError):
            result = read_client_hello(attempt)
            assert not isinstance(result, Incomplete) or result.needs > len(attempt)


def urls(data):
    """High bytes stand for whole fragments, which the fuzzer could not find through a regular expression."""
    text = b"".join(FRAGMENTS[byte % len(FRAGMENTS)] if byte > 127 else bytes([byte]) for byte in data[1:])
    parts = divide([text])
    assert divide([*in_pieces(text, 1 + sum(data[:1])), b""]) == parts
    assert b"".join(getattr(part, "written", part) for part in parts) == text


atheris.Setup([sys.argv[0], "-max_total_time=60", "-max_len=80"], {"hello": hello, "urls": urls}[sys.argv[1]])
atheris.Fuzz()
