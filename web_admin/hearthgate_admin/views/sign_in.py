"""The first run, signing in and signing out.

A new box has no password. A parent *claims* it at `/start` by giving the set-up code and choosing a
password, and then adds the people and their devices at `/welcome`.
"""

from functools import cache, partial
from zoneinfo import available_timezones

from aiohttp import web

from hearthgate.errors import UserError
from hearthgate.operations.device_status import describe_devices
from hearthgate.policy.household import Device
from hearthgate.store.database import settings_change
from hearthgate.store.household import credentials
from hearthgate.store.household.devices import lookup_device, update_device
from hearthgate.store.household.settings import change_settings
from hearthgate_admin.routes import Access, Page, Redirect, RequestContext, get, post


@cache
def time_zones() -> list[str]:
    """Return the time zones to offer: those of the form Area/City, and UTC."""
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")


def is_right_password(context: RequestContext, field: str) -> bool:
    """Check a field of the form against the password. Raises `TooOften` after too many wrong guesses."""
    is_right = partial(credentials.is_password, context.db, context.text(field))
    return context.throttle.attempt(context.caller, is_right)


def new_password(context: RequestContext) -> str:
    """Return the password that the form gives twice. Raises `UserError` if the two differ."""
    if context.text("password") != context.text("again"):
        raise UserError("The two passwords differ.")
    return context.text("password")


@get("/start", Access.SIGN_IN)
def start(context: RequestContext) -> Page:
    if credentials.is_claimed(context.db):
        raise web.HTTPSeeOther("/login")
    return Page("start.html", {"time_zones": time_zones()})


@post("/start", Access.SIGN_IN)
def claim(context: RequestContext) -> Redirect:
    is_right = partial(credentials.is_setup_code, context.db, context.text("code"))
    if not context.throttle.attempt(context.caller, is_right):
        raise UserError("That is not the set-up code.")
    with settings_change(context.db):
        credentials.set_password(context.db, new_password(context))
        change_settings(context.db, {"time-zone": context.text("time-zone")})
    return Redirect(go_to="/welcome", session=credentials.start_session(context.db))


@get("/welcome")
def welcome(context: RequestContext) -> Page:
    devices = describe_devices(context.db, context.policy)
    this_device = lookup_device(context.db, context.caller)
    return Page("welcome.html", {"devices": devices, "this_device": this_device})


@post("/welcome")
def save_owners(context: RequestContext) -> Redirect:
    with settings_change(context.db):
        for device in context.policy.devices.values():
            if edits := _edits(context, device):
                update_device(context.db, device.id, edits)
        if "finish" not in context.fields:
            return Redirect("Saved.")
        change_settings(context.db, {"set-up-finished": "yes"})
    return Redirect("All set. To protect pictures on a device, open the set-up page on it.", "/devices")


def _edits(context: RequestContext, device: Device) -> dict[str, str]:
    """Return the name and profile that the welcome form gives a device, where they differ from its own."""
    edits = {}
    for setting, current in (("name", device.name), ("profile", device.profile.name)):
        field = f"{setting}-{device.id}"
        if field in context.fields and context.text(field) != current:
            edits[setting] = context.text(field)
    return edits


@get("/login", Access.SIGN_IN)
def login(context: RequestContext) -> Page:
    if not credentials.is_claimed(context.db):
        raise web.HTTPSeeOther("/start")
    return Page("login.html")


@post("/login", Access.SIGN_IN)
def sign_in(context: RequestContext) -> Redirect:
    if not is_right_password(context, "password"):
        raise UserError("That is not the password.")
    return Redirect(go_to="/", session=credentials.start_session(context.db))


@post("/logout")
def sign_out(context: RequestContext) -> Redirect:
    credentials.end_session(context.db, context.session)
    return Redirect(go_to="/login", session="")
