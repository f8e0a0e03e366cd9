"""`hearthgate model import`: make a model from a timm MobileNetV4 checkpoint."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hearthgate.cli import calibration
from hearthgate.cli.common import printable

if TYPE_CHECKING:
    from hearthgate_models.builder.layers import FloatNetwork
    from hearthgate_models.importer.build import Description


def _text(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise click.BadParameter("must not be empty")
    return value and value.strip()


@click.command("import")
@click.argument("source")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "--photos",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="At least 250 ordinary photos, with none of the unsafe classes. A thousand are better.",
)
@click.option("--explicit", multiple=True, metavar="CLASSES", help="The explicit classes. Weight 1.")
@click.option("--racy", multiple=True, metavar="CLASSES", help="The racy classes. Weight 0.5.")
@click.option("--safe", multiple=True, metavar="CLASSES", help="The safe classes.")
@click.option("--revision", callback=_text, help="A branch, tag or commit on Hugging Face.  [default: main]")
@click.option("--name", callback=_text, help="The model's name.  [default: the source's]")
@click.option(
    "--licence", "--license", callback=_text, help="Its licence.  [default: what its README.md says]"
)
@click.option("--credit", callback=_text, help="Its makers. Where it came from is recorded anyway.")
def import_checkpoint(
    source: str,
    folder: Path,
    photos: Path,
    revision: str | None,
    name: str | None,
    licence: str | None,
    credit: str | None,
    **grades: Sequence[str],
) -> None:
    """Make a calibrated model from a timm MobileNetV4 checkpoint.

    SOURCE is a Hugging Face name, or a folder with config.json and model.safetensors. The model is written
    to the new FOLDER, and the model in use does not change.

    Every class needs a grade. CLASSES are names, numbers and ranges with commas between them, such as
    "porn,hentai" or "151-268". "rest" means all the others, and "sexy=0.3" sets a weight.

    Example: hearthgate model import owner/model ./my-model --photos ~/Pictures --explicit nsfw --safe rest
    """
    from hearthgate_models.class_lists import describe_classes
    from hearthgate_models.importer.build import Description
    from hearthgate_models.importer.credit import UNKNOWN_LICENCE, provenance, stated_licence
    from hearthgate_models.importer.grades import grade_classes
    from hearthgate_models.importer.output import new_folder
    from hearthgate_models.mobilenet_v4.checkpoint import find_source
    from hearthgate_models.mobilenet_v4.config import CONFIG_FILE, read_config
    from hearthgate_models.mobilenet_v4.network import read_network
    from hearthgate_models.mobilenet_v4.tensors import WEIGHTS_FILE, read_tensors

    # The quick steps come first, so that a mistake is reported before any long wait.
    checkpoint = find_source(source, revision)
    with new_folder(folder) as draft:
        config = read_config(checkpoint.read(CONFIG_FILE))
        classes = grade_classes(config.labels, grades)
        click.echo(printable(f"Classes: {describe_classes(classes)}"))
        paths = _photos_in(photos)
        weights = checkpoint.read(WEIGHTS_FILE)
        network = read_network(read_tensors(weights), config)
        origin = provenance(checkpoint, config, weights)
        description = Description(
            name=name or checkpoint.name,
            licence=licence or stated_licence(checkpoint),
            credit=f"{credit}; {origin}" if credit else origin,
            classes=classes,
        )
        click.echo(printable(f"Licence: {description.licence}"))
        if description.licence == UNKNOWN_LICENCE:
            click.echo("The checkpoint states no licence. If you know it, give it with --licence.", err=True)
        _build_and_calibrate(draft, network, description, paths)
    # The path is absolute, since `model use` would take a folder named "default" for the default model.
    command = shlex.join(["hearthgate", "model", "use", click.format_filename(folder.absolute())])
    click.echo(printable(f"Imported {description.name}. To switch to it, run: {command}"))


def _photos_in(folder: Path) -> list[Path]:
    """Return the readable photos, and name the other files. Raises `ModelError` if there are too few."""
    from hearthgate_models.calibrate import check_enough_photos
    from hearthgate_models.photos import find_photos, is_photo

    with click.progressbar(find_photos(folder), label="Reading", file=sys.stderr) as progress:
        readable = {path: is_photo(path) for path in progress}
    for path, is_readable in readable.items():
        if not is_readable:
            calibration.say_skipped(path)
    photos = [path for path, is_readable in readable.items() if is_readable]
    check_enough_photos(len(photos))
    return photos


def _build_and_calibrate(
    folder: Path, network: "FloatNetwork", description: "Description", photos: list[Path]
) -> None:
    from hearthgate_models.calibrate import calibrate
    from hearthgate_models.importer.build import EDGE_TPU_CACHE_BYTES, build_model, split_photos
    from hearthgate_models.importer.fidelity import compare
    from hearthgate_models.library import write_model
    from hearthgate_models.manifest import ZONES

    for_building, for_checking = split_photos(photos)
    manifest = build_model(folder, network, description, for_building)
    size = len(manifest.network.read(folder))
    fit = "fits in" if size <= EDGE_TPU_CACHE_BYTES else "will be slower for not fitting in"
    click.echo(
        f"Built {size / 1e6:.1f} MB of int8 from {len(for_building)} photos, which {fit} a Coral's memory."
    )

    fidelity = compare(folder, manifest, network, for_checking)
    fidelity.check()
    click.echo(
        f"Int8 against float, on {len(for_checking)} other photos: "
        f"the same top class in {fidelity.same_class:.0%}, "
        f"and log-odds off by {fidelity.error:.2f} where the photos differ by {fidelity.spread:.2f}."
    )

    measurements = calibration.measure(folder, photos)
    calibration.say_suspects(photos, measurements)
    result = calibrate(manifest, measurements)
    write_model(folder, result.manifest, {})
    agreement = fidelity.agreement(result.manifest)
    calibration.print_rates(
        result,
        {
            "int8": [f"{agreement[zone]:.0%} agree with float" for zone in ZONES],
            "caught": ["not measured"] * len(ZONES),
        },
    )
