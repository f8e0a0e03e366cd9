"""Pooled middle layers to an embedding, in which the cosine says how alike two pictures are.

The space is one .npy array: a row of means, a row of gains, and then a row for each direction to damp.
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


class Whitening:
    def __init__(self, content: bytes, length: int) -> None:
        try:
            rows = np.lib.format.read_array(io.BytesIO(content)).astype(np.float32)
        except ValueError as error:
            raise ModelError(f"the space is not a .npy array: {error}") from error
        if rows.shape[1:] != (length,) or len(rows) < 2:
            raise ModelError(f"the space {rows.shape} does not fit the {length} pooled values")
        self._means, self._gains, self._damped = rows[0], rows[1] * LEVELS_PER_DEVIATION, rows[2:]

    def embed(self, pooled: Sequence[Floats]) -> bytes:
        values = (_compressed(np.concatenate(pooled)) - self._means) * self._gains
        values -= self._damped @ values @ self._damped
        return bytes(np.rint(values).clip(-127, 127).astype(np.int8))


def derive_whitening(pooled: Floats) -> bytes:
    """From a row of pooled values for each of a few hundred ordinary photos."""
    values = _compressed(pooled)
    means, spreads = values.mean(axis=0), values.std(axis=0)
    gains = 1 / (spreads + SPREAD_FLOOR * spreads.mean())
    _, sizes, directions = np.linalg.svd(unit((values - means) * gains), full_matrices=False)
    # Each is cut down to the size of the first that is left alone.
    cuts = 1 - sizes[DAMPED_DIRECTIONS] / sizes[:DAMPED_DIRECTIONS]
    rows = np.vstack([means, gains, directions[:DAMPED_DIRECTIONS] * np.sqrt(cuts)[:, None]])
    np.lib.format.write_array(file := io.BytesIO(), rows.astype("<f2"), version=(1, 0))
    return file.getvalue()


def vectors(embeddings: Sequence[bytes]) -> Floats:
    """A row of length 1 for each embedding."""
    return unit(np.frombuffer(b"".join(embeddings), np.int8).reshape(len(embeddings), -1).astype(np.float32))


def unit(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i", rows, rows))[..., None]
    scaled: Floats = rows / np.maximum(lengths, np.finfo(np.float32).eps)
    return scaled


def _compressed(pooled: Floats) -> Floats:
    """The root keeps a few loud channels from deciding everything."""
    return np.sqrt(np.maximum(pooled, 0))
