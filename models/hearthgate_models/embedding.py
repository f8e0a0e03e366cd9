"""Turns a network's pooled layers into an embedding: a vector whose cosines measure similarity.

The values are first whitened against ordinary pictures. The whitening is one .npy array: a row of means, a
row of gains, and then a row for each direction to damp. A manifest and the error messages say "space".

`embedder` makes the embeddings that learning wants. A *legacy* embedding comes from the middle layers of a
model that has a space. It costs nothing and tells kinds apart poorly. Households have stored such
embeddings, and one that has no embedder yet still gathers them.
"""

import io
from collections.abc import Sequence

import numpy as np

from hearthgate_models.errors import ModelError
from hearthgate_models.head import Floats

# Ordinary photos differ most along a few directions, which would otherwise drown out the rest.
DAMPED_DIRECTIONS = 16
# Added to each channel's spread, as a share of the average, so that a nearly dead channel stays quiet.
SPREAD_FLOOR = 0.1
# An embedding is stored in eight bits a value, with this many levels to a standard deviation.
LEVELS_PER_DEVIATION = 20
MAX_LEVEL = 127


class Whitening:
    """A whitening, for `length` pooled values. Raises `ModelError` if the file does not fit them."""

    def __init__(self, content: bytes, length: int) -> None:
        try:
            rows = np.lib.format.read_array(io.BytesIO(content)).astype(np.float32)
        except ValueError as error:
            raise ModelError(f"the space is not a .npy array: {error}") from error
        if rows.shape[1:] != (length,) or len(rows) < 2:
            raise ModelError(f"the space {rows.shape} does not fit the {length} pooled values")
        self._means = rows[0]
        self._gains = rows[1] * LEVELS_PER_DEVIATION
        self._damped = rows[2:]

    def embed(self, pooled: Sequence[Floats]) -> bytes:
        """Return the embedding as it is stored: one signed byte for each value."""
        values = (_compressed(np.concatenate(pooled)) - self._means) * self._gains
        values -= self._damped @ values @ self._damped
        return bytes(np.rint(values).clip(-MAX_LEVEL, MAX_LEVEL).astype(np.int8))


def derive_whitening(pooled: Floats) -> bytes:
    """Return a whitening file, given a row of pooled values for each of a few hundred ordinary photos."""
    values = _compressed(pooled)
    means = values.mean(axis=0)
    spreads = values.std(axis=0)
    gains = 1 / (spreads + SPREAD_FLOOR * spreads.mean())
    _, sizes, directions = np.linalg.svd(unit((values - means) * gains), full_matrices=False)
    # Each damped direction is cut down to the size of the largest direction that is left alone.
    cuts = 1 - sizes[DAMPED_DIRECTIONS] / sizes[:DAMPED_DIRECTIONS]
    rows = np.vstack([means, gains, directions[:DAMPED_DIRECTIONS] * np.sqrt(cuts)[:, None]])
    file = io.BytesIO()
    np.lib.format.write_array(file, rows.astype("<f2"), version=(1, 0))
    return file.getvalue()


def vectors(embeddings: Sequence[bytes]) -> Floats:
    """Unpack stored embeddings into a matrix with one unit vector in each row."""
    return unit(np.frombuffer(b"".join(embeddings), np.int8).reshape(len(embeddings), -1).astype(np.float32))


def unit(rows: Floats) -> Floats:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("...i,...i", rows, rows))[..., None]
    scaled: Floats = rows / np.maximum(lengths, np.finfo(np.float32).eps)
    return scaled


def _compressed(pooled: Floats) -> Floats:
    """Take the square root, which keeps a few loud channels from deciding everything."""
    return np.sqrt(np.maximum(pooled, 0))
