import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.scan.coral.stand_ins import HERE, compiler_archive, compiler_files, network_of
from tests.support.box import eventually
from tests.support.origin import Origin


class MadeUpPi(ExitStack):
    """What the processes of a test take for an ARM box: a sysfs, the compiler's unit, and its mirror."""

    def __init__(self, folder, files):
        super().__init__()
        self.folder = folder
        self._files = files
        self.mirror = self.enter_context(Origin())

    def offer(self, mode="working", status=200):
        archive, sha256 = compiler_archive(self._files, mode)
        url = self.mirror.serve(archive, status=status, path="/compiler.tar.gz")
        machine = {"url": url, "sha256": sha256, "folder": str(self.folder)}
        (self.folder / "machine.json").write_text(json.dumps(machine))

    def start_unit(self):
        """systemd's own tool starts the job as the socket unit does, though without the sandbox."""
        path = self.folder / "compiler.sock"
        variables = ("--setenv=PYTHONPATH", "--setenv=STAND_IN", "--setenv=PYTHONUNBUFFERED=1")
        job = (sys.executable, "-P", "-m", "hearthgate_models.edgetpu.isolated")
        command = ["systemd-socket-activate", "--accept", "--inetd", f"--listen={path}", *variables, *job]
        self.unit = self.enter_context(subprocess.Popen(command))
        self.callback(self.unit.terminate)
        eventually(path.exists)


@pytest.fixture(scope="session")
def stand_in_compiler(model, tmp_path_factory):
    return compiler_files(tmp_path_factory.mktemp("compiler"), network_of(model))


@pytest.fixture
def pi(stand_in, stand_in_compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(HERE / "machine"))
    with MadeUpPi(tmp_path, stand_in_compiler) as made_up:
        made_up.offer()
        yield made_up
