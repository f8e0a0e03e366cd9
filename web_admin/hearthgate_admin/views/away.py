"""The Away page, and the forms that give a device a connection home and end it."""

from hearthgate.errors import UserError
from hearthgate.operations.away import (
    Reach,
    away_status,
    devices_with_keys,
    forwarding_target,
    give_key,
    losses,
    set_up_away,
    switch_off,
    take_key,
)
from hearthgate.operations.outcomes import Note
from hearthgate.policy.words import listed
from hearthgate.store.household.devices import find_device
from hearthgate.store.household.network import announce_change
from hearthgate_admin.forms import ask, changes
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post


@get("/away")
def away(context: RequestContext) -> Page:
    policy = context.policy
    status = away_status(context.db, policy)
    return Page("away.html", {"away": status, "target": forwarding_target(policy), "Reach": Reach})


@post("/away")
def set_up(context: RequestContext) -> Redirect:
    away = context.policy.away
    shown = {"host": away.host, "port": away.port or ""}
    changed = changes(context, shown, {"host": "the name", "port": "the port"})
    devices = devices_with_keys(context.policy)
    if devices and changed:
        names = listed(device.name for device in devices)
        ask(context, [f"With another name or port, {names} will need a new code to connect."], "Change it")
    port = context.number("port") if "port" in changed else None
    return Redirect(set_up_away(context.db, changed.get("host"), port, None))


@post("/away/silence")
def set_silence(context: RequestContext) -> Redirect:
    hours = context.policy.away.silence_hours
    if changes(context, {"silence": hours}, {"silence": "the hours"}):
        hours = context.number("silence") or 0
    return Redirect(set_up_away(context.db, None, None, hours))


@post("/away/add")
def add(context: RequestContext) -> Redirect:
    """The code is in the outcome, which is kept only in memory and is shown once."""
    device_id = context.number("device")
    if not device_id:
        raise UserError("Choose a device.")
    device = context.policy.devices[find_device(context.db, device_id)]
    if context.policy.away.peers_of(device.id):
        doubt = f"The code that {device.name} has now stops working, and it must be given the new one."
        ask(context, [doubt], "Make a new code")
    outcome, conf = give_key(context.db, device.id, may_replace=True)
    steps = Note(
        f"On {device.name}, open the WireGuard app, tap +, and scan this code. It is shown only once.",
        wireguard_conf=conf,
    )
    return Redirect([*outcome, steps])


@post("/away/remove")
def remove(context: RequestContext) -> Redirect:
    device = context.policy.devices[find_device(context.db, context.number("device") or 0)]
    ask(context, losses([device]), "End its connection")
    return Redirect(take_key(context.db, device.id))


@post("/away/check")
def check(context: RequestContext) -> Redirect:
    """Only root can see who has connected, so this asks it to look now and not within the minute."""
    announce_change(context.state_dir)
    return Redirect("The box is looking at who has connected. This page will show the result by itself.")


@post("/away/off")
def off(context: RequestContext) -> Redirect:
    ask(context, losses(devices_with_keys(context.policy)), "Switch it off")
    return Redirect(switch_off(context.db))
