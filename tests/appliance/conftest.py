"""The emulated box that `make image-test` takes through one life: `booted.py`, then each `booted_*.py`."""

import pytest

from tests.appliance.machine import SITE, Machine
from tests.appliance.steps import REPOSITORY
from tests.support.pictures import CARD, PHOTO

IMAGE = REPOSITORY / "dist/hearthgate-pi4.img.xz"


@pytest.fixture(scope="session")
def box(tmp_path_factory, internet_ca):
    assert IMAGE.exists(), "Run `make image` first."
    with Machine(IMAGE, tmp_path_factory.mktemp("machine"), internet_ca.issue_cert(SITE)) as machine:
        print(f"\nThe console is in {machine.folder}/console.log")
        machine.site.serve(CARD, "image/png", path="/card")
        machine.site.serve(PHOTO, "image/jpeg", path="/photo")
        yield machine
