import pytest

from hearthgate_models.calibrate import MIN_PHOTOS
from tests.models.pictures import clouds, encode
from tests.support.box import invoke


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(MIN_PHOTOS):
        (folder / f"{seed}.png").write_bytes(encode(clouds(seed, (44, 36))))
    (folder / "notes.txt").write_text("not a picture")
    return folder


@pytest.fixture
def run(tmp_path, photos, monkeypatch):
    """Import into out/default, a name that `model use` might mistake."""
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    return lambda source, *words: invoke(
        tmp_path / "state", "model", "import", source, "default", "--photos", photos, *words
    )


@pytest.fixture
def hub(plain_origin, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", plain_origin.base)
    monkeypatch.setenv("no_proxy", "localhost")
    return plain_origin
