import json
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import click

from hearthgate.cli.common import DEVICE, json_option, print_rows, printable, settings

FOLLOW_SECONDS = 0.5


@click.command()
@click.option("--device", "reference", type=DEVICE, help="Only this device.")
@click.option("--search", "text", default="", metavar="TEXT", help="Only hosts that contain this.")
@click.option("--blocked", is_flag=True, help="Only what was blocked.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 10**7), default=50, show_default=True, help="How many lines."
)
@click.option("--follow", "-f", is_flag=True, help="Keep printing new lines; with --json, an object a line.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that stays text in a spreadsheet.")
@json_option
@click.pass_obj
def log(
    state_dir: Path,
    reference: str | None,
    text: str,
    blocked: bool,
    limit: int,
    follow: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show the latest activity, with the reason for each line.

    Example: hearthgate log --device tablet --blocked --follow
    """
    from hearthgate.store import history
    from hearthgate.store.database import open_activity
    from hearthgate.store.devices import device_names, find_device

    db = settings()
    search = history.Search(text, find_device(db, reference) if reference else None, blocked)
    with closing(open_activity(state_dir)) as activity:

        def newest(count: int | None, after: int = 0) -> list[history.Row]:
            names = device_names(db)
            return [
                history.readable(row, names)
                for row in islice(history.all_activity(activity, search, after), count)
            ][::-1]

        last, rows = history.newest_id(activity), newest(limit)
        if as_csv:
            click.echo(history.as_csv(rows), nl=False)
        elif not follow:
            print_rows(rows, history.CSV_COLUMNS, as_json, "Nothing has been logged yet.")
        while follow and not as_csv:
            for row in rows:
                line = "  ".join(printable(row[name]) for name in history.CSV_COLUMNS)
                click.echo(json.dumps(row) if as_json else line)
                last = max(last, row["id"])
            time.sleep(FOLLOW_SECONDS)
            latest = history.newest_id(activity)
            rows, last = newest(None, last if latest >= last else 0), latest


@click.command("clear-history")
@click.confirmation_option(prompt="Delete all activity?")
@click.pass_obj
def clear_history(state_dir: Path) -> None:
    """Delete the activity log and the pictures under review.

    Example: hearthgate clear-history --yes
    """
    from hearthgate.store import history

    history.clear_history(state_dir)


@click.command()
@json_option
@click.pass_obj
def broken(state_dir: Path, as_json: bool) -> None:
    """Show the apps and sites that interception broke in the last week.

    `rule add never-intercept HOST` mends one, at the price of its pictures going unscanned.

    Example: hearthgate broken
    """
    from hearthgate.health import unmended_breakage
    from hearthgate.store.devices import device_names
    from hearthgate.store.history import readable
    from hearthgate.store.snapshot import load_policy

    db = settings()
    names = device_names(db)
    rows = [readable(row, names) for row in unmended_breakage(state_dir, load_policy(db))]
    print_rows(rows, ("device", "host", "count", "time", "reason"), as_json, "Nothing has broken.")
