"""`hearthgate log`, `clear-history` and `broken`: the activity log, and interception failures."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hearthgate.cli.common import DEVICE, choice, json_option, print_rows, printable, settings

if TYPE_CHECKING:
    from hearthgate.store.activity.queries import ActivitySearch, Row
    from hearthgate.store.database import Database

FOLLOW_SECONDS = 0.5
MAX_LINES = 10**7


@click.command()
@click.option("--device", "reference", type=DEVICE, help="Only this device.")
@click.option(
    "--search",
    "text",
    default="",
    metavar="TEXT",
    help="Only hosts that contain this, or a pasted address's.",
)
@click.option("--day", default="", metavar="DAY", help="Only today, yesterday, or a date such as 2025-12-31.")
@click.option(
    "--time-of-day",
    type=choice("night", "morning", "afternoon", "evening"),
    help="Only these six hours of that day, or else the latest such hours. Night starts at midnight.",
)
@click.option(
    "--type", "query_type", default="", metavar="TYPE", help="Only lookups of this type, such as AAAA."
)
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
    day: str,
    time_of_day: str | None,
    query_type: str,
    blocked: bool,
    limit: int,
    follow: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show the latest activity, with the reason for each line.

    The table has the admin site's words and the household's time. JSON and CSV have the stored values.

    Example: hearthgate log --device tablet --blocked --day yesterday --time-of-day evening
    """
    from hearthgate.operations.activity_search import stretch_meant, text_meant, type_meant
    from hearthgate.operations.activity_words import COLUMNS, in_words
    from hearthgate.operations.adults import not_logged
    from hearthgate.store.activity import queries
    from hearthgate.store.household.devices import find_device
    from hearthgate.store.household.snapshot import load_policy

    if as_csv and as_json:
        raise click.UsageError("Choose --csv or --json.")
    db = settings()
    device_id = find_device(db, reference) if reference else None
    policy = load_policy(db)
    time_zone = policy.time_zone
    stretch = stretch_meant(day, time_of_day or "", time.time(), time_zone)
    span = stretch.span if stretch else None
    search = queries.ActivitySearch(text_meant(text), device_id, blocked, span, type_meant(query_type))
    present = queries.readable if as_csv or as_json else partial(in_words, time_zone=time_zone)
    batches = _read_log(state_dir, db, search, limit, follow, present)
    if as_csv:
        click.echo(queries.as_csv([]), nl=False)
        for rows in batches:
            click.echo(queries.as_csv(rows, header=False), nl=False)
    elif follow:
        _print_lines(batches, COLUMNS, as_json)
    elif as_json:
        _print_json_array(batches)
    else:
        is_filtered = search != queries.ActivitySearch()
        _print_tables(batches, COLUMNS, "Nothing matches." if is_filtered else "Nothing has been logged yet.")
        for note in not_logged(policy, device_id):
            click.echo(note.text, err=True)


def _read_log(
    state_dir: Path,
    db: "Database",
    search: "ActivitySearch",
    limit: int,
    follow: bool,
    present: Callable[["Row", Mapping[int, str]], "Row"],
) -> Iterator[list["Row"]]:
    """Yield the latest lines, oldest first, and then new ones for ever if `follow` is set.

    The lines come in batches, so that a long log is never in memory whole.
    """
    from hearthgate.store.activity import queries
    from hearthgate.store.database import open_activity
    from hearthgate.store.household.devices import device_names

    last_id = 0
    while True:
        # The log is opened for each look, since a service replaces the file if it is damaged.
        with closing(open_activity(state_dir)) as activity:
            names = device_names(db)
            newest_id = queries.newest_id(activity)
            # Ids start again when the log is cleared or replaced.
            if newest_id < last_id:
                last_id = 0
            for rows in queries.latest_activity(activity, search, limit, last_id, newest_id):
                yield [present(row, names) for row in rows]
        if not follow:
            return
        # The limit is for the lines that were already there. Every new line is printed.
        limit = MAX_LINES
        last_id = newest_id
        time.sleep(FOLLOW_SECONDS)


def _print_lines(batches: Iterator[list["Row"]], columns: Sequence[str], as_json: bool) -> None:
    for row in chain.from_iterable(batches):
        if as_json:
            click.echo(json.dumps(row))
        else:
            click.echo("  ".join(printable(row[column]) for column in columns))


def _print_json_array(batches: Iterator[list["Row"]]) -> None:
    click.echo("[", nl=False)
    separator = ""
    for rows in batches:
        click.echo(separator + ",".join(f"\n  {json.dumps(row)}" for row in rows), nl=False)
        separator = ","
    click.echo("\n]")


def _print_tables(batches: Iterator[list["Row"]], columns: Sequence[str], empty: str) -> None:
    """Print a table for each batch, or a message if there is no batch."""
    first = next(batches, [])
    for rows in chain([first], batches):
        print_rows(rows, columns, as_json=False, empty=empty)


@click.command("clear-history")
@click.confirmation_option(prompt="Delete all activity? Waiting requests and budgets' time used will stay.")
@click.pass_obj
def clear_history(state_dir: Path) -> None:
    """Delete the activity log, the reports and the pictures under review.

    Example: hearthgate clear-history --yes
    """
    from hearthgate.operations import history

    history.clear_history(state_dir)


@click.command()
@json_option
@click.pass_obj
def broken(state_dir: Path, as_json: bool) -> None:
    """Show the apps and sites that interception broke in the last week.

    Each row names its mend: `rule add never-intercept HOST`, after which its pictures go unscanned, or adding
    the host to the `unreadable-video` setting. `profile set --pass-apps` mends most apps at once.

    Example: hearthgate broken
    """
    from hearthgate.operations.broken import unresolved_failures
    from hearthgate.store.activity.queries import readable
    from hearthgate.store.household.devices import device_names
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    names = device_names(db)
    failures = chain.from_iterable(unresolved_failures(state_dir, load_policy(db)))
    rows = [readable(row, names) for row in failures]
    rows.sort(key=itemgetter("device", "app"))
    print_rows(
        rows, ("device", "app", "host", "count", "time", "reason", "mend"), as_json, "Nothing has broken."
    )
