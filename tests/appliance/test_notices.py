"""The notices and the source that go with an image, from a small root folder and a local Debian archive."""

import hashlib
import subprocess
import sys
import tarfile

import pytest

from image_build.sources import pack
from tests.appliance.steps import REPOSITORY
from tests.support.system import needs

pytestmark = needs("dpkg-query", "apt-get")
PACKAGES = {
    "busybox": "Version: 1:1.37-6+b3\nSource: busybox (1:1.37-6)\nBuilt-Using: glibc (= 2.41-11)",
    "libc6": "Version: 2.41-12\nSource: glibc",
    "libc-bin": "Version: 2.41-12\nSource: glibc",
    "libedgetpu1-std": "Version: 16.0",
}
WHEELS = {"av": ["av.libs/libx264-0a1b.so.165"], "pillow_heif": ["pillow_heif/vendored/COPYING"]}
SOURCES = [("busybox", "1:1.37-6"), ("glibc", "2.41-11"), ("glibc", "2.41-12"), ("glibc", "2.41-13")]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def script(name, *arguments):
    command = [sys.executable, "-m", f"image_build.{name}", *arguments]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)


def serve_sources(root, sources):
    archive = root.with_name("archive")
    entries = []
    for name, version in sources:
        file = f"{name}_{version.rpartition(':')[2]}.dsc"
        write(archive / file, file)
        checksum = f"{hashlib.sha256(file.encode()).hexdigest()} {len(file)} {file}"
        entries.append(f"Package: {name}\nVersion: {version}\nDirectory: .\nChecksums-Sha256:\n {checksum}\n")
    write(archive / "Sources", "\n".join(entries))
    write(root / "etc/apt/sources.list", f"deb [trusted=yes] file:{archive} ./\n")


def names_in(path):
    with tarfile.open(path) as archive:
        assert all(member.isfile() for member in archive)
        return [name.partition("/")[2] for name in archive.getnames()]


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    common = "Architecture: arm64\nMaintainer: nobody\nDescription: none\n"
    entries = [f"Package: {name}\nStatus: install ok installed\n{rest}\n" for name, rest in PACKAGES.items()]
    entries.append("Package: removed\nStatus: deinstall ok config-files\nVersion: 1\n")
    write(root / "var/lib/dpkg/status", "\n".join(entry + common for entry in entries))
    write(root / "usr/share/doc/busybox/copyright", "The terms of busybox")
    write(root / "usr/share/doc/libc6/copyright", "The terms of glibc")
    (root / "usr/share/doc/libc-bin").symlink_to("libc6")
    write(root / "usr/share/common-licenses/GPL-3", "The whole GPL")
    site = root / "opt/hearthgate/venv/lib/python3.13/site-packages"
    for name, own_files in WHEELS.items():
        files = [f"{name}-7.1.dist-info/licenses/LICENSE.txt", *own_files]
        write(site / f"{name}-7.1.dist-info/METADATA", f"Name: {name}\nVersion: 7.1\n")
        write(site / f"{name}-7.1.dist-info/RECORD", "".join(f"{file},,\n" for file in files))
        for file in files:
            write(site / file, f"What is in {file}")
    return root


def test_the_notices_give_each_part_with_its_source_and_its_licence(root):
    text = script("notices", root).stdout
    for expected in (
        "busybox 1:1.37-6+b3: busybox=1:1.37-6, glibc=2.41-11\n",
        "libedgetpu1-std 16.0: not from Debian\n",
        "libc-bin 2.41-12\nlibc6 2.41-12\n===",
        "av 7.1\n    libx264-0a1b.so.165\n",
        "PyAV/tree/v7.1\n",
        "The terms of busybox",
        "The terms of glibc",
        "The whole GPL",
        "What is in av-7.1.dist-info/licenses/LICENSE.txt",
        "What is in pillow_heif/vendored/COPYING",
    ):
        assert text.count(expected) == 1, expected
    assert "removed" not in text


@pytest.mark.parametrize(
    ("pattern", "complaint"),
    [("busybox/copyright", "busybox has no licence"), ("av-*/RECORD", "wheel av has no licence")],
)
def test_a_part_without_a_licence_stops_the_build(root, pattern, complaint):
    next(root.rglob(pattern)).unlink()
    result = script("notices", root)
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr


def test_the_sources_are_exactly_the_versions_in_the_image(root, tmp_path):
    serve_sources(root, SOURCES)
    result = script("sources", root, tmp_path / "sources")
    assert result.returncode == 0, result.stderr
    assert names_in(tmp_path / "sources-1.tar") == [
        "busybox_1.37-6.dsc",
        "glibc_2.41-11.dsc",
        "glibc_2.41-12.dsc",
    ]


def test_a_version_that_has_left_the_archive_stops_the_build(root, tmp_path):
    serve_sources(root, [source for source in SOURCES if source != ("glibc", "2.41-12")])
    result = script("sources", root, tmp_path / "sources")
    assert result.returncode == 1
    assert "2.41-12" in result.stderr and "build again" in result.stderr
    assert not list(tmp_path.glob("*.tar"))


def test_the_sources_are_split_to_fit_and_replace_earlier_ones(tmp_path):
    sizes = {"a": 60, "b": 40, "c": 1, "d": 100}
    for name, size in sizes.items():
        write(tmp_path / name, "x" * size)
    write(tmp_path / "sources-4.tar", "from an earlier build")
    pack([tmp_path / name for name in sizes], tmp_path / "sources", max_bytes=100)
    assert [names_in(path) for path in sorted(tmp_path.glob("*.tar"))] == [["a", "b"], ["c"], ["d"]]
