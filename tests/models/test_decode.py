import random
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from hearthgate_models.decode.limits import MAX_FRAMES, MAX_ICON_ENTRIES
from hearthgate_models.decode.views import Picture, TooSmall, decode
from hearthgate_models.errors import PictureError
from tests.models.pictures import clouds, encode

TARGET = (224, 160)
FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "ICO"]
SCENE = clouds(1, (240, 120))


def difference(view, expected):
    return np.abs(np.asarray(view.pixels, float) - np.asarray(expected.convert("RGB").resize(TARGET))).mean()


def oriented(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def icon(*entries):
    """Pack (side that the directory claims, PNG) pairs."""
    directory = struct.pack("<3H", 0, 1, len(entries))
    offset = 6 + 16 * len(entries)
    for side, png in entries:
        directory += struct.pack("<4B2H2I", side, side, 0, 0, 1, 32, len(png), offset)
        offset += len(png)
    return directory + b"".join(png for _, png in entries)


def png_claiming(width, height):
    png = encode(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">2I", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def gif_frame(image):
    gif = encode(image.convert("L"), "GIF", optimize=False)
    return gif[13 + 3 * 256 : -1]


def gif_of(screen, frames):
    greys = bytes(level for level in range(256) for _ in range(3))
    return b"GIF89a" + struct.pack("<2H3B", *screen, 0x87, 0, 0) + greys + b"".join(frames) + b";"


@pytest.mark.parametrize("file_format", FORMATS)
def test_every_browser_format_shows_the_same_scene(file_format):
    picture = decode(encode(SCENE, file_format, sizes=[SCENE.size]), TARGET)
    assert (picture.width, picture.height) == SCENE.size
    assert [difference(view, SCENE) < 6 for view in picture.views] == [True]


@pytest.mark.parametrize(
    ("mode", "file_format"), [("CMYK", "JPEG"), ("L", "JPEG"), ("P", "PNG"), ("LA", "PNG")]
)
def test_colour_modes(mode, file_format):
    image = SCENE.quantize() if mode == "P" else SCENE.convert(mode)
    (view,) = decode(encode(image, file_format), TARGET).views
    assert difference(view, image) < 6


def test_16_bit_grey_is_scaled_and_not_clipped():
    grey = SCENE.convert("L")
    (view,) = decode(encode(Image.fromarray(np.asarray(grey, np.uint16) * 257)), TARGET).views
    assert difference(view, grey) < 2


def test_16_bit_grey_keeps_its_transparent_level():
    (on_white,) = decode(encode(Image.new("I;16", (50, 50), 30000), transparency=30000), TARGET).views
    assert on_white.pixels.getcolors() == [(224 * 160, (255, 255, 255))]


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_obeyed(file_format, orientation):
    stored = SCENE.copy()
    stored.info["exif"] = oriented(orientation).tobytes()
    shown = ImageOps.exif_transpose(stored)
    picture = decode(encode(SCENE, file_format, exif=oriented(orientation)), TARGET)
    assert (picture.width, picture.height) == shown.size
    assert difference(picture.views[0], shown) < 6


def test_a_webp_with_an_orientation_is_seen_both_ways_up():
    stored, turned = decode(encode(SCENE, "WEBP", exif=oriented(3)), TARGET).views
    assert difference(stored, SCENE) < 6
    assert difference(turned, SCENE.rotate(180)) < 6


@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\xff\xff", b"Exif\0\0"])
def test_broken_exif_is_ignored(exif):
    assert difference(decode(encode(SCENE, "JPEG", exif=exif), TARGET).views[0], SCENE) < 6


def test_transparency_is_seen_on_white_and_on_black():
    image = SCENE.copy()
    image.putalpha(clouds(2, SCENE.size).convert("L"))
    for view, colour in zip(decode(encode(image), TARGET).views, ["white", "black"], strict=True):
        assert difference(view, Image.alpha_composite(Image.new("RGBA", image.size, colour), image)) < 2


def test_a_few_clear_pixels_need_no_second_view():
    image = SCENE.convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 4, 4))
    assert len(decode(encode(image), TARGET).views) == 1


