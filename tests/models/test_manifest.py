import re
import shutil
from pathlib import Path

import pytest

from hearthgate_models.cards import card
from hearthgate_models.classifier import Classifier
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import load_manifest

FORMAT_1 = Path(__file__).parents[1] / "store" / "fixtures" / "manifest-1.json"
ZONES = {"trusted": 0.9, "neutral": 0.5, "untrusted": 0.1}
INPUT = {"width": 224, "height": 224, "channels": "RGB", "mean": [0, 0, 0], "std": [1, 1, 1]}
SAFE = {"name": "fine", "grade": "safe", "weight": 0}
ROW = {"longer_side": 64, "thresholds": ZONES}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"licence": None}, "licence is missing"),
        ({"license": "MIT"}, "license is not a known field"),
        ({"name": 3}, "name must be text"),
        ({"output": "scores"}, "output must be one of"),
        ({"network": {"file": "../x", "sha256": "0" * 64}}, "network.file must name a file beside"),
        ({"network": {"file": "x", "sha256": "abc"}}, "network.sha256 must be 64"),
        ({"input": INPUT | {"width": 22.5}}, "input.width must be a whole number"),
        ({"input": INPUT | {"std": [1, 0, 1]}}, "input.std[1] must be above 0"),
        ({"input": INPUT | {"mean": [0]}}, "input.mean must have 3 items"),
        ({"classes": {}}, "classes must be a list"),
        ({"classes": [SAFE]}, "classes must include a safe class and"),
        ({"classes": [SAFE, SAFE]}, "classes must have different names"),
        ({"classes": [SAFE | {"grade": "racy"}]}, "classes[0].weight must be 0 for a safe class and above"),
        ({"thresholds": [0.5]}, "thresholds must be an object"),
        ({"thresholds": ZONES | {"neutral": "0.5"}}, "thresholds.neutral must be a number"),
        ({"thresholds": ZONES | {"neutral": True}}, "thresholds.neutral must be a number"),
        ({"thresholds": ZONES | {"neutral": float("nan")}}, "thresholds.neutral must be a finite number"),
        ({"thresholds": ZONES | {"neutral": 0.95}}, "thresholds must keep the order"),
        ({"precisions": ZONES | {"assumed": "yes"}}, "precisions.assumed must be true or false"),
        ({"precisions": ZONES | {"assumed": True, "trusted": 99}}, "precisions.trusted must be a finite"),
        ({"raw_thresholds_by_size": [ROW, ROW]}, "raw_thresholds_by_size[1].longer_side must be larger"),
    ],
)
def test_mistakes_are_named(edited_model, fields, message):
    with pytest.raises(ModelError, match=re.escape(f"manifest.json: {message}")):
        load_manifest(edited_model(**fields))


@pytest.mark.parametrize("content", [b"", b"{,}", "{}".encode("utf-16")])
def test_not_json(tmp_path, content):
    (tmp_path / "manifest.json").write_bytes(content)
    with pytest.raises(ModelError, match="not valid JSON in UTF-8"):
        load_manifest(tmp_path)


def test_the_version_follows_content_and_not_layout(default_folder, edited_model):
    version = load_manifest(default_folder).version
    path = edited_model() / "manifest.json"
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert load_manifest(path.parent).version == version
    assert load_manifest(edited_model(thresholds=ZONES)).version != version


def test_examples_that_households_have_stored_still_belong_to_the_default_model(default_folder):
    manifest = load_manifest(default_folder)
    assert (
        manifest.embedding_version
        == manifest.amended(thresholds=ZONES).embedding_version
        == "57413f25c74fd6ab"
    )


def test_a_model_folder_of_format_1_opens_as_it_is(default_folder, tmp_path):
    folder = shutil.copytree(default_folder, tmp_path / "model", ignore=shutil.ignore_patterns("second*"))
    shutil.copyfile(FORMAT_1, folder / "manifest.json")
    classifier = Classifier(folder)
    assert (classifier.manifest.version, classifier.manifest.second_opinion) == ("6989118ac81414c2", None)
    assert classifier.assess(card("explicit")).grade == "explicit"
    assert classifier.assess(card("plain")).grade == "safe"
