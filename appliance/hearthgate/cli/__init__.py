"""The `hearthgate` command. Commands parse, call and print; heavy imports stay inside them."""

from pathlib import Path

import click
import platformdirs

from hearthgate.cli.model import model


@click.group()
@click.option(
    "--state-dir",
    envvar="HEARTHGATE_STATE_DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: platformdirs.user_state_path("hearthgate"),
    help="Folder for settings, activity and the certificate authority.",
)
@click.pass_context
def main(context: click.Context, state_dir: Path) -> None:
    """Keep sexual pictures and adult sites off a family's devices."""
    context.obj = state_dir


main.add_command(model)
