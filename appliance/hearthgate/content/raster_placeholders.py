"""Placeholders as pixels, for a script or an app that decodes pictures itself and knows no SVG.

A game cuts its sprites from a sheet by their coordinates, so a raster has exactly the original's size.
"""

import io
import math
from collections.abc import Sequence

from PIL import Image, ImageColor, ImageDraw, ImageFont

from hearthgate.content.placeholders import BACKGROUND, FAINT_INK, HIDDEN, UNKNOWN_SIZE, wash
from hearthgate.policy.people import Style
from hearthgate.policy.scans import Scan, Size

PNG = "image/png"
# Each format's first bytes, and Pillow's name for it. Any decoder knows the first that its client accepts.
_FORMATS = {
    PNG: (b"\x89PNG", "PNG"),
    "image/jpeg": (b"\xff\xd8", "JPEG"),
    "image/gif": (b"GIF8", "GIF"),
    "image/webp": (b"RIFF", "WEBP"),
}
RASTER_TYPES = tuple(_FORMATS)

# A texture is at most 8,192 pixels square. Anything larger is shrunk to that area.
MAX_PIXELS = 2**26
# A palette takes one byte a pixel. JPEG and WebP have none, so larger rasters than this are PNGs.
_MAX_FULL_COLOUR_PIXELS = 2**22
_FULL_COLOUR_BYTES = 12
_MAX_SIDE = 16383  # WebP allows no more, and GIF and JPEG little more.
_MIN_CAPTIONED_SIDE = 96
_MAX_BADGE_SIDE = 1024

_SHIELD_CORNERS = ((0, -10), (8, -7), (8, 0), (6, 6), (0, 10), (-6, 6), (-8, 0), (-8, -7))
_PALETTE = (BACKGROUND, FAINT_INK, "white")
_INK = 1
_WHITE = 2


def raster_type(original: bytes, accepted: Sequence[str], scan: Scan) -> str:
    """Choose among the accepted media types: the original's own if it can be written, or else the first."""
    size = _size(scan)
    if math.prod(size) > _MAX_FULL_COLOUR_PIXELS or max(size) > _MAX_SIDE:
        return PNG
    own = (media_type for media_type in accepted if original.startswith(_FORMATS[media_type][0]))
    return next(own, accepted[0] if accepted else PNG)


def drawing_bytes(scan: Scan, media_type: str) -> int:
    """Return about how much memory `raster_placeholder` takes while it runs."""
    return math.prod(_size(scan)) * (1 if media_type == PNG else _FULL_COLOUR_BYTES)


def raster_placeholder(scan: Scan, style: Style, media_type: str = PNG) -> bytes:
    size = _size(scan)
    picture = _washed(size, *wash(scan)) if style is Style.QUIET else _badged(size)
    _, name = _FORMATS[media_type]
    if name in ("JPEG", "WEBP"):
        picture = picture.convert("RGB")
    encoded = io.BytesIO()
    picture.save(encoded, name, compress_level=1, method=0)
    return encoded.getvalue()


def smallest_placeholder() -> bytes:
    """Return a PNG of one pixel, for where no other placeholder fits."""
    encoded = io.BytesIO()
    Image.new("RGB", (1, 1), BACKGROUND).save(encoded, "PNG")
    return encoded.getvalue()


def _size(scan: Scan) -> Size:
    width, height = scan.size or UNKNOWN_SIZE
    shrink = max(1, math.sqrt(width * height / MAX_PIXELS))
    return max(1, int(width / shrink)), max(1, int(height / shrink))


def _washed(size: Size, top: str, bottom: str) -> Image.Image:
    picture = Image.linear_gradient("L").resize(size, Image.Resampling.NEAREST)
    picture.putpalette(_ramp(top, bottom))
    return picture


def _badged(size: Size) -> Image.Image:
    picture = Image.new("P", size)
    draw = ImageDraw.Draw(picture)
    x = size[0] / 2
    y = size[1] / 2
    unit = min(*size, _MAX_BADGE_SIDE) / 50
    if min(size) >= _MIN_CAPTIONED_SIDE:
        y -= 4 * unit
        draw.text((x, y + 13 * unit), HIDDEN, _INK, ImageFont.load_default(6 * unit), anchor="mt")
    draw.polygon([(x + across * unit, y + down * unit) for across, down in _SHIELD_CORNERS], _INK)
    draw.line((x - 4 * unit, y, x + 4 * unit, y), _WHITE, round(2 * unit))
    picture.putpalette([level for colour in _PALETTE for level in ImageColor.getrgb(colour)])
    return picture


def _ramp(first: str, last: str) -> list[int]:
    """Return a palette that runs evenly from one colour to another."""
    channels = list(zip(ImageColor.getrgb(first), ImageColor.getrgb(last), strict=True))
    return [start + (end - start) * step // 255 for step in range(256) for start, end in channels]
