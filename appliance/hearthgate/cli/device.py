import time

import click

from hearthgate.cli.common import json_option, print_rows, settings, timestamp

ZONES = ("trusted", "neutral", "untrusted")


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
    from hearthgate.policy.zones import ZoneState
    from hearthgate.store.snapshot import load_policy
    from hearthgate.store.zone_states import load_zone_states

    db = settings()
    states, rows = load_zone_states(db), []
    for each in load_policy(db).devices.values():
        state = states.get(each.id, ZoneState())
        rows.append(
            {
                "name": each.name,
                "addresses": each.addresses,
                "mode": each.mode,
                "zone": each.zone(state),
                "automatic": each.fixed_zone is None,
                "floor": each.floor,
                "style": each.style,
                "review_until": timestamp(each.review_until) if each.review_until > time.time() else None,
                "since": None if each.fixed_zone else timestamp(state.since),
                "why": each.why_zone(state),
            }
        )
    columns = ("name", "addresses", "mode", "zone", "automatic", "why")
    print_rows(rows, columns, as_json, "No device has been seen yet.")


@device.command("set")
@click.argument("reference", metavar="DEVICE")
@click.option(
    "--zone", type=click.Choice((*ZONES, "auto"), case_sensitive=False), help="A fixed zone, or auto."
)
@click.option(
    "--floor", type=click.Choice(ZONES, case_sensitive=False), help="The loosest zone auto may pick."
)
@click.option("--mode", type=click.Choice(("pictures", "names-only", "unfiltered"), case_sensitive=False))
@click.option("--style", type=click.Choice(("badge", "quiet"), case_sensitive=False), help="Of placeholders.")
@click.option("--name", help="What to call it.")
def set_device(reference: str, **options: str | None) -> None:
    """Change a device, given by name, IP address or MAC. A new address is added.

    Example: hearthgate device set 192.168.1.20 --name tablet --zone auto --floor neutral
    """
    from hearthgate.store.devices import update_device

    values = {name: value for name, value in options.items() if value is not None}
    if not values:
        raise click.UsageError("Give at least one option to change.")
    update_device(settings(), reference, values)
    click.echo(f"{reference}: " + ", ".join(f"{name} is {value}" for name, value in values.items()))


@device.command()
@click.argument("reference", metavar="DEVICE")
@click.option(
    "--minutes", type=click.FloatRange(0, 240), default=15, show_default=True, help="0 ends it now."
)
def review(reference: str, minutes: float) -> None:
    """For a while, show blocked pictures faintly under their badges on one device.

    Example: hearthgate device review laptop --minutes 10
    """
    from hearthgate.store.devices import update_device

    until = time.time() + 60 * minutes
    update_device(settings(), reference, {"review_until": until})
    click.echo(f"{reference}: review mode " + (f"ends at {timestamp(until)}" if minutes else "is off"))


@device.command()
@click.argument("reference", metavar="DEVICE")
def forget(reference: str) -> None:
    """Remove a device. If it comes back, it starts as a new one.

    Example: hearthgate device forget old-phone
    """
    from hearthgate.store.devices import forget_device

    forget_device(settings(), reference)
    click.echo(f"Forgot {reference}.")
