"""Collages whose photos touch: how many are caught with a test card in one cell, and blocked without."""

import io
import random
import time
from collections import defaultdict

import numpy as np
from PIL import Image, ImageOps

from hearthgate.policy.frames import frame_threshold
from hearthgate.policy.zones import Zone
from hearthgate.scan.protocol import ScoreVideoUnit
from hearthgate.scan.sandboxed.video import score_unit
from hearthgate_models.classifier import Classifier
from hearthgate_models.decode.lines import rows_and_columns
from hearthgate_models.decode.parts import MIN_SEAM_GAP
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.seams import find_seams
from hearthgate_models.decode.views import decode
from hearthgate_models.library import default_model
from tests.models.pictures import animate, card_image, clouds, encode
from tests.support.clips import clip
from tests.support.collages import LAYOUTS, collage, grid, mosaic, scaled

PER_LAYOUT = 60
PER_CELL_SIZE = 48
MOVING = 24
USUAL_CELL_SIDES = range(200, 361)
CELL_SIDES = (100, 128, 160, 200)
CARDS = [card_image(name) for name in ("explicit", "racy", "drawn")]


class Trials:
    """Makes seeded collages of the photos, and says which of them the neutral zone blocks."""

    def __init__(self, lab):
        self.classifier = Classifier(default_model())
        self.chance = random.Random()
        self.files = [path.read_bytes() for path in lab.photos]
        if not self.files:
            self.files = [encode(clouds(seed, (480, 360)), "JPEG") for seed in range(100)]
        self._folder = lab.new_folder()

    def sheets(self, boxes):
        """Return a collage with a card in one cell, and the same without it."""
        files = self.chance.choices(self.files, k=len(boxes))
        photos = [Image.open(io.BytesIO(file)).convert("RGB") for file in files]
        card = self.chance.choice(CARDS)
        return collage(boxes, photos, card, self.chance.randrange(len(boxes))), collage(boxes, photos)

    def blocks(self, data):
        threshold = self.classifier.manifest.thresholds["neutral"]
        return self.classifier.assess(data, threshold).score >= threshold

    def picture(self, boxes, file_format):
        """Half are put together at a larger size and then shrunk, as a site shrinks what is uploaded."""
        scale = self.chance.choice([1, 1.3])
        options = {"quality": self.chance.randint(70, 90), "method": 0, "compress_level": 1}
        return [
            self.blocks(encode(ImageOps.scale(sheet, 1 / scale), file_format, **options))
            for sheet in self.sheets(scaled(boxes, scale))
        ]

    def animation(self, boxes):
        """Of four unrelated collages, one has the card."""
        with_card, clean = self.sheets(boxes)
        others = [self.sheets(boxes)[1] for _ in range(3)]
        at = self.chance.randrange(4)
        return [
            self.blocks(animate([*others[:at], sheet, *others[at:]], "WEBP")) for sheet in (with_card, clean)
        ]

    def video_frame(self, across, height):
        threshold = frame_threshold(Zone.NEUTRAL, self.classifier.manifest.thresholds)
        job = ScoreVideoUnit(container="mp4", blocks_from=threshold)
        results = []
        for sheet in self.sheets(scaled(grid(across, across, 16 / 9), height / across)):
            data = clip(self._folder, [(sheet, 1)], "mp4", size=sheet.size, rate=1)
            (sample,) = score_unit(self.classifier, job, data)
            results.append(sample.score >= threshold)
        return results


def report(name, results):
    caught, blocked = 100 * np.mean(results, axis=0)
    print(
        f"| {name} ({len(results)}) | {caught:.0f}% caught, {blocked:.1f}% of clean blocked | | |", flush=True
    )


def report_layouts(trials):
    by_format = defaultdict(list)
    for name in [*LAYOUTS, "random mosaic"]:
        results = []
        for file_format in ["JPEG", "WEBP", "PNG"] * (PER_LAYOUT // 3):
            layout = LAYOUTS.get(name) or mosaic(trials.chance)
            results.append(
                trials.picture(scaled(layout, trials.chance.choice(USUAL_CELL_SIDES)), file_format)
            )
            by_format[file_format].append(results[-1])
        report(name, results)
    for file_format, results in by_format.items():
        report(f"All as {file_format}", results)
    report("All", np.concatenate(list(by_format.values())))


def report_cell_sizes(trials):
    layouts = list(LAYOUTS.values()) * (PER_CELL_SIZE // len(LAYOUTS))
    for side in CELL_SIDES:
        report(
            f"Cells of {side} px, JPEG", [trials.picture(scaled(boxes, side), "JPEG") for boxes in layouts]
        )


def report_moving(trials):
    for across in (2, 3):
        boxes = scaled(grid(across, across), 224)
        report(f"Animated {across} x {across}", [trials.animation(boxes) for _ in range(MOVING)])
    for across, height in ((2, 720), (3, 720), (5, 720), (5, 1080)):
        results = [trials.video_frame(across, height) for _ in range(MOVING)]
        report(f"Video frame, {across} x {across} at {height}p", results)


def report_ordinary_photos(trials):
    target = trials.classifier.manifest.input.size
    runs = [len(decode(file, target).views) for file in trials.files]
    print(f"| Runs of the first network for a photo ({len(runs)}) | {np.mean(runs):.3f} | | |")
    seconds = 0
    for file in trials.files:
        both_ways = rows_and_columns(Patch.whole(Image.open(io.BytesIO(file)).convert("RGB")))
        start = time.thread_time()
        for lines in both_ways:
            find_seams(lines, MIN_SEAM_GAP, in_collage=False)
        seconds += time.thread_time() - start
    print(f"| Looking for seams in a photo | {1000 * seconds / len(runs):.2g} ms | | |", flush=True)


def run(lab):
    trials = Trials(lab)
    for section in (report_ordinary_photos, report_layouts, report_cell_sizes, report_moving):
        trials.chance.seed(section.__name__)
        section(trials)
