"""The programs and the files through which the one-shot acts."""

import subprocess
from contextlib import suppress
from pathlib import Path

from hearthgate.errors import UserError
from hearthgate_models.files import atomic_write


def run(command: list[str], text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout


def attempt(*command: str) -> None:
    """For a program that the system may not have, or a change that may be gone already."""
    with suppress(FileNotFoundError):
        subprocess.run(command, capture_output=True, check=False)


def read(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def update(path: Path, text: str) -> bool:
    """True if the file had to change. One with no text is removed."""
    if read(path) == text:
        return False
    if text:
        atomic_write(path, text.encode())
    else:
        path.unlink()
    return True
