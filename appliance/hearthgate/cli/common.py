"""What several commands share: options, opening the settings, and printing tables."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

if TYPE_CHECKING:
    from hearthgate.operations.outcomes import Outcome
    from hearthgate.store.database import Database

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class _StoredName(click.types.StringParamType):
    """An argument that a shell can complete from the `name` column of some tables. Any text is accepted."""

    def __init__(self, name: str, *tables: str) -> None:
        self.name = name
        self._tables = tables

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        from hearthgate.store.database import open_settings

        # `main` does not run during completion, so the state folder is not in the context's `obj`.
        state_dir = ctx.find_root().params["state_dir"] or default_state_dir()
        with closing(open_settings(state_dir)) as db:
            names = [row[0] for table in self._tables for row in db.execute(f"SELECT name FROM {table}")]
        return [CompletionItem(name) for name in names if name.lower().startswith(incomplete.lower())]


DEVICE = _StoredName("device", "devices")
PROFILE = _StoredName("profile", "profiles")
DEVICE_OR_PROFILE = _StoredName("device_or_profile", "devices", "profiles")

profile_option = click.option("--profile", type=PROFILE, help="For this profile. For everyone if left out.")
whole_house_option = click.option(
    "--whole-house", is_flag=True, help="For everyone, and by DNS for adults too."
)
gateway_folder_option = click.option(
    "--gateway-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="/run/hearthgate-network",
    show_default=True,
    help="Where the DHCP and hotspot files are.",
)


def default_state_dir() -> Path:
    import platformdirs

    return platformdirs.user_state_path("hearthgate")


def choice(*values: str) -> click.Choice[str]:
    """Return a type that takes one of these words in any case, and gives it as a plain string.

    Most commands spell their words out, because importing the enums would slow every command's start.
    tests/cli/test_commands.py checks that the two agree.
    """
    return click.Choice([str(value) for value in values], case_sensitive=False)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave. Raises `click.UsageError` if there are none."""
    values = {name: value for name, value in options.items() if value is not None}
    if not values:
        raise click.UsageError("Give at least one option to change.")
    return values


def settings() -> "Database":
    """Open the settings database, which is closed when the command ends."""
    from hearthgate.store.database import open_settings

    context = click.get_current_context()
    return context.with_resource(closing(open_settings(context.obj)))


def print_outcome(outcome: "Outcome") -> None:
    for note in outcome:
        click.echo(note.text)


@contextmanager
def telling_loosenings(db: "Database") -> Iterator[None]:
    """Make a change, and then say on standard error what it has loosened. A command never stops to ask."""
    from hearthgate.policy.loosenings import loosenings
    from hearthgate.store.household.snapshot import load_policy, reusing_policy

    # This lasts until the command ends, since the outcome reads the policy too.
    click.get_current_context().with_resource(reusing_policy(db))
    before = load_policy(db)
    yield
    for line in loosenings(before, load_policy(db), time.time()):
        click.echo(f"Loosened. {line}", err=True)


def print_rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], as_json: bool, empty: str) -> None:
    """Print the rows as JSON with every key, or else as a table of `columns`.

    `empty` is printed in place of a table that has no rows.
    """
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    if not rows:
        click.echo(empty)
        return
    table = [[name.replace("_", " ").upper() for name in columns]]
    table += [[printable(row[name]) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    click.echo("\n".join(lines))


def check_scope(profile: str | None, whole_house: bool) -> None:
    if profile and whole_house:
        raise click.UsageError("Choose --profile or --whole-house.")


def timestamp(seconds: float | None) -> str | None:
    """Return a Unix time in ISO 8601 and the system's time zone, or None if it is not set."""
    if not seconds:
        return None
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def printable(value: object) -> str:
    """Return a value as text that is safe to print on one line."""
    if isinstance(value, list | tuple):
        value = ", ".join(value)
    elif isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, float):
        value = f"{value:.2f}"
    text = "-" if value in (None, "") else str(value)
    # Control characters are escaped, since text from the network could otherwise drive the terminal.
    return text if text.isprintable() else repr(text)
