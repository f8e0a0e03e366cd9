"""Judging a picture for one device: whether it is replaced, and what it is evidence of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, assert_never

from hearthgate.policy.custom_categories import apply_allow_categories, apply_block_categories
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import CHECK_DOMAIN, site_of, with_superdomains
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device
from hearthgate.policy.rules import RuleKind, first_rule
from hearthgate.policy.scans import Calibration, Scan, Scored, Tiny, Unscanned
from hearthgate.policy.zones import Zone

# A picture whose longer side is under this is an emoji, a button or an avatar.
MAX_ORNAMENT_SIDE = 100

_CALLED_FINE = Decision(Action.PASS, "a parent said that this picture is fine")
_SET_UP_CARD = Decision(Action.REPLACE, "the set-up page's test card")
_TOO_SMALL = Decision(Action.PASS, "picture too small to show anything")


class ZoneChoice(NamedTuple):
    """The zone in which a picture or a video is judged, and why it is not simply the device's."""

    zone: Zone
    device_zone: Zone
    cause: Cause = Cause.DEFAULT
    detail: str = ""

    def decision(self, action: Action, reason: str) -> Decision:
        return Decision(action, reason, self.cause, self.detail)

    def unsafe_chance(self, calibration: Calibration, *, blocked: bool, blocked_anyway: bool) -> float | None:
        """Return what a verdict counts for in the device's automatic zone, or None if it does not count.

        Nothing counts where a parent's rule has set the zone. A block counts as the chance that it was
        right. `blocked_anyway` says that the device's own zone would have blocked too. If only a doubtful
        site's stricter zone did, the block has that zone's lower precision.
        """
        if self.cause is Cause.RULE:
            return None
        if not blocked:
            return 0.0
        return calibration.precisions[self.device_zone if blocked_anyway else self.zone]


class PictureSource(NamedTuple):
    """Where a picture was met."""

    host: str
    """The host that served it."""
    page_host: str
    """The host of the page that asked for it, or empty if that is not known."""

    @property
    def site(self) -> str:
        """The site that it belongs to: its page's, since pictures often come from a shared CDN."""
        return site_of(self.page_host or self.host)


@dataclass(frozen=True, slots=True)
class Judgement:
    """All that follows from one picture. `filtering.recorder` acts on it."""

    decision: Decision
    scan: Scan
    """The scan that was judged, after the custom categories."""
    safe_everywhere: bool
    """Every zone would pass it on every site, so a device may cache it."""
    may_be_example: bool = False
    """Learning may keep its embedding. It may not for the set-up page's pictures."""
    unsafe_chance: float | None = None
    """What it counts for in the device's automatic zone. None means that it does not count."""
    site_evidence: float | None = None
    """What it adds to the score of its page's site. None means that it adds nothing."""

    @property
    def blocked(self) -> bool:
        return self.decision.action is Action.REPLACE


def choose_zone(
    policy: Policy, device: Device, device_zone: Zone, hosts: Sequence[str], now: float
) -> ZoneChoice:
    """Choose the zone for a picture or a video, given its own host and its page's.

    A parent's zone rule wins. Otherwise a doubtful site is judged one zone stricter, unless it is allowed.
    """
    if not (policy.rules or policy.sites):
        return ZoneChoice(device_zone, device_zone)
    domains_by_host = [with_superdomains(host) for host in hosts]
    choice = _choose_by_own_rules(policy, device, device_zone, domains_by_host, now)
    for child_id in device.profile.keeps_rules_of & policy.profiles.keys():
        as_childs = replace(device, profile=policy.profiles[child_id])
        childs = _choose_by_own_rules(policy, as_childs, device_zone, domains_by_host, now)
        if childs.zone.strictness > choice.zone.strictness:
            choice = childs
    return choice


