"""A baseline after Fleck, Forsyth and Bregler (1996). It is for comparison, and the filter never uses it.

Skin is found by colour and low texture. If there is enough, its straight, elongated stretches are segments;
two alike that meet end to end are a limb; and a limb that meets a third segment is a plausible body.
This is an outline of their method, with a simpler grouper and thresholds that are not fitted to any data.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage

MIN_SKIN_SHARE = 0.3
WORKING_SIZE = (96, 96)
# This spreads the logarithms of 256 levels over about the same range as the levels.
LOG_GAIN = 105
MAX_TEXTURE = 5
# Ranges of hue in degrees, and of saturation, in log-opponent colour.
SKIN_TONES = (((110, 150), (20, 60)), ((130, 170), (30, 130)))
# Pixels that touch certain skin need only lie in this range.
NEAR_SKIN_TONE = ((110, 180), (0, 130))
MIN_RADIUS = 2
MIN_ELONGATION = 2
MAX_SEGMENTS = 12
MAX_WIDTH_RATIO = 2
# An axis is looked for in this many directions.
DIRECTIONS = 18
# The points of an axis lie in a band this many pixels wide, with no longer gap between them.
BAND = 3


@dataclass(frozen=True)
class Finding:
    """How much of a picture looks like skin, and whether the baseline would block it."""

    skin_share: float
    flagged: bool


@dataclass(frozen=True, eq=False)
class Segment:
    """A straight, elongated stretch of skin: the two ends of its axis, and its width."""

    ends: NDArray[np.float64]
    width: float

    def meets(self, other: "Segment") -> bool:
        gaps = np.linalg.norm(self.ends[:, None] - other.ends, axis=2)
        return bool(gaps.min() <= self.width + other.width)

    def forms_limb_with(self, other: "Segment") -> bool:
        narrow, wide = sorted((self.width, other.width))
        return wide <= MAX_WIDTH_RATIO * narrow and self.meets(other)


def inspect(photo: Image.Image) -> Finding:
    skin = _find_skin(ImageOps.contain(photo, WORKING_SIZE, Image.Resampling.BOX))
    share = float(skin.mean())
    flagged = share >= MIN_SKIN_SHARE and any(
        outer.forms_limb_with(inner) and inner.meets(body)
        for outer, inner, body in itertools.permutations(_segments(skin), 3)
    )
    return Finding(share, flagged)


def _find_skin(image: Image.Image) -> NDArray[np.bool_]:
    levels = np.asarray(image, np.float64)
    # The darkest level stands for the camera's response to no light.
    red, green, blue = np.moveaxis(LOG_GAIN * np.log10(levels - levels.min() + 1), 2, 0)
    texture = ndimage.median_filter(np.abs(green - ndimage.median_filter(green, 3)), 3)
    red_green = red - green
    blue_yellow = blue - (green + red) / 2
    hue = np.degrees(np.arctan2(red_green, blue_yellow))
    saturation = np.hypot(red_green, blue_yellow)

    def within(hues: tuple[int, int], saturations: tuple[int, int]) -> NDArray[np.bool_]:
        return np.logical_and(hue.clip(*hues) == hue, saturation.clip(*saturations) == saturation)  # type: ignore[no-any-return]

    certain = np.any([within(*tone) for tone in SKIN_TONES], axis=0) & (texture < MAX_TEXTURE)
    return np.asarray(ndimage.binary_dilation(certain, iterations=2, mask=within(*NEAR_SKIN_TONE)), bool)


def _segments(skin: NDArray[np.bool_]) -> Iterator[Segment]:
    """Take straight stretches off the skin's medial axis, longest first, and keep the elongated ones."""
    depth = np.asarray(ndimage.distance_transform_edt(np.pad(skin, 1)))
    axis = (depth >= MIN_RADIUS) & (depth >= ndimage.maximum_filter(depth, 3) - 0.5)
    points = np.argwhere(axis).astype(np.float64)
    radii = depth[axis]
    for _ in range(MAX_SEGMENTS):
        if not len(points):
            return
        run = _straight_run(points)
        segment = Segment(points[run[[0, -1]]], 2 * float(np.median(radii[run])))
        # An axis stops half a width short of each end.
        length = np.linalg.norm(segment.ends[1] - segment.ends[0]) + segment.width
        if length >= MIN_ELONGATION * segment.width:
            yield segment
        apart = np.linalg.norm(points[:, None] - points[run], axis=2).min(axis=1) > segment.width / 2
        points = points[apart]
        radii = radii[apart]


def _straight_run(points: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return, in order, the longest unbroken run of points on the line that a Hough transform favours."""
    angles = np.linspace(0, np.pi, DIRECTIONS, endpoint=False)
    bands = (points @ np.array([np.cos(angles), np.sin(angles)]) // BAND).astype(int)
    lines = (bands - bands.min()) * DIRECTIONS + np.arange(DIRECTIONS)
    line = np.bincount(lines.ravel()).argmax()
    members = (lines == line).any(axis=1).nonzero()[0]
    angle = angles[line % DIRECTIONS]
    along = points[members] @ np.array([-np.sin(angle), np.cos(angle)])
    breaks = (np.diff(np.sort(along)) > BAND).nonzero()[0] + 1
    return max(np.split(members[along.argsort()], breaks), key=len)
