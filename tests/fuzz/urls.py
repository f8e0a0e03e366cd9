"""The data URL finder loses no byte, and finds the same URLs however the text is cut into pieces."""

from tests.content.test_data_urls import FRAGMENTS, divide, in_pieces

MAX_BYTES = 80


def check(data):
    """High bytes stand for whole fragments, which the fuzzer could not find through a regular expression."""
    piece_size = 1 + sum(data[:1])
    text = b"".join(FRAGMENTS[byte % len(FRAGMENTS)] if byte > 127 else bytes([byte]) for byte in data[1:])
    parts = divide([text])
    assert divide([*in_pieces(text, piece_size), b""]) == parts
    assert b"".join(getattr(part, "written", part) for part in parts) == text
