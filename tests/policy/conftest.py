"""A household of one child and one adult, changed through the commands."""

import shlex
from contextlib import closing

import pytest

from hearthgate.store.database import open_settings
from tests.policy.family import ALEX, SAM
from tests.support.box import invoke


@pytest.fixture
def run(tmp_path):
    def run(command):
        result = invoke(tmp_path, *shlex.split(command))
        assert result.exit_code == 0, result.output
        return result.output

    run("profile add Sam --preset teen")
    run("profile add Alex --preset adult")
    run(f"device set {SAM} --profile Sam")
    run(f"device set {ALEX} --profile Alex")
    return run


@pytest.fixture
def db(run, tmp_path):
    with closing(open_settings(tmp_path)) as db:
        yield db
