"""First run, signing in and signing out."""

from functools import cache, partial
from zoneinfo import available_timezones

from aiohttp import web

from hearthgate.errors import UserError
from hearthgate.operations.device_status import describe_devices
from hearthgate.store.database import change
from hearthgate.store.household import credentials
from hearthgate.store.household.devices import lookup_device, update_device
from hearthgate.store.household.settings import change_settings
from hearthgate_admin.routes import Access, Done, Page, Visit, get, post


@cache
def time_zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")


def new_password(visit: Visit) -> str:
    if visit.text("password") != visit.text("again"):
        raise UserError("The two passwords differ.")
    return visit.text("password")


@get("/start", Access.SIGN_IN)
def start(visit: Visit) -> Page:
    if credentials.is_claimed(visit.db):
        raise web.HTTPSeeOther("/login")
    return Page("start.html", {"time_zones": time_zones()})


@post("/start", Access.SIGN_IN)
def claim(visit: Visit) -> Done:
    if not visit.throttle.attempt(
        visit.caller, partial(credentials.is_setup_code, visit.db, visit.text("code"))
    ):
        raise UserError("That is not the set-up code.")
    with change(visit.db):
        credentials.set_password(visit.db, new_password(visit))
        change_settings(visit.db, {"time-zone": visit.text("time-zone")})
    return Done(go_to="/welcome", session=credentials.start_session(visit.db))


@get("/welcome")
def welcome(visit: Visit) -> Page:
    devices = describe_devices(visit.db, visit.policy)
    return Page("welcome.html", {"devices": devices, "this_device": lookup_device(visit.db, visit.caller)})


@post("/welcome")
def save_owners(visit: Visit) -> Done:
    with change(visit.db):
        for device in visit.policy.devices.values():
            shown = {"name": device.name, "profile": device.profile.name}
            edits = {
                field: visit.text(key)
                for field, value in shown.items()
                if (key := f"{field}-{device.id}") in visit.fields and visit.text(key) != value
            }
            if edits:
                update_device(visit.db, device.id, edits)
        if "finish" not in visit.fields:
            return Done("Saved.")
        change_settings(visit.db, {"set-up-finished": "yes"})
    return Done("All set. To protect pictures on a device, open the set-up page on it.", "/devices")


@get("/login", Access.SIGN_IN)
def login(visit: Visit) -> Page:
    if not credentials.is_claimed(visit.db):
        raise web.HTTPSeeOther("/start")
    return Page("login.html")


@post("/login", Access.SIGN_IN)
def sign_in(visit: Visit) -> Done:
    if not visit.throttle.attempt(
        visit.caller, partial(credentials.is_password, visit.db, visit.text("password"))
    ):
        raise UserError("That is not the password.")
    return Done(go_to="/", session=credentials.start_session(visit.db))


@post("/logout")
def sign_out(visit: Visit) -> Done:
    credentials.end_session(visit.db, visit.session)
    return Done(go_to="/login", session="")
