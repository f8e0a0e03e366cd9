"""docs/cli.md is generated: `python -m tests.cli.test_reference` writes it."""

from pathlib import Path

import click

from hearthgate.cli import main

REFERENCE = Path(__file__).parents[2] / "docs/cli.md"
HEAD = "# Commands\n\nGenerated from `--help` by `python -m tests.cli.test_reference`.\n"


def sections(command, outer_context=None, name="hearthgate"):
    context = click.Context(
        command, outer_context, name, terminal_width=100, max_content_width=100, **command.context_settings
    )
    if outer_context is None or not isinstance(command, click.Group):
        yield f"\n## {context.command_path}\n\n```\n{command.get_help(context)}\n```\n"
    for subcommand_name, subcommand in sorted(getattr(command, "commands", {}).items()):
        if not subcommand.hidden:
            yield from sections(subcommand, context, subcommand_name)


def test_the_reference_is_up_to_date():
    assert REFERENCE.read_text().split() == (HEAD + "".join(sections(main))).split()


if __name__ == "__main__":
    REFERENCE.write_text(HEAD + "".join(sections(main)))
