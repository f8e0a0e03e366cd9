from typing import Any

from hearthgate.operations.device_status import describe_devices
from hearthgate.policy.household import Mode, Style
from hearthgate.policy.zones import Zone
from hearthgate.store.household import pauses
from hearthgate.store.household.devices import forget_device, merge_devices, update_device
from hearthgate_admin.rendering import clock
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post

EXTRA_SECONDS = 1800
# Empty follows the profile.
_CHOICES = {"mode": ("", *Mode), "zone": ("", "auto", *Zone), "floor": ("", *Zone), "style": ("", *Style)}


@get("/devices")
def devices(context: RequestContext) -> Page:
    rows = describe_devices(context.db, context.policy)
    rows.sort(key=lambda row: ((row["profile"] or "").lower(), row["name"].lower()))
    return Page("devices.html", {"devices": rows})


@get("/devices/{id}")
def device(context: RequestContext) -> Page:
    device_id = context.named_device().id
    (row,) = (each for each in describe_devices(context.db, context.policy) if each["id"] == device_id)
    return Page("device.html", {"device": row, "own": context.db.table("devices").get(device_id)})


@post("/devices/{id}")
def change_device(context: RequestContext) -> Redirect:
    values: dict[str, Any] = {
        name: context.one_of(name, *allowed) or None
        for name, allowed in _CHOICES.items()
        if name in context.fields
    }
    values |= {name: context.text(name) for name in ("name", "profile") if name in context.fields}
    if values.get("name") == context.named_device().name:
        del values["name"]  # until it is named, that is its address
    if values:
        update_device(context.db, context.named_device().id, values)
    return Redirect(f"Saved {values.get('name') or context.named_device().name}.")


@post("/devices/{id}/time")
def device_time(context: RequestContext) -> Redirect:
    return change_time(context, pauses.Who(context.named_device().name, [context.named_device().id]))


def change_time(context: RequestContext, who: pauses.Who) -> Redirect:
    match context.one_of("action", "pause", "resume", "extra"):
        case "pause":
            pauses.pause(context.db, who)
            return Redirect(f"{who.name} is paused.")
        case "resume":
            pauses.resume(context.db, who)
            return Redirect(f"{who.name} is back online.")
    until = pauses.grant_extra_time(context.db, who, EXTRA_SECONDS)
    return Redirect(f"{who.name} has until {clock(until, context.policy.time_zone)}.")


@post("/devices/{id}/merge")
def merge(context: RequestContext) -> Redirect:
    merge_devices(context.db, context.named_device().id, context.number("into") or 0)
    return Redirect("The two are one device now.", "/devices")


@post("/devices/{id}/forget")
def forget(context: RequestContext) -> Redirect:
    forget_device(context.db, context.named_device().id)
    return Redirect("The device is forgotten.", "/devices")
