"""`hearthgate update`: looking for a newer version, installing it, and going back."""

import os
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hearthgate.cli.common import printable
from hearthgate.errors import UserError

if TYPE_CHECKING:
    from hearthgate.updates.layout import Layout
    from hearthgate.updates.updater import Order

FOLLOW_SECONDS = 0.2
NIGHT_HOUR = 3


@click.group(invoke_without_command=True)
@click.pass_context
def update(context: click.Context) -> None:
    """Look for a newer Hearthgate, and offer to install it.

    Example: hearthgate update
    """
    if context.invoked_subcommand:
        return
    layout = _installation(context.obj)
    if newer := _check(layout):
        if not sys.stdin.isatty():
            click.echo("`hearthgate update apply` installs it.")
        elif click.confirm("Install it? The internet stops for a minute or two."):
            context.invoke(apply, source=newer)


@update.command()
@click.pass_obj
def check(state_dir: Path) -> None:
    """Say how the last update ended, and whether there is a newer release. Nothing is installed.

    Example: hearthgate update check
    """
    _check(_installation(state_dir))


@update.command()
@click.argument("source", required=False)
@click.option("--offline", is_flag=True, help="Download nothing.")
@click.pass_obj
def apply(state_dir: Path, source: str | None, offline: bool) -> None:
    """Install a version beside the running one, and go back if it fails the box's checks.

    SOURCE is a release such as v1.2.0, a wheel, a checkout, or a folder with `wheels` and `models` in it.
    It is the newest release if left out. The update carries on if this command is interrupted.

    Example: hearthgate update apply
    """
    from hearthgate.updates.releases import as_source
    from hearthgate.updates.updater import Order

    layout = _installation(state_dir)
    if offline and not (source and Path(as_source(source)).is_absolute()):
        raise UserError("A release has to be downloaded. With --offline, give a wheel or a folder.")
    if source := source or _check(layout):
        _follow(layout, Order(as_source(source), offline))


@update.command()
@click.option("--yes", is_flag=True, help="Go back even if settings or history are lost.")
@click.pass_obj
def rollback(state_dir: Path, yes: bool) -> None:
    """Go back to the version before the last update.

    Today's settings are kept if that version can open them. If it cannot, this says so and asks first.

    Example: hearthgate update rollback
    """
    from hearthgate.updates.layout import number_of
    from hearthgate.updates.state_copy import SETTINGS, Loss, loss_on_return
    from hearthgate.updates.updater import Order, previous_version, sole_updater

    layout = _installation(state_dir)
    with sole_updater(layout):
        version = previous_version(layout)
        loss = loss_on_return(layout, version)
    copied = datetime.fromtimestamp((layout.copies / version.name / SETTINGS).stat().st_mtime).astimezone()
    consequences = {
        Loss.NOTHING: "can open today's settings and history, so they are kept.",
        Loss.HISTORY: "cannot open today's history, so activity and reports start afresh. Settings are kept.",
        Loss.SETTINGS: (
            f"cannot open today's settings. They go back to those of {copied:%Y-%m-%d %H:%M %Z}, with that "
            "day's password, tokens, certificate and WireGuard keys. Every change since is lost, and so are "
            "activity and reports. `hearthgate backup` saves today's settings for a later version."
        ),
    }
    click.echo(f"Version {number_of(version)} {consequences[loss]}")
    if loss is not Loss.NOTHING and not yes:
        click.confirm("Go back all the same?", abort=True)
    _follow(layout, Order(accepted_loss=loss))


@update.command(hidden=True)
def is_night() -> None:
    """Exit with 0 between 03:00 and 04:00 in the household's time zone, when the image may restart.

    Example: hearthgate update is-night
    """
    from hearthgate.cli.common import settings
    from hearthgate.store.household.snapshot import load_policy

    if datetime.now(load_policy(settings()).time_zone).hour != NIGHT_HOUR:
        raise SystemExit(1)


def _installation(state_dir: Path) -> "Layout":
    from hearthgate.operations.updates import NOT_A_BOX
    from hearthgate.updates.layout import installation_of

    layout = installation_of(state_dir)
    if layout is None:
        raise UserError(NOT_A_BOX)
    if not os.access(layout.home, os.W_OK):
        raise UserError("Only root can update the box. Run `sudo hearthgate update`.")
    return layout


def _check(layout: "Layout") -> str:
    """Print how the box stands, and return the newer release if there is one."""
    from hearthgate.operations.updates import update_view
    from hearthgate.updates import updater
    from hearthgate.updates.layout import number_of
    from hearthgate.updates.status import read_status

    with updater.sole_updater(layout):
        click.echo(f"This is Hearthgate {number_of(layout.current)}.")
        status = read_status(layout)
        if status.outcome:
            click.echo(f"On {datetime.fromtimestamp(status.ended):%Y-%m-%d}: {status.outcome}")
        newer = updater.check(layout)
    view = update_view(layout.state)
    click.echo(f"{view.finding} {view.advice}".strip())
    return newer


def _follow(layout: "Layout", order: "Order") -> None:
    """Have systemd carry out an order, so that it outlives this command, and print its steps."""
    from hearthgate.updates.status import current_step, read_status
    from hearthgate.updates.updater import BUSY, place_order

    place_order(layout, order)
    before = read_status(layout)
    # In a session of its own, systemctl delivers the order even if this terminal goes away.
    job = subprocess.Popen(["systemctl", "start", "update-hearthgate.service"], start_new_session=True)
    shown = ""
    while job.poll() is None:
        step = current_step(layout)
        if step and step != shown:
            click.echo(step)
            shown = step
        time.sleep(FOLLOW_SECONDS)
    if layout.order.exists():
        layout.order.unlink()
        if job.returncode == 0:
            raise UserError(BUSY)
    status = read_status(layout)
    if status.ended == before.ended:
        raise UserError("The updater did not finish. `journalctl -u update-hearthgate` says why.")
    if not status.succeeded:
        raise UserError("\n".join([status.outcome, *map(printable, status.detail.splitlines())]))
    click.echo(status.outcome)
