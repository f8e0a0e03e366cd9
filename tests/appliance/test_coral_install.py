"""install-coral.sh, with the system's programs replaced by ones that note how they were called."""

import re
import shutil
import subprocess

import pytest

from hearthgate_models.edgetpu import compiler, isolated
from tests.appliance.test_units import REPOSITORY, analyse, units  # noqa: F401
from tests.support.system import needs


def install(folder, *, libraries="", architecture="arm64", download="true", apt="true"):
    scripts = {
        "ldconfig": f"echo {libraries}",
        "dpkg": f"echo {architecture}",
        "apt-get": f"echo installing; {apt}",
        "fetch-libedgetpu.sh": f"echo downloading; {download}",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    (folder / "os-release").write_text("VERSION_CODENAME=trixie\n")
    script = shutil.copy(REPOSITORY / "systemd/install-coral.sh", folder)
    subprocess.run(["sed", "-i", f"s|/etc/os-release|{folder}/os-release|", script], check=True)
    result = subprocess.run([script], env={"PATH": f"{folder}:/usr/bin"}, capture_output=True, text=True)
    assert result.returncode == 0
    return result.stdout.split(), result.stderr


@pytest.mark.parametrize(
    ("system", "steps", "complaint"),
    [
        ({}, ["downloading", "installing"], ""),
        ({"libraries": "libedgetpu.so.1"}, [], ""),
        ({"architecture": "amd64"}, [], "pinned only for"),
        ({"download": "false"}, ["downloading"], "could not be downloaded"),
        ({"apt": "false"}, ["downloading", "installing"], "apt could not install"),
    ],
)
def test_the_runtime_is_installed_or_its_lack_is_told_without_failing(tmp_path, system, steps, complaint):
    taken, said = install(tmp_path, **system)
    assert taken == steps
    assert complaint in said and bool(said) == bool(complaint)


@needs("systemd-analyze")
def test_the_compilers_unit_has_no_secrets_and_no_network(units):  # noqa: F811
    unit = units / "hearthgate-compiler@.service"
    report = analyse("security", "--offline=true", unit).stdout
    for claim in (
        "runs under a transient non-root user",
        "has no access to the host's network",
        "cannot allocate Internet sockets",
        "cannot allocate local sockets",
    ):
        assert claim in report
    assert "InaccessiblePaths=-/var/lib/hearthgate " in unit.read_text()
    assert f"ListenStream={isolated.SOCKET}\n" in (units / "hearthgate-compiler.socket").read_text()
    minutes = int(re.search(r"RuntimeMaxSec=(\d+)min", unit.read_text())[1])
    assert compiler.COMPILE_SECONDS < 60 * minutes < isolated.ANSWER_SECONDS
