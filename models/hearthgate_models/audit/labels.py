"""Puts pictures into groups: by subfolder, or by a CSV as FairFace publishes it or a spreadsheet saves it."""

import csv
import io
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import click
import webencodings

from hearthgate_models.errors import ModelError

FILE_COLUMNS = {"file", "filename", "file name", "file_name", "path"}
DELIMITERS = ",;\t|"
# A column with more values than this holds names or notes, not groups.
MAX_GROUPS = 30

# Each picture's group, by column.
Labels = dict[str, dict[Path, str]]


def read_labels(path: Path, photos: Sequence[Path], encoding: str = "utf-8") -> tuple[Labels, list[str]]:
    """Return the labels of those photos that have any, and warnings about what was left out.

    Raises `ModelError` if the file is malformed, ambiguous or contradicts itself.
    """
    try:
        text, _ = webencodings.decode(path.read_bytes(), encoding, errors="strict")
        return _match(_rows(text), photos)
    except UnicodeDecodeError as error:
        raise ModelError(
            f"{path} is not in {encoding}. Save it as CSV UTF-8, or try --encoding windows-1252"
        ) from error
    except (LookupError, ValueError, csv.Error) as error:
        raise ModelError(f"{path}: {error}") from error


def labels_from_subfolders(folder: Path, photos: Sequence[Path]) -> Labels:
    """Group the photos by their first subfolder, unless that would make one group or too many."""
    group_of = {
        photo: click.format_filename(photo.relative_to(folder).parts[0])
        for photo in photos
        if photo.parent != folder
    }
    return {"folder": group_of} if 1 < len(set(group_of.values())) <= MAX_GROUPS else {}


def _rows(text: str) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Yield the line number, the file and the other cells of each row below the header."""
    lines = io.StringIO(text, newline=None).readlines()
    start, delimiter, header = _find_header(lines)
    repeated = [name for name in header if name and header.count(name) > 1]
    if repeated:
        raise ValueError(f"line {start} names the column {repeated[0]!r} twice")
    file_column = next(name for name in header if name in FILE_COLUMNS)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    line = start + 1
    for row in reader:
        cells = [_tidy(cell) for cell in row]
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {line} has more cells than the header. Quote any that holds {delimiter!r}"
            )
        repeats_header = [cell.casefold() for cell in cells] == header
        named = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
        if named and not repeats_header:
            yield line, named.pop(file_column, ""), named
        line = start + reader.line_num + 1


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, the delimiter and the column names.

    The header is the first line that some delimiter splits into a file column and at least one other.
    """
    for number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [_tidy(cell).casefold() for cell in cells]
            names = [name for name in header if name]
            if FILE_COLUMNS.intersection(names) and len(names) > 1:
                return number, delimiter, header
    raise ValueError("no header has a column named file and one for groups, such as: file,age,gender,race")


def _match(
    rows: Iterator[tuple[int, str, dict[str, str]]], photos: Sequence[Path]
) -> tuple[Labels, list[str]]:
    by_ending = _by_ending(photos)
    labels: Labels = {}
    spellings: dict[tuple[str, str], str] = {}
    unmatched = []
    for line, file, cells in rows:
        matches = by_ending.get(_parts(file), [])
        if len(matches) > 1:
            raise ValueError(f"line {line}: {file!r} could be {matches[0]} or {matches[1]}. Add its folder")
        if not matches:
            unmatched.append(f"line {line}, {file!r}")
            continue
        for column, cell in cells.items():
            # Spellings that differ only in case are one group, under the first that was seen.
            group = spellings.setdefault((column, cell.casefold()), cell)
            group_of = labels.setdefault(column, {})
            earlier = group_of.setdefault(matches[0], group)
            if earlier != group:
                raise ValueError(f"line {line} gives {file!r} the {column} {cell!r}, after {earlier!r}")
    warnings = []
    if unmatched:
        warnings.append(f"Rows that name no picture: {len(unmatched)}, from {unmatched[0]}")
    unlabelled = len(set(photos).difference(*labels.values()))
    if unlabelled:
        warnings.append(f"Files without labels: {unlabelled}")
    crowded = [column for column, groups in labels.items() if len(set(groups.values())) > MAX_GROUPS]
    for column in crowded:
        warnings.append(f"The column {column!r} is left out: it has over {MAX_GROUPS} values")
        del labels[column]
    if not labels:
        raise ValueError(". ".join(["no row puts one of the pictures into a group", *warnings]))
    return labels, warnings


def _by_ending(photos: Sequence[Path]) -> dict[tuple[str, ...], list[Path]]:
    """Index the photos by every ending of their paths, since a row may say `1.jpg`, `val/1.jpg` or more."""
    by_ending = defaultdict(list)
    for photo in photos:
        parts = _parts(str(photo.absolute()))
        for start in range(len(parts)):
            by_ending[parts[start:]].append(photo)
    return by_ending


def _parts(file: str) -> tuple[str, ...]:
    return PurePosixPath(_tidy(file).casefold().replace("\\", "/")).parts


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(cell.split()))
