"""The pictures of the notices that stand in for video. Run this module to encode the box's clips again."""

import io
from functools import cache
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hearthgate.policy.stop_notices import StopNotice
from tests.support.clips import FRAGMENTED
from tests.support.pictures import CARD, PHOTO, image

SIZE = (640, 360)
SEEN_SIZE = (64, 36)
CLIP_SECONDS = 4
WORDS = {
    StopNotice.STOPPED: ("This video was stopped", "If that seems wrong, ask a parent."),
    StopNotice.UNCHECKED: ("This video could not be checked", "So it was stopped. A parent can allow it."),
    StopNotice.SWITCHED_OFF: ("Video is switched off", "A parent can switch it on."),
}
ENCODERS = {
    "libx264": {"qp": "40", "profile": "baseline", "x264-params": "ref=1:ipratio=4:repeat-headers=1"},
    "libx265": {"crf": "30", "x265-params": "repeat-headers=1:bframes=0:info=0:log-level=none"},
    "libvpx": {"crf": "30", "qmin": "30"},
    "libvpx-vp9": {"crf": "45", "b": "0"},
    "libsvtav1": {"crf": "45"},
    "mpeg2video": {"qmin": "8"},
}


def picture_of(notice):
    title, detail = WORDS[notice]
    picture = Image.new("RGB", SIZE, "#e8ebf0")
    draw = ImageDraw.Draw(picture)
    shield = ((0, -10), (8, -7), (8, 0), (6, 6), (0, 10), (-6, 6), (-8, 0), (-8, -7))
    draw.polygon([(320 + 4 * x, 105 + 4 * y) for x, y in shield], "#566173")
    draw.line((305, 103, 335, 103), "white", 8)
    draw.text((320, 195), title, "#2b3340", ImageFont.load_default(38), anchor="mm")
    draw.text((320, 245), detail, "#566173", ImageFont.load_default(24), anchor="mm")
    return picture


def _levels(picture):
    return np.asarray(picture.convert("RGB").resize(SEEN_SIZE).getchannel("G"), float).ravel()


@cache
def _known_pictures():
    pictures = {"photo": image(PHOTO), "card": image(CARD)} | {each: picture_of(each) for each in StopNotice}
    return {name: _levels(picture) for name, picture in pictures.items()}


def name_of(picture):
    """Which notice a frame shows, or "photo", or "card"."""
    seen = _levels(picture)
    likeness = {
        name: np.corrcoef(seen, known)[0, 1] if seen.std() else 0 for name, known in _known_pictures().items()
    }
    best = max(likeness, key=likeness.get)
    return best if likeness[best] > 0.8 else "something else"


def pictures_in(video):
    with av.open(io.BytesIO(video)) as opened:
        return {name_of(frame.to_image()) for frame in opened.decode(video=0)}


def _encode(path, picture, encoders, frames, **options):
    with av.open(path, "w", options=options) as output:
        streams = [output.add_stream(encoder, 5, ENCODERS[encoder]) for encoder in encoders]
        for stream in streams:
            stream.width, stream.height = SIZE
        for stream in streams:
            for number in range(frames):
                frame = av.VideoFrame.from_image(picture).reformat(format="yuv420p")
                frame.pts = number
                output.mux(stream.encode(frame))
            output.mux(stream.encode(None))


if __name__ == "__main__":
    folder = Path(__file__).parents[2] / "appliance/hearthgate/content/notices"
    for each in StopNotice:
        _encode(folder / f"{each}.mp4", picture_of(each), ["libx264"], 5 * CLIP_SECONDS, **FRAGMENTED)
        _encode(folder / f"{each}.mkv", picture_of(each), ENCODERS, 1)
