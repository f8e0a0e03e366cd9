from hearthgate.errors import UserError
from hearthgate.policy.catalogue import SERVICES
from hearthgate.policy.household import Style, Video, YouTube
from hearthgate.policy.schedule import DAYS, Period, parse_clock
from hearthgate.policy.zones import Zone
from hearthgate.store.database import change
from hearthgate.store.household import profiles as store
from hearthgate.store.household.lists import all_subscriptions
from hearthgate.store.household.pauses import devices_of_profile
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post
from hearthgate_admin.views.devices import change_time


@get("/profiles")
def profiles(context: RequestContext) -> Page:
    return Page("profiles.html")


@post("/profiles")
def add(context: RequestContext) -> Redirect:
    store.add_profile(context.db, context.text("name"), context.one_of("preset", *store.PRESETS))
    return Redirect(f"Added {context.text('name')}.")


@get("/profiles/{id}")
def profile(context: RequestContext) -> Page:
    profile = context.named_profile()
    return Page(
        "profile.html",
        {
            "profile": profile,
            "days": DAYS,
            "windows": {(window.period, window.weekday): window for window in profile.windows},
            "services": SERVICES.values(),
            "treatments": store.service_treatments(context.db, profile.id),
            "lists": all_subscriptions(context.db),
        },
    )


@post("/profiles/{id}")
def change_profile(context: RequestContext) -> Redirect:
    name, lists_on = context.named_profile().name, context.fields.getall("list", ())
    values = {
        "name": context.text("name"),
        "filtered": "filtered" in context.fields,
        "safe_search": "safe_search" in context.fields,
        "zone": context.one_of("zone", "auto", *Zone),
        "floor": context.one_of("floor", *Zone),
        "youtube": context.one_of("youtube", *YouTube),
        "video": context.one_of("video", *Video),
        "style": context.one_of("style", *Style),
    }
    with change(context.db):
        for each in all_subscriptions(context.db):
            if str(each.id) in context.fields.getall("list-shown", ()):
                store.switch_list(context.db, name, each.id, str(each.id) in lists_on)
        store.update_profile(context.db, name, values)
    return Redirect("Saved.")


@post("/profiles/{id}/schedule")
def change_schedule(context: RequestContext) -> Redirect:
    with change(context.db):
        for period in Period:
            for number, day in enumerate(DAYS):
                start, end = (context.text(f"{period}-{number}-{edge}") for edge in ("start", "end"))
                if bool(start) != bool(end):
                    raise UserError(f"{day.title()}'s {period} needs both a start and an end, or neither.")
                hours = (parse_clock(start), parse_clock(end)) if start else None
                store.set_windows(context.db, context.named_profile().name, period, [number], hours)
    return Redirect("The schedule is saved.")


@post("/profiles/{id}/time")
def profile_time(context: RequestContext) -> Redirect:
    return change_time(context, devices_of_profile(context.db, context.named_profile().name))


@post("/profiles/{id}/remove")
def remove(context: RequestContext) -> Redirect:
    store.remove_profile(context.db, context.named_profile().name)
    return Redirect("The profile is removed.", "/profiles")
