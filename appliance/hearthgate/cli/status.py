import json

import click

from hearthgate.cli.common import json_option, settings


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Say what needs attention.

    Example: hearthgate status
    """
    from hearthgate.store.notices import list_notices

    notices = list_notices(settings())
    lines = "\n".join(f"{each.problem} {each.fix}" for each in notices) or "Nothing needs attention."
    click.echo(json.dumps({"notices": [each._asdict() for each in notices]}) if as_json else lines)
