"""Measures the default model on a folder of ordinary photos. docs/model.md holds the results.

Example: OPENBLAS_NUM_THREADS=1 python tests/benchmarks/model_quality.py PHOTOS speed
"""

import hashlib
import io
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from PIL import Image

from hearthgate_models.calibrate import Rate
from hearthgate_models.classifier import Classifier
from hearthgate_models.decode import decode
from hearthgate_models.library import default_model, weights_folder
from hearthgate_models.manifest import MANIFEST_FILE, ZONES, load_manifest
from hearthgate_models.nsfwjs.activations import photos_for_table
from hearthgate_models.nsfwjs.build import float_backbone
from hearthgate_models.nsfwjs.fetch import fetch_weights
from hearthgate_models.nsfwjs.network import read_network
from hearthgate_models.photos import find_photos

SAMPLE = 100
# Sizes that calibration does not use.
OTHER_COPIES = [
    (48, "JPEG", 80),
    (64, "JPEG", 90),
    (100, "JPEG", 85),
    (128, "PNG", 0),
    (200, "JPEG", 85),
    (300, "WEBP", 75),
    (1280, "JPEG", 85),
]
NSFWJS_SCRIPT = """
const tf = require("@tensorflow/tfjs");
require("@tensorflow/tfjs-backend-wasm");
const pixels = require("fs").readFileSync(0), length = 224 * 224 * 3;
tf.setBackend("wasm").then(() => require("nsfwjs").load("MobileNetV2")).then(async model => {
  for (let start = 0; start < pixels.length; start += length) {
    const picture = tf.tensor3d(Int32Array.from(pixels.subarray(start, start + length)), [224, 224, 3]);
    console.log(JSON.stringify(await model.classify(picture, 5)));
  }
});
"""


def float_classifier():
    manifest = load_manifest(default_model())
    backbone = float_backbone(read_network(fetch_weights(weights_folder())))
    network = {"file": "float.tflite", "sha256": hashlib.sha256(backbone).hexdigest()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, network["file"]).write_bytes(backbone)
        Path(folder, manifest.head.name).write_bytes(manifest.head.read(default_model()))
        Path(folder, MANIFEST_FILE).write_text(manifest.amended(network=network).to_json())
        return Classifier(Path(folder))


def sample_of(folder):
    photos = find_photos(folder)
    return photos[:: max(1, len(photos) // SAMPLE)][:SAMPLE]


def copy_of(path, longer_side, file_format, quality):
    photo, file = Image.open(path).convert("RGB"), io.BytesIO()
    size = [round(side * longer_side / max(photo.size)) for side in photo.size]
    photo.resize(size).save(file, file_format, quality=quality)
    return file.getvalue()


def cpu_ms(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return (time.process_time() - start) * 1000


@click.group(chain=True, help=__doc__)
@click.argument("photos", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.pass_context
def main(context, photos):
    context.obj = photos


@main.command()
@click.pass_obj
def int8(folder):
    """Compare int8 with float, on the photos that the activation table was not derived from."""
    photos = sorted(set(find_photos(folder)) - set(photos_for_table(folder)))
    models = (Classifier(default_model()), float_classifier())
    results = [[model.assess(path.read_bytes()) for path in photos] for model in models]
    unsafe = np.array(
        [[1 - each.classes["neutral"] - each.classes["drawing"] for each in row] for row in results]
    )
    scores = np.array([[each.score for each in row] for row in results])
    print(f"{len(photos)} photos: unsafe probability differs by {np.abs(unsafe[0] - unsafe[1]).mean():.4f}")
    for zone, threshold in models[0].manifest.thresholds.items():
        print(f"{zone}: {np.equal(*(scores >= threshold)).mean():.2%} of verdicts agree")


@main.command()
@click.argument("project", type=click.Path(exists=True, file_okay=False))
@click.pass_obj
def nsfwjs(folder, project):
    """Compare float with NSFWJS, on the same pixels.

    In PROJECT, first run: npm install nsfwjs@4.3.0 @tensorflow/tfjs @tensorflow/tfjs-backend-wasm buffer
    """
    model = float_classifier()
    views = [
        decode(path.read_bytes(), model.manifest.input.size).views[0].pixels for path in sample_of(folder)
    ]
    pixels = b"".join(view.tobytes() for view in views)
    output = subprocess.check_output(["node", "-e", NSFWJS_SCRIPT], input=pixels, cwd=project)
    answers = [json.loads(line) for line in output.splitlines() if line.startswith(b"[")]
    theirs = [
        [each["probability"] for each in sorted(row, key=lambda each: each["className"])] for row in answers
    ]
    difference = np.abs(np.array(theirs) - [model.probabilities(view) for view in views]).max()
    print(f"{len(views)} photos: the largest difference in any class is {difference:.1e}")


@main.command()
@click.pass_obj
def sizes(folder):
    """Count false blocks at sizes that calibration does not use."""
    model = Classifier(default_model())
    print("copy", *ZONES, sep=" | ")
    for copy in OTHER_COPIES:
        results = [model.assess(copy_of(path, *copy)) for path in find_photos(folder)]
        scores = np.array([getattr(result, "score", 0) for result in results])
        print(copy, *(Rate.of(scores >= model.manifest.thresholds[zone]) for zone in ZONES), sep=" | ")


@main.command()
@click.pass_obj
def speed(folder):
    """Time bytes to score against bare inference, turn and turn about."""
    model = Classifier(default_model())
    for copy in [(480, "JPEG", 85), (1920, "JPEG", 85), (1200, "WEBP", 80)]:
        pictures = [copy_of(path, *copy) for path in sample_of(folder)]
        times = [(cpu_ms(model.assess, data), cpu_ms(model.backend.invoke)) for data in pictures * 3]
        whole, bare = (statistics.mean(column) for column in zip(*times, strict=True))
        print(f"{copy}: {whole:.1f} ms, {whole / bare:.2f} times the {bare:.1f} ms of bare inference")


if __name__ == "__main__":
    main()
