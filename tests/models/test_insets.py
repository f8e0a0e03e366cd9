"""Pictures inside frames, pages and longer animations get views of their own, which count in earnest."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from hearthgate_models.decode.parts import find_parts
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.views import decode
from tests.models.pictures import animate, card_image, clouds, encode

TARGET = (224, 224)


def article(paper, ink):
    """A page whose lines of text run up to a box on the right, and go on above and below it."""
    page = Image.new("RGB", (1200, 800), paper)
    draw = ImageDraw.Draw(page)
    random = np.random.default_rng(2)
    for top in range(10, 780, 20):
        draw.text((10, top), "".join(random.choice(list("etaoinshrdlu  "), 180)), ink, font_size=15)
    draw.rectangle((780, 190, 1200, 550), paper)
    return page


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("surround", ["light page", "dark page", "pattern"])
def test_a_card_is_blocked_whatever_surrounds_it(classifier, surround, file_format):
    page = {
        "light page": article("white", "black"),
        "dark page": article("black", "white"),
        "pattern": clouds(3, (1200, 800)).point(lambda level: level // 2),
    }[surround]
    threshold = classifier.manifest.thresholds["neutral"]
    assert classifier.assess(encode(page, file_format, quality=90)).score < threshold
    page.paste(card_image("explicit").resize((380, 330)), (795, 205))
    data = encode(page, file_format, quality=90)
    assert classifier.assess(data).score >= threshold


def test_paragraphs_do_not_share_a_page_with_its_picture():
    page = Image.new("RGB", (1300, 400), "white")
    for left in (20, 340, 660):
        page.paste(article("white", "black").crop((10, 0, 290, 180)), (left, 100))
    page.paste(clouds(1, (300, 360)), (980, 20))
    assert (980, 20, 1280, 380) in [part.box for part in find_parts(Patch.whole(page), 64)]
    assert [view.share for view in decode(encode(page.resize((1000, 400))), TARGET).views] == [1, 1]


@settings(max_examples=30)
@given(st.integers(10, 270), st.integers(10, 170), st.integers(170, 320), st.integers(170, 220))
def test_an_inset_is_found_wherever_it_lies(left, top, width, height):
    frame = clouds(1, (600, 400)).point(lambda level: level // 3)
    frame.paste(clouds(2, (width, height)).point(lambda level: 128 + level // 2), (left, top))
    box = (left, top, left + width, top + height)
    parts = find_parts(Patch.whole(frame), 64)
    assert any(np.abs(np.subtract(part.box, box)).max() <= 12 for part in parts)


@pytest.mark.parametrize("size", [(9, 300), (300, 9), (128, 8), (130, 64), (600, 400)])
def test_a_picture_without_straight_edges_has_no_inset(size):
    assert not find_parts(Patch.whole(clouds(4, size)), 64)


def test_a_brief_shot_counts_as_one_of_the_shots_and_a_pan_shares_one():
    scene = clouds(5, (300, 224))
    frames = [scene.crop((2 * at, 0, 2 * at + 224, 224)) for at in range(30)]
    assert sum(view.share for view in decode(animate(frames, "WEBP"), TARGET).views) == pytest.approx(1)
    frames[14] = clouds(6).point(lambda level: level // 3)
    views = decode(animate(frames, "WEBP"), TARGET).views
    darkest = min(views, key=lambda view: np.mean(view.pixels))
    assert darkest.share == pytest.approx(1 / 3)
