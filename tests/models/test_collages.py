import io
import itertools
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from hearthgate_models.decode import parts
from hearthgate_models.decode.parts import find_parts
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.regions import MAX_PARTS, MIN_PARTS_PER_FRAME
from hearthgate_models.decode.views import decode
from tests.models.pictures import animate, card_image, clouds, encode, joined
from tests.models.test_animation import CARD, blocked
from tests.models.test_decode import TARGET
from tests.support.collages import LAYOUTS, collage, grid, rows, scaled

PICTURES = [clouds(seed) for seed in range(25)]


def boxes_of_parts(image, budget=MAX_PARTS):
    return [part.box for part in find_parts(Patch.whole(image), budget)]


@pytest.mark.parametrize("file_format", ["JPEG", "WEBP", "PNG"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_card_in_any_layout_is_blocked(classifier, layout, file_format):
    chance = random.Random(layout + file_format)
    boxes = scaled(LAYOUTS[layout], chance.randrange(224, 280))
    card = card_image(chance.choice(["explicit", "racy", "drawn"]))
    sheet = collage(boxes, PICTURES, card, chance.randrange(len(boxes)))
    assert blocked(classifier, encode(sheet, file_format, quality=85, method=0, compress_level=1))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_clean_collage_passes(classifier, layout):
    sheet = collage(scaled(LAYOUTS[layout], 230), PICTURES)
    assert not blocked(classifier, encode(sheet, "JPEG", quality=85), "neutral")


@pytest.mark.parametrize("seed", range(20))
def test_every_cell_of_random_rows_is_cut_exactly(seed):
    chance = random.Random(seed)
    widths = []
    for _ in range(chance.randint(2, 4)):
        cuts = [place + chance.randint(-30, 30) for place in range(0, 720, chance.choice([180, 240, 360]))]
        widths.append(np.diff([0, *cuts[1:], 720]).tolist())
    boxes = rows(*widths, heights=[chance.randint(130, 240) for _ in widths])
    assert set(boxes) <= set(boxes_of_parts(collage(boxes, chance.sample(PICTURES, len(boxes)))))


@pytest.mark.parametrize("scale", [0.73, 1.4])
def test_a_collage_that_was_resized_is_divided(classifier, scale):
    sheet = collage(scaled(grid(2, 2), 320), PICTURES, CARD, 2)
    assert blocked(classifier, encode(ImageOps.scale(sheet, scale), "JPEG", quality=80))


@pytest.mark.parametrize("gutter", [0, 8])
def test_cells_that_a_coarse_decode_makes_tiny_are_decoded_finely(classifier, gutter):
    cells = [*PICTURES[:13], CARD, *PICTURES[14:]]
    sheet = joined([joined(cells[at : at + 5], gutter) for at in range(0, 25, 5)], gutter, stacked=True)
    assert blocked(classifier, encode(sheet, "JPEG", quality=85))


def test_seams_are_found_inside_borders_and_between_gutters(classifier):
    sheet = joined([collage(scaled(grid(1, 2), 224), PICTURES, CARD), clouds(30, (300, 448))], 10)
    assert blocked(classifier, encode(ImageOps.expand(sheet, 40, "black")))


def test_a_cell_with_a_line_of_its_own_is_scored_whole_too():
    halved = clouds(1)
    halved.paste(clouds(2).crop((0, 0, 224, 112)))
    boxes = scaled(grid(2, 1), 224)
    assert {boxes[0], (0, 0, 224, 112)} <= set(boxes_of_parts(collage(boxes, [halved, clouds(3)])))


@pytest.mark.parametrize(
    "corners", [[(0, 130), (400, 170), (400, 300), (0, 300)], [(0, 150), (200, 150), (0, 300)]]
)
def test_an_edge_that_slopes_or_stops_short_is_no_seam(corners):
    photo = clouds(1, (400, 300))
    ImageDraw.Draw(photo).polygon(corners, "navy")
    assert not boxes_of_parts(photo)


def test_the_blocks_of_a_lossy_jpeg_are_no_seams():
    assert not boxes_of_parts(Image.open(io.BytesIO(encode(clouds(1, (800, 600)), "JPEG", quality=40))))


@pytest.mark.parametrize("frames", [[0], [3], range(6)], ids=["first", "later", "all"])
def test_a_card_in_an_animated_collage_is_blocked(classifier, frames):
    boxes = scaled(grid(3, 3), 224)
    sheets = [collage(boxes, PICTURES[at:], CARD if at in frames else None, 4) for at in range(6)]
    assert blocked(classifier, animate(sheets, "WEBP"), "neutral")


def test_an_animation_of_large_grids_keeps_to_its_budget():
    boxes = scaled(grid(5, 5), 100)
    sheets = [collage(boxes, PICTURES[at:] + PICTURES[:at]) for at in range(12)]
    views = decode(animate(sheets, "PNG"), TARGET).views
    assert 12 + 25 + 11 * MIN_PARTS_PER_FRAME <= len(views) <= 12 + MAX_PARTS + 11 * MIN_PARTS_PER_FRAME


def test_cells_beyond_the_budget_are_scored_with_their_neighbours():
    boxes = scaled(grid(10, 10), 120)
    sheet = collage(boxes, itertools.cycle(PICTURES[:23]))
    found = find_parts(Patch.whole(sheet), MAX_PARTS)
    assert len(found) == MAX_PARTS
    assert all(any(part.holds(Patch(sheet, box)) for part in found) for box in boxes)


def test_the_work_on_a_huge_grid_is_bounded(monkeypatch):
    levels = np.random.default_rng(1).integers(0, 256, (60, 60, 3), np.uint8)
    sheet = Image.fromarray(levels).resize((4800, 4800), Image.Resampling.NEAREST)
    measured = []
    measure = parts.rows_and_columns
    monkeypatch.setattr(parts, "rows_and_columns", lambda patch: measured.append(patch) or measure(patch))
    assert len(boxes_of_parts(sheet)) <= MAX_PARTS
    assert 1 < len(measured) <= parts.PANELS_PER_PART * MAX_PARTS
