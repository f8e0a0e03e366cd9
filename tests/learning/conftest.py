import pytest

from hearthgate_models.classifier import Classifier
from hearthgate_models.embedder.build import install_embedder
from hearthgate_models.embedder.network import Embedder


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """Asking for it also puts the general checkpoint in the cache, from which a box then builds its own."""
    state = tmp_path_factory.mktemp("embedder")
    install_embedder(state)
    return Embedder(state)


@pytest.fixture
def classifier(model, embedder):
    classifier = Classifier(model)
    classifier.embedder = embedder
    return classifier
