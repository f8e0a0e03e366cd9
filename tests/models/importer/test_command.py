import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hearthgate_models.classifier import Classifier
from hearthgate_models.errors import ModelError
from hearthgate_models.importer.output import new_folder
from hearthgate_models.library import current_model
from hearthgate_models.manifest import load_manifest
from hearthgate_models.nsfwjs import RECIPE_FOLDER
from hearthgate_models.photos import served_copies
from tests.models.importer.checkpoints import (
    LABELS,
    SIDE,
    publish,
    random_tensors,
    reference_logits,
    write_checkpoint,
)
from tests.support.box import invoke

GRADES = ("--explicit", "nsfw", "--racy", "swim wear=0.25", "--safe", "normal")


def assert_refused(result, cause):
    assert result.exit_code == 1, result.output
    assert cause in result.stderr
    assert "Scoring" not in result.stderr
    assert not list(Path().iterdir())


def test_a_fine_tuned_checkpoint_from_a_folder(run, tmp_path, photos):
    tensors = random_tensors()
    halves = {name: tensor.astype(np.float16) for name, tensor in tensors.items()}
    result = run(write_checkpoint(tmp_path / "tuned", halves), *GRADES, "--credit", "Its makers")
    assert result.exit_code == 0, result.output
    assert result.stderr.count("notes.txt") == 1
    assert "Int8 against float, on 83 other photos" in result.stdout
    assert sorted(map(str, Path().rglob("*"))) == [
        "default",
        "default/backbone.tflite",
        "default/head.npy",
        "default/manifest.json",
    ]

    state = tmp_path / "state"
    assert not (state / "models").exists()
    _, *advice = shlex.split(result.stdout.rpartition("run: ")[2])
    assert "Now using tuned" in invoke(state, *advice).stdout
    classifier = Classifier(current_model(state))
    manifest = classifier.manifest
    assert [(kind.grade, kind.weight) for kind in manifest.classes] == [
        ("safe", 0),
        ("racy", 0.25),
        ("explicit", 1),
    ]
    assert manifest.licence == "unknown"
    assert manifest.credit.startswith("Its makers; timm's mobilenetv4_conv_small, from the folder tuned")
    assert manifest.precisions_assumed
    assert manifest.thresholds == load_manifest(RECIPE_FOLDER).thresholds

    copies = [copy for path in photos.glob("*.png") for copy in dict(served_copies(path.read_bytes()))[40]]
    scores = np.array([classifier.assess(copy).score for copy in copies])
    blocked = [np.mean(scores >= threshold) for threshold in manifest.thresholds.values()]
    assert blocked == pytest.approx([0.004, 0.015, 0.1], rel=0.3)
    image = Image.open(photos / "1.png").resize((SIDE, SIDE))
    logits = reference_logits(tensors, image)
    found = np.log(classifier.probabilities(image))
    assert found - found[0] == pytest.approx(logits - logits[0], rel=0.1)


def test_an_unsafe_picture_among_the_photos_is_named(run, tmp_path, photos):
    mixed = shutil.copytree(photos, tmp_path / "mixed")
    stray = Image.new("RGB", (SIDE, SIDE), "lime")
    assert LABELS[reference_logits(random_tensors(), stray).argmax()] == "nsfw"
    stray.save(mixed / "stray.png")
    result = run(write_checkpoint(tmp_path / "tuned"), *GRADES, "--photos", mixed)
    assert result.exit_code == 0, result.output
    assert "stray.png" in result.stderr.partition("most surely these:\n")[2].splitlines()[0]
    assert "take it out" in result.stderr


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"classifier.bias": np.array([0, 0, 50.0])}, "100% of the photos for unsafe"),
        ({"classifier.weight": np.zeros((3, 40))}, "every photo the same score"),
        # So large a constant leaves the other channels less than one level.
        ({"norm_head.bias": np.array([5000.0] + [0] * 39)}, "does not survive int8"),
    ],
)
def test_a_broken_build_is_refused(run, tmp_path, changes, cause):
    tensors = random_tensors()
    tensors["classifier.weight"][:, 0] = 0
    assert_refused(run(write_checkpoint(tmp_path / "tuned", tensors | changes), *GRADES), cause)


def test_mistakes_are_refused_before_the_weights_are_fetched(run, hub, tmp_path):
    publish(hub, write_checkpoint(tmp_path / "tuned"))
    publish(hub, write_checkpoint(tmp_path / "hybrid", architecture="mobilenetv4_hybrid_large"), "hybrid")
    assert_refused(run("maker/net", "--explicit", "porn"), "no class 'porn'")
    assert_refused(run("maker/net"), "no grade: 0 'normal', 1 'Swim wear', 2 'nsfw'")
    assert_refused(run("maker/net", *GRADES, "--revision", "hybrid"), "attention")
    assert_refused(
        run("maker/net", *GRADES, "--photos", tmp_path / "tuned"), "250 readable photos, and found 0"
    )
    assert not [line for line, _ in hub.seen if "safetensors" in line]


@pytest.mark.parametrize(("status", "advice"), [(401, "private"), (403, "gated"), (404, "Check the name")])
def test_the_hubs_refusals(run, hub, status, advice):
    hub.serve(b"", status=status, path="/maker/net/resolve/main/config.json")
    result = run("maker/net", *GRADES)
    assert_refused(result, advice)
    assert f"Error {status}" in result.stderr


def test_sources_that_are_not_checkpoints(run, tmp_path):
    folder = write_checkpoint(tmp_path / "tuned")
    assert_refused(run(tmp_path / "absent", *GRADES), "neither a folder nor a Hugging Face name")
    assert_refused(run(folder / "model.safetensors", *GRADES), "Give the folder")
    assert_refused(run(folder, *GRADES, "--revision", "v2"), "only a Hugging Face name has revisions")
    (folder / "model.safetensors").unlink()
    assert_refused(run(folder, *GRADES), "has no model.safetensors")


def test_a_folder_that_exists_is_kept(run, hub):
    Path("default").mkdir()
    Path("default/mine").write_text("mine")
    assert "default already exists" in run("maker/net", *GRADES).stderr
    assert Path("default/mine").read_text() == "mine"
    assert not hub.seen


def test_a_folder_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(ModelError, match="cannot write"), new_folder(tmp_path / "model") as draft:
        (draft / "file").write_text("new")
        shutil.copytree(draft, tmp_path / "model")
        (tmp_path / "model/file").write_text("mine")
    assert [path.read_text() for path in tmp_path.rglob("file")] == ["mine"]


def test_an_interrupted_import_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "model") as draft:
        (draft / "file").write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
