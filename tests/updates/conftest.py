import pytest

from hearthgate.updates import judge, versions
from tests.updates.mock_box import MockBox, unpack


@pytest.fixture
def bare(tmp_path, monkeypatch):
    monkeypatch.setattr(judge, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(judge, "MAX_FAILED_LOOKS", 2)
    return MockBox(tmp_path, monkeypatch)


@pytest.fixture
def installed(bare, monkeypatch):
    """A box that runs version 1.0.0."""
    monkeypatch.setattr(versions, "build", unpack)
    bare.update_to("1.0.0")
    return bare
