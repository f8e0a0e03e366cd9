from pathlib import Path

import click

from hearthgate.cli.common import settings

_PASSPHRASE = {"envvar": "HEARTHGATE_PASSPHRASE", "show_envvar": True, "help": "Asked for if left out."}


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.password_option("--passphrase", **_PASSPHRASE)
def backup(file: Path, passphrase: str) -> None:
    """Write an encrypted copy of the settings and the certificate authority. The box can keep running.

    Example: hearthgate backup home.hearthgate
    """
    from hearthgate.maintenance.backup import make_backup
    from hearthgate_models.files import atomic_write

    if file.exists() and not file.is_file():  # a pipe or a device would be replaced, not written to
        raise click.BadParameter("it is not an ordinary file", param_hint="FILE")
    atomic_write(file, make_backup(settings(), passphrase))
    click.echo(f"Wrote {file}. It cannot be opened without the passphrase.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.password_option("--passphrase", confirmation_prompt=False, **_PASSPHRASE)
def restore(file: Path, passphrase: str) -> None:
    """Replace the settings, password and certificate authority with a backup's.

    Example: hearthgate restore home.hearthgate
    """
    from hearthgate.maintenance.backup import MAX_BACKUP_BYTES, restore_backup

    with file.open("rb") as opened:
        restore_backup(settings(), opened.read(MAX_BACKUP_BYTES + 1), passphrase)
    click.echo("Restored.")
