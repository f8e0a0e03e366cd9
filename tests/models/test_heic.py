"""HEIC as phones write it: a grid of 512 px tiles, a thumbnail, and a rotation in the container."""

import io
import json
import struct

import numpy as np
import pillow_heif
import pytest

from hearthgate_models.decode.views import decode
from hearthgate_models.errors import PictureError
from tests.models.pictures import card_image, clouds
from tests.models.test_decode import TARGET, difference, oriented
from tests.support.box import invoke

TILE_SIDE = 512
THUMBNAIL_SIDE = 320
# Neither side is a whole number of tiles, so the decoder must cut the last ones short.
SIZE = (1100, 600)
TILES = 6
PHOTO = clouds(1, SIZE)
DEGREES_BY_ORIENTATION = {1: 0, 3: 180, 6: -90, 8: 90}


def tiled(image, bits=8, orientation=1):
    if bits == 8:
        mode = "RGB"
        pixels = image.tobytes()
    else:
        mode = "RGB;16"
        pixels = (np.asarray(image, "<u2") * 257).tobytes()
    file = io.BytesIO()
    pillow_heif.encode(
        mode,
        image.size,
        pixels,
        file,
        quality=70,
        tile_size=TILE_SIDE,
        thumbnails=[THUMBNAIL_SIDE],
        exif=oriented(orientation).tobytes(),
        enc_params={"preset": "ultrafast"},
    )
    return file.getvalue()


@pytest.mark.parametrize(("bits", "orientation"), [(8, 1), (8, 3), (8, 6), (10, 1), (10, 8)])
def test_tiles_are_joined_and_turned_upright_once(bits, orientation):
    data = tiled(PHOTO, bits, orientation)
    info = pillow_heif.open_heif(data).info
    assert info["tiling"]["num_columns"] * info["tiling"]["num_rows"] == TILES
    assert (info["bit_depth"], info["thumbnails"]) == (bits, [THUMBNAIL_SIDE])

    shown = PHOTO.rotate(DEGREES_BY_ORIENTATION[orientation], expand=True)
    picture = decode(data, TARGET)
    (view,) = picture.views
    assert (picture.width, picture.height) == shown.size
    assert view.longer_side == max(SIZE), "the thumbnail was scanned instead of the picture"
    assert difference(view, shown) < 3


def test_a_file_that_is_cut_short_is_scored_on_the_tiles_that_it_has():
    data = tiled(PHOTO)
    (view,) = decode(data[: len(data) * 4 // 10], TARGET).views
    assert difference(view, PHOTO.crop((0, 0, TILE_SIDE, TILE_SIDE))) < 3
    with pytest.raises(PictureError, match="damaged picture"):
        decode(data[: len(data) // 10], TARGET)


@pytest.mark.parametrize(
    ("claimed", "cause"), [((12000, 11000), "over 120 megapixels"), ((16, 16), "damaged picture")]
)
def test_a_header_that_claims_a_vast_or_a_tiny_size_is_refused(claimed, cause):
    data = tiled(PHOTO).replace(struct.pack(">2I", *SIZE), struct.pack(">2I", *claimed))
    with pytest.raises(PictureError, match=cause):
        decode(data, TARGET)


def test_the_sandboxed_worker_can_load_the_decoder(tmp_path, default_folder):
    (tmp_path / "card.heic").write_bytes(tiled(card_image("explicit").resize(SIZE), bits=10))
    (tmp_path / "photo.heic").write_bytes(tiled(PHOTO, orientation=6))
    result = invoke(tmp_path / "state", "scan", "--json", tmp_path / "card.heic", tmp_path / "photo.heic")
    card, photo = map(json.loads, result.stdout.splitlines())
    assert card["blocked_in"] == ["trusted", "neutral", "untrusted"]
    assert "neutral" not in photo["blocked_in"]
