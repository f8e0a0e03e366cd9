import json
import shutil

import pytest

from hearthgate_models.classifier import Classifier
from hearthgate_models.library import default_model
from hearthgate_models.nsfwjs.fetch import INCEPTION_V3, MOBILENET_V2, Fetcher, weights_folder


@pytest.fixture(scope="session")
def default_folder():
    return default_model()


@pytest.fixture(scope="session")
def classifier(default_folder):
    return Classifier(default_folder)


@pytest.fixture(scope="session")
def weights():
    return Fetcher(weights_folder()).fetch(MOBILENET_V2)


@pytest.fixture(scope="session")
def second_weights():
    return Fetcher(weights_folder()).fetch(INCEPTION_V3)


@pytest.fixture
def makers_folder(weights, second_weights, tmp_path):
    """The weights of both networks, as `model build --from` takes them."""
    return shutil.copytree(weights_folder(), tmp_path / "makers")


@pytest.fixture
def edited_model(default_folder, tmp_path):
    """Copy the default model and replace fields of its manifest. None removes a field."""

    def edit(**fields):
        folder = shutil.copytree(default_folder, tmp_path / "edited", dirs_exist_ok=True)
        document = json.loads((folder / "manifest.json").read_text()) | fields
        kept = {name: value for name, value in document.items() if value is not None}
        (folder / "manifest.json").write_text(json.dumps(kept))
        return folder

    return edit
