import time
from pathlib import Path
from typing import Any

import click

from hearthgate.cli.common import json_option, print_rows, settings, timestamp


@click.command()
@click.option("--device", "reference", metavar="DEVICE", help="Only this device: a name, IP address or MAC.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 10**7), default=50, show_default=True, help="How many lines."
)
@json_option
@click.pass_obj
def log(state_dir: Path, reference: str | None, limit: int, as_json: bool) -> None:
    """Show the latest activity, with the reason for each line.

    Example: hearthgate log --device tablet -n 20
    """
    from hearthgate.store.activity import recent_activity
    from hearthgate.store.devices import find_device

    rows = _readable(
        recent_activity(state_dir, limit, find_device(settings(), reference) if reference else None)
    )
    columns = ("time", "device", "kind", "host", "action", "count", "score", "reason")
    print_rows(rows, columns, as_json, "Nothing has been logged yet.")


@click.command()
@json_option
@click.pass_obj
def broken(state_dir: Path, as_json: bool) -> None:
    """Show the apps and sites that interception broke in the last week.

    `rule add never-intercept HOST` mends one, at the price of its pictures going unscanned.

    Example: hearthgate broken
    """
    from hearthgate.store.breakage import recent_breakage

    rows = _readable(recent_breakage(state_dir, time.time() - 7 * 86400))
    print_rows(rows, ("device", "host", "count", "time", "reason"), as_json, "Nothing has broken.")


def _readable(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    names = dict(settings().execute("SELECT id, name FROM devices"))
    for row in rows:
        row |= {"time": timestamp(row["time"]), "device": names.get(row.pop("device_id"), "unknown device")}
    return rows
