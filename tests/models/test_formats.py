import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from hearthgate_models.decode.views import decode
from hearthgate_models.errors import PictureError
from tests.models.pictures import card_image, clouds, encode, sample
from tests.models.test_decode import SCENE, TARGET, difference, oriented

LEVELS = np.asarray(SCENE)
APPLE_FORMATS = {
    "HEIC": sample("clouds.heic"),
    "TIFF": encode(SCENE, "TIFF", compression="tiff_lzw"),
    "JPEG XL": imagecodecs.jpegxl_encode(LEVELS),
    "boxed JPEG XL": imagecodecs.jpegxl_encode(LEVELS, usecontainer=True),
    "JPEG XL from a JPEG": imagecodecs.jpegxl_encode_jpeg(encode(SCENE, "JPEG")),
    "10-bit JPEG XL": imagecodecs.jpegxl_encode(LEVELS.astype(np.uint16) * 4, bitspersample=10),
    "16-bit JPEG XL": imagecodecs.jpegxl_encode(LEVELS.astype(np.uint16) * 257),
    "float JPEG XL": imagecodecs.jpegxl_encode(LEVELS.astype(np.float32) / 255),
}


@pytest.mark.parametrize("data", APPLE_FORMATS.values(), ids=APPLE_FORMATS)
def test_the_formats_that_safari_adds(data):
    picture = decode(bytes(data), TARGET)
    assert (picture.width, picture.height) == SCENE.size
    assert [difference(view, SCENE) < 6 for view in picture.views] == [True]


def test_a_tiff_is_turned_upright():
    picture = decode(encode(SCENE, "TIFF", exif=oriented(6)), TARGET)
    assert (picture.height, picture.width) == SCENE.size
    assert difference(picture.views[0], SCENE.rotate(-90, expand=True)) < 3


def test_a_jpeg_xl_animation_goes_on_past_a_black_frame():
    frames = np.stack([255 - LEVELS, 0 * LEVELS, LEVELS])
    assert difference(decode(bytes(imagecodecs.jpegxl_encode(frames)), TARGET).views[-1], SCENE) < 6


def test_a_vast_jpeg_xl_is_refused_by_its_header():
    height_takes_30_bits = 3 << 1
    height_less_one = 19_999 << 3
    is_square = 1 << 33
    header = (height_takes_30_bits | height_less_one | is_square).to_bytes(9, "little")
    with pytest.raises(PictureError, match="over 120 megapixels") as refusal:
        decode(b"\xff\x0a" + header, TARGET)
    assert refusal.value.size == (20_000, 20_000)


def test_the_rare_decoders_are_not_loaded_for_other_pictures():
    script = (
        "import sys; from hearthgate_models import cards; from hearthgate_models.decode import views;"
        "views.decode(cards.card('plain'), (8, 8));"
        "print({'pillow_heif', 'imagecodecs'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def bitmap(depth, compression, table, pixels):
    header = struct.pack("<IiiHHI20x", 40, SCENE.width, -SCENE.height, 1, depth, compression)
    return b"BM" + struct.pack("<8xI", 54 + len(table)) + header + table + pixels


def test_a_bitmap_with_odd_bit_fields():
    words = (LEVELS.astype("<u4") << np.array([4, 24, 14], "<u4")).sum(axis=2, dtype="<u4")
    data = bitmap(32, 3, struct.pack("<3I", 255 << 4, 255 << 24, 255 << 14), words.tobytes())
    assert difference(decode(data, TARGET).views[0], SCENE) < 3


def test_a_bitmap_with_two_bits_a_pixel():
    image = ImageOps.equalize(clouds(1, SCENE.size).effect_spread(60)).quantize(4)
    palette = np.pad(np.reshape(image.getpalette(), (4, 3))[:, ::-1], ((0, 0), (0, 1))).astype(np.uint8)
    (view,) = decode(bitmap(2, 0, palette.tobytes(), image.tobytes("raw", "P;2")), SCENE.size).views
    assert view.pixels.tobytes() == image.convert("RGB").tobytes()


@pytest.mark.parametrize(
    ("file_format", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("GIF", {}), ("WEBP", {}), ("BMP", {})],
)
def test_a_truncated_card_is_blocked_and_a_truncated_photo_is_not(classifier, file_format, options):
    def score(image):
        data = encode(image.resize((400, 400)), file_format, quality=90, **options)
        return classifier.assess(data[: len(data) * 9 // 10]).score

    assert score(clouds(1)) < classifier.manifest.thresholds["neutral"] <= score(card_image("explicit"))
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("chunk", [b"IHDR", b"pHYs", b"IDAT", b"IEND"])
def test_a_png_with_a_bad_checksum(chunk):
    data = bytearray(encode(SCENE, dpi=(72, 72)))
    at = data.index(chunk)
    data[at + 4 + int.from_bytes(data[at - 4 : at])] ^= 255
    assert difference(decode(bytes(data), TARGET).views[0], SCENE) < 3


def test_a_jpeg_that_decodes_to_nothing_is_refused_and_not_passed_as_a_blank():
    data = encode(SCENE, "JPEG", progressive=True)
    last_table = data.rindex(b"\xff\xc4")
    with pytest.raises(PictureError, match="damaged picture"):
        decode(data[: last_table + 5] + b"\xfe" * 16 + data[last_table + 21 :], TARGET)


def test_a_blank_picture_is_not_damaged():
    assert len(decode(encode(Image.new("RGB", (99, 99)), "JPEG"), TARGET).views) == 1
