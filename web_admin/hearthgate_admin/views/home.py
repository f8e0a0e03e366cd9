"""The Home page: whether the box is protecting, each child, access requests, notices and the charts."""

import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo

from hearthgate.maintenance.health import check_health
from hearthgate.maintenance.verdicts import CHECK_TITLES, Verdict
from hearthgate.operations.access_requests import asked_for, decline, grant, what_yes_does
from hearthgate.operations.review import document_grades
from hearthgate.operations.site_categories import offers
from hearthgate.operations.time_status import time_status
from hearthgate.policy.people import NEW_DEVICES_PROFILE
from hearthgate.store.activity.kinds import ActivityKind
from hearthgate.store.activity.queries import hourly_totals
from hearthgate.store.database import open_activity
from hearthgate.store.household.access_requests import Answer, access_requests
from hearthgate.store.household.pauses import is_one_of_everyone
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post
from hearthgate_admin.views.profiles import people

HOUR_SECONDS = 3600
HOURS_A_DAY = 24
DAYS_A_WEEK = 7
_ANSWER_SECONDS = {"half-hour": HOUR_SECONDS / 2, "hour": HOUR_SECONDS, "always": None}


@dataclass(slots=True)
class Bar:
    """One hour or one day of a chart."""

    label: str
    seen: int = 0
    blocked: int = 0


def chart(
    totals: list[tuple[int, str, int, int]], kind: ActivityKind, weekly: bool, time_zone: tzinfo | None
) -> list[Bar]:
    """Return a bar for each of the last 24 hours, or the last seven days, with the oldest first."""

    def bar_key(hour: float) -> object:
        return datetime.fromtimestamp(hour, time_zone).date() if weekly else hour

    def label(hour: float) -> str:
        return datetime.fromtimestamp(hour, time_zone).strftime("%a" if weekly else "%H:%M")

    this_hour = time.time() // HOUR_SECONDS * HOUR_SECONDS
    hours_shown = DAYS_A_WEEK * HOURS_A_DAY if weekly else HOURS_A_DAY
    hours = [this_hour - HOUR_SECONDS * back for back in reversed(range(hours_shown))]
    bars = {bar_key(hour): Bar(label(hour)) for hour in hours}
    for hour, counted_kind, seen, blocked in totals:
        if counted_kind != kind:
            continue
        if bar := bars.get(bar_key(hour)):
            bar.seen += seen
            bar.blocked += blocked
    oldest_first = list(bars.values())
    # A week of hours usually reaches back into an eighth day, which is left out.
    return oldest_first[-DAYS_A_WEEK:] if weekly else oldest_first


@get("/")
def home(context: RequestContext) -> Page:
    weekly = context.text("span") == "week"
    policy = context.policy
    everyone = list(filter(is_one_of_everyone, policy.devices.values()))
    requests = access_requests(context.db, policy)
    totals = []
    # A damaged log leaves the charts empty, so that the page can still show the notice about it.
    with suppress(sqlite3.Error), closing(open_activity(context.state_dir)) as activity:
        # The store keeps little more than the weekly chart shows, so all of its totals are read.
        totals = hourly_totals(activity, since=0)
    return Page(
        "home.html",
        {
            "health": check_health(context.db, policy),
            "check_titles": CHECK_TITLES,
            "Verdict": Verdict,
            "access_requests": [request for request in requests if request.answer is Answer.WAITING],
            "grades": document_grades(context.state_dir)
            if any(each.document_id for each in requests)
            else {},
            "declined": {
                (request.device.id, request.host, request.document_id)
                for request in requests
                if request.answer is Answer.NO
            },
            "offers": offers(context.db, policy),
            "asked_for": asked_for,
            "what_yes_does": what_yes_does,
            "children": [
                person
                for person in people(policy)
                if person.profile.filtered and person.profile.name != NEW_DEVICES_PROFILE
            ],
            "everyone": time_status(policy, everyone),
            "paused_without_owner": [
                device for device in everyone if not device.has_owner and time.time() < device.own_pause_until
            ],
            "in_review": [device for device in policy.devices.values() if device.is_in_review(time.time())],
            "charts": {
                "Pictures": chart(totals, ActivityKind.PICTURE, weekly, policy.time_zone),
                "Sites looked up": chart(totals, ActivityKind.LOOKUP, weekly, policy.time_zone),
            },
            "weekly": weekly,
        },
    )


@post("/requests/{id}")
def answer_access_request(context: RequestContext) -> Redirect:
    answer = context.one_of("answer", *_ANSWER_SECONDS, "no")
    request_id = int(context.path["id"])
    if answer == "no":
        return Redirect(decline(context.db, request_id))
    return Redirect(grant(context.db, request_id, _ANSWER_SECONDS[answer]))
