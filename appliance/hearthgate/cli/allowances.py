"""`hearthgate exception`: everything that is looser than usual, and undoing it."""

import click

from hearthgate.cli.common import PROFILE, json_option, print_outcome, print_rows, settings, timestamp


@click.group()
def exception() -> None:
    """The exceptions in force: allow rules, exemptions, extra time and the like.

    Example: hearthgate exception list --profile Sam
    """


@exception.command("list")
@click.option("--profile", type=PROFILE, help="Only those that hold for this profile or its devices.")
@json_option
def list_exceptions(profile: str | None, as_json: bool) -> None:
    """Show the exceptions, each with the key that undoes it.

    Example: hearthgate exception list --json
    """
    from hearthgate.operations.allowances import all_allowances, allowances_for
    from hearthgate.store.household.profiles import find_scope
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    policy = load_policy(db)
    if profile_id := find_scope(db, profile):
        devices = policy.devices_of(profile_id)
        allowances = allowances_for(db, policy, policy.profiles[profile_id], devices)
    else:
        allowances = all_allowances(db, policy)
    rows = [
        {
            "key": allowance.key,
            "for": allowance.who,
            "what": allowance.what,
            "until": timestamp(allowance.ends),
        }
        for allowance in allowances
    ]
    print_rows(rows, ("key", "for", "what", "until"), as_json, "No exception is in force.")


@exception.command()
@click.argument("key")
def undo(key: str) -> None:
    """End one exception.

    Example: hearthgate exception undo rule-3
    """
    from hearthgate.operations.allowances import undo_allowance

    print_outcome(undo_allowance(settings(), key))
