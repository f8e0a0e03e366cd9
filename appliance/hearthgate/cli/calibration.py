"""What `model calibrate` and `model import` print as they measure photos and fit thresholds."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hearthgate.cli.common import printable

if TYPE_CHECKING:
    from hearthgate_models.calibrate import CalibrationResult
    from hearthgate_models.measure import Measurement

MAX_SUSPECTS_NAMED = 10


def measure(folder: Path, paths: Sequence[Path]) -> list["Measurement"]:
    """Measure the photos with the model in `folder`, with a progress bar, and name each skipped file."""
    from hearthgate_models.measure import measure_photos

    with click.progressbar(measure_photos(folder, paths), len(paths), "Scoring", file=sys.stderr) as progress:
        measurements = list(progress)
    for path, measurement in zip(paths, measurements, strict=True):
        if not measurement:
            say_skipped(path)
    return measurements


def say_skipped(path: Path) -> None:
    click.echo(f"Skipped {_shown(path)}: unreadable, not a picture, or too small", err=True)


def say_suspects(paths: Sequence[Path], measurements: Sequence["Measurement"]) -> None:
    """Name the ordinary photos that the model takes for unsafe.

    Only a person can tell whether they are. To drop them unasked would hide the model's real mistakes.
    """
    from hearthgate_models.calibrate import suspects

    found = suspects(measurements)
    if not found:
        return
    click.echo(f"The model takes {len(found)} of the photos for unsafe, most surely these:", err=True)
    for index, raw_score in found[:MAX_SUSPECTS_NAMED]:
        click.echo(f"  {raw_score:.3f}  {_shown(paths[index])}", err=True)
    click.echo(
        "They count as harmless, and the thresholds rise to let them pass. "
        "If any is really unsafe, take it out and run this again.",
        err=True,
    )


def print_rates(result: "CalibrationResult", last_rows: Mapping[str, Sequence[str]]) -> None:
    """Print a column for each zone: its false-block rate at each size, its threshold, and `last_rows`."""
    from hearthgate_models.manifest import ZONES

    click.echo("Ordinary photos blocked, cross-validated, with 95% intervals.")
    rows = {"size": list(ZONES)}
    for size, rates in result.cross_validated.items():
        rows[f"{size} px"] = [str(rates[zone]) for zone in ZONES]
    rows["threshold"] = [f"{result.manifest.thresholds[zone]:.3f}" for zone in ZONES]
    for label, cells in {**rows, **last_rows}.items():
        click.echo(f"{label:<11}" + "".join(f"{cell:<27}" for cell in cells).rstrip())


def _shown(path: Path) -> str:
    return printable(click.format_filename(path))
