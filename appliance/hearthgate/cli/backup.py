"""`hearthgate backup` and `restore`."""

from pathlib import Path

import click

from hearthgate.cli.common import settings

_PASSPHRASE_OPTIONS = {
    "envvar": "HEARTHGATE_PASSPHRASE",
    "show_envvar": True,
    "help": "Asked for if left out.",
}


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.password_option("--passphrase", **_PASSPHRASE_OPTIONS)
def backup(file: Path, passphrase: str) -> None:
    """Write an encrypted copy of the settings and the certificate authority. The box can keep running.

    Example: hearthgate backup home.hearthgate
    """
    from hearthgate.maintenance.backup import make_backup
    from hearthgate_models.files import atomic_write

    # The backup is renamed into place, which would replace a pipe or a device file and not write to it.
    if file.exists() and not file.is_file():
        raise click.BadParameter("it is not an ordinary file", param_hint="FILE")
    atomic_write(file, make_backup(settings(), passphrase))
    click.echo(f"Wrote {file}. It cannot be opened without the passphrase.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.password_option("--passphrase", confirmation_prompt=False, **_PASSPHRASE_OPTIONS)
def restore(file: Path, passphrase: str) -> None:
    """Replace the settings, password and certificate authority with a backup's.

    Example: hearthgate restore home.hearthgate
    """
    from hearthgate.maintenance.backup import MAX_BACKUP_BYTES, restore_backup

    with file.open("rb") as opened:
        # One byte past the limit is enough to show that the file is too large.
        restore_backup(settings(), opened.read(MAX_BACKUP_BYTES + 1), passphrase)
    click.echo("Restored.")
