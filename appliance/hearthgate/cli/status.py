"""`hearthgate status` and `doctor`: a quick check of the box's health, and a thorough one."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hearthgate.cli.common import json_option, printable, settings

if TYPE_CHECKING:
    from hearthgate.control.messages import Notice


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the box is protecting, and what needs attention.

    Example: hearthgate status
    """
    from hearthgate.maintenance.health import check_health
    from hearthgate.maintenance.verdicts import CHECK_TITLES
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    health = check_health(db, load_policy(db))
    if as_json:
        click.echo(json.dumps(health.report(), indent=2))
    else:
        click.echo("The box is protecting." if health.protecting else "The box is not fully protecting.")
        for check, verdict in health.checks.items():
            click.echo(f"  {CHECK_TITLES[check]:16}{verdict}")
        _print_notices(health.notices)


@click.command()
@json_option
@click.option("--report", is_flag=True, help="Print what to attach to a bug report, and exit with 0.")
@click.pass_obj
def doctor(state_dir: Path, as_json: bool, report: bool) -> None:
    """Check the services, databases, certificate, clock and model. Exits with 1 on a fault.

    The report has the board, the kernel, the Coral, timings and self-tests, and nothing about the household.

    Example: hearthgate doctor --report
    """
    if report:
        _print_report(state_dir, as_json)
        return

    from hearthgate.maintenance.doctor import examine

    notices = list(examine(state_dir))
    faulty = any(notice.is_fault for notice in notices)
    if as_json:
        click.echo(json.dumps([notice._asdict() for notice in notices], indent=2))
    else:
        click.echo("Something is wrong." if faulty else "No fault found.")
        _print_notices(notices)
    if faulty:
        raise SystemExit(1)


def _print_report(state_dir: Path, as_json: bool) -> None:
    from hearthgate.maintenance.bug_report import bug_report

    sections = bug_report(state_dir)
    if as_json:
        click.echo(json.dumps(sections, indent=2))
        return
    for title, facts in sections.items():
        click.echo(title.capitalize())
        for name, value in facts.items():
            click.echo(f"  {name:26}{value}")


def _print_notices(notices: Iterable["Notice"]) -> None:
    for notice in notices:
        severity = "FAULT" if notice.is_fault else "note"
        click.echo(f"{severity:5}  {printable(notice.problem)}")
        click.echo(f"       {notice.fix}")
