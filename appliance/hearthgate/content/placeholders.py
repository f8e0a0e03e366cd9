"""What is shown in place of a picture.

The SVGs use only presentation attributes, because the origin's CSP may forbid styles.
"""

import io
from base64 import b64encode
from html import escape

from PIL import Image, ImageDraw, ImageOps

from hearthgate.policy.household import Style
from hearthgate.policy.scans import Scan, Scored, Size, Unscanned

UNKNOWN_SIZE = (320, 240)
MAX_RASTER_SIDE = 2048
MAX_REVIEW_BYTES = 8 * 2**20

_BACKGROUND, _INK, _FAINT_INK = "#e8ebf0", "#2b3340", "#566173"
_GRADE_COLOURS = {"questionable": "#b7791f", "racy": "#d0591b", "explicit": "#c22f3d"}
_SHIELD = "M0-10 8-7V0C8 5 4.5 8.5 0 10-4.5 8.5-8 5-8 0V-7Z"
_SHIELD_CORNERS = ((0, -10), (8, -7), (8, 0), (6, 6), (0, 10), (-6, 6), (-8, 0), (-8, -7))


def svg_placeholder(scan: Scan, style: Style, reviewed: bytes | None = None) -> bytes:
    """`reviewed` is the original, to be shown faintly. Without it, nothing of the original is held."""
    width, height = size = scan.size or UNKNOWN_SIZE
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
    """For a client that takes no SVG."""
    size = scan.size or UNKNOWN_SIZE
    shrink = max(1, max(size) / MAX_RASTER_SIDE)
    width, height = (max(1, round(side / shrink)) for side in size)
    if style is Style.QUIET:
        picture = ImageOps.colorize(Image.linear_gradient("L"), *_wash(scan)).resize((width, height))
    else:
        picture = Image.new("RGB", (width, height), _BACKGROUND)
        draw, unit = ImageDraw.Draw(picture), min(width, height) / 50
        shield = [(width / 2 + x * unit, height / 2 + y * unit) for x, y in _SHIELD_CORNERS]
        draw.polygon(shield, _GRADE_COLOURS.get(_caption(scan)[0], _FAINT_INK))
        draw.line(
            (width / 2 - 4 * unit, height / 2, width / 2 + 4 * unit, height / 2), "white", round(2 * unit)
        )
    encoded = io.BytesIO()
    picture.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def _wash(scan: Scan) -> tuple[str, str]:
    if not isinstance(scan, Scored):
        return _BACKGROUND, _BACKGROUND
    # Halfway to a light grey, so that it is neither vivid nor the colour of skin.
    top, bottom = ("#" + bytes((level + 215) // 2 for level in colour).hex() for colour in scan.colours)
    return top, bottom


def _caption(scan: Scan) -> tuple[str, str]:
    match scan:
        case Scored(grade=grade, score=score):
            return grade, f"{score:.2f}"
        case Unscanned(why=why):
            return "not scanned", why
        case _:
            return "hidden", ""


def _badge(scan: Scan, size: Size) -> str:
    """Drawn in units of its own around the centre, then scaled. A small picture gets only the shield."""
    width, height = size
    title, detail = _caption(scan)
    text_width = max(6.2 * len(title), 5 * len(detail))
    if width >= 3 * height:
        box = (text_width + 48, 36.0)
        left = -(text_width + 28) / 2
        shield, words = f"translate({left + 10:g}) scale(1.2)", _words(title, detail, left + 28, -1, "start")
    elif min(size) >= 64:
        box = (max(72, text_width + 10), 72)
        shield, words = "translate(0 -14) scale(1.5)", _words(title, detail, 0, 15, "middle")
    else:
        box, shield, words = (30, 30), "scale(1)", ""
    fit = min(width / box[0], height / box[1])
    scale = min(fit, max(1.25, fit / 2))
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