@pytest.mark.parametrize("size", [(1, 1), (35, 35), (7, 900), (900, 7)])
@pytest.mark.parametrize("file_format", ["PNG", "GIF"])
def test_too_small(size, file_format):
    assert decode(encode(Image.new("RGB", size), file_format), TARGET) == TooSmall(*size)


@pytest.mark.parametrize("size", [(36, 8), (8, 36), (36, 36)])
def test_just_large_enough(size):
    assert isinstance(decode(encode(Image.new("RGB", size)), TARGET), Picture)


@pytest.mark.parametrize("frames", [[], [b"," + struct.pack("<4HB", 0, 0, 1, 1, 0) + b"\x02\x00"]])
def test_a_spacer_without_pixel_data_is_too_small_and_not_damaged(frames):
    spacer = b"GIF89a" + struct.pack("<2H3B", 1, 1, 0, 0, 0) + b"".join(frames) + b";"
    assert decode(spacer, TARGET) == TooSmall(1, 1)


@pytest.mark.parametrize("tiny_frames", [0, 3])
def test_a_gif_frame_larger_than_its_screen_is_scanned(tiny_frames):
    frames = [gif_frame(Image.new("L", (1, 1)))] * tiny_frames + [gif_frame(SCENE)]
    picture = decode(gif_of((1, 1), frames), TARGET)
    assert difference(picture.views[0], SCENE.convert("L")) < 2


def test_every_large_entry_of_an_icon_is_seen_whatever_the_directory_claims():
    other = clouds(2, (64, 64))
    picture = decode(
        icon((32, encode(clouds(3, (32, 32)))), (16, encode(SCENE)), (64, encode(other))), TARGET
    )
    assert (picture.width, picture.height) == SCENE.size
    small, large = sorted(picture.views, key=lambda view: view.longer_side)
    assert difference(small, other) < 3
    assert difference(large, SCENE) < 3


def test_a_favicon_is_too_small():
    favicon = encode(clouds(1), "ICO", sizes=[(16, 16), (32, 32)], bitmap_format="bmp")
    assert decode(favicon, TARGET) == TooSmall(32, 32)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
def test_a_50_megapixel_photo(file_format):
    picture = decode(encode(Image.new("RGB", (8660, 5774), "teal"), file_format, compress_level=1), TARGET)
    assert (picture.width, picture.height) == (8660, 5774)
    assert difference(picture.views[0], Image.new("RGB", TARGET, "teal")) < 2


REFUSED = {
    "empty": (b"", "unknown or damaged format", None),
    "Targa": (encode(SCENE, "TGA"), "unknown or damaged format", None),
    "truncated": (encode(SCENE, "AVIF")[:-9], "damaged picture", SCENE.size),
    "empty icon": (icon(), "damaged picture", None),
    "huge": (png_claiming(12000, 11000), "over 120 megapixels", (12000, 11000)),
    "vast": (png_claiming(90000, 90000), "over 120 megapixels", None),
    "huge icon": (icon((16, png_claiming(12000, 11000))), "over 120 megapixels", (12000, 11000)),
    "crowded icon": (
        icon(*[(1, png_claiming(1, 1))] * (MAX_ICON_ENTRIES + 1)),
        "over 32 sizes in one icon",
        None,
    ),
    "endless spinner": (
        gif_of((1, 1), [gif_frame(Image.new("L", (1, 1)))] * (MAX_FRAMES + 1)),
        "over 5000 frames",
        (1, 1),
    ),
}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("data", "cause", "size"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_their_cause(data, cause, size):
    with pytest.raises(PictureError) as refusal:
        decode(data, TARGET)
    assert (str(refusal.value), refusal.value.size) == (cause, size)


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("file_format", FORMATS)
def test_damage_gives_a_result_or_a_picture_error(file_format):
    intact = encode(clouds(1, (48, 48)), file_format)
    dice = random.Random(1)
    refusals = 0
    for _ in range(100):
        data = bytearray(intact[: dice.choice([len(intact), dice.randrange(1, len(intact))])])
        data[dice.randrange(min(len(data), dice.choice([200, len(data)])))] = dice.randrange(256)
        try:
            assert isinstance(decode(bytes(data), TARGET), Picture | TooSmall)
        except PictureError:
            refusals += 1
    assert refusals > 0
