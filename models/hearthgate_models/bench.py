"""Times a model on one core of this machine."""

import io
import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from PIL import Image

from hearthgate_models.classifier import Classifier

# The format and the width of each picture that is timed.
SAMPLES = (("JPEG", 480), ("JPEG", 1920), ("WebP", 1200))
GRAIN_SIZE = (160, 120)
GRAIN_DEVIATION = 40


def median_ms(work: Callable[[], object], runs: int) -> float:
    work()  # The first run only fills caches.
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def time_cpu(model: Path, runs: int) -> Iterator[tuple[str, float]]:
    """Yield a label and the median milliseconds: for each network alone, then for pictures that pass."""
    classifier = Classifier(model)
    # Grain makes files about as large as a photo's, and is not divided into parts as a test card is.
    grain = Image.effect_noise(GRAIN_SIZE, GRAIN_DEVIATION).convert("RGB")
    pixels = grain.resize(classifier.manifest.input.size)
    yield "inference", median_ms(partial(classifier.backend.run, pixels), runs)
    if classifier.manifest.has_second_network(model):
        second = classifier.second_network
        second_pixels = grain.resize(second.predictor.backend.size)
        yield "second opinion", median_ms(partial(second.raw_score, second_pixels), runs)
    for kind, width in SAMPLES:
        encoded = io.BytesIO()
        grain.resize((width, width * 3 // 4)).save(encoded, kind, quality=85)
        assess = partial(classifier.assess, encoded.getvalue(), blocks_from=math.inf)
        yield f"{kind}, {width} px", median_ms(assess, runs)
