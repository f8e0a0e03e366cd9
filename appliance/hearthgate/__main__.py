"""Lets `python -m hearthgate` stand for the `hearthgate` command."""

from hearthgate.cli import main

main(prog_name="hearthgate")
