import pytest

from tests.support.admin import Visitor, set_password


@pytest.fixture(scope="package")
def box(new_box):
    with new_box() as running:
        set_password(running)
        yield running


@pytest.fixture
def parent(box):
    return Visitor(box).sign_in()
