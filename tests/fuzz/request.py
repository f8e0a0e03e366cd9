"""The request reader gives each request one framing, however it is cut into pieces."""

from tests.http.test_http1_codec import CHUNKED_HELLO, FRAGMENTS, POST, check_requests

MAX_BYTES = 80

_FRAGMENTS = [POST, *FRAGMENTS]


def check(data):
    """High bytes stand for whole fragments, since the fuzzer sees into no regular expression."""
    piece_size = 1 + sum(data[:1]) % 16
    text = b"".join(_FRAGMENTS[byte % len(_FRAGMENTS)] if byte > 127 else bytes([byte]) for byte in data[1:])
    check_requests(POST + text + b"\r\n\r\n" + CHUNKED_HELLO, piece_size)
    check_requests(text, piece_size)
