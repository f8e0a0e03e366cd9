"""What is too small to scan, and what is too large."""

from PIL import Image

from hearthgate_models.errors import PictureError

Size = tuple[int, int]

# A picture is too small to show anything when both sides are under the first, or either is under the second.
MIN_LONGER_SIDE = 36
MIN_SHORTER_SIDE = 8
# This admits a 108-megapixel phone camera. Formats other than JPEG take four bytes a pixel or more to decode.
MAX_MEGAPIXELS = 120
# This is over three minutes at 25 frames a second.
MAX_FRAMES = 5000
# This counts all frames together. A 30 MB GIF of filmed footage has about 100 megapixels.
MAX_ANIMATION_MEGAPIXELS = 600
# Icon editors write about a dozen sizes and depths.
MAX_ICON_ENTRIES = 32

MEGAPIXEL = 1_000_000
TOO_LARGE = f"over {MAX_MEGAPIXELS} megapixels"

# Pillow's own guard covers what it allocates while opening a file, before the size can be checked here.
Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * MEGAPIXEL


def area(size: Size) -> int:
    return size[0] * size[1]


def is_too_small(size: Size) -> bool:
    return max(size) < MIN_LONGER_SIDE or min(size) < MIN_SHORTER_SIDE


def check_pixels(*sizes: Size) -> None:
    """Raise `PictureError` if these sizes together have too many pixels."""
    if sum(map(area, sizes)) > MAX_MEGAPIXELS * MEGAPIXEL:
        raise PictureError(TOO_LARGE, max(sizes, key=area))


def check_frames(count: int, size: Size) -> None:
    """Raise `PictureError` if `count` frames of this size are too many, or have too many pixels."""
    check_pixels(size)
    if count > MAX_FRAMES:
        raise PictureError(f"over {MAX_FRAMES} frames", size)
    if count * area(size) > MAX_ANIMATION_MEGAPIXELS * MEGAPIXEL:
        raise PictureError(f"over {MAX_ANIMATION_MEGAPIXELS} megapixels of frames", size)
