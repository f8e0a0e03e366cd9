"""What stays open, and allow-only mode: their forms on a person's page, and their API."""

from collections.abc import Callable
from typing import Any

from aiohttp import web

from hearthgate.operations import openings
from hearthgate.operations.outcomes import Outcome
from hearthgate.policy.catalogue import SERVICES, service_of
from hearthgate.policy.household import Policy
from hearthgate.policy.needs import CALLS, CHILDRENS_SERVICES, SCHOOL_SERVICES
from hearthgate.policy.openings import Named
from hearthgate.policy.people import Profile
from hearthgate.store.database import Database
from hearthgate.store.household.profiles import find_profile, find_scope
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.forms import GO_AHEAD, Choice, reviewed_change
from hearthgate_admin.routes import Access, Redirect, RequestContext, get, post

_SUGGESTIONS = {
    "titles": sorted((service.title for service in SERVICES.values()), key=str.lower),
    "school": [SERVICES[name] for name in SCHOOL_SERVICES],
    "children": [SERVICES[name] for name in CHILDRENS_SERVICES],
    "calls": [SERVICES[name] for name in CALLS],
}


def opening_values(policy: Policy, profile: Profile) -> dict[str, Any]:
    """Return what the macros in `openings.html` are called with."""
    return {
        "kept_open": openings.describe_kept_open(policy, profile.id),
        "chosen": openings.describe_allow_only(policy, profile)["chosen"],
        "suggestions": _SUGGESTIONS,
    }


@post("/stay-open")
def keep_open(context: RequestContext) -> Redirect:
    return _name_one(context, openings.keep_open)


@post("/profiles/{id}/allow-only")
def switch_allow_only(context: RequestContext) -> Redirect:
    name = context.profile_in_path().name
    on = context.one_of("on", "true", "false") == "true"
    doubts: list[str] = []
    with reviewed_change(context, doubts):
        outcome = openings.switch_allow_only(context.db, name, on=on)
        if on:
            # This cuts off nearly everything, and new devices too.
            doubts += (note.text for note in outcome)
    return Redirect(outcome)


@post("/allow-only/add")
def choose(context: RequestContext) -> Redirect:
    return _name_one(context, openings.choose)


@post("/allow-only/remove")
def unchoose(context: RequestContext) -> Redirect:
    named = Named(context.text("name"), is_service=context.text("kind") == "service")
    return Redirect(openings.unchoose(context.db, context.profile_name(), [named]))


@get("/api/stay-open", Access.TOKEN)
def api_kept_open(context: RequestContext) -> web.Response:
    return _kept_open_response(context, [])


@post("/api/stay-open", Access.TOKEN)
def api_change_kept_open(context: RequestContext) -> web.Response:
    profile = context.text("profile")
    if context.one_of("open", "true", "false") == "true":
        seconds = context.seconds_in("minutes")
        outcome = openings.keep_open(context.db, profile, [context.text("name")], seconds)
    else:
        outcome = openings.stop_keeping_open(context.db, profile, [context.text("name")])
    return _kept_open_response(context, outcome)


@get("/api/profiles/{profile}/allow-only", Access.TOKEN)
def api_allow_only(context: RequestContext) -> web.Response:
    return _allow_only_response(context, [])


@post("/api/profiles/{profile}/allow-only", Access.TOKEN)
def api_switch_allow_only(context: RequestContext) -> web.Response:
    name = context.profile_named_in_path().name
    on = context.one_of("on", "true", "false") == "true"
    return _allow_only_response(context, openings.switch_allow_only(context.db, name, on=on))


@post("/api/profiles/{profile}/chosen", Access.TOKEN)
def api_change_chosen(context: RequestContext) -> web.Response:
    name = context.profile_named_in_path().name
    if context.one_of("chosen", "true", "false") == "true":
        outcome = openings.choose(context.db, name, [context.text("name")])
    else:
        outcome = openings.unchoose(context.db, name, [openings.named_by(context.text("name"))])
    return _allow_only_response(context, outcome)


def _name_one(context: RequestContext, add: Callable[[Database, str, list[str]], Outcome]) -> Redirect:
    """Add what was typed, or the whole service if the parent has picked that in its place."""
    text = context.text("whole-service") or context.text("name")
    choices = _choices(text)
    with reviewed_change(context, openings.how_read([text]), choices):
        outcome = add(context.db, context.profile_name(), [text])
    return Redirect(outcome)


def _choices(text: str) -> list[Choice]:
    """Offer the whole service in place of a site that is only a part of it."""
    named = openings.named_by(text)
    service = None if named.is_service else service_of(named.name)
    if service is None:
        return [GO_AHEAD]
    whole = Choice(f"All of {service.title}", {"whole-service": service.name, "ask": "yes"})
    return [whole, Choice(f"Only {named.title}")]


def _kept_open_response(context: RequestContext, outcome: Outcome) -> web.Response:
    profile_id = find_scope(context.db, context.text("profile"))
    rows = openings.describe_kept_open(load_policy(context.db), profile_id)
    return web.json_response({"stay_open": rows, "outcome": [note.text for note in outcome]})


def _allow_only_response(context: RequestContext, outcome: Outcome) -> web.Response:
    profile_id = find_profile(context.db, context.profile_named_in_path().name)
    policy = load_policy(context.db)
    report = openings.describe_allow_only(policy, policy.profiles[profile_id])
    return web.json_response(report | {"outcome": [note.text for note in outcome]})
