from hearthgate.errors import UserError
from hearthgate.policy.catalogue import SERVICES
from hearthgate.policy.household import Style, YouTube
from hearthgate.policy.schedule import DAYS, Period, parse_clock
from hearthgate.policy.video import Video
from hearthgate.policy.zones import Zone
from hearthgate.store.database import change
from hearthgate.store.household import profiles as store
from hearthgate.store.household.lists import all_subscriptions
from hearthgate.store.household.pauses import devices_of_profile
from hearthgate_admin.routes import Done, Page, Visit, get, post
from hearthgate_admin.views.devices import change_time


@get("/profiles")
def profiles(visit: Visit) -> Page:
    return Page("profiles.html")


@post("/profiles")
def add(visit: Visit) -> Done:
    store.add_profile(visit.db, visit.text("name"), visit.one_of("preset", *store.PRESETS))
    return Done(f"Added {visit.text('name')}.")


@get("/profiles/{id}")
def profile(visit: Visit) -> Page:
    profile = visit.named_profile()
    return Page(
        "profile.html",
        {
            "profile": profile,
            "days": DAYS,
            "windows": {(window.period, window.weekday): window for window in profile.windows},
            "services": SERVICES.values(),
            "treatments": store.service_treatments(visit.db, profile.id),
            "lists": all_subscriptions(visit.db),
        },
    )


@post("/profiles/{id}")
def change_profile(visit: Visit) -> Done:
    name, lists_on = visit.named_profile().name, visit.fields.getall("list", ())
    values = {
        "name": visit.text("name"),
        "filtered": "filtered" in visit.fields,
        "safe_search": "safe_search" in visit.fields,
        "zone": visit.one_of("zone", "auto", *Zone),
        "floor": visit.one_of("floor", *Zone),
        "youtube": visit.one_of("youtube", *YouTube),
        "video": visit.one_of("video", *Video),
        "style": visit.one_of("style", *Style),
    }
    with change(visit.db):
        for each in all_subscriptions(visit.db):
            if str(each.id) in visit.fields.getall("list-shown", ()):
                store.switch_list(visit.db, name, each.id, str(each.id) in lists_on)
        store.update_profile(visit.db, name, values)
    return Done("Saved.")


@post("/profiles/{id}/schedule")
def change_schedule(visit: Visit) -> Done:
    with change(visit.db):
        for period in Period:
            for number, day in enumerate(DAYS):
                start, end = (visit.text(f"{period}-{number}-{edge}") for edge in ("start", "end"))
                if bool(start) != bool(end):
                    raise UserError(f"{day.title()}'s {period} needs both a start and an end, or neither.")
                hours = (parse_clock(start), parse_clock(end)) if start else None
                store.set_windows(visit.db, visit.named_profile().name, period, [number], hours)
    return Done("The schedule is saved.")


@post("/profiles/{id}/time")
def profile_time(visit: Visit) -> Done:
    return change_time(visit, devices_of_profile(visit.db, visit.named_profile().name))


@post("/profiles/{id}/remove")
def remove(visit: Visit) -> Done:
    store.remove_profile(visit.db, visit.named_profile().name)
    return Done("The profile is removed.", "/profiles")
