"""The JSON API, which docs/admin.md describes."""

from aiohttp import web

from hearthgate.maintenance.health import check_health
from hearthgate.operations.device_status import describe_devices
from hearthgate.policy.zones import Zone
from hearthgate.store.household import pauses
from hearthgate.store.household.devices import lookup_device, update_device
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.routes import Access, RequestContext, get, post
from hearthgate_admin.views.reports import report_asked_for


def _device_id(context: RequestContext) -> int:
    """Return the id of the device that the path gives by name, IP address or MAC, or answer 404."""
    device_id = lookup_device(context.db, context.path["device"])
    if device_id is None:
        raise web.HTTPNotFound(reason="There is no such device")
    return device_id


@get("/api/status", Access.TOKEN)
def status(context: RequestContext) -> web.Response:
    return web.json_response(check_health(context.db, context.policy).report())


@get("/api/devices", Access.TOKEN)
def devices(context: RequestContext) -> web.Response:
    return web.json_response(describe_devices(context.db, context.policy))


@get("/api/devices/{device}", Access.TOKEN)
def device(context: RequestContext) -> web.Response:
    return _device_response(context)


@post("/api/devices/{device}/zone", Access.TOKEN)
def set_zone(context: RequestContext) -> web.Response:
    update_device(context.db, _device_id(context), {"zone": context.one_of("zone", "auto", *Zone)})
    return _device_response(context)


@post("/api/devices/{device}/pause", Access.TOKEN)
def set_pause(context: RequestContext) -> web.Response:
    who = pauses.DeviceGroup(context.path["device"], [_device_id(context)])
    if context.one_of("paused", "true", "false") == "true":
        pauses.pause(context.db, who, context.seconds_in("minutes") or None)
    else:
        pauses.resume(context.db, who)
    return _device_response(context)


@get("/api/profiles/{profile}/report", Access.TOKEN)
def report(context: RequestContext) -> web.Response:
    return web.json_response(report_asked_for(context, context.profile_named_in_path()).as_json())


def _device_response(context: RequestContext) -> web.Response:
    """Describe the device from a fresh policy, so that the reply shows any change just made."""
    device_id = _device_id(context)
    rows = describe_devices(context.db, load_policy(context.db))
    return web.json_response(next(row for row in rows if row["id"] == device_id))
