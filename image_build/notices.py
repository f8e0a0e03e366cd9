"""Usage: python -m image_build.notices ROOT

Prints an image's notices: the page in notices.txt, a list of what is installed, and every licence text.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path
from string import Template

from image_build.contents import DebianPackage, debian_packages, wheels

FIRST_PAGE = Path(__file__).with_name("notices.txt")
LICENCE_FILE = re.compile(r"(.*/)?(licenses/.*|(LICEN[CS]E|COPYING|NOTICE)[^/]*)")


class MissingLicence(Exception):
    """A part has no licence text, so the image must not be passed on."""


def notices(root: Path) -> str:
    packages = debian_packages(root)
    installed_wheels = wheels(root)
    versions = {wheel.name.replace("-", "_"): wheel.version for wheel in installed_wheels}
    # Packages from one source mostly have the same text, which is given once.
    owners_of_text = defaultdict(list)
    for owner, path in _licence_files(root, packages, installed_wheels):
        owners_of_text[path.read_text(encoding="utf-8", errors="replace")].append(owner)
    sections = [
        Template(FIRST_PAGE.read_text(encoding="utf-8")).substitute(versions),
        _section("Debian packages, and their source packages", "\n".join(map(_package_line, packages))),
        _section("Python wheels, and the libraries in them", "\n".join(map(_wheel_lines, installed_wheels))),
        *(_section("\n".join(owners), text) for text, owners in owners_of_text.items()),
    ]
    return "\n".join(sections)


def _licence_files(
    root: Path, packages: list[DebianPackage], installed_wheels: list[Distribution]
) -> Iterator[tuple[str, Path]]:
    """Yield a heading and a path for each licence text. Raises `MissingLicence`."""
    for package in packages:
        path = root / "usr/share/doc" / package.name / "copyright"
        if path.exists():
            yield f"{package.name} {package.version}", path
        elif package.sources:
            raise MissingLicence(f"{package.name} has no licence text: {path} is missing.")
    for wheel in installed_wheels:
        files = [file for file in wheel.files or () if LICENCE_FILE.fullmatch(str(file))]
        if not files:
            raise MissingLicence(f"The wheel {wheel.name} has no licence text.")
        for file in files:
            yield f"{wheel.name} {wheel.version}: {file}", Path(file.locate())
    # Debian's texts refer to these, and they are also the GPL and LGPL of the libraries in the wheels.
    for path in sorted(root.glob("usr/share/common-licenses/*")):
        yield f"/{path.relative_to(root)}", path


def _package_line(package: DebianPackage) -> str:
    return f"{package.name} {package.version}: {', '.join(package.sources) or 'not from Debian'}"


def _wheel_lines(wheel: Distribution) -> str:
    libraries = sorted(file.name for file in wheel.files or () if file.parent.suffix == ".libs")
    return "\n    ".join([f"{wheel.name} {wheel.version}", *libraries])


def _section(heading: str, text: str) -> str:
    rule = "=" * 100
    return f"{rule}\n{heading}\n{rule}\n{text.rstrip()}\n"


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(notices(Path(sys.argv[1])).encode())
    except MissingLicence as error:
        sys.exit(str(error))
