"""`hearthgate first-boot`: taking settings from a text file on the SD card."""

import os
from pathlib import Path

import click

from hearthgate.cli.common import settings


@click.command("first-boot")
@click.argument("boot_dir", type=click.Path(exists=True, file_okay=False, readable=False, path_type=Path))
@click.option(
    "--ssh-keys",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the file's SSH keys here, in the form of authorized_keys.",
)
def first_boot(boot_dir: Path, ssh_keys: Path | None) -> None:
    """Take the Wi-Fi, set-up code and SSH keys from hearthgate.txt in BOOT_DIR. The box runs it as it starts.

    The set-up code is written to hearthgate-code.txt there, and any mistakes to hearthgate-problem.txt.

    Example: hearthgate first-boot /boot/firmware
    """
    from hearthgate.maintenance.first_boot import apply_boot_file

    boot_file = apply_boot_file(settings(), boot_dir)
    # The files must reach the SD card at once, since a parent will pull the plug to read them.
    os.sync()
    if ssh_keys:
        ssh_keys.write_text("".join(f"{key}\n" for key in boot_file.ssh_keys))
    for problem in boot_file.problems:
        click.echo(problem, err=True)
