"""Measures the default model on a folder of ordinary photos. docs/model.md holds the results.

Example: OPENBLAS_NUM_THREADS=1 python tests/benchmarks/model_quality.py PHOTOS speed
"""

import hashlib
import io
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw

from hearthgate_models.builder.activations import photos_for_table
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.calibrate import Rate
from hearthgate_models.classifier import Classifier
from hearthgate_models.decode.views import decode
from hearthgate_models.library import default_model
from hearthgate_models.manifest import MANIFEST_FILE, ZONES, load_manifest
from hearthgate_models.nsfwjs.fetch import INCEPTION_V3, MOBILENET_V2, Fetcher, weights_folder
from hearthgate_models.nsfwjs.network import read_network
from hearthgate_models.photos import find_photos
from hearthgate_models.second_opinion import SecondNetwork

SAMPLE = 100
COLOURS = ["white", "black", "red", "grey", "#2050c0"]
# These copies have sizes that calibration does not use.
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
const pixels = require("fs").readFileSync(0), [name, side] = process.argv.slice(1).map(word => +word || word);
const length = side * side * 3;
tf.setBackend("wasm").then(() => require("nsfwjs").load(name, {size: side})).then(async model => {
  for (let start = 0; start < pixels.length; start += length) {
    const picture = tf.tensor3d(Int32Array.from(pixels.subarray(start, start + length)), [side, side, 3]);
    console.log(JSON.stringify(await model.classify(picture, 5)));
  }
});
"""


def float_classifier():
    """Return the default model with both of its networks in floating point."""
    manifest = load_manifest(default_model())
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(default_model(), folder, dirs_exist_ok=True)

        def written(pinned):
            network = read_network(Fetcher(weights_folder()).fetch(pinned))
            backbone = write_tflite(network, None, [network.layers[-1].name])
            Path(folder, pinned.name).write_bytes(backbone)
            return {"file": pinned.name, "sha256": hashlib.sha256(backbone).hexdigest()}

        second_opinion = manifest.document["second_opinion"] | {"network": written(INCEPTION_V3)}
        manifest = manifest.amended(network=written(MOBILENET_V2), second_opinion=second_opinion)
        Path(folder, MANIFEST_FILE).write_text(manifest.to_json())
        classifier = Classifier(Path(folder))
        classifier.second_network = SecondNetwork(Path(folder), manifest)
        return classifier


def sample_of(folder):
    photos = find_photos(folder)
    return photos[:: max(1, len(photos) // SAMPLE)][:SAMPLE]


def encode(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def opened(folder, step):
    return (Image.open(path).convert("RGB") for path in find_photos(folder)[::step])


def verdicts(model, pictures):
    """Return a row for each picture, and a column for each zone."""
    scores = np.array([model.assess(data).score for data in pictures])
    return scores[:, None] >= [model.manifest.thresholds[zone] for zone in ZONES]


def report(label, flags):
    print(f"{label} ({len(flags)})", *(f"{share:.2%}" for share in flags.mean(axis=0)), sep=" | ")


def copy_of(path, longer_side, file_format, quality):
    photo = Image.open(path).convert("RGB")
    size = [round(side * longer_side / max(photo.size)) for side in photo.size]
    return encode(photo.resize(size), file_format, quality=quality)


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
        [[1 - result.classes["neutral"] - result.classes["drawing"] for result in row] for row in results]
    )
    scores = np.array([[result.score for result in row] for row in results])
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
    for name, side, predict in (
        ("MobileNetV2", 224, model.probabilities),
        ("InceptionV3", 299, model.second_network.predictor.predict),
    ):
        views = [decode(path.read_bytes(), (side, side)).views[0].pixels for path in sample_of(folder)]
        pixels = b"".join(view.tobytes() for view in views)
        output = subprocess.check_output(
            ["node", "-e", NSFWJS_SCRIPT, name, str(side)], input=pixels, cwd=project
        )
        answers = [json.loads(line) for line in output.splitlines() if line.startswith(b"[")]
        theirs = [
            [item["probability"] for item in sorted(row, key=lambda item: item["className"])]
            for row in answers
        ]
        difference = np.abs(np.array(theirs) - [predict(view) for view in views]).max()
        print(f"{name}, {len(views)} photos: the largest difference in any class is {difference:.1e}")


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
    """Time bytes to score against bare inference, alternating between the two."""
    model = Classifier(default_model())
    for copy in [(480, "JPEG", 85), (1920, "JPEG", 85), (1200, "WEBP", 80)]:
        pictures = [copy_of(path, *copy) for path in sample_of(folder)]
        times = [(cpu_ms(model.assess, data), cpu_ms(model.backend.invoke)) for data in pictures * 3]
        whole = statistics.mean(whole for whole, _ in times)
        bare = statistics.mean(bare for _, bare in times)
        print(f"{copy}: {whole:.1f} ms, {whole / bare:.2f} times the {bare:.1f} ms of bare inference")


@main.command()
@click.pass_obj
def inferences(folder):
    """Count the views of the photos as they are."""
    counts = np.array([len(decode(path.read_bytes(), (224, 224)).views) for path in find_photos(folder)])
    print(f"{counts.mean():.3f} inferences a photo; {(counts > 1).mean():.1%} take more than one")


@main.command()
@click.pass_obj
def animations(folder):
    """Count false blocks of pans across a photo and of slide shows, and of their first frames alone."""
    model = Classifier(default_model())
    photos = [photo.resize((400, 300)) for photo in opened(folder, 5)]
    pans = [
        [photo.crop((4 * at, 3 * at, 4 * at + 320, 3 * at + 240)) for at in range(20)] for photo in photos
    ]
    shows = [[photos[index - 41 * at] for at in range(5)] for index in range(len(photos))]
    options = {"save_all": True, "loop": 0, "duration": 100, "method": 0}
    for label, films in {"pan": pans, "five slides": shows}.items():
        whole = (encode(first, "WEBP", append_images=rest, **options) for first, *rest in films)
        report(label, verdicts(model, whole))
        report("its first frame", verdicts(model, (encode(film[0], "WEBP", method=0) for film in films)))


@main.command()
def lettering():
    """Count false blocks and inferences on generated pages of text and word marks."""
    model = Classifier(default_model())
    random = np.random.default_rng(1)

    def drawn(size, font_size):
        paper, ink = random.choice(COLOURS, 2, replace=False)
        image = Image.new("RGB", size, str(paper))
        lines = [
            "".join(random.choice(list("etaoinshrdluBMW   "), random.integers(3, 2 * size[0] // font_size)))
            for _ in range(size[1] // font_size * 3 // 4)
        ]
        ImageDraw.Draw(image).text((10, 10), "\n".join(lines), str(ink), font_size=font_size)
        return encode(image, random.choice(["PNG", "JPEG"]), quality=85)

    for label, layout in {"text": ((500, 1600), 18), "word mark": ((900, 220), 140)}.items():
        pictures = [drawn(*layout) for _ in range(SAMPLE)]
        count = statistics.mean(len(decode(data, (224, 224)).views) for data in pictures)
        report(f"{label}, {count:.2f} inferences", verdicts(model, pictures))


if __name__ == "__main__":
    main()
