"""Writes an audit as one HTML page that needs no other file, and as CSV and JSON."""

import base64
import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2

from hearthgate_models.audit import plots
from hearthgate_models.audit.statistics import SIGNIFICANCE
from hearthgate_models.audit.study import Audit

# A spreadsheet would run a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = Mapping[str, Any]


def write_report(audit: Audit, folder: Path) -> Path:
    """Write every file into `folder`, and return the page's path."""
    document = asdict(audit)
    (folder / "audit.json").write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")
    for name, rows in _tables(document).items():
        _write_csv(folder / f"{name}.csv", rows)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["data_url"] = _data_url
    html = environment.get_template("report.html").render(audit=audit, plots=plots, significance=SIGNIFICANCE)
    page = folder / "report.html"
    page.write_text(html, encoding="utf-8", errors="backslashreplace")
    return page


def _data_url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _tables(audit: Row) -> dict[str, Sequence[Row]]:
    """Return the rows of each CSV file, by the file's name."""
    accuracy = audit["accuracy"]
    if accuracy is None:
        accuracy = {"pictures": [], "curve": []}
    return {
        "pictures": audit["pictures"],
        "trials": [
            {"file": picture["file"], **trial} for picture in audit["pictures"] for trial in picture["trials"]
        ],
        "changes": audit["effects"],
        "groups": [
            comparison | {"group": group}
            for comparison in audit["comparisons"]
            for group in comparison["groups"]
        ],
        "graded": accuracy["pictures"],
        "roc": accuracy["curve"],
    }


def _write_csv(path: Path, rows: Sequence[Row]) -> None:
    if not rows:
        # An earlier audit's table would pass for this one's.
        path.unlink(missing_ok=True)
        return
    cells = [dict(_cells(row)) for row in rows]
    # Excel needs the byte order mark to read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, list(cells[0]))
        writer.writeheader()
        writer.writerows(cells)


def _cells(row: Row, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Flatten a row. Its lists have tables of their own."""
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}_")
        elif isinstance(value, str) and value.startswith(FORMULA_STARTS):
            yield prefix + name, f"'{value}"
        elif not isinstance(value, list):
            yield prefix + name, value
