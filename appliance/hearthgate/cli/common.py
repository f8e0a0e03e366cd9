"""What several commands share: opening the settings, and printing a list."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sqlite_utils import Database

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
profile_option = click.option("--profile", help="For this profile. For everyone if left out.")

ZONES = ("trusted", "neutral", "untrusted")


def choice(*values: str) -> click.Choice[str]:
    return click.Choice([str(value) for value in values], case_sensitive=False)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: value for name, value in options.items() if value is not None}
    if not values:
        raise click.UsageError("Give at least one option to change.")
    return values


def settings() -> "Database":
    """The settings, open until the command ends."""
    from hearthgate.store.database import open_settings

    context = click.get_current_context()
    return context.with_resource(closing(open_settings(context.obj)))


def print_rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], as_json: bool, empty: str) -> None:
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    if not rows:
        click.echo(empty)
        return
    table = [[name.replace("_", " ").upper() for name in columns]]
    table += [[_cell(row[name]) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in table))


def timestamp(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds") if seconds else None


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        value = ", ".join(value)
    elif isinstance(value, bool):
        value = "yes" if value else "no"
    text = "-" if value in (None, "") else str(value)
    # Names and reasons can come from the network, and must not drive the terminal.
    return text if text.isprintable() else repr(text)
