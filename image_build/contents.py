"""Reads what is installed in an image's root folder, without running anything in it."""

import re
import subprocess
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

_FIELDS = ("db:Status-Status", "Package", "Version", "source:Package", "source:Version", "Built-Using")
_BUILT_USING = re.compile(r"(\S+) \(= (\S+)\)")


@dataclass(frozen=True)
class DebianPackage:
    """An installed .deb file."""

    name: str
    version: str
    sources: tuple[str, ...]
    """Its own source package and those built into it, each as `name=version`. Empty if it is not Debian's."""


def debian_packages(root: Path) -> list[DebianPackage]:
    line_format = "\t".join(f"${{{field}}}" for field in _FIELDS) + "\n"
    command = ["dpkg-query", f"--admindir={root}/var/lib/dpkg", "--show", f"--showformat={line_format}"]
    packages = []
    for line in subprocess.check_output(command, text=True).splitlines():
        status, name, version, source, source_version, built_using = line.split("\t")
        if status == "installed":
            pairs = [(source, source_version), *_BUILT_USING.findall(built_using)]
            # The Coral's runtime is the one package that comes from outside the image's archives.
            sources = () if name.startswith("libedgetpu") else tuple("=".join(pair) for pair in pairs)
            packages.append(DebianPackage(name, version, sources))
    return packages


def wheels(root: Path) -> list[Distribution]:
    folders = [str(folder) for folder in root.glob("opt/hearthgate/**/site-packages")]
    return sorted(distributions(path=folders), key=lambda wheel: wheel.name.lower())
