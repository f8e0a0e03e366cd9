"""Finds the pictures in folders that the owner has sorted by grade."""

from pathlib import Path

from hearthgate_models.errors import ModelError
from hearthgate_models.photos import find_photos

GRADES = ("safe", "questionable", "racy", "explicit")
# Questionable pictures count as neither safe nor unsafe: the zones are meant to disagree about them.
UNSAFE_GRADES = ("racy", "explicit")


def find_graded(folder: Path) -> dict[Path, str]:
    """Return each picture's grade, which is the name of the top folder that holds it.

    Raises `ModelError` for a folder that is not a grade, or unless there are both safe and unsafe pictures.
    """
    grades = {path: path.relative_to(folder).parts[0].casefold() for path in find_photos(folder)}
    # Files beside the folders, such as notes, are not sorted pictures.
    grades = {path: grade for path, grade in grades.items() if path.parent != folder}
    found = set(grades.values())
    strays = sorted(found.difference(GRADES))
    if strays:
        raise ModelError(f"{folder} has a folder {strays[0]!r}, which is not one of: {', '.join(GRADES)}")
    if "safe" not in found or found.isdisjoint(UNSAFE_GRADES):
        raise ModelError(f"{folder} needs pictures in a folder named safe, and in racy or explicit")
    return grades
