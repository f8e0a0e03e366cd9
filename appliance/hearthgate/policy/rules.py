"""A parent's rules, and which of several wins."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from hearthgate.policy.grants import Grant
from hearthgate.policy.pattern_set import stored_pattern
from hearthgate.policy.patterns import Pattern, has_marks
from hearthgate.policy.people import SELF_CHECK_ID, Device, Mode
from hearthgate.policy.zones import Zone


class RuleKind(StrEnum):
    """What a rule does to its domain."""

    ALLOW = "allow"
    BLOCK = "block"
    NEVER_INTERCEPT = "never-intercept"
    ZONE = "zone"
    """Its pictures are judged in a zone of the rule's own."""
    ALLOW_SERVICE = "allow-service"
    """A yes to a request for a whole service. The service's name stands in place of a domain."""
    STAY_OPEN = "stay-open"
    """No time limit holds for it. Blocks still do."""
    STAY_OPEN_SERVICE = "stay-open-service"
    REWRITE = "rewrite"
    """Its pattern's `$dnsrewrite` leads the names that are let in to another server. It lifts no block."""
    BADFILTER = "badfilter"
    """Its pattern cancels the same line in the blocklists, and among the parents' rules."""

    @property
    def names_service(self) -> bool:
        return self in (RuleKind.ALLOW_SERVICE, RuleKind.STAY_OPEN_SERVICE)

    @property
    def stays_open(self) -> bool:
        return self in (RuleKind.STAY_OPEN, RuleKind.STAY_OPEN_SERVICE)


_DECIDING = (RuleKind.ALLOW, RuleKind.BLOCK, RuleKind.REWRITE)
_IMPOSING = (RuleKind.BLOCK, RuleKind.REWRITE)


@dataclass(frozen=True, slots=True)
class Rule:
    """A parent's word on one domain and its subdomains, or on the names that a pattern matches."""

    id: int
    kind: RuleKind
    domain: str
    """A domain, an address, the name of a service, or a pattern as it is written."""
    profile_id: int | None = None
    """With no profile and no device, it is for everyone."""
    zone: Zone | None = None
    expires: float | None = None
    since: float = 0.0
    """When it was made."""
    device_id: int | None = None
    granted: bool = False
    """It is a yes to a request. It overrides blocks without replacing them, and a later block ends it."""
    for_adults: bool = False
    """It blocks on unfiltered devices too, being an adult's own or for the whole house."""

    @property
    def pattern(self) -> Pattern | None:
        return stored_pattern(self.domain) if has_marks(self.domain) else None

    @property
    def anchor(self) -> str:
        """The longest domain that all its names are under. A pattern may have none."""
        return self.pattern.anchor if self.pattern else self.domain

    @property
    def line(self) -> str:
        """The rule in AdGuard's syntax, which is how a `$badfilter` names it."""
        written = self.domain if self.pattern else f"||{self.domain}^"
        return f"@@{written}" if self.kind is RuleKind.ALLOW else written

    @property
    def loosens(self) -> bool:
        return self.kind is not RuleKind.BLOCK and self.zone is not Zone.UNTRUSTED

    @property
    def chooses(self) -> bool:
        """Whether it opens its site or service in allow-only mode."""
        is_personal = bool(self.profile_id or self.device_id)
        return is_personal and (self.kind in (RuleKind.ALLOW, RuleKind.ALLOW_SERVICE) or self.kind.stays_open)

    @property
    def lifts_homework(self) -> bool:
        """Whether it opens a game in homework hours. A yes for good was not given with those in mind."""
        return not self.granted or self.expires is not None

    def is_in_force(self, now: float) -> bool:
        """Whether its time has not run out. A rule that only restricts holds while the clock is behind."""
        if self.expires is None:
            return True
        return Grant(self.since, self.expires).holds(now) if self.loosens else now < self.expires

    def applies(self, device: Device, now: float) -> bool:
        if device.id == SELF_CHECK_ID or not self.is_in_force(now):
            return False
        if device.mode is Mode.UNFILTERED and self.kind in _IMPOSING and not self.for_adults:
            return False
        if self.device_id is not None:
            return self.device_id == device.id
        profile = device.profile
        if self.profile_id in (None, profile.id):
            return True
        return self.kind in _IMPOSING and self.profile_id in profile.keeps_rules_of

    @property
    def summary(self) -> str:
        return f"{self.id}: {self.zone or self.kind} {self.domain}"

    def __str__(self) -> str:
        return f"rule {self.summary}"


def first_rule(rules: Sequence[Rule], *kinds: RuleKind) -> Rule | None:
    """Return the rule of these kinds that wins, from the result of `Policy.rules_for`."""
    return next((rule for rule in rules if rule.kind in kinds), None)


def counts_for(pattern: Pattern, device: Device | None, record_type: int | None, *, opens: bool) -> bool:
    """Whether a pattern's `$dnstype` and `$client` let it count. With no record type it is a connection."""
    if not pattern.covers_type(record_type, opens=opens):
        return False
    if pattern.clients is None or device is None:
        return pattern.clients is None
    if device.is_held and not opens:  # It may be any child's, under a new address.
        return True
    if device.is_held and not pattern.target:
        # It may have chosen its own name, and may be the very client that an allow leaves out.
        return not pattern.clients.unwanted and pattern.covers_client([device.profile.name], device.addresses)
    return pattern.covers_client((device.name, device.profile.name), device.addresses)


def ranked(rules: Sequence[Rule], device: Device) -> list[Rule]:
    """Order the rules for a host, some of which are patterns. docs/patterns.md gives the order in words."""
    cancelled = {rule.pattern.line for rule in rules if rule.pattern and rule.pattern.is_badfilter}
    rules = [rule for rule in rules if rule.kind not in _DECIDING or rule.line not in cancelled]
    important = [rule for rule in rules if rule.pattern and rule.pattern.is_important]
    longest = max((len(rule.anchor) for rule in important or rules if rule.kind in _DECIDING), default=0)

    def rank(rule: Rule) -> tuple[int, ...]:
        return (
            bool(important) and not (rule.granted or rule in important),
            -(longest if important and rule.granted else len(rule.anchor) or longest),
            not rule.device_id,
            rule.profile_id is None or rule.profile_id != device.profile.id,
            # What a held device inherits from a child beats everyone's rule, as it does for that child.
            rule.profile_id is None,
            not rule.granted,
            rule.expires is None,
            rule.pattern is None or not rule.anchor or rule in important,
            rule.kind is RuleKind.BLOCK,
        )

    return sorted(rules, key=rank)
