"""`hearthgate review`: listing blocked pictures, videos and documents, and letting one through."""

from pathlib import Path

import click

from hearthgate.cli.common import json_option, print_outcome, print_rows, printable, settings

_JSON_KEYS = ("id", "time", "device_id", "host", "score", "grade", "has_thumbnail")
_DOCUMENT_KEYS = (*_JSON_KEYS, "name", "reason")


@click.group()
def review() -> None:
    """Recently blocked pictures, videos and documents. The admin site shows them; here they are listed.

    Example: hearthgate review list
    """


@review.command("list")
@json_option
@click.pass_obj
def list_pictures(state_dir: Path, as_json: bool) -> None:
    """Show what the running proxy has blocked in the last day. An id may start with video- or document-.

    Example: hearthgate review list
    """
    from hearthgate.operations.review import NO_RECORD, WHY_UNSHOWN, hidden_lately
    from hearthgate.store.activity.queries import readable
    from hearthgate.store.household.devices import device_names

    names = device_names(settings())
    devices = hidden_lately(state_dir)
    pictures = [picture for hidden in devices for picture in hidden.pictures]
    pictures.sort(key=lambda picture: -picture.time)
    rows = []
    for picture in pictures:
        keys = _DOCUMENT_KEYS if picture.is_document else _JSON_KEYS
        rows.append(readable({key: getattr(picture, key) for key in keys}, names))
    print_rows(
        rows,
        ("id", "time", "device", "host", "grade", "score"),
        as_json,
        WHY_UNSHOWN if devices else NO_RECORD,
    )
    for hidden in devices:
        if hidden.unshown:
            name = names.get(hidden.device_id or 0, "Some device")
            click.echo(f"{printable(name)}: {hidden.unshown_in_words}", err=True)


@review.command()
@json_option
def passed(as_json: bool) -> None:
    """Show the pictures, videos and documents that have been let through.

    Example: hearthgate review passed
    """
    from hearthgate.operations.review import all_passed
    from hearthgate.store.activity.queries import iso_time

    rows = [
        {"id": item.id, "time": iso_time(item.time), "host": item.host} for item in all_passed(settings())
    ]
    print_rows(rows, ("id", "time", "host"), as_json, "Nothing has been let through.")


@review.command()
@click.argument("picture", metavar="ID")
@click.option("--undo", is_flag=True, help="Judge it by its score again.")
def fine(picture: str, undo: bool) -> None:
    """Let one picture, video or document through from now on.

    Example: hearthgate review fine 5f2b8c0e9d1a4b7c8e3f6a2d1c0b9e87
    """
    from hearthgate.operations.review import call_fine, undo_fine

    change = undo_fine if undo else call_fine
    print_outcome(change(settings(), picture))
