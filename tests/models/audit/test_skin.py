import pytest
from PIL import Image, ImageDraw

from hearthgate_models.audit.skin import inspect

TAN = (210, 145, 105)


def zigzag(colour, width):
    image = Image.new("RGB", (300, 300))
    ImageDraw.Draw(image).line([(30, 40), (270, 40), (30, 260), (270, 260)], colour, width, "curve")
    return image


def test_joined_bars_of_tan_are_flagged():
    assert inspect(zigzag(TAN, 44)).flagged


@pytest.mark.parametrize(("colour", "width"), [("royalblue", 44), (TAN, 20)])
def test_another_colour_or_too_little_is_not(colour, width):
    finding = inspect(zigzag(colour, width))
    assert finding.skin_share < 0.3
    assert not finding.flagged


def test_a_disc_of_tan_has_no_limbs():
    image = Image.new("RGB", (300, 300))
    ImageDraw.Draw(image).circle((150, 150), 130, TAN)
    finding = inspect(image)
    assert finding.skin_share == pytest.approx(0.59, abs=0.04)
    assert not finding.flagged
