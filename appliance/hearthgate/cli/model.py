import click


@click.group()
def model() -> None:
    """Show, build, calibrate and switch the classifier."""
