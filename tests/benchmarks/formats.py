"""Each common format, still and animated, beside decoding, resizing and inference alone.

The proxy is timed for each size. `hearthgate scan` is timed once for each format, over all of those files.
"""

import io
import math
import resource
import subprocess
import sys
import time
from functools import partial

import pillow_heif
from PIL import Image, ImageSequence

from hearthgate_models.classifier import Classifier
from hearthgate_models.decode.animation import MAX_CHOSEN_FRAMES
from hearthgate_models.library import current_model
from tests.benchmarks.lab import medians
from tests.benchmarks.pictures import as_new, bare_score, fetch_as_new, needs_no_second_opinion
from tests.support.pictures import encode

# These are each encoder's quickest settings.
OPTIONS = {
    "PNG": {"compress_level": 1},
    "WebP": {"method": 0},
    "AVIF": {"speed": 10},
    "GIF": {},
    "HEIF": {"enc_params": {"preset": "ultrafast"}},
}
SMALL, LARGE, HUGE = (480, 320), (1920, 1280), (6000, 4000)
FRAMES = 30
ROUNDS = 3
# Encoding is slow, so a round has each picture this many times, under different hashes.
USES = 3


def photo(lab, size):
    return Image.open(io.BytesIO(lab.jpeg(*size)))


def encoded(kind, frames):
    if kind == "GIF":
        frames = [frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames]
    first, *others = frames
    animation = {"save_all": True, "append_images": others, "duration": 40, "loop": 0} if others else {}
    return encode(first, kind.upper(), **OPTIONS[kind], **animation)


def still(lab, size):
    return [photo(lab, size)]


def pan(lab, count):
    """Every frame differs, as in filmed footage, so as many are scored as ever are."""
    width, height = SMALL
    scene = photo(lab, (2 * width, height))
    lefts = (index * width // count for index in range(count))
    return [scene.crop((left, 0, left + width, height)) for left in lefts]


def bare_seconds(classifier, files):
    """Each frame is decoded once, and as many are scored as Hearthgate's limit, at even steps."""
    start = time.process_time()
    for file in files:
        picture = Image.open(io.BytesIO(file))
        count = getattr(picture, "n_frames", 1)
        scored = {step * count // MAX_CHOSEN_FRAMES for step in range(MAX_CHOSEN_FRAMES)}
        for index, frame in enumerate(ImageSequence.Iterator(picture)):
            frame.load()
            if index in scored:
                bare_score(classifier, frame)
    return time.process_time() - start


def scan_seconds(lab, state, files):
    folder = lab.new_folder()
    for number, file in enumerate(files):
        (folder / str(number)).write_bytes(as_new(file))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "hearthgate", "--state-dir", state, "scan", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def run(lab):
    pillow_heif.register_heif_opener(decode_threads=1)
    ours = lab.hearthgate()
    classifier = Classifier(current_model(ours.state))
    ours.wait_for_second_opinion()

    def harmless(kind, frames):
        while not needs_no_second_opinion(classifier, file := encoded(kind, frames())):
            pass
        return file

    # Each case has a name, its frames, a number of files and a number of rounds.
    stills = [
        ("480 px", partial(still, lab, SMALL), 40, ROUNDS),
        ("1920 px", partial(still, lab, LARGE), 5, ROUNDS),
    ]
    others = [
        ("24 megapixels", partial(still, lab, HUGE), 1, 1),
        (f"{FRAMES} frames of 480 px", partial(pan, lab, FRAMES), 2, ROUNDS),
        (f"{10 * FRAMES} frames", partial(pan, lab, 10 * FRAMES), 1, 1),
    ]
    for kind in OPTIONS:
        all_files, all_bare = [], 0
        for name, frames, count, rounds in stills if kind == "HEIF" else stills + others:
            distinct = [harmless(kind, frames) for _ in range(math.ceil(count / USES))]
            files = (distinct * USES)[:count]
            own, bare = medians(
                partial(fetch_as_new, lab, ours, files, f".{kind.lower()}"),
                partial(bare_seconds, classifier, files),
                rounds=rounds,
            )
            lab.figure(f"CPU ms, {kind}, {name}", 1000 * own / count, 1000 * bare / count)
            all_files += files
            all_bare += bare
        scanned = scan_seconds(lab, ours.state, all_files)
        lab.figure(
            f"CPU s, `hearthgate scan` of those {len(all_files)} files, start included", scanned, all_bare
        )
    lab.figure("CPU s, `hearthgate scan` of two small files", scan_seconds(lab, ours.state, all_files[:2]))
