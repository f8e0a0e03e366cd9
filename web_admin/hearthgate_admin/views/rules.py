"""Rules, lists and services."""

import time

from hearthgate.errors import UserError
from hearthgate.policy.catalogue import SERVICES
from hearthgate.policy.household import RuleKind
from hearthgate.policy.schedule import parse_duration
from hearthgate.policy.zones import Zone
from hearthgate.store.database import change
from hearthgate.store.household import lists
from hearthgate.store.household.profiles import find_scope, service_treatments, treat_services
from hearthgate.store.household.rules import add_rule, current_rules, remove_rules
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post

RULES_A_PAGE = 200
_OUTCOMES = {
    RuleKind.ALLOW: "allowed",
    RuleKind.BLOCK: "blocked",
    RuleKind.NEVER_INTERCEPT: "no longer intercepted",
}


@get("/rules")
def rules(context: RequestContext) -> Page:
    wanted = context.text("q").strip().lower()
    found = [rule for rule in current_rules(context.db, time.time()) if wanted in rule["domain"]]
    return Page("rules.html", {"rules": found[:RULES_A_PAGE], "more": max(0, len(found) - RULES_A_PAGE)})


@post("/rules")
def add(context: RequestContext) -> Redirect:
    choice = context.one_of("kind", *_OUTCOMES, *Zone)
    kind, zone = (RuleKind.ZONE, Zone(choice)) if choice in tuple(Zone) else (RuleKind(choice), None)
    seconds = parse_duration(context.text("for")) if context.text("for") else None
    rule = add_rule(context.db, kind, context.text("site"), context.text("profile"), seconds, zone)
    outcome = _OUTCOMES.get(kind, f"in the {zone} zone")
    return Redirect(f"{rule.domain} is {outcome} for {context.text('profile') or 'everyone'}.")


@post("/rules/{id}/remove")
def remove(context: RequestContext) -> Redirect:
    remove_rules(context.db, context.path["id"])
    return Redirect("The rule is removed.")


@get("/lists")
def show_lists(context: RequestContext) -> Page:
    return Page("lists.html", {"lists": lists.all_subscriptions(context.db)})


@post("/lists")
def subscribe(context: RequestContext) -> Redirect:
    source = context.text("source").strip()
    if not lists.is_remote(source):  # files on the box are for the command line
        raise UserError("A list's address starts with https://.")
    kind = context.one_of("kind", "block", "never-intercept")
    lists.subscribe(context.db, source, kind, context.text("title").strip() or None)
    return Redirect("Added. The box is fetching it.")


@post("/lists/update")
def update_lists(context: RequestContext) -> Redirect:
    lists.request_refresh(context.db)
    return Redirect("The box is fetching the lists.")


@post("/lists/{id}/remove")
def unsubscribe(context: RequestContext) -> Redirect:
    lists.unsubscribe(context.db, context.path["id"])
    return Redirect("The list is removed.")


@get("/services")
def services(context: RequestContext) -> Page:
    return Page(
        "services.html", {"services": SERVICES.values(), "treatments": service_treatments(context.db, None)}
    )


@post("/services")
def change_services(context: RequestContext) -> Redirect:
    """Only what differs is stored, so that a profile goes on following everyone in the rest."""
    profile = context.text("profile")
    with change(context.db):
        before = service_treatments(context.db, find_scope(context.db, profile))
        for name in SERVICES.keys() & context.fields.keys():
            treatment = context.one_of(name, "allow", "block", "exempt")
            if treatment != before.get(name, "allow"):
                treat_services(context.db, profile, [name], treatment)
    return Redirect("The services are saved.")