def _choose_by_own_rules(
    policy: Policy, device: Device, device_zone: Zone, domains_by_host: Sequence[Sequence[str]], now: float
) -> ZoneChoice:
    rules_by_host = [policy.rules_for(device, domains, now) for domains in domains_by_host]
    for rules in rules_by_host:
        rule = first_rule(rules, RuleKind.ZONE)
        if rule and rule.zone:
            return ZoneChoice(rule.zone, device_zone, Cause.RULE, rule.summary)
    for domains, rules in zip(domains_by_host, rules_by_host, strict=True):
        for site in policy.sites.keys() & domains:
            if now < policy.sites[site].doubtful_until and not first_rule(rules, RuleKind.ALLOW):
                return ZoneChoice(device_zone.one_stricter, device_zone, Cause.SITE_SCORE, f"of {site}")
    return ZoneChoice(device_zone, device_zone)


def judge_picture(
    scan: Scan, source: PictureSource, choice: ZoneChoice, calibration: Calibration, *, called_fine: bool
) -> Judgement:
    """Judge a picture in the chosen zone. `called_fine` says that a parent has let it through."""
    thresholds = calibration.thresholds
    if not isinstance(scan, Scored):
        decision = judge_scan(scan, choice.zone, thresholds)
        return Judgement(choice.decision(decision.action, decision.reason), scan, isinstance(scan, Tiny))

    # Block categories are about things such as spiders, which say nothing of how much sexual matter a
    # device or a site has. So zones and site scores go by the score before those categories.
    sexual = scan
    final = scan
    if scan.matches:
        sexual = apply_allow_categories(scan, source.site, thresholds)
        final = apply_block_categories(sexual)
    decision = _CALLED_FINE if called_fine else judge_scan(final, choice.zone, thresholds)
    decision = choice.decision(decision.action, decision.reason)
    safe_everywhere = max(scan.score, final.score) < thresholds[Zone.UNTRUSTED]
    if source.host == CHECK_DOMAIN:
        return Judgement(decision, final, safe_everywhere)
    if _is_ornament(scan) and scan.score < calibration.certain_score:
        return Judgement(decision, final, safe_everywhere, may_be_example=True)

    sexual_score = 0 if called_fine else sexual.score
    unsafe_chance = choice.unsafe_chance(
        calibration,
        blocked=sexual_score >= thresholds[choice.zone],
        blocked_anyway=sexual_score >= thresholds[choice.device_zone],
    )
    # A picture that passes gets no second opinion. A site's score affects every device, so a first opinion
    # that a stricter zone would have checked says nothing about the site.
    is_unchecked = (
        not scan.is_settled and thresholds[Zone.UNTRUSTED] <= sexual_score < thresholds[choice.zone]
    )
    return Judgement(
        decision,
        final,
        safe_everywhere,
        may_be_example=True,
        unsafe_chance=unsafe_chance,
        site_evidence=sexual_score if source.page_host and not is_unchecked else None,
    )


def judge_first_part(scan: Unscanned) -> Judgement:
    """Pass the start of a file of which nothing can be drawn yet. A placeholder would spoil the whole."""
    return Judgement(Decision(Action.PASS, "too little of it has come to be drawn"), scan, False)


def judge_set_up_card(scan: Scored) -> Judgement:
    """Replace the set-up page's test card whatever its score.

    The page uses it to prove that a device's pictures reach the scanner. It was tuned to the default model,
    and another model may see nothing in it.
    """
    return Judgement(_SET_UP_CARD, scan, safe_everywhere=False)


def judge_scan(scan: Scan, zone: Zone, thresholds: Mapping[str, float]) -> Decision:
    """Hold a scan against one zone's threshold. A picture that could not be scanned is never safe."""
    match scan:
        case Scored(score=score, grade=grade):
            action = Action.REPLACE if score >= thresholds[zone] else Action.PASS
            return Decision(action, f"{grade} picture in the {zone} zone")
        case Tiny():
            return _TOO_SMALL
        case Unscanned(why=why):
            return Decision(Action.REPLACE, f"picture not scanned: {why}")
        case _:
            assert_never(scan)


def _is_ornament(scan: Scored) -> bool:
    """Whether a picture is an emoji, a sprite or the like, which counts for no zone and no site.

    They come in hundreds, and in runs that look alike, such as one hand in five skin tones. So the few that
    are wrongly blocked would look like a page of unsafe pictures, and the many that pass like a clean record.
    """
    return scan.is_cut_out or max(scan.size) < MAX_ORNAMENT_SIDE
