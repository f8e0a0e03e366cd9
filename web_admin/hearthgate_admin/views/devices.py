from typing import Any

from hearthgate.operations.device_status import describe_devices
from hearthgate.policy.household import Mode, Style
from hearthgate.policy.zones import Zone
from hearthgate.store.household import pauses as time_off
from hearthgate.store.household.devices import forget_device, merge_devices, update_device
from hearthgate_admin.rendering import clock
from hearthgate_admin.routes import Done, Page, Visit, get, post

EXTRA_SECONDS = 1800
# Empty follows the profile.
_CHOICES = {"mode": ("", *Mode), "zone": ("", "auto", *Zone), "floor": ("", *Zone), "style": ("", *Style)}


@get("/devices")
def devices(visit: Visit) -> Page:
    rows = describe_devices(visit.db, visit.policy)
    rows.sort(key=lambda row: ((row["profile"] or "").lower(), row["name"].lower()))
    return Page("devices.html", {"devices": rows})


@get("/devices/{id}")
def device(visit: Visit) -> Page:
    device_id = visit.named_device().id
    (row,) = (each for each in describe_devices(visit.db, visit.policy) if each["id"] == device_id)
    return Page("device.html", {"device": row, "own": visit.db.table("devices").get(device_id)})


@post("/devices/{id}")
def change_device(visit: Visit) -> Done:
    values: dict[str, Any] = {
        name: visit.one_of(name, *allowed) or None
        for name, allowed in _CHOICES.items()
        if name in visit.fields
    }
    values |= {name: visit.text(name) for name in ("name", "profile") if name in visit.fields}
    if values.get("name") == visit.named_device().name:
        del values["name"]  # until it is named, that is its address
    if values:
        update_device(visit.db, visit.named_device().id, values)
    return Done(f"Saved {values.get('name') or visit.named_device().name}.")


@post("/devices/{id}/time")
def device_time(visit: Visit) -> Done:
    return change_time(visit, time_off.Who(visit.named_device().name, [visit.named_device().id]))


def change_time(visit: Visit, who: time_off.Who) -> Done:
    match visit.one_of("action", "pause", "resume", "extra"):
        case "pause":
            time_off.pause(visit.db, who)
            return Done(f"{who.name} is paused.")
        case "resume":
            time_off.resume(visit.db, who)
            return Done(f"{who.name} is back online.")
    until = time_off.grant_extra_time(visit.db, who, EXTRA_SECONDS)
    return Done(f"{who.name} has until {clock(until, visit.policy.time_zone)}.")


@post("/devices/{id}/merge")
def merge(visit: Visit) -> Done:
    merge_devices(visit.db, visit.named_device().id, visit.number("into") or 0)
    return Done("The two are one device now.", "/devices")


@post("/devices/{id}/forget")
def forget(visit: Visit) -> Done:
    forget_device(visit.db, visit.named_device().id)
    return Done("The device is forgotten.", "/devices")
