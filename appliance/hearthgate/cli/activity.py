import json
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import click

from hearthgate.cli.common import DEVICE, json_option, print_rows, printable, settings

FOLLOW_SECONDS = 0.5
MAX_LINES = 10**7


@click.command()
@click.option("--device", "reference", type=DEVICE, help="Only this device.")
@click.option("--search", "text", default="", metavar="TEXT", help="Only hosts that contain this.")
@click.option("--blocked", is_flag=True, help="Only what was blocked.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, MAX_LINES), default=50, show_default=True, help="How many lines."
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
    from hearthgate.store.activity import queries
    from hearthgate.store.database import open_activity
    from hearthgate.store.household.devices import device_names, find_device

    if as_csv and as_json:
        raise click.UsageError("Choose --csv or --json.")
    db = settings()
    search = queries.Search(text, find_device(db, reference) if reference else None, blocked)

    def batches() -> Iterator[list[queries.Row]]:
        count, last = limit, 0
        while True:
            with closing(open_activity(state_dir)) as activity:  # anew, as the file may have been replaced
                names, newest = device_names(db), queries.newest_id(activity)
                for rows in queries.latest_activity(
                    activity, search, count, last if newest >= last else 0, newest
                ):
                    yield [queries.readable(row, names) for row in rows]
            if not follow:
                return
            count, last = MAX_LINES, newest
            time.sleep(FOLLOW_SECONDS)

    if as_csv:
        click.echo(queries.as_csv([]), nl=False)
        for rows in batches():
            click.echo(queries.as_csv(rows, header=False), nl=False)
    elif follow:
        for row in chain.from_iterable(batches()):
            click.echo(
                json.dumps(row)
                if as_json
                else "  ".join(printable(row[name]) for name in queries.CSV_COLUMNS)
            )
    elif as_json:
        click.echo("[", nl=False)
        for number, rows in enumerate(batches()):
            click.echo("," * (number > 0) + ",".join(f"\n  {json.dumps(row)}" for row in rows), nl=False)
        click.echo("\n]")
    else:
        tables = batches()
        for rows in chain([next(tables, [])], tables):
            print_rows(rows, queries.CSV_COLUMNS, False, "Nothing has been logged yet.")


@click.command("clear-history")
@click.confirmation_option(prompt="Delete all activity?")
@click.pass_obj
def clear_history(state_dir: Path) -> None:
    """Delete the activity log and the pictures under review.

    Example: hearthgate clear-history --yes
    """
    from hearthgate.operations import history

    history.clear_history(state_dir)


@click.command()
@json_option
@click.pass_obj
def broken(state_dir: Path, as_json: bool) -> None:
    """Show the apps and sites that interception broke in the last week.

    `rule add never-intercept HOST` mends one, at the price of its pictures going unscanned.

    Example: hearthgate broken
    """
    from hearthgate.maintenance.health import unresolved_tls_failures
    from hearthgate.store.activity.queries import readable
    from hearthgate.store.household.devices import device_names
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    names = device_names(db)
    rows = [readable(row, names) for row in unresolved_tls_failures(state_dir, load_policy(db))]
    print_rows(rows, ("device", "host", "count", "time", "reason"), as_json, "Nothing has broken.")
