"""What is blocked on unfiltered devices: the Whole house page, and the same form on an adult's own."""

from typing import NamedTuple

from aiohttp import web

from hearthgate.operations.adults import OFF_SECONDS, blocks_outcome, describe_blocking, switch_blocking
from hearthgate.operations.outcomes import Note
from hearthgate.operations.site_categories import category_states, lists_yet_to_load, switch_categories
from hearthgate.policy.catalogue import SERVICES, VPNS, find_service
from hearthgate.policy.people import Profile
from hearthgate.policy.rules import Rule, RuleKind
from hearthgate.policy.site_categories import SITE_CATEGORIES
from hearthgate.store.household import profiles
from hearthgate.store.household.adult_blocks import BlockKind, set_adult_block
from hearthgate.store.household.lists import ListKind, all_subscriptions
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.forms import changes, reviewed_change
from hearthgate_admin.routes import Access, Page, Redirect, RequestContext, get, post

# These come first, since they are what adults mostly want.
_USUAL = ("ads", "malware")


class Switch(NamedTuple):
    """One checkbox."""

    kind: BlockKind
    name: str
    title: str
    is_on: bool
    is_usual: bool = True
    """It shows without being unfolded."""

    @property
    def field(self) -> str:
        return f"{self.kind}-{self.name}"


class BlocksForm(NamedTuple):
    """What is blocked for an adult, or for the whole house."""

    switches: list[Switch]
    other_services: list[tuple[str, str]]
    rules: list[Rule]
    warnings: list[Note]


def blocks_form(context: RequestContext, profile: Profile) -> BlocksForm:
    blocks = context.policy.unfiltered_blocks(profile)
    switches = [
        switch for switch in _switches(context, profile) if switch.is_on or switch.kind != BlockKind.SERVICE
    ]
    services = (
        each for each in SERVICES.values() if each.name not in blocks.blocked_services and each is not VPNS
    )
    rules = [
        rule
        for rule in context.policy.all_rules()
        if rule.for_adults and rule.profile_id == profile.id and not rule.device_id
        if profile.id or rule.kind in (RuleKind.BLOCK, RuleKind.REWRITE)
    ]
    states = category_states(context.db, context.policy, None)
    warnings = lists_yet_to_load(
        state for state in states if state.category.name in blocks.blocked_categories
    )
    options = sorted(((each.name, each.title) for each in services), key=lambda option: option[1].lower())
    return BlocksForm(switches, options, rules, warnings)


@get("/adults")
def whole_house(context: RequestContext) -> Page:
    adults = [profile for profile in context.policy.profiles.values() if not profile.filtered]
    return Page("adults.html", {"blocks": blocks_form(context, context.policy.no_profile), "adults": adults})


@post("/adults")
def change_blocks(context: RequestContext) -> Redirect:
    name = context.profile_name()
    profile = context.policy.profile_or_everyone(profiles.find_scope(context.db, name))
    switches = {switch.field: switch for switch in _switches(context, profile)}
    current = {field: switch.is_on for field, switch in switches.items()}
    changed = changes(context, current, {field: switch.title for field, switch in switches.items()})
    if context.text("add-service"):
        changed[f"{BlockKind.SERVICE}-{find_service(context.text('add-service')).name}"] = "on"
    log = changes(context, {"logged": profile.logged}, {"logged": "the log"}) if name else {}
    with reviewed_change(context):
        for field, ticked in changed.items():
            _switch(context, profile, switches[field], on=bool(ticked))
        if log:
            profiles.update_profile(context.db, name, {"logged": bool(log["logged"])})
    notes = list(blocks_outcome(context.db, profile.id))
    if not name and not all(changed.values()):
        notes.append(Note("Nothing has opened for anyone who is filtered.", "/categories"))
    if log:
        is_logged = load_policy(context.db).profile_or_everyone(profile.id).logged
        notes.append(Note(f"From now on, {name}'s browsing is {'' if is_logged else 'not '}logged."))
    return Redirect(notes)


@post("/adults/off")
def switch_off(context: RequestContext) -> Redirect:
    return Redirect(switch_blocking(context.db, 0 if context.text("on") else OFF_SECONDS))


@get("/api/blocking", Access.TOKEN)
def api_blocking(context: RequestContext) -> web.Response:
    return web.json_response(describe_blocking(context.policy))


@post("/api/blocking", Access.TOKEN)
def api_switch(context: RequestContext) -> web.Response:
    is_on = context.one_of("on", "true", "false") == "true"
    switch_blocking(context.db, 0 if is_on else context.seconds_in("minutes") or OFF_SECONDS)
    return web.json_response(describe_blocking(load_policy(context.db)))


def _switches(context: RequestContext, profile: Profile) -> list[Switch]:
    blocks = context.policy.unfiltered_blocks(profile)
    categories = [
        Switch(
            BlockKind.CATEGORY,
            name,
            category.title,
            name in blocks.blocked_categories,
            name in _USUAL or name in blocks.blocked_categories,
        )
        for name, category in SITE_CATEGORIES.items()
    ]
    lists = [
        Switch(
            BlockKind.LIST,
            str(each.id),
            f"The list “{each.title}”",
            bool(profile.when_unfiltered) and each.id not in blocks.lists_off,
        )
        for each in all_subscriptions(context.db)
        if each.kind is ListKind.BLOCK and not each.category
    ]
    services = [
        Switch(BlockKind.SERVICE, name, service.title, name in blocks.blocked_services)
        for name, service in SERVICES.items()
        if service is not VPNS  # Its switch is that of its category.
    ]
    return [*categories, *lists, *services]


def _switch(context: RequestContext, profile: Profile, switch: Switch, *, on: bool) -> None:
    """Ticking a box for the whole house blocks for children too. Clearing it opens nothing for them."""
    db = context.db
    name = profile.name or None
    whole_house = name is None
    if whole_house and not on:
        set_adult_block(db, None, switch.kind, switch.name, blocked=None)
    elif switch.kind is BlockKind.CATEGORY:
        switch_categories(db, name, [switch.name], "block" if on else "allow", whole_house=whole_house)
    elif switch.kind is BlockKind.SERVICE:
        treatment = profiles.Treatment.BLOCK if on else profiles.Treatment.ALLOW
        profiles.treat_services(db, name, [switch.name], treatment, whole_house=whole_house)
    elif whole_house:
        profiles.switch_list_for_house(db, int(switch.name), on)
    else:
        profiles.switch_list(db, profile.name, int(switch.name), on)
