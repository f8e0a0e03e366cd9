"""Pages as Chromium draws them on a phone and on a desktop, each with a slot into which any photo is put."""

import random

from PIL import Image, ImageChops, ImageOps

from tests.support.browser import chromium

LAYOUTS_OF_EACH_KIND = 12
WORDS = ["the", "kettle", "is", "on", "and", "Monday", "brings", "light", "rain", "to", "every", "valley"]
THEMES = [("#fff", "#111", "#eef0f3"), ("#000", "#eee", "#24262b"), ("#f6f1e7", "#321", "#fff")]
STYLE = """body{{margin:0;font:{font}px/1.45 sans-serif;background:{paper};color:{ink};overflow:hidden}}
p,h1{{margin:10px 14px}} .bar{{padding:12px;background:{panel};border-bottom:1px solid #8886}}
.row{{display:flex;gap:12px;align-items:center;margin:8px 12px}}
.dot{{width:36px;height:36px;border-radius:50%;background:linear-gradient({accent},#fb5);flex:none}}
.box{{background:{panel};border-radius:12px;padding:6px;margin:10px;box-shadow:0 1px 3px #0005}}
#slot{{background:var(--slot);aspect-ratio:{aspect};border-radius:{radius}px}}"""
PHONE_BARS = """<div class=bar style="background:{accent};color:#fff">9:41<br><b>{short}</b></div>
<div class=bar style="position:fixed;bottom:0;width:100%;word-spacing:30px">Home Search New Me</div>"""
BROWSER_BARS = """<div class=bar style="background:#ccd;color:#222">{short} &times; &nbsp; {short} &times;
</div><div class=bar>&larr; &rarr; <span style="border:1px solid #888;border-radius:9px;
padding:3px 300px 3px 9px">example.org/news</span></div>
<div class=bar style="background:{accent};color:#fff"><b>{short}</b></div>"""
AUTHOR = "<div class=row><div class=dot></div><b>{short}</b></div>"
# Each kind has a screen's width, height and pixel ratio, and a page.
KINDS = {
    "phone feed": (
        (390, 844, 2),
        f"{PHONE_BARS}<p>{{line}}</p>{AUTHOR}<div id=slot style='margin:0 {{radius}}px'></div>"
        f"<p>{{text}}</p>{AUTHOR}<p>{{text}}</p>",
    ),
    "phone chat": (
        (390, 844, 2),
        f"{PHONE_BARS}<div class=box style='width:60%'>{{line}}</div>"
        "<div class=box style='width:{percent}%;margin-left:auto'><div id=slot></div>{short}</div>"
        "<div class=box style='width:70%'>{line}</div><div class=box style='width:40%'>{text}</div>",
    ),
    "desktop article": (
        (1440, 900, 1),
        f"{BROWSER_BARS}<div style='display:flex'><div class=box style='width:220px;flex:none'>{AUTHOR * 9}"
        "</div><div><h1>{short}</h1><p>{text}</p>"
        "<div id=slot style='float:right;width:{pixels}px;margin:14px'></div>"
        + "<p>{text} {text}</p>" * 8
        + "</div></div>",
    ),
    "desktop feed": (
        (1440, 900, 1),
        f"{BROWSER_BARS}<div style='display:flex;justify-content:space-between'><div>{AUTHOR * 7}</div>"
        f"<div class=box style='width:{{pixels}}px'>{AUTHOR}<p>{{line}}</p><div id=slot></div><p>{{text}}</p>"
        "</div><div style='width:300px'><div class=box>{text}</div><div class=box>{text}</div></div></div>",
    ),
}


def draw_layouts(folder, seed=0):
    """Write each page twice, with a black slot and with a white one. Half of the slots are upright."""
    chance = random.Random(seed)
    with chromium(folder) as browser:
        for kind, ((width, height, ratio), body) in KINDS.items():
            page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=ratio)
            for number in range(LAYOUTS_OF_EACH_KIND):
                page.set_content(f"<style>{STYLE}</style>{body}".format(**_choices(chance, number % 2)))
                for slot in ("black", "white"):
                    page.evaluate("colour => document.body.style.setProperty('--slot', colour)", slot)
                    page.screenshot(path=folder / f"{kind} {number} {slot}.png")


def screenshot(folder, kind, photo, chance):
    number = 2 * chance.randrange(LAYOUTS_OF_EACH_KIND // 2) + (photo.height > photo.width)
    page, lit = (
        Image.open(folder / f"{kind} {number} {slot}.png").convert("RGB") for slot in ("black", "white")
    )
    mask = ImageChops.difference(page, lit).convert("L")
    # Chromium draws rounded corners a level or two differently each time.
    box = mask.point(lambda level: level > 127).getbbox()
    mask = mask.crop(box)
    page.paste(ImageOps.fit(photo, mask.size), box, mask)
    return page


def _choices(chance, is_upright):
    paper, ink, panel = chance.choice(THEMES)
    lengths = {"short": 3, "line": chance.randint(6, 20), "text": chance.randint(30, 60)}
    return {name: " ".join(chance.choices(WORDS, k=length)) for name, length in lengths.items()} | {
        "paper": paper,
        "ink": ink,
        "panel": panel,
        "accent": chance.choice(["#1769e0", "#0a7d55", "#b3261e", "#333"]),
        "font": chance.randint(14, 17),
        "radius": chance.choice([0, 8, 14]),
        "aspect": chance.choice(["3/4", "4/5"] if is_upright else ["4/3", "3/2"]),
        "percent": chance.randint(55, 75),
        "pixels": chance.randint(300, 420) if is_upright else chance.randint(380, 560),
    }
