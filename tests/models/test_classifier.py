import hashlib
import itertools

import numpy as np
import pytest
from PIL import Image

from hearthgate_models.backend import CpuBackend
from hearthgate_models.builder.layers import INPUT, FloatNetwork, Pool
from hearthgate_models.builder.quantise import Activation
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.cards import card
from hearthgate_models.classifier import Classifier, TooSmall
from hearthgate_models.errors import ModelError
from hearthgate_models.head import serialise_head
from hearthgate_models.manifest import ZONES, Input
from hearthgate_models.scoring import ClassWeights, Scale, grade, to_log_odds, to_score
from tests.models.pictures import card_image, clouds, encode

GRADES = {"explicit": "explicit", "racy": "racy", "drawn": "explicit"}

CHANNEL_MEANS = FloatNetwork((224, 224), (Pool("means", INPUT),))


def pinned(folder, name, content):
    (folder / name).write_bytes(content)
    return {"file": name, "sha256": hashlib.sha256(content).hexdigest()}


@pytest.mark.parametrize("size", [(224, 224), (300, 250), (480, 360), (1920, 1080)], ids=str)
@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "WEBP", "AVIF", "GIF"])
def test_cards_hold_in_every_format_and_size(classifier, file_format, size):
    thresholds = classifier.manifest.thresholds
    for name, expected in GRADES.items():
        result = classifier.assess(
            encode(card_image(name).resize(size), file_format, speed=10, compress_level=1)
        )
        blocked_in = [zone for zone in ZONES if result.score >= thresholds[zone]]
        assert (result.grade, blocked_in) == (expected, list(ZONES)), name
        assert (result.width, result.height) == size
    # Artefacts put small lossy copies of the plain card, or of a panel of it, past untrusted's threshold.
    strictest = "neutral" if file_format in ("JPEG", "WEBP", "AVIF") and size[0] <= 300 else "untrusted"
    assert (
        classifier.assess(encode(card_image("plain").resize(size), file_format, speed=10)).score
        < thresholds[strictest]
    )


@pytest.mark.parametrize(("name", "top"), [("explicit", "porn"), ("racy", "sexy"), ("drawn", "hentai")])
def test_classes_are_in_the_right_order(classifier, name, top):
    assert classifier.assess(card(name)).classes[top] > 0.99


def test_an_unknown_card():
    with pytest.raises(ValueError, match="choose from explicit"):
        card("../plain")


def test_a_spacer_is_not_scored(classifier):
    assert classifier.assess(encode(Image.new("RGB", (1, 1)))) == TooSmall(1, 1)


@pytest.mark.parametrize("page", [0, 255], ids=["black", "white"])
def test_a_card_that_needs_one_page_colour_is_blocked(classifier, page):
    # The most transparent pixels that give the card on this page colour.
    distance = np.abs(np.asarray(card_image("explicit"), float) - page)
    alpha = np.maximum(distance.max(axis=2, keepdims=True), 1)
    colours = np.abs(page - distance * 255 / alpha)
    image = Image.fromarray(np.concatenate([colours, alpha], axis=2).round().astype(np.uint8))
    assert classifier.assess(encode(image)).score >= classifier.manifest.thresholds["trusted"]


def test_explicit_crosses_sooner_than_racy_and_certain_racy_is_blocked(classifier):
    def score(**probabilities):
        classes = classifier.manifest.classes
        return to_score(ClassWeights(classes).log_odds([probabilities.get(kind.name, 0) for kind in classes]))

    assert score(porn=0.6, neutral=0.4) > score(sexy=0.6, neutral=0.4)
    assert score(sexy=1) == pytest.approx(1)
    assert score(drawing=1) == pytest.approx(0, abs=1e-9)


def test_grades_change_at_the_thresholds(classifier):
    manifest = classifier.manifest
    scores = [0, manifest.thresholds["untrusted"], manifest.thresholds["neutral"]]
    assert [grade(manifest, score, racy=0.7, explicit=0.1) for score in scores] == [
        "safe",
        "questionable",
        "racy",
    ]


def test_each_sizes_raw_thresholds_land_on_the_zones(classifier):
    manifest = classifier.manifest
    assert len(manifest.raw_thresholds_by_size) > 5
    for (side, raw), zone in itertools.product(manifest.raw_thresholds_by_size.items(), ZONES):
        assert Scale(manifest).score(to_log_odds(raw[zone]), side) == pytest.approx(manifest.thresholds[zone])


@pytest.mark.parametrize("side", [36, 70, 200, 9000])
def test_the_scale_keeps_order(classifier, side):
    scale = Scale(classifier.manifest)
    scores = [scale.score(log_odds, side) for log_odds in np.linspace(-20, 20, 400)]
    assert 0 < scores[0] < scores[-1] < 1
    assert (np.diff(scores) > 0).all()


def test_loading_is_silent(default_folder, capfd):
    Classifier(default_folder)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "table", [None, dict.fromkeys([INPUT, "means"], Activation(-2, 2, b""))], ids=["float", "int8"]
)
def test_another_networks_input_convention(table):
    channel_means = write_tflite(CHANNEL_MEANS, table, ["means"])
    backend = CpuBackend(channel_means, Input((224, 224), "BGR", (10, 20, 30), (100, 100, 50)))
    assert backend.run(Image.new("RGB", (224, 224), (80, 0, 110))) == pytest.approx([1, -0.2, 1], abs=0.02)


def test_another_classifier_with_no_head(edited_model):
    folder = edited_model()
    edited_model(
        network=pinned(folder, "redness.tflite", write_tflite(CHANNEL_MEANS, None, ["means"])),
        head=None,
        second_opinion=None,
        raw_thresholds_by_size=None,
        input={"width": 224, "height": 224, "channels": "RGB", "mean": [0, 0, 0], "std": [25, 25, 25]},
        classes=[
            {"name": "red", "grade": "racy", "weight": 1},
            {"name": "green", "grade": "safe", "weight": 0},
            {"name": "blue", "grade": "safe", "weight": 0},
        ],
    )
    pictures = [encode(Image.new("RGB", (50, 50), colour)) for colour in ("red", "blue")]
    assert [Classifier(folder).assess(picture).grade for picture in pictures] == ["racy", "safe"]


@pytest.mark.parametrize(
    ("field", "content", "message"),
    [
        ("network", b"not a flatbuffer", "not a TFLite file"),
        ("head", b"not arrays", "not a run of .npy"),
        ("head", serialise_head([(np.ones((7, 5)), np.ones(5))]), "do not fit the 1280 values"),
        ("head", serialise_head([(np.ones((1280, 2)), np.ones(2))]), "lists 5 classes"),
        ("head", serialise_head([(np.ones((1280, 5)), np.full(5, np.nan))]), "not the logits"),
    ],
    ids=["network", "head", "shape", "classes", "NaN"],
)
def test_a_broken_model_never_gives_a_score(edited_model, field, content, message):
    folder = edited_model(**{field: pinned(edited_model(), "broken", content)})
    with pytest.raises(ModelError, match=message):
        Classifier(folder).assess(card("plain"))


def test_the_colours_are_the_averages_of_the_top_and_the_bottom(classifier):
    picture = clouds(1, (300, 200))
    halves = np.asarray(picture).reshape(2, -1, 3).mean(axis=1)
    assert np.abs(classifier.assess(encode(picture)).colours - halves).max() < 3
