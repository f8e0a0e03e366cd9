"""`hearthgate setup-code`, `password` and `token`: the credentials that the admin site takes."""

import click

from hearthgate.cli.common import json_option, print_rows, settings, timestamp


@click.command("setup-code")
def setup_code() -> None:
    """Print the one-time code that claims the admin site.

    Example: hearthgate setup-code
    """
    from hearthgate.store.household import credentials

    code = credentials.setup_code(settings())
    if code is None:
        raise click.ClickException(
            "The box is set up already. `hearthgate password reset` sets a new password."
        )
    click.echo(code)


@click.group()
def password() -> None:
    """The admin site's password.

    Example: hearthgate password reset
    """


@password.command()
def reset() -> None:
    """Ask for a new password, and sign everyone out.

    Example: hearthgate password reset
    """
    from hearthgate.store.household.credentials import set_password

    set_password(
        settings(), click.prompt("New password", hide_input=True, confirmation_prompt=True, err=True)
    )
    click.echo("The password is changed, and everyone is signed out.")


@click.group()
def token() -> None:
    """Tokens for the JSON API and the metrics.

    Example: hearthgate token create home-assistant
    """


@token.command()
@click.argument("name")
def create(name: str) -> None:
    """Print a new token. It is shown only this once.

    Example: hearthgate token create home-assistant
    """
    from hearthgate.store.household.credentials import create_token

    click.echo(create_token(settings(), name))


@token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a token.

    Example: hearthgate token revoke home-assistant
    """
    from hearthgate.store.household.credentials import revoke_token

    revoke_token(settings(), name)


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """Show the tokens' names.

    Example: hearthgate token list
    """
    from hearthgate.store.household.credentials import all_tokens

    rows = [{"name": name, "created": timestamp(created)} for name, created in all_tokens(settings())]
    print_rows(rows, ("name", "created"), as_json, "There are no tokens.")
