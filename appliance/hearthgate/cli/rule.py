import click

from hearthgate.cli.common import json_option, print_rows, settings


@click.group()
def rule() -> None:
    """Rules for a domain and its subdomains.

    Example: hearthgate rule add never-intercept bank.example
    """


@rule.command()
@click.argument("kind", type=click.Choice(("never-intercept",), case_sensitive=False))
@click.argument("site")
def add(kind: str, site: str) -> None:
    """Add a rule. SITE is a domain or a whole address.

    Example: hearthgate rule add never-intercept bank.example
    """
    from hearthgate.policy.household import RuleKind
    from hearthgate.store.rules import add_rule

    click.echo(f"{kind} {add_rule(settings(), RuleKind(kind), site)}")


@rule.command()
@click.argument("site")
def remove(site: str) -> None:
    """Remove the rules for a domain.

    Example: hearthgate rule remove bank.example
    """
    from hearthgate.store.rules import remove_rules

    remove_rules(settings(), site)


@rule.command("list")
@json_option
def list_rules(as_json: bool) -> None:
    """Show the rules.

    Example: hearthgate rule list
    """
    print_rows(list(settings().table("rules").rows), ("kind", "domain"), as_json, "There are no rules.")
