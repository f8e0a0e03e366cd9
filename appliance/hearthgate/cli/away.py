"""`hearthgate away`: WireGuard tunnels that keep a device filtered away from home."""

import json

import click

from hearthgate.cli.common import DEVICE, given, json_option, print_outcome, print_rows, settings, timestamp


@click.group()
def away() -> None:
    """Keep a device filtered on mobile data and other Wi-Fi, through a WireGuard tunnel home.

    Example: hearthgate away set smiths.duckdns.org
    """


@away.command("set")
@click.argument("host", metavar="[NAME]", required=False)
@click.option("--port", type=int, help="The UDP port that the router forwards.  [default: drawn once]")
@click.option("--silence-hours", type=int, help="Alert after a silence of this long.  [default: 24]")
def set_away(host: str | None, port: int | None, silence_hours: int | None) -> None:
    """Say how devices find the home: by its dynamic DNS name, or its fixed public address.

    Example: hearthgate away set smiths.duckdns.org
    """
    from hearthgate.operations.away import set_up_away

    given({"host": host, "port": port, "silence_hours": silence_hours})
    print_outcome(set_up_away(settings(), host, port, silence_hours))


@away.command()
@click.argument("device", type=DEVICE)
@click.option("--conf", "as_conf", is_flag=True, help="Print a .conf file in place of the QR code.")
@click.option("--replace", is_flag=True, help="End the code that the device has already.")
def add(device: str, as_conf: bool, replace: bool) -> None:
    """Give a device its code for the official WireGuard apps, and show it once.

    Example: hearthgate away add phone
    """
    import segno

    from hearthgate.operations.away import forwarding_note, give_key
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    outcome, conf = give_key(db, device, may_replace=replace)
    if as_conf:
        click.echo(conf, nl=False)
    else:
        segno.make(conf, micro=False).terminal(compact=True)
        click.echo("In the WireGuard app, add a tunnel from this QR code. It is shown only once.", err=True)
    for note in (*outcome, forwarding_note(load_policy(db))):
        click.echo(note.text, err=True)


@away.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """Show the devices that have codes, and when each last connected.

    Example: hearthgate away list
    """
    from hearthgate.operations.away import away_outcome, away_status
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    policy = load_policy(db)
    found = away_status(db, policy)
    rows = [
        {
            "device": device.name,
            "address": str(peer.address),
            "last_connected": timestamp(contact.connected),
            "last_from_outside": timestamp(contact.from_outside),
            "public_key": peer.public_key,
            "needs_new_code": is_outdated,
        }
        for peer, device, contact, is_outdated in found.peers
    ]
    columns = ("device", "address", "last_connected", "last_from_outside")
    print_rows(rows, columns, as_json, "No device has a code.")
    if rows and not as_json:
        print_outcome(away_outcome(policy, found))


@away.command()
@json_option
def status(as_json: bool) -> None:
    """Say what is known of whether the box can be reached from outside.

    Example: hearthgate away status
    """
    from hearthgate.operations.away import away_outcome, away_status
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    policy = load_policy(db)
    found = away_status(db, policy)
    report = {
        "state": found.reach,
        "name": policy.away.host or None,
        "port": policy.away.port or None,
        "public_addresses": policy.away.public_addresses,
        "silence_hours": policy.away.silence_hours,
        "why": found.note.text,
    }
    if as_json:
        click.echo(json.dumps(report))
    else:
        print_outcome(away_outcome(policy, found))


@away.command()
@click.argument("device", type=DEVICE)
def remove(device: str) -> None:
    """End a device's code and its open connections, as when a phone is lost.

    Example: hearthgate away remove phone
    """
    from hearthgate.operations.away import take_key

    print_outcome(take_key(settings(), device))


@away.command()
def off() -> None:
    """End every code, and forget the name. The port is kept.

    Example: hearthgate away off
    """
    from hearthgate.operations.away import switch_off

    print_outcome(switch_off(settings()))
