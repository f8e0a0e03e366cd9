"""Rules, lists and services."""

import time

from hearthgate.errors import UserError
from hearthgate.policy.catalogue import SERVICES
from hearthgate.policy.household import RuleKind
from hearthgate.policy.schedule import parse_duration
from hearthgate.policy.zones import Zone
from hearthgate.store.database import change
from hearthgate.store.household import lists as subscriptions
from hearthgate.store.household.profiles import find_scope, service_treatments, treat_services
from hearthgate.store.household.rules import add_rule, current_rules, remove_rules
from hearthgate_admin.routes import Done, Page, Visit, get, post

RULES_A_PAGE = 200
_OUTCOMES = {
    RuleKind.ALLOW: "allowed",
    RuleKind.BLOCK: "blocked",
    RuleKind.NEVER_INTERCEPT: "no longer intercepted",
}


@get("/rules")
def rules(visit: Visit) -> Page:
    wanted = visit.text("q").strip().lower()
    found = [rule for rule in current_rules(visit.db, time.time()) if wanted in rule["domain"]]
    return Page("rules.html", {"rules": found[:RULES_A_PAGE], "more": max(0, len(found) - RULES_A_PAGE)})


@post("/rules")
def add(visit: Visit) -> Done:
    choice = visit.one_of("kind", *_OUTCOMES, *Zone)
    kind, zone = (RuleKind.ZONE, Zone(choice)) if choice in tuple(Zone) else (RuleKind(choice), None)
    seconds = parse_duration(visit.text("for")) if visit.text("for") else None
    rule = add_rule(visit.db, kind, visit.text("site"), visit.text("profile"), seconds, zone)
    outcome = _OUTCOMES.get(kind, f"in the {zone} zone")
    return Done(f"{rule.domain} is {outcome} for {visit.text('profile') or 'everyone'}.")


@post("/rules/{id}/remove")
def remove(visit: Visit) -> Done:
    remove_rules(visit.db, visit.path["id"])
    return Done("The rule is removed.")


@get("/lists")
def lists(visit: Visit) -> Page:
    return Page("lists.html", {"lists": subscriptions.all_subscriptions(visit.db)})


@post("/lists")
def subscribe(visit: Visit) -> Done:
    source = visit.text("source").strip()
    if not subscriptions.is_remote(source):  # files on the box are for the command line
        raise UserError("A list's address starts with https://.")
    kind = visit.one_of("kind", "block", "never-intercept")
    subscriptions.subscribe(visit.db, source, kind, visit.text("title").strip() or None)
    return Done("Added. The box is fetching it.")


@post("/lists/update")
def update_lists(visit: Visit) -> Done:
    subscriptions.request_refresh(visit.db)
    return Done("The box is fetching the lists.")


@post("/lists/{id}/remove")
def unsubscribe(visit: Visit) -> Done:
    subscriptions.unsubscribe(visit.db, visit.path["id"])
    return Done("The list is removed.")


@get("/services")
def services(visit: Visit) -> Page:
    return Page(
        "services.html", {"services": SERVICES.values(), "treatments": service_treatments(visit.db, None)}
    )


@post("/services")
def change_services(visit: Visit) -> Done:
    """Only what differs is stored, so that a profile goes on following everyone in the rest."""
    profile = visit.text("profile")
    with change(visit.db):
        before = service_treatments(visit.db, find_scope(visit.db, profile))
        for name in SERVICES.keys() & visit.fields.keys():
            treatment = visit.one_of(name, "allow", "block", "exempt")
            if treatment != before.get(name, "allow"):
                treat_services(visit.db, profile, [name], treatment)
    return Done("The services are saved.")
