import json
import math
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hearthgate.cli import main
from hearthgate.cli.model import model
from hearthgate_models.calibrate import MIN_PHOTOS, MIN_UNSAFE_PICTURES
from hearthgate_models.cards import card
from hearthgate_models.classifier import Classifier
from hearthgate_models.library import current_model
from hearthgate_models.manifest import load_manifest
from hearthgate_models.nsfwjs.fetch import weights_folder
from hearthgate_models.photos import served_copies
from tests.models.pictures import clouds, encode


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def run(state, default_folder):
    return lambda *words: CliRunner().invoke(main, ["--state-dir", str(state), "model", *map(str, words)])


@pytest.fixture
def empty_cache(default_folder, makers_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_every_help_text_has_an_example():
    assert all("Example: hearthgate model" in command.help for command in [model, *model.commands.values()])


def test_show(run, default_folder):
    assert "(assumed)" in run("show").stdout
    assert json.loads(run("show", "--json").stdout) == load_manifest(default_folder).document


def test_build_from_a_folder(run, empty_cache, makers_folder, state, default_folder):
    result = run("build", "--from", makers_folder)
    assert result.stdout == f"{current_model(state)}\n"
    assert current_model(state).is_relative_to(empty_cache)
    assert Classifier(current_model(state)).manifest == load_manifest(default_folder)


def test_build_from_the_wrong_folder(run, empty_cache, tmp_path):
    result = run("build", "--from", tmp_path)
    assert result.exit_code == 1
    assert "A folder needs model.json and group1-shard1of1" in result.stderr


def test_two_first_uses_at_once_build_once(empty_cache, makers_folder, state):
    shutil.copytree(makers_folder, weights_folder())
    command = [
        sys.executable,
        "-c",
        "from hearthgate.cli import main; main()",
        "--state-dir",
        state,
        "model",
        "show",
    ]
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(2)
    ]
    output = b"".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert output.count(b"Building") == 1


def test_finding_the_model_loads_nothing_heavy(default_folder, state):
    script = (
        "import pathlib, sys; from hearthgate_models import cards, library, manifest;"
        "manifest.load_manifest(library.current_model(pathlib.Path(sys.argv[1]))); cards.card('plain');"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, state], text=True).split()
    assert not {"numpy", "PIL", "ai_edge_litert"} & set(loaded)


def test_use_keeps_a_copy_and_default_goes_back(run, state, edited_model, default_folder):
    folder = edited_model(name="mine")
    assert "Now using mine" in run("use", folder).stdout
    shutil.rmtree(folder)
    assert Classifier(current_model(state)).manifest.name == "mine"
    assert run("use", "default").exit_code == 0
    assert current_model(state) == default_folder


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"head": {"file": "head.npy", "sha256": "0" * 64}}, "but its manifest expects"),
        ({"head": {"file": "absent", "sha256": "0" * 64}}, "No such file"),
        ({"output": "probabilities"}, "not the probabilities"),
        (
            {"input": {"width": 9, "height": 9, "channels": "RGB", "mean": [0] * 3, "std": [1] * 3}},
            "network takes",
        ),
    ],
)
def test_use_does_not_switch_to_a_broken_model(run, state, edited_model, default_folder, fields, cause):
    result = run("use", edited_model(**fields))
    assert result.exit_code == 1
    assert cause in result.stderr
    assert current_model(state) == default_folder


def test_calibrate_changes_the_state_folder_only(run, state, default_folder, tmp_path):
    shipped = load_manifest(default_folder)
    photos = tmp_path / "photos" / "safe"
    photos.mkdir(parents=True)
    photos.with_name("racy").mkdir()
    for at in range(MIN_UNSAFE_PICTURES):
        (photos.with_name("racy") / f"{at}.png").write_bytes(card("racy"))
    (photos / "notes.txt").write_text("not a picture")
    for seed in range(MIN_PHOTOS):
        (photos / f"{seed}.png").write_bytes(encode(clouds(seed, (40, 30))))
    result = run("calibrate", photos.parent, "--graded")
    assert result.exit_code == 0, result.output
    assert "notes.txt" in result.stderr
    assert "40 px" in result.stdout
    assert load_manifest(default_folder) == shipped

    calibrated = Classifier(current_model(state))
    copies = [copy for path in photos.glob("*.png") for copy in dict(served_copies(path.read_bytes()))[40]]
    # The untrusted threshold is fitted to the first network alone.
    scores = [calibrated.assess(copy, blocks_from=math.inf).score for copy in copies]
    blocked = sum(score >= calibrated.manifest.thresholds["untrusted"] for score in scores)
    assert calibrated.manifest.version != shipped.version
    assert blocked / len(copies) == pytest.approx(0.1, abs=0.01)
    assert calibrated.manifest.precisions["untrusted"] == pytest.approx(1 / 1.1, abs=1e-4)
    assert "(measured)" in run("show").stdout


def test_calibrate_needs_enough_photos(run, tmp_path):
    result = run("calibrate", tmp_path)
    assert result.exit_code == 1
    assert "at least 250 readable photos, and found 0" in result.stderr
