"""`hearthgate site`: listing and forgetting site scores."""

from pathlib import Path

import click

from hearthgate.cli.common import json_option, print_rows, settings


@click.group()
def site() -> None:
    """What the box has made of sites, from their words and pictures. A rule always beats it.

    Example: hearthgate site list
    """


@site.command("list")
@click.argument("text", default="")
@click.option("--limit", "-n", type=click.IntRange(1, 10**7), default=50, show_default=True)
@json_option
@click.pass_obj
def list_sites(state_dir: Path, text: str, limit: int, as_json: bool) -> None:
    """Show scores with their evidence. Sites whose text and pictures disagree come first.

    Example: hearthgate site list example.com
    """
    from hearthgate.operations.sites import describe_sites
    from hearthgate.store.household.snapshot import load_policy

    rows = describe_sites(state_dir, load_policy(settings()), limit, text.lower())
    columns = (
        "site",
        "verdict",
        "score",
        "text",
        "pages",
        "picture_score",
        "pictures",
        "disagree",
        "phrases",
    )
    print_rows(rows, columns, as_json, "No site has been scored yet.")


@site.command()
@click.argument("address", metavar="SITE")
def forget(address: str) -> None:
    """Drop a site's score and evidence.

    Example: hearthgate site forget example.com
    """
    from hearthgate.operations.sites import forget_site

    forgotten = forget_site(settings(), address)
    click.echo(f"Forgot {forgotten}.")
