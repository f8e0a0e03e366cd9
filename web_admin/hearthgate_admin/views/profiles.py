"""The People page, and each person's own page."""

from typing import Any, NamedTuple

from hearthgate.operations.allowances import allowances_for, allows_for, undo_allowance
from hearthgate.operations.list_status import list_outcome
from hearthgate.operations.outcomes import Note, profile_outcome
from hearthgate.operations.site_categories import offers
from hearthgate.operations.time_status import TimeStatus, time_status, time_statuses
from hearthgate.policy.household import Policy
from hearthgate.policy.people import NEW_DEVICES_PROFILE, Device, Documents, Profile, Style, Video, YouTube
from hearthgate.policy.rules import RuleKind
from hearthgate.policy.schedule import DAYS
from hearthgate.policy.words import listed
from hearthgate.policy.zones import Zone
from hearthgate.store.household import profiles as store
from hearthgate.store.household.devices import hold_again
from hearthgate.store.household.lists import all_subscriptions
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.forms import Choice, changes, reviewed_change
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post
from hearthgate_admin.views.adults import blocks_form
from hearthgate_admin.views.budgets import budget_form
from hearthgate_admin.views.categories import category_rows
from hearthgate_admin.views.openings import opening_values
from hearthgate_admin.views.schedule import fits_groups, schedule_fields, week_picture
from hearthgate_admin.views.services import service_rows

_MENUS = {
    "zone": ("auto", *Zone),
    "floor": tuple(Zone),
    "youtube": tuple(YouTube),
    "video": tuple(Video),
    "documents": tuple(Documents),
    "style": tuple(Style),
}
_CHECKBOXES = ("filtered", "safe_search", "pass_apps")


class Person(NamedTuple):
    """A profile with its devices, and how they stand."""

    profile: Profile
    devices: list[Device]
    status: TimeStatus


def person_of(policy: Policy, profile: Profile) -> Person:
    devices = policy.devices_of(profile.id)
    return Person(profile, devices, time_status(policy, devices))


def people(policy: Policy) -> list[Person]:
    """Return the children, then the adults, and last the profile for new devices."""
    ordered = sorted(
        policy.profiles.values(),
        key=lambda profile: (profile.name == NEW_DEVICES_PROFILE, not profile.filtered),
    )
    devices = [policy.devices_of(profile.id) for profile in ordered]
    return list(map(Person, ordered, devices, time_statuses(policy, devices)))


@get("/profiles")
def profiles(context: RequestContext) -> Page:
    return Page("profiles.html", {"people": people(context.policy)})


@post("/profiles")
def add(context: RequestContext) -> Redirect:
    profile_id = store.add_profile(context.db, context.text("name"), context.one_of("preset", *store.PRESETS))
    name = load_policy(context.db).profiles[profile_id].name
    return Redirect([Note(f"{name} is added, and has no device yet.", "/devices")])


@get("/profiles/{id}")
def profile(context: RequestContext) -> Page:
    policy = context.policy
    person = person_of(policy, context.profile_in_path())
    rules = policy.all_rules()
    return Page(
        "profile.html",
        {
            "person": person,
            "days": DAYS,
            "week": week_picture(person.profile),
            "hours": schedule_fields(person.profile),
            "fits_groups": fits_groups,
            "adult_blocks": None if person.profile.filtered else blocks_form(context, person.profile),
            "budgets": budget_form(policy, person.profile),
            **opening_values(policy, person.profile),
            "categories": category_rows(context, person.profile.id),
            "offers": offers(context.db, policy),
            "services": service_rows(context, person.profile),
            "blocks": [
                rule for rule in rules if rule.profile_id == person.profile.id and rule.kind is RuleKind.BLOCK
            ],
            "allows": allows_for(policy, person.profile.id),
            "allowances": allowances_for(context.db, policy, person.profile, person.devices),
            "lists": all_subscriptions(context.db),
        },
    )


@post("/profiles/{id}")
def change_profile(context: RequestContext) -> Redirect:
    profile = context.profile_in_path()
    row = context.db.table("profiles").get(int(context.path["id"]))
    current = {name: row[name] for name in ("name", *_MENUS)} | {
        name: bool(row[name]) for name in _CHECKBOXES
    }
    values: dict[str, Any] = {}
    for name, text in changes(context, current).items():
        if name in _MENUS:
            context.one_of(name, *_MENUS[name])
        values[name] = bool(text) if name in _CHECKBOXES else text
    subscriptions = {
        f"list-{subscription.id}": subscription for subscription in all_subscriptions(context.db)
    }
    lists_on = {
        name: subscription.id not in profile.lists_off for name, subscription in subscriptions.items()
    }
    switched = changes(
        context, lists_on, {name: subscription.title for name, subscription in subscriptions.items()}
    )
    with reviewed_change(context):
        for name, text in switched.items():
            store.switch_list(context.db, profile.name, subscriptions[name].id, bool(text))
        if values:
            store.update_profile(context.db, profile.name, values)
    if not (values or switched):
        return Redirect("Nothing was changed.")
    of_lists = [note for name in switched for note in list_outcome(context.db, subscriptions[name].id)]
    return Redirect([*profile_outcome(load_policy(context.db), int(row["id"])), *of_lists])


@post("/exceptions/undo")
def undo(context: RequestContext) -> Redirect:
    return Redirect(undo_allowance(context.db, context.text("key")))


@post("/profiles/{id}/remove")
def remove(context: RequestContext) -> Redirect:
    profile, devices, _ = person_of(context.policy, context.profile_in_path())
    fate = f"{profile.name} is removed."
    doubts = [f"This removes {profile.name}'s hours, blocks and exceptions for good."]
    if devices:
        names = listed(device.name for device in devices)
        fate += f" Held as new until you give each an owner: {names}."
        doubts.append(f"These will be held as new devices, with the other children's limits: {names}.")
    with reviewed_change(context, doubts, [Choice(f"Remove {profile.name}")]):
        if devices and profile.name != NEW_DEVICES_PROFILE:
            hold_again(context.db, int(context.path["id"]))
        store.remove_profile(context.db, profile.name)
    return Redirect([Note(fate, "/devices" if devices else None)], "/profiles")
