from pathlib import Path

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

    db = settings()
    names = dict(db.execute("SELECT id, name FROM devices"))
    rows = recent_activity(state_dir, limit, find_device(db, reference) if reference else None)
    for row in rows:
        row |= {"time": timestamp(row["time"]), "device": names.get(row.pop("device_id"), "unknown device")}
    columns = ("time", "device", "kind", "host", "action", "count", "score", "reason")
    print_rows(rows, columns, as_json, "Nothing has been logged yet.")
