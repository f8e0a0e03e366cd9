"""Measures the raw scores of many photos for calibration, at each size that sites serve, on every core."""

import functools
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from hearthgate_models.classifier import Classifier, MeasuredView
from hearthgate_models.decode.views import Picture, decode
from hearthgate_models.errors import PictureError
from hearthgate_models.photos import served_copies

# The views of one copy.
Views = list[MeasuredView]
# One photo's copies, by size.
Measurement = dict[int, list[Views]]

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker loads the model once.
_classifier = functools.cache(Classifier)


def measure_photos(model: Path, photos: Sequence[Path]) -> Iterator[Measurement]:
    """Yield a measurement for each file, in order. It is empty if the file is no picture, or too small."""
    return on_every_core(functools.partial(_measure, model), photos)


def on_every_core(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function` of each item, in order, from a pool of worker processes."""
    # The workers inherit this setting. They already fill the cores, and BLAS threads would only spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(function, items)


def _measure(model: Path, photo: Path) -> Measurement:
    classifier = _classifier(model)
    measurement: Measurement = {}
    try:
        for size, copies in served_copies(photo.read_bytes()):
            for copy in copies:
                picture = decode(copy, classifier.manifest.input.size)
                if isinstance(picture, Picture):
                    views = [classifier.measure(view) for view in picture.views]
                    measurement.setdefault(size, []).append(views)
    except (PictureError, OSError):
        return {}
    return measurement
