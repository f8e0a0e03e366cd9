"""The decisions that the services act on, each with its reason. DNS, the proxy and `explain` share them."""

import re
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, assert_never

from hearthgate.policy.catalogue import KNOWN, Known
from hearthgate.policy.domains import BOX_DOMAIN, with_superdomains
from hearthgate.policy.household import Device, Mode, Policy, Profile, Rule, RuleKind
from hearthgate.policy.safe_search import WITHOUT_SAFE_MODE, safe_server
from hearthgate.policy.scans import Scan, Scored, Tiny, Unscanned
from hearthgate.policy.schedule import Period, period_at
from hearthgate.policy.zones import Zone


class Action(StrEnum):
    REFUSE = "refuse"
    TUNNEL = "tunnel"
    """Relay TLS untouched. Unencrypted pictures are still filtered."""
    INTERCEPT = "intercept"
    PASS = "pass"
    REPLACE = "replace"
    FAIL = "fail"


class Decision(NamedTuple):
    action: Action
    reason: str
    rule: str = ""
    """The setting that decided."""
    server: str | None = None
    """A name or address to use in place of the one asked for."""
    by_name: bool = False
    """An exemption, which holds only for the name's own addresses."""
    allowed: bool = False
    """A parent allowed this name, so where it leads is not looked into."""


SIDE_DOOR = "side door"
PAUSED = Decision(Action.REFUSE, "the internet is paused", "pause")
BEDTIME = Decision(Action.REFUSE, "it is bedtime", "schedule")
ENCRYPTED_DNS = Decision(Action.REFUSE, "other DNS servers would go round the filter", SIDE_DOOR)
ADULT_SITE = Decision(Action.REFUSE, "its words or pictures show it to be an adult site", "site score")
_NO_SAFE_MODE = Decision(Action.REFUSE, "SafeSearch cannot be forced here, so use duckduckgo.com", SIDE_DOOR)
_THE_BOX = Decision(Action.PASS, "this is the box itself", server=BOX_DOMAIN)
_UNFILTERED = Decision(Action.PASS, "the device is unfiltered")
_USUAL = {
    Mode.UNFILTERED: _UNFILTERED,
    Mode.NAMES_ONLY: Decision(Action.TUNNEL, "the device is filtered by name only"),
    Mode.PICTURES: Decision(Action.INTERCEPT, "pictures are filtered"),
}

_PORTAL_CHECK_HOSTS = {
    *("captive.apple.com", "www.msftconnecttest.com", "www.msftncsi.com", "detectportal.firefox.com"),
    *("nmcheck.gnome.org", "connectivity-check.ubuntu.com", "network-test.debian.org"),
}
_CAPTCHA_HOSTS = {
    "www.google.com",
    "google.com",
    "recaptcha.google.com",
    "www.gstatic.com",
    "www.recaptcha.net",
}
_CAPTCHA_PATH = re.compile(r"/recaptcha/[\w/-]*(?:\.\w+)?(?:\?|$)")


