"""`hearthgate list`: subscribing to blocklists, and updating them."""

import time
from pathlib import Path

import click

from hearthgate.cli.common import PROFILE, json_option, print_rows, printable, settings, timestamp
from hearthgate.errors import UserError


@click.group("list")
def lists() -> None:
    """Subscribe to lists of domains. The running service refreshes them daily.

    Example: hearthgate list add https://example.org/adult-domains.txt
    """


@lists.command()
@click.argument("source", metavar="PATH_OR_URL")
@click.option("--title", help="What to call it.")
@click.option(
    "--never-intercept", is_flag=True, help="Exempt its domains from interception instead of blocking."
)
@click.pass_obj
def add(state_dir: Path, source: str, title: str | None, never_intercept: bool) -> None:
    """Load a list, in hosts, plain-name, wildcard or Adblock syntax, for every filtered profile.

    Example: hearthgate list add ./blocked.txt --title "Our list"
    """
    from hearthgate.lists.update import compile_list
    from hearthgate.store.database import settings_change
    from hearthgate.store.household.lists import ListKind, canonical_source, record_success, subscribe

    db = settings()
    source = canonical_source(source)
    try:
        loaded = compile_list(source, state_dir)
    except UserError as error:
        raise UserError(f"{source} was not added: {printable(error)}.") from error
    with settings_change(db):
        kind = ListKind.NEVER_INTERCEPT if never_intercept else ListKind.BLOCK
        list_id = subscribe(db, source, kind, title)
        record_success(db, state_dir, list_id, loaded)
    click.echo(f"List {list_id}: {loaded}")


@lists.command()
@click.argument("references", metavar="[LIST]...", nargs=-1)
@click.option("--due", is_flag=True, help="Only those that are a day old, or due another try.")
@click.pass_obj
def update(state_dir: Path, references: tuple[str, ...], due: bool) -> None:
    """Fetch lists now: all of them, or those given by number, title or address.

    Example: hearthgate list update
    """
    from hearthgate.lists.update import update_list
    from hearthgate.store.household.lists import all_subscriptions, find_subscription

    db = settings()
    if references:
        subscriptions = [find_subscription(db, reference) for reference in references]
    else:
        subscriptions = all_subscriptions(db)
    exit_code = 0
    for subscription in subscriptions:
        if due and not subscription.is_due(time.time()):
            continue
        try:
            click.echo(f"{subscription.title}: {update_list(db, state_dir, subscription)}")
        except UserError as error:
            exit_code = 1
            kept = "The last good copy stays in force." if subscription.loaded else "It has never loaded."
            click.echo(printable(f"{subscription.title}: {error}. {kept}"), err=True)
    raise SystemExit(exit_code)


@lists.command()
@click.argument("reference", metavar="LIST")
def remove(reference: str) -> None:
    """Unsubscribe from a list, given by number, title or address.

    Example: hearthgate list remove 3
    """
    from hearthgate.store.household.lists import unsubscribe

    unsubscribe(settings(), reference)


@lists.command()
@click.argument("reference", metavar="LIST")
@click.argument("state", type=click.Choice(("on", "off")))
@click.option("--profile", type=PROFILE, required=True)
def switch(reference: str, state: str, profile: str) -> None:
    """Switch a list off, or on again, for one profile.

    Example: hearthgate list switch 3 off --profile Sam
    """
    from hearthgate.store.household.lists import find_subscription
    from hearthgate.store.household.profiles import switch_list

    db = settings()
    switch_list(db, profile, find_subscription(db, reference).id, state == "on")


@lists.command()
@json_option
def show(as_json: bool) -> None:
    """Show each list and whether it has loaded.

    Example: hearthgate list show
    """
    from hearthgate.store.household.lists import all_subscriptions

    rows = [
        {
            "id": subscription.id,
            "title": subscription.title,
            "kind": subscription.kind,
            "source": subscription.source,
            "names": subscription.loaded.names if subscription.loaded else 0,
            "skipped": subscription.loaded.skipped if subscription.loaded else {},
            "updated": timestamp(subscription.updated),
            "state": subscription.error or ("loaded" if subscription.loaded else "not loaded yet"),
        }
        for subscription in all_subscriptions(settings())
    ]
    print_rows(rows, ("id", "title", "kind", "names", "updated", "state"), as_json, "There are no lists.")
