"""What households stored before the builder took the risks to compiling out of its files."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import flatbuffers
import pytest

from hearthgate.maintenance.backup import make_backup, restore_backup
from hearthgate.store.database import open_settings
from hearthgate_models.backend import Backend
from hearthgate_models.builder import tflite
from hearthgate_models.builder.compilable import mended
from hearthgate_models.cards import card
from hearthgate_models.classifier import Classifier
from hearthgate_models.edgetpu.compiler import compile_network
from hearthgate_models.edgetpu.device import compiled_path, find_compiled
from hearthgate_models.embedder import NETWORK, has_embedder
from hearthgate_models.embedder.build import build_network, install_embedder
from hearthgate_models.embedder.network import Embedder
from hearthgate_models.errors import ModelError
from hearthgate_models.files import atomic_write
from hearthgate_models.library import current_model, default_model, use_model
from hearthgate_models.manifest import load_manifest
from hearthgate_models.nsfwjs.build import first_backbone, second_backbone
from hearthgate_models.nsfwjs.fetch import Fetcher
from hearthgate_models.nsfwjs.network import read_network
from tests.models.edge_tpu import risks_to_compiling
from tests.models.pictures import clouds
from tests.models.test_edgetpu import stand_in_compiler
from tests.support.admin import PASSWORD
from tests.support.box import invoke
from tests.support.kinds import dots, folder_of, stripes

FIXTURES = Path(__file__).parents[1] / "store" / "fixtures"


def as_built_earlier(build, *arguments):
    def unmended_file(model):
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tflite, "compilable_file", unmended_file)
        return build(*arguments)


@pytest.fixture(scope="module")
def released(default_folder, weights, tmp_path_factory):
    """The default model's folder, byte for byte as the first release built it."""
    folder = tmp_path_factory.mktemp("released") / "6989118ac81414c2"
    shutil.copytree(default_folder, folder, ignore=shutil.ignore_patterns("second*"))
    shutil.copyfile(FIXTURES / "manifest-1.json", folder / "manifest.json")
    network = load_manifest(folder).network
    content = network.checked_build(as_built_earlier(first_backbone, read_network(weights)))
    (folder / network.name).write_bytes(content)
    return folder


@pytest.fixture
def offline_cache(released, tmp_path, monkeypatch):
    """The cache of a box that was flashed with the first release: its model, no weights, and no internet."""

    def fetch(self, network):
        raise ModelError("the box is offline")

    monkeypatch.setattr(Fetcher, "fetch", fetch)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shutil.copytree(released, tmp_path / "cache" / "hearthgate" / "models" / released.name)


def test_the_released_network_had_both_risks_and_gives_the_same_outputs(released, classifier):
    content = (released / "backbone.tflite").read_bytes()
    assert risks_to_compiling(content) == {"bias", "multiplier", "stride", "no names"}
    earlier = Backend(content, classifier.manifest.input)
    for seed in range(10):
        tensor = earlier.to_tensor(clouds(seed).resize(earlier.size))
        assert earlier.infer(tensor) == classifier.backend.infer(tensor)


def test_an_offline_box_makes_the_new_model_of_the_old_and_keeps_both(offline_cache, released):
    damaged = shutil.copytree(released, offline_cache.with_name("0000"))
    (damaged / "backbone.tflite").write_bytes(b"damaged")
    folder = default_model()
    assert folder != offline_cache
    assert risks_to_compiling((folder / "backbone.tflite").read_bytes()) == set()
    assert Classifier(folder).assess(card("explicit")).grade == "explicit"
    for file in released.iterdir():
        assert (offline_cache / file.name).read_bytes() == file.read_bytes()


def test_the_second_opinion_is_carried_over_too(default_folder, second_weights, offline_cache):
    shutil.copy(default_folder / "second-head.npy", offline_cache)
    content = as_built_earlier(second_backbone, read_network(second_weights))
    (offline_cache / "second.tflite").write_bytes(content)
    assert (default_model() / "second.tflite").read_bytes() == (default_folder / "second.tflite").read_bytes()


@pytest.mark.parametrize("has_own_copy", [False, True], ids=["default model", "calibrated copy"])
def test_what_the_first_release_learned_still_acts(offline_cache, released, tmp_path, has_own_copy):
    state = tmp_path / "state"
    state.mkdir(mode=0o700)
    with closing(sqlite3.connect(state / "settings.db")) as db:
        db.executescript((FIXTURES / "taught-1.sql").read_text())
    if has_own_copy:
        use_model(state, released, load_manifest(released).amended(name="calibrated"))
    restored = tmp_path / "restored"
    with closing(open_settings(state)) as db:
        restore_backup(restored, make_backup(db, PASSWORD), PASSWORD)
    assert current_model(restored).is_relative_to(restored) == has_own_copy

    pictures = folder_of(tmp_path / "pictures", [dots(20), stripes(0)])
    lines = invoke(restored, "scan", pictures, "--json").stdout.splitlines()
    assert [json.loads(line)["grade"] for line in lines] == ["unwanted", "safe"]
    (category,) = json.loads(invoke(restored, "learn", "list", "--json").stdout)
    assert (category["name"], category["examples"]) == ("Dots", 6)


def test_an_earlier_embedder_stays_in_use(tmp_path):
    content = as_built_earlier(build_network)
    assert hashlib.sha256(content).hexdigest() != NETWORK.sha256
    atomic_write(tmp_path / "old" / NETWORK.name, content)
    install_embedder(tmp_path / "new")
    assert has_embedder(tmp_path / "old")
    assert Embedder(tmp_path / "old")(clouds(0)) == Embedder(tmp_path / "new")(clouds(0))


def test_a_stored_network_is_mended_on_its_way_to_the_compiler(released, default_folder, tmp_path):
    program = tmp_path / "compiler"
    program.write_bytes(stand_in_compiler())
    program.chmod(0o755)
    compiled = compile_network(program, (released / "backbone.tflite").read_bytes())
    assert compiled == (default_folder / "backbone.tflite").read_bytes()


def test_a_network_from_another_builder_is_left_alone(released):
    foreign = (released / "backbone.tflite").read_bytes().replace(b"Conv1/kernel", b"Conv1/weight")
    assert mended(foreign) == foreign


def test_a_file_compiled_from_either_build_serves_the_other(released, default_folder, tmp_path):
    old, new = load_manifest(released), load_manifest(default_folder)
    atomic_write(compiled_path(tmp_path, old), b"")
    assert find_compiled(tmp_path, new) == compiled_path(tmp_path, old)
    atomic_write(compiled_path(tmp_path, new), b"")
    assert find_compiled(tmp_path, new) == compiled_path(tmp_path, new)
    compiled_path(tmp_path, old).unlink()
    assert find_compiled(tmp_path, old) == compiled_path(tmp_path, new)
