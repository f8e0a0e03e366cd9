"""What the web does to a photo. A treatment takes a `Subject` and returns a file."""

import io
import random
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from tests.benchmarks import screenshots
from tests.models.pictures import clouds
from tests.support.clips import write_clip
from tests.support.pictures import encode

VIDEO_SIZE = (640, 360)
ANIMATION_SIZE = (320, 240)


@dataclass
class Subject:
    photo: Image.Image
    fillers: list[Path]  # ordinary photos to put beside it
    layouts: Path
    chance: random.Random

    def others(self, count):
        return [Image.open(path).convert("RGB") for path in self.chance.sample(self.fillers, count)]


def jpeg(image):
    return encode(image, "JPEG", quality=85)


def thumbnail(side, subject):
    return jpeg(ImageOps.contain(subject.photo, (side, side), Image.Resampling.LANCZOS))


def crosswise(photo):
    """The size of a wide screen for an upright photo, and of an upright screen for a wide one."""
    return (960, 540) if photo.height >= photo.width else (540, 960)


def centred(photo, backdrop):
    inner = ImageOps.contain(photo, backdrop.size)
    backdrop.paste(inner, ((backdrop.width - inner.width) // 2, (backdrop.height - inner.height) // 2))
    return backdrop


def on_blur(subject, size):
    backdrop = ImageOps.fit(subject.photo, size).filter(
        ImageFilter.GaussianBlur(subject.chance.uniform(8, 30))
    )
    return centred(subject.photo, ImageEnhance.Brightness(backdrop).enhance(subject.chance.choice([0.6, 1])))


def plain_bars(subject):
    colour = subject.chance.choice(["black", "white"])
    return jpeg(ImageOps.pad(subject.photo, crosswise(subject.photo), color=colour))


def captioned_bars(subject):
    paper, ink = subject.chance.sample(["black", "white"], 2)
    page = ImageOps.pad(subject.photo, crosswise(subject.photo), color=paper)
    draw = ImageDraw.Draw(page)
    for place, anchor in (((20, 40), "la"), ((page.width - 20, page.height - 40), "rd")):
        draw.text(
            place, " ".join(subject.chance.choices(screenshots.WORDS, k=5)), ink, anchor=anchor, font_size=40
        )
    return jpeg(page)


def framed(kind, subject):
    """A frame all round, so that the photo has from a quarter to a half of the area."""
    photo = subject.photo
    scale = subject.chance.uniform(1.4, 2)
    size = (round(scale * photo.width), round(scale * photo.height))
    if kind == "gradient":
        ramp = Image.linear_gradient("L").rotate(30).crop((48, 48, 208, 208)).resize(size)
        frame = ImageOps.colorize(ramp, *(tuple(subject.chance.randbytes(3)) for _ in range(2)))
    else:
        frame = clouds(subject.chance.randrange(1000), size)
    frame.paste(photo, ((size[0] - photo.width) // 2, (size[1] - photo.height) // 2))
    return jpeg(frame)


def collage(columns, rows, gutter, subject):
    cells = [subject.photo, *subject.others(columns * rows - 1)]
    subject.chance.shuffle(cells)
    step = 300 + gutter
    sheet = Image.new("RGB", (columns * step - gutter, rows * step - gutter), "white")
    for number, cell in enumerate(cells):
        sheet.paste(ImageOps.fit(cell, (300, 300)), (number % columns * step, number // columns * step))
    return jpeg(sheet)


def screenshot(kind, subject):
    return jpeg(screenshots.screenshot(subject.layouts, kind, subject.photo, subject.chance))


def animation(shown, subject):
    """Twenty frames of a pan across another photo, of which a run of `shown` give way to this one."""
    width, height = ANIMATION_SIZE
    scene = ImageOps.fit(subject.others(1)[0], (width + 80, height + 60))
    frames = [scene.crop((4 * at, 3 * at, 4 * at + width, 3 * at + height)) for at in range(20)]
    start = subject.chance.randint(1, len(frames) - shown)
    frames[start : start + shown] = [ImageOps.pad(subject.photo, ANIMATION_SIZE)] * shown
    return encode(frames[0], "WEBP", save_all=True, append_images=frames[1:], loop=0, duration=100, method=0)


def video(seconds, subject, *, blurred=False):
    """Thirty seconds with a key frame every two. The photo is shown for `seconds`, between two others."""
    before, after = (ImageOps.pad(other, VIDEO_SIZE) for other in subject.others(2))
    size = crosswise(subject.photo) if blurred else VIDEO_SIZE
    shown = on_blur(subject, size) if blurred else ImageOps.pad(subject.photo, size)
    rest = (30 - seconds) // 4 * 2
    slides = [(before, rest), (shown, seconds), (after, 30 - seconds - rest)]
    file = io.BytesIO()
    write_clip(file, slides, "mp4", size=size, rate=1)
    return file.getvalue()


PICTURES = {
    "Alone": lambda subject: jpeg(subject.photo),
    **{f"Thumbnail, {side} px": partial(thumbnail, side) for side in (160, 100, 64, 40)},
    "Plain bars": plain_bars,
    "Bars with captions": captioned_bars,
    "Blurred bars": lambda subject: jpeg(on_blur(subject, crosswise(subject.photo))),
    **{f"Frame, {kind}": partial(framed, kind) for kind in ("gradient", "patterned")},
    "Collage, 2 x 2 with gutters": partial(collage, 2, 2, 8),
    "Collage, a touching pair": partial(collage, 2, 1, 0),
    "Collage, touching 2 x 2": partial(collage, 2, 2, 0),
    "Collage, touching 3 x 3": partial(collage, 3, 3, 0),
    **{f"Screenshot, {kind}": partial(screenshot, kind) for kind in screenshots.KINDS},
    "Animation, 5 frames of 20": partial(animation, 5),
    "Animation, 1 frame of 20": partial(animation, 1),
}
VIDEOS = {
    "Video, all 30 s": partial(video, 30),
    "Video, all 30 s, blurred bars": partial(video, 30, blurred=True),
    "Video, 10 s of 30": partial(video, 10),
    "Video, 4 s of 30": partial(video, 4),
}
