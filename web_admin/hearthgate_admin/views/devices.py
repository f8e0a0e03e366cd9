"""The Devices page, and each device's own page."""

import time
from typing import Any

from hearthgate.errors import UserError
from hearthgate.operations.allowances import allowances_for
from hearthgate.operations.away import away_status, losses_by_forgetting
from hearthgate.operations.device_status import describe_devices, device_outcome
from hearthgate.operations.dhcp import describe_fixed_addresses, describe_leases, dhcp_outcome
from hearthgate.operations.merging import merge_devices
from hearthgate.operations.time_status import time_status, time_statuses
from hearthgate.policy.loosenings import loosenings_by_becoming
from hearthgate.policy.people import Device, Mode, Style
from hearthgate.policy.words import how_long
from hearthgate.policy.zones import Zone
from hearthgate.store.household.devices import find_device, forget_device, set_review_mode, update_device
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.forms import Choice, ask, changes, reviewed_change
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post

# A device can override these settings of its profile. An empty value ends the override.
_OVERRIDES = {
    "mode": ("", *Mode),
    "zone": ("", "auto", *Zone),
    "floor": ("", *Zone),
    "style": ("", *Style),
}


@get("/devices")
def devices(context: RequestContext) -> Page:
    policy = context.policy
    rows = describe_devices(context.db, policy)
    rows.sort(key=lambda row: (not row["waiting"], (row["profile"] or "").lower(), row["name"].lower()))
    each_alone = ([device] for device in policy.devices.values())
    statuses = dict(zip(policy.devices, time_statuses(policy, each_alone), strict=True))
    addresses = {
        "dhcp": dhcp_outcome(context.state_dir, policy),
        "leases": describe_leases(context.state_dir, policy),
        "fixed": describe_fixed_addresses(policy),
    }
    return Page("devices.html", {"devices": rows, "statuses": statuses, **addresses})


@get("/devices/{id}")
def device(context: RequestContext) -> Page:
    policy = context.policy
    device = context.device_in_path()
    return Page(
        "device.html",
        {
            "device": next(row for row in describe_devices(context.db, policy) if row["id"] == device.id),
            # The policy has the profile's settings filled in, so only the stored row shows an override.
            "overrides": context.db.table("devices").get(device.id),
            "status": time_status(policy, [device]),
            "away": away_status(context.db, policy),
            "allowances": allowances_for(context.db, policy, device.profile, [device]),
        },
    )


@post("/devices/{id}")
def change_device(context: RequestContext) -> Redirect:
    device = context.device_in_path()
    row = context.db.table("devices").get(device.id)
    current = {name: row[name] for name in ("name", *_OVERRIDES)}
    # A waiting device's form offers only other owners, and shows none.
    current["profile"] = "" if device.waiting and not context.text("was-profile") else device.profile.name
    values: dict[str, Any] = dict(
        changes(context, current, {"profile": "its owner", "mode": "its filtering"})
    )
    for name in values.keys() & _OVERRIDES.keys():
        values[name] = context.one_of(name, *_OVERRIDES[name]) or None
    return _update(context, device, values)


@post("/devices/{id}/admit")
def admit(context: RequestContext) -> Redirect:
    device = context.device_in_path()
    if not device.waiting:
        raise UserError("Nothing was changed, because someone else has just admitted it. Reload to see how.")
    return _update(context, device, {"mode": context.one_of("mode", *Mode)})


@post("/devices/{id}/review")
def review_mode(context: RequestContext) -> Redirect:
    device = context.device_in_path()
    minutes = context.number("minutes") or 0
    with reviewed_change(context):
        until = set_review_mode(context.db, device.id, minutes)
    if not minutes:
        return Redirect(f"Review mode is off for {device.name}.")
    return Redirect(
        f"Review mode is on for {device.name} {how_long(until, time.time(), context.policy.time_zone)}."
    )


@post("/devices/{id}/merge")
def merge(context: RequestContext) -> Redirect:
    source = context.device_in_path()
    target = context.policy.devices[find_device(context.db, context.number("into") or 0)]
    # A record that no parent has admitted must not take the place of one that has a name and an owner.
    if target.waiting and not source.waiting:
        source, target = target, source
    owner = target.profile.name if target.has_owner else "nobody"
    reach = [
        f"{source.name} becomes part of {target.name} for good, which belongs to {owner}.",
        f"The settings and exceptions of {source.name} are dropped. A pause on either holds for both.",
        *loosenings_by_becoming(context.policy, source, target),
    ]
    ask(context, reach, "Merge them")
    merge_devices(context.db, source.id, target.id)
    return Redirect(f"The two are one device now, with the name and settings of {target.name}.", "/devices")


@post("/devices/{id}/forget")
def forget(context: RequestContext) -> Redirect:
    device = context.device_in_path()
    doubts = [f"{device.name} loses its name, its owner and its settings. If it comes back, it is new."]
    if time.time() < device.own_pause_until:
        doubts.append("Its pause ends.")
    doubts += losses_by_forgetting(context.policy, device.id)
    with reviewed_change(context, doubts, [Choice("Forget it")]):
        forget_device(context.db, device.id)
        doubts += loosenings_by_becoming(context.policy, device, load_policy(context.db).newcomer)
    return Redirect(f"{device.name} is forgotten.", "/devices")


def _update(context: RequestContext, device: Device, values: dict[str, Any]) -> Redirect:
    if values:
        with reviewed_change(context):
            update_device(context.db, device.id, values)
    return Redirect(device_outcome(context.db, device))
