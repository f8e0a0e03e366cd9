"""Samples every row and column of a patch, which is all that most photos need to show that they are whole."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import level_differences, on_white

# A line is judged by this many of its pixels.
LINE_SAMPLES = 32
# An edge is measured between lines this far apart, since the line between may blend its two sides.
EDGE_REACH = 2

# A span is the first line of a run, and the line after its last.
Span = tuple[int, int]


class Lines(NamedTuple):
    """The rows of a patch, or its columns."""

    patch: Patch
    are_rows: bool
    ranges: NDArray[np.uint8]
    """How much the brightness varies along each line."""
    steps: NDArray[np.uint8]
    """A column for each line, with how much each sample differs from the one EDGE_REACH lines further on."""

    @property
    def total(self) -> int:
        """How many lines there are."""
        return len(self.ranges)

    @property
    def length(self) -> int:
        """How long each line is."""
        width, height = self.patch.size
        return width if self.are_rows else height

    def part(self, start: int, end: int) -> Patch:
        width, height = self.patch.size
        return (
            self.patch.part(0, start, width, end) if self.are_rows else self.patch.part(start, 0, end, height)
        )

    def levels(self, start: int, end: int, samples: int) -> NDArray[np.uint8]:
        """Sample a few lines afresh. The result is indexed by sample, channel and line."""
        return _levels(on_white(_upright(self.part(start, end), self.are_rows, samples)))


def rows_and_columns(patch: Patch) -> tuple[Lines, Lines]:
    width, height = patch.size
    # This runs for every photo, so its rows and columns are laid side by side and measured in one go.
    samples = Image.new(patch.image.mode, (height + width, LINE_SAMPLES), None)
    samples.paste(_upright(patch, True, LINE_SAMPLES))
    samples.paste(_upright(patch, False, LINE_SAMPLES), (height, 0))
    ranges, steps = _ranges_and_steps(samples)
    return (
        Lines(patch, True, ranges[:height], steps[:, : height - EDGE_REACH]),
        Lines(patch, False, ranges[height:], steps[:, height:]),
    )


def lines_of(patch: Patch, *, are_rows: bool) -> Lines:
    """Return the rows of a patch alone, or its columns."""
    return Lines(patch, are_rows, *_ranges_and_steps(_upright(patch, are_rows, LINE_SAMPLES)))


def _ranges_and_steps(samples: Image.Image) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    samples = on_white(samples)
    brightness = np.frombuffer(samples.convert("L").tobytes(), np.uint8).reshape(LINE_SAMPLES, -1)
    return brightness.max(axis=0) - brightness.min(axis=0), steps_between(_levels(samples), EDGE_REACH)


def steps_between(levels: NDArray[np.uint8], reach: int) -> NDArray[np.uint8]:
    """Return how much each sample differs from the one `reach` lines on. Colour may be all that differs."""
    steps: NDArray[np.uint8] = level_differences(levels[..., :-reach], levels[..., reach:]).max(axis=1)
    return steps


def _upright(patch: Patch, rows: bool, samples: int) -> Image.Image:
    """Return a picture with a column of samples for each row of a patch, or for each of its columns."""
    width, height = patch.size
    if rows:
        return patch.glance((samples, height)).transpose(Image.Transpose.TRANSPOSE)
    return patch.glance((width, samples))


def _levels(image: Image.Image) -> NDArray[np.uint8]:
    return np.frombuffer(image.tobytes("raw", "RGB;L"), np.uint8).reshape(image.height, 3, -1)
