import errno
import json
import socket
import subprocess
import sys

import landlockpy
import pytest

from hearthgate.scan.current import CurrentScanner
from hearthgate.scan.sandboxed import sandbox
from hearthgate.scan.scanner import digest_of
from tests.support.pictures import CARD
from tests.support.system import needs

FIRST_ABI_WITH_TCP = 4
ATTEMPTS = """
import json, os, socket, sys
from pathlib import Path
from hearthgate.scan.sandboxed.sandbox import enter_sandbox

folder, port = Path(sys.argv[1]), int(sys.argv[2])
sys.path.append(str(folder))  # the state folder lies among code that must stay readable
enter_sandbox(folder / "state")
refused = []
for name, attempt in {
    "key": (folder / "state/ca.pem").read_bytes,
    "link to key": (folder / "link/ca.pem").read_bytes,
    "write": (folder / "new").touch,
    "parent": lambda: open(f"/proc/{os.getppid()}/mem", "rb"),
    "tcp": lambda: socket.socket().connect(("127.0.0.1", port)),
    "import": lambda: __import__("late_decoder"),
}.items():
    try:
        attempt()
    except PermissionError:
        refused.append(name)
print(json.dumps(refused))
"""


@pytest.fixture
def abi():
    try:
        return landlockpy.abi_version()
    except OSError:
        pytest.skip("this kernel has no Landlock")


def test_a_confined_process_can_import_and_little_else(abi, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/ca.pem").write_text("a made-up key")
    (tmp_path / "link").symlink_to("state")
    (tmp_path / "late_decoder.py").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        output = subprocess.check_output(
            [sys.executable, "-c", ATTEMPTS, tmp_path, str(server.getsockname()[1])]
        )
    assert json.loads(output) == ["key", "link to key", "write", "parent"] + ["tcp"] * (
        abi >= FIRST_ABI_WITH_TCP
    )


@needs("cc")
async def test_a_serving_worker_cannot_read_the_state_folder(abi, stand_in, tmp_path, capfd):
    (tmp_path / "ca.pem").write_text("a made-up key")
    (tmp_path / "CpuBackend.read").symlink_to("ca.pem")
    async with CurrentScanner(tmp_path, 1, "off") as scanners:
        assert (await scanners.scanner.scan(CARD, await digest_of(CARD))).grade == "explicit"
        assert "Landlock" not in str(scanners.status())
    assert "the key was refused" in capfd.readouterr().err


def test_a_kernel_without_landlock_is_reported(model, tmp_path, monkeypatch):
    def unsupported(**_):
        raise landlockpy.UnsupportedError(errno.ENOSYS, "no Landlock")

    monkeypatch.setattr(sandbox, "Ruleset", unsupported)
    scanners = CurrentScanner(tmp_path, 1, "off")
    scanners.scanner.pool.is_sandboxed = sandbox.enter_sandbox(tmp_path)
    assert "no Landlock" in str(scanners.status().notices)
