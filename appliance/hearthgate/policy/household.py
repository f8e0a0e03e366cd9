"""`Policy`, an immutable snapshot of everything that the parents have set, and the parts it is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from enum import StrEnum
from typing import Protocol

from hearthgate.policy.network import NetworkState
from hearthgate.policy.schedule import Window
from hearthgate.policy.settings import Settings
from hearthgate.policy.site_scores import SiteVerdict
from hearthgate.policy.zones import Zone, ZoneState, stricter


class Mode(StrEnum):
    """How much of a device's traffic is filtered."""

    PICTURES = "pictures"
    """Domains, and pictures too. The device must trust the box's certificate authority."""
    NAMES_ONLY = "names-only"
    """Domains, by DNS and SNI. TLS is never intercepted."""
    UNFILTERED = "unfiltered"


class Style(StrEnum):
    """How a placeholder looks."""

    BADGE = "badge"
    QUIET = "quiet"


class YouTube(StrEnum):
    """The level of YouTube's Restricted Mode that is forced."""

    OFF = "off"
    MODERATE = "moderate"
    STRICT = "strict"


class Video(StrEnum):
    """What a profile does with video."""

    SCAN = "scan"
    BLOCK = "block"
    ALLOW = "allow"


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """One person's settings. The defaults are what a device with no profile gets."""

    id: int | None = None
    name: str = ""
    filtered: bool = True
    """False for an adult."""
    fixed_zone: Zone | None = None
    """None means that the zone is automatic."""
    floor: Zone = Zone.TRUSTED
    """The loosest zone that an automatic device may reach."""
    safe_search: bool = True
    youtube: YouTube = YouTube.OFF
    style: Style = Style.BADGE
    video: Video = Video.SCAN
    blocked_services: frozenset[str] = frozenset()
    exempt_services: frozenset[str] = frozenset()
    """Services that are tunnelled, not intercepted."""
    lists_off: frozenset[int] = frozenset()
    """The ids of subscribed lists that do not apply to this profile."""
    windows: tuple[Window, ...] = ()
    keeps_blocks_of: frozenset[int | None] = frozenset()
    """The ids of other profiles whose block rules hold for this one too. See `new_devices`."""


@dataclass(frozen=True, slots=True)
class Device:
    """One phone, computer or television, with the settings that it inherits from its profile filled in."""

    id: int
    name: str
    addresses: tuple[str, ...] = ()
    """Its IP addresses, and then its MACs."""
    has_mac: bool = False
    profile: Profile = field(default_factory=Profile)
    mode: Mode = Mode.PICTURES
    fixed_zone: Zone | None = None
    floor: Zone = Zone.TRUSTED
    style: Style = Style.BADGE
    waiting: bool = False
    """No parent has admitted it yet."""
    enrolled: bool = False
    """It has been through the set-up page, and so trusts the box's certificate authority."""
    review_until: float = 0.0
    """Until then it is in review mode, in which placeholders show their pictures faintly."""
    paused_until: float = 0.0
    extra_until: float = 0.0
    """Until then it has extra time, which lifts both its schedule and a pause."""

    @property
    def is_held(self) -> bool:
        """Whether it waits in the profile for new devices. One that came during set-up has no profile."""
        return self.waiting and self.profile.id is not None

    def is_in_review(self, now: float) -> bool:
        return now < self.review_until

    def is_paused(self, now: float) -> bool:
        return self.extra_until <= now < self.paused_until

    def zone(self, automatic: ZoneState) -> Zone:
        """Return the zone in force, given where its browsing has taken the automatic one."""
        return self.fixed_zone or stricter(automatic.zone, self.floor)

    def why_zone(self, automatic: ZoneState) -> str:
        if self.fixed_zone:
            return "set by a parent"
        return automatic.why if self.zone(automatic) is automatic.zone else "held by its floor"


class RuleKind(StrEnum):
    """What a rule does to its domain."""

    ALLOW = "allow"
    BLOCK = "block"
    NEVER_INTERCEPT = "never-intercept"
    ZONE = "zone"
    """Its pictures are judged in a zone of the rule's own."""


@dataclass(frozen=True, slots=True)
class Rule:
    """A parent's word on one domain and its subdomains."""

    id: int
    kind: RuleKind
    domain: str
    profile_id: int | None = None
    """None means everyone."""
    zone: Zone | None = None
    expires: float | None = None

    def applies(self, profile: Profile, now: float) -> bool:
        if self.expires is not None and now >= self.expires:
            return False
        if self.profile_id in (None, profile.id):
            return True
        return self.kind is RuleKind.BLOCK and self.profile_id in profile.keeps_blocks_of

    @property
    def summary(self) -> str:
        return f"{self.id}: {self.zone or self.kind} {self.domain}"

    def __str__(self) -> str:
        return f"rule {self.summary}"


def first_rule(rules: Sequence[Rule], *kinds: RuleKind) -> Rule | None:
    """Return the rule of these kinds that wins, from the result of `Policy.rules_for`."""
    return next((rule for rule in rules if rule.kind in kinds), None)


class DomainSet(Protocol):
    """The domains on a list. The store keeps them on disk, which the policy need not know."""

    def covers(self, domains: Sequence[str]) -> bool:
        """Whether a host, given with its superdomains, is listed and not excepted."""


@dataclass(frozen=True, slots=True)
class DomainList:
    """A subscribed list that has loaded: a blocklist, or a list of hosts to exempt from interception."""

    id: int
    title: str
    domains: DomainSet


@dataclass(frozen=True, slots=True)
class Policy:
    """Everything that a decision may depend on, as it stood at one revision of the settings.

    A snapshot never changes. Services swap in a new one, so no request sees half of a change.
    """

    revision: int = 0
    restore_id: str | None = None
    """Changes with each restore from a backup, after which a service must drop the zones that it holds."""
    settings: Settings = field(default_factory=Settings)
    network: NetworkState = field(default_factory=NetworkState)
    time_zone: tzinfo | None = None
    """None means the system's."""
    profiles: Mapping[int, Profile] = field(default_factory=dict)
    no_profile: Profile = field(default_factory=Profile)
    """What a device that belongs to nobody gets."""
    devices: Mapping[int, Device] = field(default_factory=dict)
    device_ids: Mapping[str, int] = field(default_factory=dict)
    """By IP address and by MAC."""
    rules: Mapping[str, Sequence[Rule]] = field(default_factory=dict)
    """By domain. A profile's rule comes before everyone's, and a temporary rule before a permanent one."""
    sites: Mapping[str, SiteVerdict] = field(default_factory=dict)
    fine_pictures: frozenset[str] = frozenset()
    """The ids of the pictures that a parent has let through."""
    blocklists: tuple[DomainList, ...] = ()
    exempt_lists: tuple[DomainList, ...] = ()

    def rules_for(self, profile: Profile, domains: Sequence[str], now: float) -> Sequence[Rule]:
        """Return the rules in force for a host, given with its superdomains. The one that wins is first."""
        if self.rules.keys().isdisjoint(domains):
            return ()
        rules = [
            rule for domain in domains for rule in self.rules.get(domain, ()) if rule.applies(profile, now)
        ]
        if profile.keeps_blocks_of:
            # A held device's own rules beat the blocks that it inherits, so that a request can be granted.
            rules.sort(key=lambda rule: (-len(rule.domain), rule.profile_id != profile.id))
        return rules