def admit(policy: Policy, device: Device, host: str, now: float) -> Decision:
    """What happens when a device asks for a host.

    In order: the box is always reachable, so that a child can ask for more time; then the clock, which
    no rule beats; then side doors, since no filter holds with one open; then the parents' rules; then
    services, lists and site scores. What is let in may yet be exempt, or sent to a safe server.
    """
    if host == BOX_DOMAIN:
        return _THE_BOX
    profile, usual = device.profile, _USUAL[device.mode]
    if (device.paused_until or profile.windows) and (stopped := cut_off(policy, device, now)):
        return stopped
    if usual is _UNFILTERED:
        return usual
    domains = with_superdomains(host)
    rules = _rules_for(policy, profile, domains, now) if policy.rules else ()
    known = () if KNOWN.keys().isdisjoint(domains) else [(d, KNOWN[d]) for d in domains if d in KNOWN]
    verdict = _first(rules, RuleKind.ALLOW, RuleKind.BLOCK) if rules else None

    for domain, facts in known:
        # Allowing icloud.com must not open Private Relay; allowing the relay's own name does.
        if facts.bypass and not (verdict and len(verdict.domain) >= len(domain)):
            return Decision(Action.REFUSE, facts.bypass, SIDE_DOOR)
    if host in WITHOUT_SAFE_MODE and profile.safe_search and not (verdict and verdict.domain == host):
        return _NO_SAFE_MODE
    if verdict is None:
        if known and (refusal := _blocked_service(policy, device, known, now)):
            return refusal
        for each in policy.block_lists:
            if each.id not in profile.lists_off and each.names.covers(domains):
                return _listed(each.title)
        if policy.sites and _is_scored_adult(policy, domains, rules, now):
            return ADULT_SITE
    elif verdict.kind is RuleKind.BLOCK:
        return Decision(Action.REFUSE, "a parent has blocked this site", str(verdict))

    may_be_exempt = rules or known or policy.exempt_lists
    decision = (may_be_exempt and _exemption(policy, profile, domains, rules, known)) or usual
    if verdict:
        decision = decision._replace(rule=decision.rule or str(verdict), allowed=True)
    if server := safe_server(host, profile):
        decision = decision._replace(rule=decision.rule or "safe mode forced", server=server)
    return decision


def admit_all(policy: Policy, device: Device, hosts: Sequence[str], now: float) -> Decision:
    """For a request that goes by several names: any one can refuse it, and otherwise the first decides."""
    decision = admit(policy, device, hosts[0], now)
    for host in hosts[1:]:
        if host != hosts[0] and decision.action is not Action.REFUSE:
            other = admit(policy, device, host, now)
            if other.action is Action.REFUSE:
                return other
    return decision


def admit_aliases(policy: Policy, device: Device, aliases: Sequence[str], now: float) -> Decision | None:
    """The refusal, if a name leads by CNAME to one that is refused."""
    for alias in aliases:
        decision = admit(policy, device, alias, now)
        if decision.action is Action.REFUSE:
            return decision._replace(reason=f"it leads to {alias}: {decision.reason}")
    return None


def cut_off(policy: Policy, device: Device, now: float) -> Decision | None:
    if device.extra_until <= now < device.paused_until:
        return PAUSED
    if device.profile.windows and current_period(policy, device, now) is Period.BEDTIME:
        return BEDTIME
    return None


