"""Home: whether the box is protecting, what needs attention, and the charts."""

import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo

from hearthgate.maintenance.health import check_health
from hearthgate.store.activity.queries import hourly_totals
from hearthgate.store.activity.writer import Kind
from hearthgate.store.database import open_activity
from hearthgate.store.household.access_requests import (
    decline_access_request,
    grant_access_request,
    waiting_access_requests,
)
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post


@dataclass(slots=True)
class Bar:
    label: str
    seen: int = 0
    blocked: int = 0


def chart(
    totals: list[tuple[int, str, int, int]], kind: Kind, weekly: bool, zone: tzinfo | None
) -> list[Bar]:
    def period(hour: float) -> object:
        return datetime.fromtimestamp(hour, zone).date() if weekly else hour

    def label(hour: float) -> str:
        return datetime.fromtimestamp(hour, zone).strftime("%a" if weekly else "%H:%M")

    this_hour = time.time() // 3600 * 3600
    hours = [this_hour - 3600 * back for back in reversed(range(7 * 24 if weekly else 24))]
    bars = {period(hour): Bar(label(hour)) for hour in hours}
    for hour, counted, seen, blocked in totals:
        if counted == kind and (bar := bars.get(period(hour))):
            bar.seen += seen
            bar.blocked += blocked
    return list(bars.values())[-7 if weekly else 0 :]


@get("/")
def home(context: RequestContext) -> Page:
    weekly, policy, totals = context.text("span") == "week", context.policy, []
    with suppress(sqlite3.Error), closing(open_activity(context.state_dir)) as activity:
        totals = hourly_totals(activity, time.time() - 8 * 86400)
    charts = {
        title: chart(totals, kind, weekly, policy.time_zone)
        for title, kind in (("Pictures", Kind.PICTURE), ("Names", Kind.NAME))
    }
    health, access_requests = check_health(context.db, policy), waiting_access_requests(context.db, policy)
    return Page(
        "home.html",
        {"health": health, "access_requests": access_requests, "charts": charts, "weekly": weekly},
    )


@post("/requests/{id}")
def answer_wish(context: RequestContext) -> Redirect:
    answer, request_id = context.one_of("answer", "hour", "always", "no"), int(context.path["id"])
    if answer == "no":
        decline_access_request(context.db, request_id)
        return Redirect("Declined.")
    for_time = context.one_of("shown", "time", "site") == "time"
    grant_access_request(context.db, request_id, 3600 if answer == "hour" else None, for_time)
    return Redirect("Granted for an hour." if answer == "hour" else "Granted for good.")
