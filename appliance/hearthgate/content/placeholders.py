"""What is shown in place of a picture."""

from html import escape

from hearthgate.policy.scans import Scan, Scored, Size, Unscanned

UNKNOWN_SIZE = (320, 240)

_BACKGROUND, _INK, _FAINT_INK = "#e8ebf0", "#2b3340", "#566173"
_GRADE_COLOURS = {"questionable": "#b7791f", "racy": "#d0591b", "explicit": "#c22f3d"}
_SHIELD = "M0-10 8-7V0C8 5 4.5 8.5 0 10-4.5 8.5-8 5-8 0V-7Z"


def _caption(scan: Scan) -> tuple[str, str]:
    match scan:
        case Scored(grade=grade, score=score):
            return grade, f"{score:.2f}"
        case Unscanned(why=why):
            return "not scanned", why
        case _:
            return "hidden", ""


def badge_svg(scan: Scan) -> bytes:
    """Only presentation attributes are used, because the origin's CSP may forbid styles."""
    size = scan.size or UNKNOWN_SIZE
    return _svg(size, f'<rect width="100%" height="100%" fill="{_BACKGROUND}"/>{_badge(scan, size)}')


def _svg(size: Size, content: str) -> bytes:
    width, height = size
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">{content}</svg>'
    ).encode()


def _badge(scan: Scan, size: Size) -> str:
    width, height = size
    title, detail = _caption(scan)
    colour = _GRADE_COLOURS.get(title, _FAINT_INK)
    # The badge is drawn in units of its own, then scaled. Small pictures get less of it, not tinier text.
    if min(size) < 64 and width < 3 * height:
        box, shield, lines = (26, 26), "", []
    elif width >= 3 * height:
        box = (max(116, 44 + 5 * len(detail)), 40)
        shield = f"translate({18 - box[0] / 2:g}) scale(1.3)"
        lines = [
            (36 - box[0] / 2, -1, "start", 11, _INK, title),
            (36 - box[0] / 2, 11, "start", 9, _FAINT_INK, detail),
        ]
    else:
        box, shield = (max(88, 5 * len(detail)), 76), "translate(0 -14) scale(1.5)"
        lines = [(0, 16, "middle", 11, _INK, title), (0, 28, "middle", 9, _FAINT_INK, detail)]
    scale = min(width / box[0], height / box[1])
    scale = min(scale, max(1.2, scale * 0.55))
    text = "".join(
        f'<text x="{x:g}" y="{y}" text-anchor="{anchor}" font-size="{points}" fill="{ink}">'
        f"{escape(words)}</text>"
        for x, y, anchor, points, ink, words in lines
    )
    return (
        f"<title>Hidden by Hearthgate: {escape(title)}, {escape(detail)}</title>"
        f'<g transform="translate({width / 2:g} {height / 2:g}) scale({scale:.3f})" font-family="sans-serif">'
        f'<g transform="{shield or "scale(1)"}"><path d="{_SHIELD}" fill="{colour}"/>'
        f'<path d="M-3.5 0h7" stroke="#fff" stroke-width="2.2" stroke-linecap="round"/></g>{text}</g>'
    )
