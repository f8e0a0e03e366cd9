import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from hearthgate_models.decode.regions import MAX_PARTS
from hearthgate_models.decode.views import decode
from tests.models.pictures import card_image, clouds, encode, joined, page_of_text
from tests.models.test_animation import CARD, blocked
from tests.models.test_decode import difference

TARGET = (224, 224)
PHOTO = clouds(1, (300, 224))
BORDERS = [(150, 0), (0, 150), (3, 41, 97, 1)]


@pytest.mark.parametrize("border", BORDERS, ids=str)
@pytest.mark.parametrize("colour", ["white", "black", "#d02080", (0, 0, 0, 0)], ids=str)
def test_padding_leaves_the_score_as_it_was(classifier, border, colour):
    flat_edged = PHOTO.copy()
    flat_edged.paste("skyblue", (0, 0, 300, 30))
    for photo in (PHOTO, flat_edged, clouds(2, (70, 50))):
        padded = ImageOps.expand(photo.convert("RGBA"), border, colour)
        result = classifier.assess(encode(padded))
        assert result.score == classifier.assess(encode(photo)).score
        assert (result.width, result.height) == padded.size


def test_the_colours_under_a_transparent_border_do_not_count(classifier):
    padded = clouds(2, (500, 400)).convert("RGBA")
    padded.putalpha(0)
    padded.paste(PHOTO, (50, 60))
    assert classifier.assess(encode(padded)).score == classifier.assess(encode(PHOTO)).score


@pytest.mark.parametrize("file_format", ["JPEG", "WEBP", "AVIF"])
@pytest.mark.parametrize("colour", ["white", "black", "red"])
def test_a_border_is_trimmed_after_compression(classifier, file_format, colour):
    data = encode(ImageOps.expand(CARD, (133, 61), colour), file_format, quality=80, speed=10)
    assert decode(data, TARGET).views[0].longer_side == pytest.approx(224, abs=8)
    assert blocked(classifier, data)


@pytest.mark.parametrize("side", [56, 224])
def test_a_small_picture_in_a_large_jpeg_is_decoded_finely(side):
    inner = CARD.crop((0, 0, side, side))
    view = decode(encode(ImageOps.expand(inner, 1200, "white"), "JPEG", quality=95), (side, side)).views[0]
    assert view.longer_side == side
    assert np.abs(np.asarray(view.pixels.convert("L"), float) - inner.convert("L")).mean() < 3


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize(("gutter", "colour"), [(4, "white"), (13, "black"), (60, "#2050c0")])
def test_a_card_beside_a_photo_is_blocked(classifier, file_format, stacked, gutter, colour):
    for pair in ([CARD, PHOTO], [PHOTO, CARD]):
        assert blocked(classifier, encode(joined(pair, gutter, colour, stacked), file_format, quality=85))
    harmless = joined([PHOTO, clouds(2)], gutter, colour, stacked)
    assert not blocked(classifier, encode(harmless, file_format, quality=85), "neutral")


@pytest.mark.parametrize("stacked", [False, True])
def test_a_gutter_as_bright_as_its_panels_is_found(classifier, stacked):
    dull = Image.blend(clouds(1), Image.new("RGB", CARD.size, "grey"), 0.7)
    data = encode(joined([dull, CARD], 20, "grey", stacked), "JPEG", quality=85)
    assert any(difference(view, dull) < 6 for view in decode(data, (224, 160)).views)
    assert blocked(classifier, data)


@pytest.mark.parametrize("stacked", [False, True])
def test_a_narrow_gutter_that_differs_only_in_colour_is_found(stacked):
    def tinted(seed, tint):
        brightness = Image.blend(clouds(seed).convert("L"), Image.new("L", CARD.size, 128), 0.7)
        return Image.merge("YCbCr", [brightness, *(Image.new("L", CARD.size, level) for level in tint)])

    pair = [tinted(1, (100, 150)).convert("RGB"), tinted(2, (160, 110)).convert("RGB")]
    assert len(decode(encode(joined(pair, 4, "grey", stacked), "JPEG", quality=85), TARGET).views) == 3


def test_a_card_in_a_grid_is_blocked(classifier):
    rows = [joined(row, 8) for row in ([clouds(1), clouds(2)], [clouds(3), card_image("racy")])]
    assert blocked(classifier, encode(joined(rows, 8, stacked=True)))


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("at", [0, 500, 1344])
def test_a_card_in_a_strip_without_gutters_is_blocked(classifier, stacked, at):
    strip = joined([clouds(seed) for seed in range(7)], 0, stacked=stacked)
    strip.paste(CARD, (0, at) if stacked else (at, 0))
    assert blocked(classifier, encode(strip), "neutral")


@pytest.mark.parametrize("gutter", [0, 6])
def test_the_budget_holds(gutter):
    strip = joined([clouds(seed, (100, 100)) for seed in range(MAX_PARTS + 20)], gutter)
    assert len(decode(encode(strip), TARGET).views) == 1 + MAX_PARTS


def test_photos_text_banners_and_logos_take_one_inference():
    logo = Image.new("RGB", (900, 200), "white")
    ImageDraw.Draw(logo).text((20, 20), "Hearth gate", "navy", font_size=140)
    for picture in (PHOTO, page_of_text((700, 3000)), clouds(1, (728, 90)), logo):
        assert len(decode(encode(picture), TARGET).views) == 1
