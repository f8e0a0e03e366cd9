"""Usage: python -m image_build.sources ROOT PREFIX

Downloads the source of every Debian package in an image, and packs it as PREFIX-1.tar and so on.
An archive drops a version soon after the next appears, so this must follow a fresh build.
"""

import re
import subprocess
import sys
import tarfile
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from image_build.contents import debian_packages

# GitHub takes a release's files up to 2 GiB each. The difference is room for tar's headers.
MAX_PART_BYTES = 2_000_000_000


def download(root: Path, sources: Iterable[str], folder: Path) -> None:
    """Have apt fetch source packages from the image's archives, and check them with the image's keys."""
    with TemporaryDirectory() as state:
        binary_lines = (root / "etc/apt/sources.list").read_text()
        Path(state, "sources.list").write_text(re.sub(r"(?m)^deb ", "deb-src ", binary_lines))
        Path(state, "lists/partial").mkdir(parents=True)
        Path(state, "empty").mkdir()
        settings = {
            "Dir::Etc::SourceList": f"{state}/sources.list",
            "Dir::Etc::SourceParts": f"{state}/empty",
            "Dir::Etc::TrustedParts": root.resolve() / "etc/apt/trusted.gpg.d",
            "Dir::State::Lists": f"{state}/lists",
            "Dir::Cache": state,
            # apt's own user can reach neither these folders nor the image's.
            "APT::Sandbox::User": "root",
            "Acquire::Retries": 3,
        }
        apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
        subprocess.run([*apt, "update", "--error-on=any"], check=True)
        subprocess.run([*apt, "source", "--download-only", "--only-source", *sources], cwd=folder, check=True)


def pack(files: Iterable[Path], prefix: Path, max_bytes: int = MAX_PART_BYTES) -> None:
    """Write the files to as many tar files as they need, in place of any from an earlier build."""
    parts: list[list[Path]] = []
    room = 0
    for file in files:
        size = file.stat().st_size
        if size > room:
            parts.append([])
            room = max_bytes
        parts[-1].append(file)
        room -= size
    for earlier in prefix.parent.glob(f"{prefix.name}-*.tar"):
        earlier.unlink()
    for number, part in enumerate(parts, 1):
        with tarfile.open(f"{prefix}-{number}.tar", "w", dereference=True) as archive:
            for file in part:
                archive.add(file, f"{prefix.name}/{file.name}")


def main(root: Path, prefix: Path) -> None:
    sources = sorted({source for package in debian_packages(root) for source in package.sources})
    with TemporaryDirectory(dir=prefix.parent) as folder:
        try:
            download(root, sources, Path(folder))
        except subprocess.CalledProcessError:
            sys.exit("Some source is missing. If a version is gone, delete IMAGE_CACHE and build again.")
        pack(sorted(Path(folder).iterdir()), prefix)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
