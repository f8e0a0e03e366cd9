"""Installed from a wheel, away from the checkout, it runs the same."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.client import Client, is_placeholder
from tests.support.pictures import CARD

ROOT = Path(__file__).parents[2]


def test_a_built_wheel_holds_everything_that_serving_needs(tmp_path, new_box, origin):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run(install, check=True, capture_output=True)
    (installed,) = metadata.distributions(path=[str(site)])
    versions = {each.name: each.specifier for each in map(Requirement, installed.requires)}
    # An install with no constraints takes the newest that it may, and no video opens with av 19.
    assert metadata.version("av") in versions["av"] and "19.0" not in versions["av"]
    env = os.environ | {"PYTHONPATH": str(site)}
    where = [sys.executable, "-c", "import hearthgate_models as m; print(m.__file__)"]
    assert subprocess.check_output(where, env=env, text=True).startswith(str(site))
    with new_box("--demo", executable=str(site / "bin/hearthgate"), env=env) as box:
        assert is_placeholder(Client(box).get(origin.serve(CARD)))
