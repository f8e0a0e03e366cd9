"""The TLS ClientHello reader raises only `HelloError`, and never asks for bytes that it already has."""

from contextlib import suppress

from hearthgate.http.client_hello import HelloError, Incomplete, read_client_hello
from tests.http.test_client_hello import real_hello

MAX_BYTES = 80

HELLO = real_hello("example.test", ["h2"])


def check(data):
    """The input is tried as it is, and as pairs of a position and a value to patch into a real hello."""
    patched = bytearray(HELLO)
    for position, value in zip(data[::2], data[1::2], strict=False):
        patched[position] = value
    for attempt in (data, bytes(patched)):
        with suppress(HelloError):
            result = read_client_hello(attempt)
            assert not isinstance(result, Incomplete) or result.needs > len(attempt)