def current_period(policy: Policy, device: Device, now: float) -> Period | None:
    return None if now < device.extra_until else _period(device.profile, int(now // 60), policy.time_zone)


def zone_for(
    policy: Policy, device: Device, usual: Zone, hosts: Sequence[str], now: float
) -> tuple[Zone, str]:
    """The zone for a picture, given its own host and its page's, and any setting that changed it."""
    if not (policy.rules or policy.sites):
        return usual, ""
    families = [with_superdomains(host) for host in hosts]
    rules = [_rules_for(policy, device.profile, domains, now) for domains in families]
    for each in rules:
        if (rule := _first(each, RuleKind.ZONE)) and rule.zone:
            return rule.zone, str(rule)
    for domains, each in zip(families, rules, strict=True):
        for site in policy.sites.keys() & domains:
            if now < policy.sites[site].doubtful_until and not _first(each, RuleKind.ALLOW):
                return usual.one_stricter, f"site score of {site}"
    return usual, ""


def may_pass_unread(policy: Policy, device: Device, host: str, now: float) -> bool:
    """Video that cannot be read passes from the listed services, and from a site that a parent allowed."""
    is_listed = not set(with_superdomains(host)).isdisjoint(policy.settings["unreadable-video"])
    return is_listed or admit(policy, device, host, now).allowed


def needs_setting_up(device: Device, host: str, target: str) -> bool:
    """True for the check by which a system looks for a sign-in page, from a guest without the certificate."""
    if not device.waiting or device.enrolled or device.profile.id is None or device.mode is not Mode.PICTURES:
        return False
    return host in _PORTAL_CHECK_HOSTS or target in ("/generate_204", "/gen_204")


def is_captcha(host: str, target: str) -> bool:
    """One blocked tile makes a puzzle unsolvable. The path may hold no dot segment to climb out by."""
    return host in _CAPTCHA_HOSTS and bool(_CAPTCHA_PATH.match(target))


def judge(scan: Scan, zone: Zone, thresholds: Mapping[str, float], *, called_fine: bool = False) -> Decision:
    """What happens to a picture. One that could not be scanned is never safe."""
    match scan:
        case Scored() if called_fine:
            return Decision(Action.PASS, "a parent said that this picture is fine")
        case Scored(score=score, grade=grade):
            action = Action.REPLACE if score >= thresholds[zone] else Action.PASS
            return Decision(action, f"{grade} picture in the {zone} zone")
        case Tiny():
            return Decision(Action.PASS, "picture too small to show anything")
        case Unscanned(why=why):
            return Decision(Action.REPLACE, f"picture not scanned: {why}")
        case _:
            assert_never(scan)


@lru_cache(maxsize=256)
def _period(profile: Profile, minute: int, zone: tzinfo | None) -> Period | None:
    return period_at(profile.windows, minute * 60, zone)


@lru_cache(maxsize=64)
def _listed(title: str) -> Decision:
    return Decision(Action.REFUSE, "the site is on a block list", f"list {title}")


def _rules_for(policy: Policy, profile: Profile, domains: Sequence[str], now: float) -> Sequence[Rule]:
    if policy.rules.keys().isdisjoint(domains):
        return ()
    rules = [
        rule for domain in domains for rule in policy.rules.get(domain, ()) if rule.applies(profile, now)
    ]
    if profile.keeps_blocks_of:  # its own rules still come first, so that a request can be granted
        rules.sort(key=lambda rule: (-len(rule.domain), rule.profile_id != profile.id))
    return rules


def _first(rules: Sequence[Rule], *kinds: RuleKind) -> Rule | None:
    return next((rule for rule in rules if rule.kind in kinds), None)


def _is_scored_adult(policy: Policy, domains: Sequence[str], rules: Sequence[Rule], now: float) -> bool:
    """A parent who calls a site trusted has vouched for it. A stricter zone says no such thing."""
    if not any(now < policy.sites[each].adult_until for each in policy.sites.keys() & domains):
        return False
    rule = _first(rules, RuleKind.ZONE)
    return not (rule and rule.zone is Zone.TRUSTED)


def _blocked_service(
    policy: Policy, device: Device, known: Sequence[tuple[str, Known]], now: float
) -> Decision | None:
    for _, facts in known:
        if service := facts.service:
            if service.name in device.profile.blocked_services:
                return Decision(
                    Action.REFUSE, f"{service.title}: blocked by a parent", f"service {service.name}"
                )
            if service.distraction and current_period(policy, device, now) is Period.HOMEWORK:
                return Decision(Action.REFUSE, "it is homework time", "schedule")
    return None


def _exemption(
    policy: Policy,
    profile: Profile,
    domains: Sequence[str],
    rules: Sequence[Rule],
    known: Sequence[tuple[str, Known]],
) -> Decision | None:
    if rules and (rule := _first(rules, RuleKind.NEVER_INTERCEPT)):
        return _exempt(str(rule))
    protected = False
    for _, facts in known:
        if facts.service and facts.service.name in profile.exempt_services:
            return _exempt(f"service {facts.service.name}")
        if facts.never_intercept:
            return _exempt(f"built in: {facts.never_intercept}")
        protected |= facts.always_intercept
    for each in () if protected else policy.exempt_lists:
        if (
            each.id not in profile.lists_off
            and each.names.covers(domains)
            and not safe_server(domains[0], Profile())
        ):
            return _exempt(f"list {each.title}")
    return None


def _exempt(rule: str) -> Decision:
    return Decision(Action.TUNNEL, "exempt from interception", rule, by_name=True)
