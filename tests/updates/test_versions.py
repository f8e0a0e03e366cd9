"""Building a version with the real pip, beside an environment that is laid out as version 0.1.0's."""

import shutil
import subprocess
import sys
from pathlib import Path

import pip

from tests.updates.mock_box import release, write_wheel

SITE_PACKAGES = f"lib/python3.{sys.version_info.minor}/site-packages"


def test_a_version_shares_what_is_the_same_and_never_changes_the_last(bare, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare.link], check=True)
    shutil.copytree(Path(pip.__file__).parent, bare.link / SITE_PACKAGES / "pip")
    (bare.link / "bin/tool").write_text(f"#!{bare.link}/bin/python3\nimport sys; print(sys.prefix)")
    (bare.link / "bin/tool").chmod(0o755)
    first = tmp_path / "first folder/wheels"
    for name in ("same", "changed"):
        write_wheel(first, name, "1", {f"{name}.py": "one = 1"})
    release(first, "1.0.0", requires=["same", "changed"])
    bare.install(first.parent)
    old = bare.current
    before = {path: path.read_bytes() for path in old.rglob("*") if path.is_file() and not path.is_symlink()}

    second = tmp_path / "second/wheels"
    for number in ("2", "3"):
        write_wheel(second, "changed", number, {"changed.py": f"number = {number}"})
    release(second, "2.0.0", requires=["same", "changed"], constraints="changed==2")
    status = bare.install(second.parent)
    assert status.succeeded, status
    new = bare.current
    assert (new / SITE_PACKAGES / "same.py").samefile(old / SITE_PACKAGES / "same.py")
    assert (new / SITE_PACKAGES / "changed.py").read_text() == "number = 2"
    assert {path: path.read_bytes() for path in before} == before
    assert subprocess.check_output([bare.link / "bin/tool"], text=True).strip() == str(new)
    assert (bare.link / "bin/hearthgate").read_text().startswith(f"#!{new}/bin/python")
