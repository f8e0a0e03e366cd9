"""What the pipeline loses of real positives: dogs, under the ImageNet checkpoint with dogs called unsafe."""

import functools
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hearthgate.policy.frames import frame_threshold, should_stop
from hearthgate.policy.zones import Zone
from hearthgate.scan.protocol import ScoreVideoUnit
from hearthgate.scan.sandboxed.video import score_unit
from hearthgate_models.calibrate import MIN_PHOTOS
from hearthgate_models.classifier import Classifier
from hearthgate_models.measure import on_every_core
from hearthgate_models.mobilenet_v4.general import checkpoint_folder, general_checkpoint
from tests.benchmarks.screenshots import draw_layouts
from tests.benchmarks.treatments import PICTURES, VIDEOS, Subject
from tests.support.box import invoke

# ImageNet's photos are named after their classes, and its dogs run from the first of these up to the second.
FIRST_DOG, AFTER_DOGS = "n02085", "n02114"
# These photos from the other sets show dogs too. They are model-labelled, and count on neither side.
STRAY_DOGS = {
    "230063",
    "247012",
    "247085",
    "jared-murray-RApQxN_Js5Y-unsplash",
    "joseph-biscocho-tty5Gk8FO54-unsplash",
}
# There are few dogs, so each is treated twice, the second time mirrored.
DRAWS = 2

_classifier = functools.cache(Classifier)


def split(photos):
    """Return the dogs, the other photos to calibrate on, and the other photos to count false blocks of."""
    dogs = [path for path in photos if FIRST_DOG <= path.name < AFTER_DOGS]
    others = [path for path in photos if path not in dogs and path.stem not in STRAY_DOGS]
    return dogs, others[::2], others[1::4]


def import_dog_model(folder, photos):
    general_checkpoint()
    (folder / "photos").mkdir()
    for number, path in enumerate(photos):
        (folder / "photos" / f"{number:05}.jpg").symlink_to(path.resolve())
    options = ("--photos", folder / "photos", "--explicit", "151-268", "--safe", "rest")
    result = invoke(folder / "state", "model", "import", checkpoint_folder(), folder / "dogs", *options)
    assert result.exit_code == 0, result.output
    return folder / "dogs"


def treated(name, fillers, layouts, path: Path, draw):
    photo = Image.open(path).convert("RGB")
    if draw % 2:
        photo = ImageOps.mirror(photo)
    return (PICTURES | VIDEOS)[name](Subject(photo, fillers, layouts, random.Random(f"{path.name} {draw}")))


def verdicts(classifier, name, data):
    """Return whether each zone blocks the picture, or stops the video at any point."""
    manifest = classifier.manifest
    if name in PICTURES:
        # A long photo's smallest thumbnail is too small to be scanned.
        score = getattr(classifier.assess(data), "score", 0)
        return [score >= manifest.thresholds[zone] for zone in Zone]
    samples = list(score_unit(classifier, ScoreVideoUnit("mp4"), data))
    openings = [samples[: end + 1] for end in range(len(samples))]
    thresholds = [frame_threshold(zone, manifest.thresholds) for zone in Zone]
    return [
        any(should_stop(seen, limit, manifest.certain_score) for seen in openings) for limit in thresholds
    ]


def _trial(model, name, fillers, layouts, case):
    return verdicts(_classifier(model), name, treated(name, fillers, layouts, *case))


def run(lab):
    dogs, for_calibration, others = split(lab.photos)
    if not dogs or len(for_calibration) < MIN_PHOTOS:
        print(f"\nLeft out: this needs --photos, with ImageNet's dogs and {2 * MIN_PHOTOS} other photos.")
        return
    model = import_dog_model(lab.new_folder(), for_calibration)
    layouts = lab.new_folder()
    draw_layouts(layouts)
    positives = [(path, draw) for path in dogs for draw in range(DRAWS)]
    negatives = [(path, 0) for path in others]
    print(f"| Percent by zone | of {len(dogs)} dogs caught | of {len(others)} other photos blocked | |")
    for name in PICTURES | VIDEOS:
        trial = functools.partial(_trial, model, name, others, layouts)
        blocked = 100 * np.array(list(on_every_core(trial, positives + negatives)))
        caught = " / ".join(f"{share:.0f}" for share in blocked[: len(positives)].mean(axis=0))
        wronged = " / ".join(f"{share:.1f}" for share in blocked[len(positives) :].mean(axis=0))
        print(f"| {name} | {caught} | {wronged} | |", flush=True)
