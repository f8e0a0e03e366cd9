import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.content.codings import CodingError, Decoder
from hearthgate.content.pieces import PIECE_BYTES
from tests.support.carriers import CODINGS

TEXT = bytes(random.Random(1).choices(b"ab \n", k=3000)) * 300


@given(st.sampled_from(sorted(CODINGS)), st.sampled_from([0, 9, 3000, len(TEXT)]), st.integers(1, 5000))
def test_any_chunking_unpacks_whole_and_in_bounded_pieces(coding, length, size):
    name, compress = CODINGS[coding]
    packed = compress(TEXT[:length])
    decoder = Decoder(name)
    pieces = [piece for at in range(0, len(packed), size) for piece in decoder.feed(packed[at : at + size])]
    assert b"".join(pieces) == TEXT[:length]
    assert max(map(len, pieces), default=0) <= 2 * PIECE_BYTES


@pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd"])
def test_damage_is_an_error(name):
    with pytest.raises(CodingError, match="damaged"):
        list(Decoder(name).feed(b"\xff" * 100))
