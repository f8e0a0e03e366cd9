"""What is shown in place of a picture.

The SVGs use only presentation attributes, because the origin's CSP may forbid styles.
"""

import io
from base64 import b64encode
from collections.abc import Iterable
from html import escape

from PIL import Image, ImageDraw, ImageOps

from hearthgate.policy.household import Style
from hearthgate.policy.scans import Scan, Scored, Size, Unscanned

UNKNOWN_SIZE = (320, 240)
MAX_RASTER_SIDE = 2048
MAX_REVIEW_BYTES = 8 * 2**20

_BACKGROUND = "#e8ebf0"
_INK = "#2b3340"
_FAINT_INK = "#566173"
_LIGHT_GREY_LEVEL = 215
# The badge's words are left out of a picture with a side shorter than this, unless it is a wide banner.
_MIN_CAPTIONED_SIDE = 64
_BANNER_ASPECT = 3
_GRADE_COLOURS = {"questionable": "#b7791f", "racy": "#d0591b", "explicit": "#c22f3d"}
_SHIELD = "M0-10 8-7V0C8 5 4.5 8.5 0 10-4.5 8.5-8 5-8 0V-7Z"
_SHIELD_CORNERS = ((0, -10), (8, -7), (8, 0), (6, 6), (0, 10), (-6, 6), (-8, 0), (-8, -7))


def svg_placeholder(scan: Scan, style: Style, reviewed: bytes | None = None) -> bytes:
    """An SVG of the original picture's size.

    In review mode, `reviewed` is the original, which is shown faintly. Otherwise the SVG holds none of the
    original's pixels.
    """
    size = scan.size or UNKNOWN_SIZE
    width, height = size
    fill = '<rect width="100%" height="100%" fill="{}"/>'.format
    if reviewed and len(reviewed) <= MAX_REVIEW_BYTES:
        source = f"data:image/png;base64,{b64encode(reviewed).decode()}"  # browsers sniff the real format
        faint = f'<image width="100%" height="100%" opacity=".25" href="{source}"/>'
        content = fill(_BACKGROUND) + faint + _badge(scan, size)
    elif style is Style.QUIET:
        top, bottom = _wash(scan)
        stops = f'<stop stop-color="{top}"/><stop offset="1" stop-color="{bottom}"/>'
        content = f'<linearGradient id="w" x2="0" y2="1">{stops}</linearGradient>{fill("url(#w)")}'
    else:
        content = fill(_BACKGROUND) + _badge(scan, size)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">{content}</svg>'
    ).encode()


def png_placeholder(scan: Scan, style: Style) -> bytes:
    """A placeholder without words, for a client that does not accept SVG."""
    size = scan.size or UNKNOWN_SIZE
    shrink = max(1, max(size) / MAX_RASTER_SIDE)
    width, height = (max(1, round(side / shrink)) for side in size)
    if style is Style.QUIET:
        picture = ImageOps.colorize(Image.linear_gradient("L"), *_wash(scan)).resize((width, height))
    else:
        picture = Image.new("RGB", (width, height), _BACKGROUND)
        draw = ImageDraw.Draw(picture)
        unit = min(width, height) / 50
        grade, _ = _caption(scan)
        shield = [(width / 2 + x * unit, height / 2 + y * unit) for x, y in _SHIELD_CORNERS]
        draw.polygon(shield, _GRADE_COLOURS.get(grade, _FAINT_INK))
        bar = (width / 2 - 4 * unit, height / 2, width / 2 + 4 * unit, height / 2)
        draw.line(bar, "white", round(2 * unit))
    encoded = io.BytesIO()
    picture.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def _wash(scan: Scan) -> tuple[str, str]:
    """The top and bottom colours of a quiet placeholder's gradient."""
    if not isinstance(scan, Scored):
        return _BACKGROUND, _BACKGROUND
    top, bottom = scan.colours
    return _faded(top), _faded(bottom)


def _faded(colour: Iterable[int]) -> str:
    """A colour moved halfway to light grey, so that it is neither vivid nor the colour of skin."""
    return "#" + bytes((level + _LIGHT_GREY_LEVEL) // 2 for level in colour).hex()


def _caption(scan: Scan) -> tuple[str, str]:
    """The badge's title, and the detail below it."""
    match scan:
        case Scored(grade=grade, score=score):
            return grade, f"{score:.2f}"
        case Unscanned(why=why):
            return "not scanned", why
        case _:
            return "hidden", ""


def _badge(scan: Scan, size: Size) -> str:
    """A shield with a caption. It is drawn around the origin in its own units, and then scaled to fit."""
    width, height = size
    title, detail = _caption(scan)
    text_width = max(6.2 * len(title), 5 * len(detail))
    if width >= _BANNER_ASPECT * height:  # the words go beside the shield
        box = (text_width + 48, 36.0)
        left = -(text_width + 28) / 2
        shield = f"translate({left + 10:g}) scale(1.2)"
        words = _words(title, detail, left + 28, -1, "start")
    elif min(size) >= _MIN_CAPTIONED_SIDE:  # the words go below it
        box = (max(72, text_width + 10), 72)
        shield = "translate(0 -14) scale(1.5)"
        words = _words(title, detail, 0, 15, "middle")
    else:
        box = (30, 30)
        shield = "scale(1)"
        words = ""
    fit = min(width / box[0], height / box[1])
    scale = min(fit, max(1.25, fit / 2))  # in a large picture, the badge takes half of the room
    return (
        f"<title>Hidden by Hearthgate: {escape(title)}, {escape(detail)}</title>"
        f'<g transform="translate({width / 2:g} {height / 2:g}) scale({scale:.3f})">'
        f'<g transform="{shield}"><path d="{_SHIELD}" fill="{_GRADE_COLOURS.get(title, _FAINT_INK)}"/>'
        f'<path d="M-3.5 0h7" stroke="#fff" stroke-width="2.2" stroke-linecap="round"/></g>{words}</g>'
    )


def _words(title: str, detail: str, x: float, y: float, anchor: str) -> str:
    return (
        f'<g font-family="sans-serif" text-anchor="{anchor}">'
        f'<text x="{x:g}" y="{y}" font-size="11" fill="{_INK}">{escape(title)}</text>'
        f'<text x="{x:g}" y="{y + 12}" font-size="9" fill="{_FAINT_INK}">{escape(detail)}</text></g>'
    )
