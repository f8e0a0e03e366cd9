"""`hearthgate completion`: tab completion for shells."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, devices and profiles in a shell.

    Example: eval "$(hearthgate completion bash)"
    """
    completion_class = get_completion_class(shell)
    assert completion_class
    completer = completion_class(context.find_root().command, {}, "hearthgate", "_HEARTHGATE_COMPLETE")
    click.echo(completer.source())
