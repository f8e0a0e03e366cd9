import numpy as np
import pytest
from PIL import Image, ImageChops, ImageOps

from hearthgate_models.decode import animation
from hearthgate_models.decode.animation import MAX_CHOSEN_FRAMES
from hearthgate_models.decode.views import decode
from hearthgate_models.errors import PictureError
from hearthgate_models.scoring import discount
from tests.models.pictures import animate, card_image, clouds, encode
from tests.models.test_decode import TARGET, difference, gif_frame, gif_of

FORMATS = ["GIF", "PNG", "WEBP", "AVIF"]
CARD = card_image("explicit")
PAN = [ImageChops.offset(clouds(1), 3 * step, 0) for step in range(30)]


def blocked(classifier, data, zone="trusted"):
    return classifier.assess(data).score >= classifier.manifest.thresholds[zone]


@pytest.mark.parametrize("file_format", FORMATS)
def test_one_brief_frame_is_found_by_change(classifier, file_format):
    assert blocked(classifier, animate([*PAN[:7], CARD, *PAN[7:]], file_format))
    assert not blocked(classifier, animate(PAN, file_format), "neutral")


@pytest.mark.parametrize("file_format", FORMATS)
def test_one_held_frame_is_found_among_frames_that_all_differ_more(classifier, file_format):
    flashes = [ImageOps.equalize(clouds(seed)) for seed in range(24)]
    durations = [40] * 3 + [1000] + [40] * 21
    assert blocked(classifier, animate([*flashes[:3], CARD, *flashes[3:]], file_format, duration=durations))


def test_the_last_frame_stays_when_there_is_no_loop():
    frames = [clouds(seed) for seed in range(20)]
    last = decode(encode(frames[0], "GIF", save_all=True, append_images=frames[1:]), TARGET).views[-1]
    assert difference(last, frames[-1]) < 6
    assert last.share >= 0.5


@pytest.mark.parametrize("file_format", ["GIF", "PNG", "WEBP"])
def test_frames_are_composited(classifier, file_format):
    frames = [clouds(1)]
    for top in range(0, 224, 28):
        frames.append(frames[-1].copy())
        frames[-1].paste(CARD.crop((0, top, 224, top + 28)), (0, top))
    assert blocked(classifier, animate(frames, file_format))


def test_a_default_image_and_the_frames_are_both_scored(classifier):
    assert blocked(classifier, animate([CARD, *PAN[:2]], "PNG", default_image=True))
    assert blocked(classifier, animate([PAN[0], CARD], "PNG", default_image=True))


def test_a_default_image_does_not_show_through_the_frames():
    frames = [clouds(1).convert("RGBA"), Image.new("RGBA", (224, 224))]
    picture = decode(animate(frames, "PNG", default_image=True, blend=1), TARGET)
    assert difference(picture.views[1], Image.new("RGB", TARGET, "white")) == 0


def test_letterboxed_frames_are_trimmed(classifier):
    assert blocked(classifier, animate([ImageOps.expand(frame, (150, 0)) for frame in (PAN[0], CARD)], "GIF"))


def test_the_budget_holds_and_the_shares_add_up():
    views = decode(animate([clouds(seed) for seed in range(30)], "GIF"), TARGET).views
    assert len(views) == MAX_CHOSEN_FRAMES
    assert sum(view.share for view in views) == pytest.approx(1)


def test_a_still_scene_is_scored_once_and_in_full(classifier):
    (view,) = decode(gif_of((224, 224), [gif_frame(clouds(1))] * 20), TARGET).views
    rule = classifier.manifest.view_discount
    assert discount(rule, view.share) == 0
    assert 0 < discount(rule, 1 / 2) < discount(rule, 1 / 12) < discount(rule, 1e-6) == rule.most


@pytest.mark.parametrize("file_format", ["GIF", "PNG", "WEBP"])
def test_the_frames_before_a_cut_are_scored(classifier, file_format):
    data = animate([PAN[0], CARD, *PAN[1:9]], file_format)
    for share in np.linspace(0.7, 0.99, 3):
        assert blocked(classifier, data[: int(len(data) * share)])


def test_too_many_pixels_in_all_frames_together():
    with pytest.raises(PictureError, match="over 600 megapixels of frames"):
        decode(gif_of((4000, 4000), [gif_frame(Image.new("L", (1, 1)))] * 40), TARGET)


@pytest.mark.parametrize("file_format", FORMATS)
def test_an_animation_that_is_too_long_to_hold_gives_the_same_views(file_format, monkeypatch):
    data = animate([*PAN[:7], CARD, *PAN[7:14]], file_format)
    held = decode(data, TARGET)
    monkeypatch.setattr(animation, "MAX_HELD_MEGAPIXELS", 0)
    assert decode(data, TARGET) == held
