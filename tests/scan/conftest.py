import subprocess
from pathlib import Path

import pytest

from hearthgate_models.edgetpu.device import CUSTOM_OPERATOR, compiled_path
from hearthgate_models.manifest import load_manifest

HERE = Path(__file__).parent


class StandIn:
    def __init__(self, folder, model):
        self.folder, self._model = folder, model
        self.set_mode("working")

    def set_mode(self, mode):
        (self.folder / "mode").write_text(mode)

    def install_compiled(self, state, mark=CUSTOM_OPERATOR):
        """The ordinary network, which the stand-in can run, marked as compiled."""
        manifest = load_manifest(self._model)
        path = compiled_path(state, manifest)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(manifest.network.read(self._model) + mark)

    @property
    def opened(self):
        path = self.folder / "opened"
        return path.read_text().split() if path.exists() else []


@pytest.fixture(scope="session")
def delegate_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delegate")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", folder / "libedgetpu.so.1", HERE / "delegate.c"], check=True
    )
    return folder


@pytest.fixture
def stand_in(delegate_folder, model, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(delegate_folder))
    monkeypatch.setenv("PYTHONPATH", str(HERE / "faults"))
    monkeypatch.setenv("STAND_IN", str(tmp_path))
    return StandIn(tmp_path, model)
