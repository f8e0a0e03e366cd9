import pytest

from hearthgate_models.calibrate import MIN_PHOTOS
from hearthgate_models.mobilenet_v4.general import checkpoint_folder, general_checkpoint
from tests.models.pictures import clouds, encode


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(MIN_PHOTOS):
        (folder / f"{seed}.png").write_bytes(encode(clouds(seed, (44, 36))))
    (folder / "notes.txt").write_text("not a picture")
    return folder


@pytest.fixture(scope="session")
def imagenet():
    general_checkpoint()
    return checkpoint_folder()
