"""The Review page: what was blocked or stopped lately, and letting one through."""

from aiohttp import web

from hearthgate.control.client import ProxyControl
from hearthgate.operations.review import (
    NO_RECORD,
    WHY_UNSHOWN,
    all_passed,
    call_fine,
    fine_reach,
    hidden_lately,
    undo_fine,
)
from hearthgate_admin.forms import ask
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post


@get("/review")
def review(context: RequestContext) -> Page:
    return Page(
        "review.html",
        {
            "devices": hidden_lately(context.state_dir),
            "passed": all_passed(context.db),
            "thumbnails": ProxyControl(context.state_dir).thumbnail_ids(),
            "no_record": NO_RECORD,
            "why_unshown": WHY_UNSHOWN,
        },
    )


@get("/review/{picture}.jpg")
def thumbnail(context: RequestContext) -> web.Response:
    if jpeg := ProxyControl(context.state_dir).thumbnail(context.path["picture"]):
        return web.Response(body=jpeg, content_type="image/jpeg")
    raise web.HTTPNotFound


@post("/review/fine")
def fine(context: RequestContext) -> Redirect:
    item_id = context.text("picture")
    if "undo" in context.fields:
        return Redirect(undo_fine(context.db, item_id))
    ask(context, fine_reach(context.state_dir, context.policy, item_id), "Let it through")
    return Redirect(call_fine(context.db, item_id))
