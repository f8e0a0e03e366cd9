from base64 import b64decode

from aiohttp import web

from hearthgate.control.transport import ask
from hearthgate.operations.device_status import describe_devices
from hearthgate.store.household.devices import set_review_mode
from hearthgate.store.learning.corrections import mark_fine
from hearthgate_admin.routes import Done, Page, Visit, get, post


@get("/review")
def review(visit: Visit) -> Page:
    pictures = ask(visit.state_dir, "proxy", "blocked") or []
    return Page("review.html", {"pictures": pictures, "devices": describe_devices(visit.db, visit.policy)})


@get("/review/{picture}.jpg")
def thumbnail(visit: Visit) -> web.Response:
    if found := ask(visit.state_dir, "proxy", "thumbnail", picture=visit.path["picture"]):
        return web.Response(body=b64decode(found), content_type="image/jpeg")
    raise web.HTTPNotFound


@post("/review/fine")
def call_fine(visit: Visit) -> Done:
    fine = "undo" not in visit.fields
    mark_fine(visit.db, visit.text("picture"), fine)
    return Done("That picture passes from now on." if fine else "That picture is judged by its score again.")


@post("/review/mode")
def review_mode(visit: Visit) -> Done:
    minutes = visit.number("minutes") or 0
    set_review_mode(visit.db, visit.number("device") or 0, minutes)
    return Done(f"Review mode is on for {minutes} minutes." if minutes else "Review mode is off.")
