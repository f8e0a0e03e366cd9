"""Whether a device may reach a host, and whether its traffic is intercepted. DNS and the proxy both ask here.

`admit` runs for every DNS query, so it skips each step that the household's settings do not call for.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from hearthgate.policy.budget_words import used_up_in_words
from hearthgate.policy.catalogue import KNOWN_DOMAINS, KnownHost, look_up
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import BOX_DOMAIN, CHECK_DOMAIN, canonical_ip, with_superdomains
from hearthgate.policy.household import Policy
from hearthgate.policy.list_matching import as_excepted
from hearthgate.policy.name_blocks import HOMEWORK, blocked_by_name, current_period, is_homework_for
from hearthgate.policy.openings import is_chosen, is_needed_to_run, is_spared, stays_open
from hearthgate.policy.patterns import AAAA, CNAME
from hearthgate.policy.people import Device, Mode, Profile
from hearthgate.policy.rules import Rule, RuleKind, first_rule
from hearthgate.policy.safe_search import has_safe_server, safe_server
from hearthgate.policy.schedule import Period
from hearthgate.policy.screen_time import ONLINE, Subject
from hearthgate.policy.spared_sites import is_essential
from hearthgate.policy.time_left import is_out_of_time, spent_on
from hearthgate.policy.zones import Zone

THE_BOX = Decision(Action.PASS, "this is the box itself")
ENCRYPTED_DNS = Decision(Action.REFUSE, "other DNS servers would go round the filter", Cause.FILTER_BYPASS)

_PAUSED = Decision(Action.REFUSE, "the internet is paused", Cause.PAUSE)
_BEDTIME = Decision(Action.REFUSE, "it is bedtime", Cause.SCHEDULE)
_OUT_OF_TIME = Decision(Action.REFUSE, used_up_in_words([ONLINE]), Cause.BUDGET)
_NOT_CHOSEN = Decision(Action.REFUSE, "it is not one of the sites that a parent has chosen", Cause.ALLOW_ONLY)
_ADULT_SITE = Decision(Action.REFUSE, "its words or pictures show it to be an adult site", Cause.SITE_SCORE)
_SELF_LABELLED = Decision(Action.REFUSE, "this page labels itself as being for adults", Cause.SELF_LABEL)
_NO_SAFE_MODE = Decision(
    Action.REFUSE, "SafeSearch cannot be forced here, so use duckduckgo.com or google.com", Cause.SAFE_SEARCH
)
_BOX_BY_DOMAIN = THE_BOX._replace(server=BOX_DOMAIN)
_THE_WAY_HOME = Decision(Action.PASS, "devices that are away find the box by this name", allowed=True)
_UNFILTERED = Decision(Action.PASS, "the device is unfiltered")
_DEFAULT_BY_MODE = {
    Mode.UNFILTERED: _UNFILTERED,
    Mode.NAMES_ONLY: Decision(Action.TUNNEL, "the device is filtered by name only"),
    Mode.PICTURES: Decision(Action.INTERCEPT, "pictures are filtered"),
}

_CAPTCHA_HOSTS = {
    "www.google.com",
    "google.com",
    "recaptcha.google.com",
    "www.gstatic.com",
    "www.recaptcha.net",
}
# The pattern admits no `..` segment, by which a path could climb out of /recaptcha/.
_CAPTCHA_PATH = re.compile(r"/recaptcha/[\w/-]*(?:\.\w+)?(?:\?|$)")


def admit(
    policy: Policy,
    device: Device,
    host: str,
    now: float,
    record_type: int | None = None,
    is_alias: bool = False,
) -> Decision:
    """Decide what happens when a device asks for a host.

    The first step that applies wins:

    1. The box itself is always reachable, so that a child can ask for more time. So is the set-up check.
       The home's public name can always be looked up, since a device keeps the answer when it leaves.
    2. A pause, a bedtime or a spent budget refuses everything else, but for what stays open and its needs.
    3. Filter bypasses are refused, since no filter holds while one is open. So are search engines whose
       SafeSearch should be forced and cannot be.
    4. A parent's rule allows or blocks.
    5. Blocked services, blocked categories, homework hours, blocklists and site scores refuse. No
       category or list refuses a local name; `local_admission` judges where that leads.
    6. Allow-only mode refuses all but what is chosen, and what a device needs to run.
    7. A service or a category is refused once its own budget is spent.

    An unfiltered device skips from step 2 to the rules and blocks that are set for adults.
    A host that is let in may then be exempt from interception, or be sent to a SafeSearch server, or else
    to where a parent's rewrite leads. An alias is not rewritten, so no rewrites can go round in a circle.

    `record_type` is that of a lookup, and None for a connection.
    """
    if host == BOX_DOMAIN:
        return _BOX_BY_DOMAIN
    if record_type and host == policy.away.host and host:
        return _THE_WAY_HOME
    profile = device.profile
    if (device.paused_until or profile.windows or profile.budgets) and host != CHECK_DOMAIN:
        refusal = cut_off(policy, device, now)
        if policy.stay_open_rules and (is_spared if refusal else stays_open)(policy, device, host, now):
            return as_opening(admit(policy, device.without_time_limits(), host, now, record_type, is_alias))
        if refusal:
            return refusal
    decision = _DEFAULT_BY_MODE[device.mode]
    if decision is _UNFILTERED:
        return (
            _admit_unfiltered(policy, device, host, now, record_type, is_alias)
            if profile.when_unfiltered
            else decision
        )

    domains = with_superdomains(host)
    rules = policy.rules_for(device, domains, now, record_type) if policy.rules else ()
    rule = first_rule(rules, RuleKind.ALLOW, RuleKind.BLOCK) if rules else None
    known = None if KNOWN_DOMAINS.isdisjoint(domains) else look_up(host)

    # Only a rule that names such a host opens it: allowing icloud.com must not open Private Relay.
    if known and known.opened_by and not (rule and len(rule.anchor) >= len(known.opened_by)):
        if known.bypass:
            return Decision(Action.REFUSE, known.bypass, Cause.FILTER_BYPASS)
        if known.lacks_safe_mode and profile.safe_search:
            return _NO_SAFE_MODE

    if rule is None:
        if refusal := blocked_by_name(policy, device, profile, domains, known, now, record_type):
            return refusal
        if policy.sites and _is_scored_adult(policy, domains, rules, now):
            return _ADULT_SITE
    elif rule.kind is RuleKind.BLOCK:
        return _by_rule(rule)
    elif known and not rule.lifts_homework and is_homework_for(policy, device, known.service, now):
        return HOMEWORK

    if profile.allow_only and host != CHECK_DOMAIN:
        if not (is_chosen(policy, device, host, now) or is_needed_to_run(device, host)):
            return _NOT_CHOSEN
        return as_opening(admit(policy, device.without_allow_only(), host, now, record_type, is_alias))

    if profile.budgets and host != CHECK_DOMAIN and (spent := spent_on(policy, device, host, now)):
        return _used_up(spent)

    if rules or known or policy.exempt_lists:
        decision = _exemption(policy, profile, domains, rules, known) or decision
        if known and known.shares_certificate and decision.action is Action.INTERCEPT:
            # Only a gateway can catch a connection to the stand-in.
            decision = decision._replace(stand_in=bool(policy.network.fields))
    if rule:
        decision = _with_cause(decision, Cause.RULE, rule.summary)._replace(allowed=True)
    if server := safe_server(host, profile.safe_search, profile.youtube):
        decision = _with_cause(decision, Cause.SAFE_SEARCH)._replace(server=server)
    elif rules and not is_alias:
        return _rewritten(policy, device, decision, rules, now, record_type)
    return decision


def admit_all(policy: Policy, device: Device, hosts: Sequence[str], now: float) -> Decision:
    """Admit a request that names several hosts, such as in its Host header, its SNI and its address.

    Any one of them can refuse the request. Otherwise the first decides.
    """
    decision = admit(policy, device, hosts[0], now)
    if hosts[0] in (BOX_DOMAIN, CHECK_DOMAIN):  # These lead to the box, whatever address was dialled.
        return decision
    for host in hosts[1:]:
        if host != hosts[0] and decision.action is not Action.REFUSE:
            # No parent names the addresses of an open site, and a site may share one with a game that is
            # out of time. Only a block on the address counts.
            is_its_address = (decision.is_opening or device.profile.budgets) and canonical_ip(host)
            other = admit(policy, device.unconfined() if is_its_address else device, host, now)
            if other.action is Action.REFUSE:
                return other
    return decision


def admit_aliases(
    policy: Policy, device: Device, host: str, aliases: Sequence[str], now: float
) -> Decision | None:
    """Return a refusal if any of the CNAMEs that a host leads to is refused.

    No category refuses an essential host, wherever it leads. Nor does a list refuse a host that an exception
    has taken out of it.
    """
    for alias in aliases:
        decision = _admit_alias(policy, device, alias, now)
        if decision.cause in (Cause.LIST, Cause.CATEGORY):
            device = as_excepted(policy, device, with_superdomains(host), now)
            decision = _admit_alias(policy, device, alias, now)
        if decision.cause is Cause.CATEGORY and is_essential(host):
            decision = _admit_alias(
                policy, replace(device, profile=_without_categories(device.profile)), alias, now
            )
        if decision.action is Action.REFUSE:
            return decision.through_alias(alias)
    return None


def admit_page(
    policy: Policy, device: Device, host: str, now: float, *, is_labelled: bool
) -> Decision | None:
    """Return a refusal for a page whose text has just been read.

    A page is refused if it has made its own site adult, or if it carries an adult label such as RTA.
    """
    decision = admit(policy, device.unconfined(), host, now)
    if decision.cause is Cause.SITE_SCORE:
        return decision
    if is_labelled and not decision.allowed:
        return _SELF_LABELLED
    return None


def as_opening(decision: Decision) -> Decision:
    """Mark a decision that was made without a time limit, or without allow-only mode."""
    return decision if decision.action is Action.REFUSE else decision._replace(is_opening=True, by_name=True)


def cut_off(policy: Policy, device: Device, now: float) -> Decision | None:
    """Return a refusal if the device is paused, at bedtime or out of time."""
    if device.is_paused(now):
        return _PAUSED
    if device.profile.windows and current_period(policy, device, now) is Period.BEDTIME:
        return _BEDTIME
    if device.profile.budgets and is_out_of_time(policy, device, now):
        return _OUT_OF_TIME
    return None


def is_captcha(host: str, target: str) -> bool:
    """Whether this is part of a reCAPTCHA. Those pass unscanned: one replaced tile spoils the puzzle."""
    return host in _CAPTCHA_HOSTS and bool(_CAPTCHA_PATH.match(target))


def _admit_alias(policy: Policy, device: Device, alias: str, now: float) -> Decision:
    return admit(policy, device, alias, now, CNAME, is_alias=True)


def _rewritten(
    policy: Policy,
    device: Device,
    decision: Decision,
    rules: Sequence[Rule],
    now: float,
    record_type: int | None,
) -> Decision:
    """Send a host that is let in to where a rewrite leads, if the device may go there by its own name."""
    targets = [(rule, rule.pattern.target) for rule in rules if rule.pattern and rule.pattern.target]
    if not targets:
        return decision
    # Two rules may give a host an address of each kind.
    rule, target = min(targets, key=lambda pair: (":" in pair[1]) != (record_type == AAAA))
    judged = device.unconfined() if canonical_ip(target) else device
    there = admit(policy, judged, target, now, record_type, is_alias=True)
    if there.action is Action.REFUSE:
        return there.through_alias(target)
    rewritten = _with_cause(decision, Cause.RULE, rule.summary)
    return rewritten._replace(server=there.server or target, allowed=there.allowed)


def _admit_unfiltered(
    policy: Policy, device: Device, host: str, now: float, record_type: int | None, is_alias: bool
) -> Decision:
    """Apply an adult's own blocks, and the whole house's. Nothing is forced, and no bypass is closed.

    Switching blocks off leaves the rewrites, since they may be how the house finds its own servers.
    """
    blocks = device.profile.when_unfiltered
    if blocks is None or host == CHECK_DOMAIN:
        return _UNFILTERED
    domains = with_superdomains(host)
    rules = policy.rules_for(device, domains, now, record_type) if policy.rules else ()
    if policy.adult_blocks_off.holds(now):
        decision = _UNFILTERED
    elif rules and (rule := first_rule(rules, RuleKind.ALLOW, RuleKind.BLOCK)):
        if rule.kind is RuleKind.BLOCK:
            return _by_rule(rule)
        decision = _with_cause(_UNFILTERED, Cause.RULE, rule.summary)._replace(allowed=True)
    else:
        known = None if KNOWN_DOMAINS.isdisjoint(domains) else look_up(host)
        if refusal := blocked_by_name(policy, device, blocks, domains, known, now, record_type):
            return refusal
        decision = _UNFILTERED
    return (
        _rewritten(policy, device, decision, rules, now, record_type) if rules and not is_alias else decision
    )


def _without_categories(profile: Profile) -> Profile:
    when_unfiltered = profile.when_unfiltered and _without_categories(profile.when_unfiltered)
    return replace(profile, blocked_categories=frozenset(), when_unfiltered=when_unfiltered)


def _by_rule(rule: Rule) -> Decision:
    response_code = rule.pattern.response_code if rule.pattern else None
    return Decision(
        Action.REFUSE, "a parent has blocked this site", Cause.RULE, rule.summary, response_code=response_code
    )


def _used_up(subjects: Sequence[Subject]) -> Decision:
    return Decision(Action.REFUSE, used_up_in_words(subjects), Cause.BUDGET, subjects[0].name)


def _with_cause(decision: Decision, cause: Cause, detail: str = "") -> Decision:
    """Give a decision its cause, unless an earlier step has given it one."""
    if decision.cause is Cause.DEFAULT:
        return decision._replace(cause=cause, detail=detail)
    return decision


def _is_scored_adult(policy: Policy, domains: Sequence[str], rules: Sequence[Rule], now: float) -> bool:
    if not any(now < policy.sites[site].adult_until for site in policy.sites.keys() & domains):
        return False
    # A rule that puts a site in the trusted zone vouches for it. A rule for a stricter zone does not.
    rule = first_rule(rules, RuleKind.ZONE)
    return not (rule and rule.zone is Zone.TRUSTED)


def _exemption(
    policy: Policy, profile: Profile, domains: Sequence[str], rules: Sequence[Rule], known: KnownHost | None
) -> Decision | None:
    """Return a decision to tunnel, if a parent, the catalogue or a subscribed list exempts the host."""
    rule = first_rule(rules, RuleKind.NEVER_INTERCEPT) if rules else None
    if rule:
        return _exempt(Cause.RULE, rule.summary)
    if known:
        if exempt_services := known.used_by & profile.exempt_services:
            return _exempt(Cause.SERVICE, min(exempt_services))
        if known.never_intercept:
            return _exempt(Cause.CATALOGUE, known.never_intercept)
        # Strangers write the lists, so no list can exempt a service, a picture host or a search engine.
        if known.is_platform or known.pictures:
            return None
    for exempt_list in policy.exempt_lists:
        if exempt_list.domains.covers(domains) and exempt_list.id not in policy.loosening_lists_off(profile):
            return None if has_safe_server(domains[0]) else _exempt(Cause.LIST, exempt_list.title)
    return None


def _exempt(cause: Cause, detail: str) -> Decision:
    return Decision(Action.TUNNEL, "exempt from interception", cause, detail, by_name=True)
