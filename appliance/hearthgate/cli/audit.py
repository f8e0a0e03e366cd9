"""`hearthgate audit`: measure how steady, fair and accurate a model is."""

import sys
from pathlib import Path

import click

FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("photos", type=FOLDER, required=False)
@click.option("--model", type=FOLDER, help="A model's folder. Without it, the model in use.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="audit-report",
    show_default=True,
    help="Folder for the HTML, CSV and JSON.",
)
@click.option(
    "--labels",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="A CSV with a file column, whose other columns put PHOTOS into groups. Without it, subfolders do.",
)
@click.option("--encoding", default="utf-8", show_default=True, help="That of the labels.")
@click.option("--graded", type=FOLDER, help="Holds folders named safe, questionable, racy and explicit.")
@click.option("--only", metavar="KIND", multiple=True, help="A kind of change, such as padding. Repeatable.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Take N of the PHOTOS at random.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For all that is random.")
@click.option(
    "--fail-over",
    type=click.FloatRange(0, 100),
    metavar="PERCENT",
    help="Exit with 1 if any change flips more of any zone's verdicts.",
)
@click.pass_obj
def audit(
    state_dir: Path,
    photos: Path | None,
    model: Path | None,
    out: Path,
    labels: Path | None,
    encoding: str,
    graded: Path | None,
    only: tuple[str, ...],
    sample: int | None,
    seed: int,
    fail_over: float | None,
) -> None:
    """Measure how steady, fair and accurate a model is, and write a report.

    Each of the ordinary PHOTOS is padded, turned, recoloured, compressed, scaled and paired.
    With --graded it also measures the catch rate.

    Example: hearthgate audit ~/Pictures --only padding --fail-over 0.5
    """
    only_graded = graded and not labels and fail_over is None
    if not photos and not only_graded:
        raise click.UsageError("Give a folder of ordinary PHOTOS. Only --graded works without one.")
    try:
        from hearthgate_models.audit import report, study
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"The audit needs {error.name}. Run: {sys.executable} -m pip install matplotlib scipy"
        ) from error
    from hearthgate_models.audit.changes import FAMILIES
    from hearthgate_models.audit.invariance import over_limit
    from hearthgate_models.audit.summary import summarise
    from hearthgate_models.library import current_model

    out.mkdir(parents=True, exist_ok=True)
    options = study.AuditOptions(
        model=model if model else current_model(state_dir),
        photos=photos,
        families=only if only else FAMILIES,
        sample=sample,
        seed=seed,
        labels=labels,
        encoding=encoding,
        graded=graded,
    )
    result = study.run(options)
    for warning in result.warnings:
        click.echo(warning, err=True)
    click.echo("\n".join(summarise(result)))
    click.echo(f"Report: {report.write_report(result, out)}")
    if fail_over is not None:
        if not result.effects:
            raise click.ClickException("No change could be made to these pictures, so nothing was checked")
        failures = over_limit(result.effects, fail_over)
        if failures:
            raise click.ClickException("\n  ".join([f"Over {fail_over:g}% of verdicts flip:", *failures]))
