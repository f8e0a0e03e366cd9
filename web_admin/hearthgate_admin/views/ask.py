"""The page on which a child asks for a site or for more time, and sees the answer.

The block page links to it. A device that is shown no block page opens it by the box's address.
"""

import sqlite3
import time
from contextlib import closing, suppress

from yarl import URL

from hearthgate.control.messages import BlockedPicture
from hearthgate.operations.access_requests import asked_for
from hearthgate.operations.request_standing import DocumentStanding, document_standing, is_yes_overtaken
from hearthgate.operations.review import refused_documents
from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action, Cause
from hearthgate.policy.domains import host_of
from hearthgate.policy.people import Device
from hearthgate.policy.still_open import still_open
from hearthgate.policy.time_limits import when_open_again
from hearthgate.policy.typed_sites import host_meant
from hearthgate.store.activity.queries import ActivitySearch, search_activity
from hearthgate.store.database import open_activity
from hearthgate.store.household.access_requests import (
    AccessRequest,
    Answer,
    AskedDocument,
    access_requests,
    add_access_request,
)
from hearthgate_admin.routes import Access, Page, Redirect, RequestContext, get, post

MAX_SUGGESTED = 5
SUGGESTED_SECONDS = 900
_LINES_READ = 100
_PARENTS_OWN = (Cause.RULE, Cause.SERVICE, Cause.CATEGORY, Cause.ALLOW_ONLY)
# Pages and apps ask for these by themselves, or no parent would say yes.
_NEVER_SUGGESTED = {Cause.CATEGORY.label(name) for name in ("adult", "malware", "ads")}


@get("/ask", Access.PUBLIC)
def ask_form(context: RequestContext) -> Page:
    assert context.device
    policy = context.policy
    device = policy.devices.get(context.device.id, context.device)
    now = time.time()
    latest_first = [
        request for request in reversed(access_requests(context.db, policy)) if request.device.id == device.id
    ]
    values = {"asked_for": asked_for, "Answer": Answer}
    if not context.text("site").strip():
        return Page(
            "ask_anything.html",
            values
            | {
                "requests": latest_first,
                "overtaken": {
                    request.id for request in latest_first if is_yes_overtaken(policy, request, now)
                },
                "blocked": _lately_blocked(context, device),
                "documents": _lately_refused(context, device),
            },
        )
    host = host_meant(context.text("site"))
    decision = admit(policy, device, host, now)
    others = still_open(policy, device, now) if decision.cause.shuts_out else []
    return Page(
        "ask.html",
        values
        | {
            "host": host,
            "back": _way_back(context, host),
            "reason": decision.reason if decision.action is Action.REFUSE else None,
            "still_open": [named.title for named in others],
            "ending": when_open_again(policy, device, host, now),
            "request": next((request for request in latest_first if _is_about(request, host)), None),
        },
    )


@post("/ask", Access.PUBLIC)
def ask_parent(context: RequestContext) -> Redirect:
    assert context.device
    host = add_access_request(context.db, context.device, context.text("site"), context.text("note"))
    return Redirect(go_to=str(URL("/ask").with_query(site=host, back=_way_back(context, host))))


def _is_about(request: AccessRequest, host: str) -> bool:
    """One waiting request for more time stands for every site."""
    if request.document_id:
        return False
    return request.host == host or (request.is_for_every_site and request.answer is Answer.WAITING)


def _way_back(context: RequestContext, host: str) -> str:
    return blocked_address(context, host) or f"https://{host}/"


def blocked_address(context: RequestContext, host: str) -> str:
    """Return the address that was blocked, if any. It travels in this page's own, and is never stored."""
    back = context.text("back")
    is_that_site = back.startswith(("http://", "https://")) and host_of(back) == host
    return back if is_that_site else ""


def _is_worth_asking_for(label: str) -> bool:
    return Cause.of_label(label) in _PARENTS_OWN and label not in _NEVER_SUGGESTED


def _lately_refused(context: RequestContext, device: Device) -> list[BlockedPicture]:
    """Return documents to ask for. One that a page's script fetched has shown no block page."""
    refused = refused_documents(context.state_dir, device.id)
    still_refused = []
    for item in refused:
        document = AskedDocument(item.id, item.name, item.host, item.reason)
        if document_standing(context.policy, device, document) is DocumentStanding.REFUSED:
            still_refused.append(item)
    return still_refused[:MAX_SUGGESTED]


def _lately_blocked(context: RequestContext, device: Device) -> list[str]:
    """Return the hosts that a parent's own settings have just refused. A list's are not worth offering."""
    lines = []
    with suppress(sqlite3.Error), closing(open_activity(context.state_dir)) as db:
        lines = search_activity(db, ActivitySearch(device_id=device.id, only_blocked=True), _LINES_READ).rows
    since = time.time() - SUGGESTED_SECONDS
    hosts = (line["host"] for line in lines if line["time"] > since and _is_worth_asking_for(line["rule"]))
    return list(dict.fromkeys(hosts))[:MAX_SUGGESTED]
