"""The JSON API and the metrics. docs/admin.md describes them."""

from collections import Counter

from aiohttp import web

from hearthgate.maintenance.health import check_health
from hearthgate.operations.device_status import describe_devices
from hearthgate.policy.zones import Zone
from hearthgate.store.household import pauses
from hearthgate.store.household.devices import lookup_device, update_device
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.routes import Access, RequestContext, get, post


def _device_id(context: RequestContext) -> int:
    if (device_id := lookup_device(context.db, context.path["device"])) is None:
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
    return _described(context)


@post("/api/devices/{device}/zone", Access.TOKEN)
def set_zone(context: RequestContext) -> web.Response:
    update_device(context.db, _device_id(context), {"zone": context.one_of("zone", "auto", *Zone)})
    return _described(context)


@post("/api/devices/{device}/pause", Access.TOKEN)
def set_pause(context: RequestContext) -> web.Response:
    who = pauses.Who(context.path["device"], [_device_id(context)])
    if context.one_of("paused", "true", "false") == "true":
        pauses.pause(context.db, who, 60 * (context.number("minutes") or 0))
    else:
        pauses.resume(context.db, who)
    return _described(context)


def _described(context: RequestContext) -> web.Response:
    device_id = _device_id(context)
    rows = describe_devices(context.db, load_policy(context.db))
    return web.json_response(next(row for row in rows if row["id"] == device_id))


@get("/metrics", Access.TOKEN)
def metrics(context: RequestContext) -> web.Response:
    """Labels come only from fixed vocabularies, so nothing about the household is in them."""
    health, parts = check_health(context.db, context.policy), ("dns", "proxy")
    counts_by_process = {part.process.pid: part.process.counts for part in (health.dns, health.proxy) if part}
    decisions = Counter[str]()
    for kind, action, count in (each for counts in counts_by_process.values() for each in counts):
        decisions[f'{{kind="{kind}",action="{action}"}}'] += count
    zones = Counter(
        f'{{mode="{row["mode"]}",zone="{row["zone"]}"}}'
        for row in describe_devices(context.db, context.policy)
    )
    families = {
        "protecting gauge": {"": int(health.protecting)},
        "up gauge": {f'{{part="{part}"}}': int(bool(getattr(health, part))) for part in parts},
        "devices gauge": zones,
        "decisions_total counter": decisions,
    }
    lines = [
        line
        for family, samples in families.items()
        for line in (
            f"# TYPE hearthgate_{family}",
            *(f"hearthgate_{family.split()[0]}{labels} {value}" for labels, value in samples.items()),
        )
    ]
    return web.Response(text="\n".join([*lines, ""]))
