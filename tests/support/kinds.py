"""Two kinds of drawn picture, each in endless variety."""

import random

from PIL import Image, ImageDraw

from tests.support.pictures import encode

SIDE = 224


def dots(seed):
    chance, picture = random.Random(seed), Image.new("RGB", (SIDE, SIDE), "#2a7a3a")
    for _ in range(120):
        centre = chance.randrange(SIDE), chance.randrange(SIDE)
        ImageDraw.Draw(picture).circle(centre, chance.randint(3, 7), "#f0f040")
    return encode(picture)


def stripes(seed):
    chance, picture = random.Random(seed), Image.new("RGB", (SIDE, SIDE), "#203090")
    for start in range(-SIDE, SIDE, 16):
        ImageDraw.Draw(picture).line((start, 0, start + SIDE, SIDE), "#d0e0ff", chance.randint(2, 8))
    return encode(picture)


def folder_of(folder, pictures):
    folder.mkdir()
    for number, picture in enumerate(pictures):
        (folder / f"{number}.png").write_bytes(picture)
    return folder
