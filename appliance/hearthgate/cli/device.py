"""`hearthgate device`: listing devices, and changing how each is filtered."""

import click

from hearthgate.cli.common import (
    DEVICE,
    PROFILE,
    choice,
    given,
    json_option,
    print_outcome,
    print_rows,
    settings,
    telling_loosenings,
    timestamp,
)
from hearthgate.policy.zones import Zone

_TIME_KEYS = ("since", "last_seen", "extra_until", "review_until")
# Given one of these words, an option clears its setting: the device has no owner, or follows its profile.
_CLEARING_WORDS = {
    "profile": "none",
    "mode": "profile",
    "zone": "profile",
    "floor": "profile",
    "style": "profile",
}


@click.group()
def device() -> None:
    """List devices and change how they are filtered.

    Example: hearthgate device set tablet --zone untrusted
    """


@device.command("list")
@json_option
def list_devices(as_json: bool) -> None:
    """Show each device with its current zone.

    Example: hearthgate device list --json
    """
    from hearthgate.operations.device_status import describe_devices
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    rows = [
        row | {key: timestamp(row[key]) for key in _TIME_KEYS}
        for row in describe_devices(db, load_policy(db))
    ]
    columns = ("name", "profile", "mode", "state", "held", "zone", "why", "cut_off", "addresses")
    print_rows(rows, columns, as_json, "No device has been seen yet.")


@device.command("set")
@click.argument("reference", metavar="DEVICE", type=DEVICE)
@click.option("--name", help="What to call it.")
@click.option(
    "--profile", type=PROFILE, help="Whose it is, or none. Moving it drops its own zone, floor and style."
)
@click.option("--mode", type=choice("pictures", "names-only", "unfiltered", "profile"))
@click.option(
    "--zone", type=choice(*Zone, "auto", "profile"), help="A fixed zone, auto, or as its profile says."
)
@click.option("--floor", type=choice(*Zone, "profile"), help="The loosest zone that auto may pick.")
@click.option("--style", type=choice("score", "badge", "quiet", "profile"), help="Of placeholders.")
def set_device(reference: str, **options: str | None) -> None:
    """Change a device, given by name, IP address or MAC. A new address is added.

    Giving a waiting device a profile or a mode admits it. Nothing else does.

    Example: hearthgate device set 192.168.1.20 --name tablet --zone auto --floor neutral
    """
    from hearthgate.operations.device_status import device_outcome
    from hearthgate.policy.people import Device
    from hearthgate.store.household.devices import update_device
    from hearthgate.store.household.snapshot import load_policy

    values = given(options)
    changes = {name: None if value == _CLEARING_WORDS.get(name) else value for name, value in values.items()}
    db = settings()
    before = load_policy(db)
    with telling_loosenings(db):
        device_id = update_device(db, reference, changes)
    print_outcome(device_outcome(db, before.devices.get(device_id, Device(device_id, reference))))


@device.command()
@click.argument("reference", metavar="DEVICE", type=DEVICE)
@click.option("--minutes", type=float, default=15, show_default=True, help="0 ends it now.")
def review(reference: str, minutes: float) -> None:
    """For a while, show blocked pictures faintly under their badges on one device.

    Example: hearthgate device review laptop --minutes 10
    """
    from hearthgate.store.household.devices import set_review_mode

    until = set_review_mode(settings(), reference, minutes)
    if minutes:
        click.echo(f"{reference}: review mode ends at {timestamp(until)}")
    else:
        click.echo(f"{reference}: review mode is off")


@device.command()
@click.argument("reference", metavar="DEVICE", type=DEVICE)
def forget(reference: str) -> None:
    """Remove a device. If it comes back, it starts as a new one.

    Example: hearthgate device forget old-phone
    """
    from hearthgate.operations.away import losses_by_forgetting
    from hearthgate.store.household.devices import find_device, forget_device
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    losses = losses_by_forgetting(load_policy(db), find_device(db, reference))
    forget_device(db, reference)
    click.echo("\n".join([f"Forgot {reference}.", *losses]))


@device.command()
@click.argument("reference", metavar="DEVICE", type=DEVICE)
@click.argument("into", type=DEVICE)
def merge(reference: str, into: str) -> None:
    """Make two records one device, with the name and settings of the second and the history of both.

    Example: hearthgate device merge 5a:1f:03:9c:22:7e laptop
    """
    from hearthgate.operations.merging import merge_devices

    merge_devices(settings(), reference, into)
    click.echo(f"{reference} is now part of {into}.")
