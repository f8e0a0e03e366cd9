"""The Rules page. The buttons on Activity, Sites and "What broke?" post their rules here too."""

import time

from hearthgate.policy.household import RuleKind
from hearthgate.policy.schedule import parse_duration
from hearthgate.policy.zones import Zone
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
    # The form has one menu, in which each zone stands for a zone rule.
    choice = context.one_of("kind", *_OUTCOMES, *Zone)
    if choice in _OUTCOMES:
        kind = RuleKind(choice)
        zone = None
        outcome = _OUTCOMES[kind]
    else:
        kind = RuleKind.ZONE
        zone = Zone(choice)
        outcome = f"in the {zone} zone"
    seconds = parse_duration(context.text("for")) if context.text("for") else None
    rule = add_rule(context.db, kind, context.text("site"), context.text("profile"), seconds, zone)
    return Redirect(f"{rule.domain} is {outcome} for {context.text('profile') or 'everyone'}.")


@post("/rules/{id}/remove")
def remove(context: RequestContext) -> Redirect:
    remove_rules(context.db, context.path["id"])
    return Redirect("The rule is removed.")
