"""A snapshot of everything the parents have set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from enum import StrEnum
from typing import Any, Protocol

from hearthgate.policy.schedule import Window
from hearthgate.policy.site_scores import SiteVerdict
from hearthgate.policy.video import Video
from hearthgate.policy.zones import Zone, ZoneState, stricter


class Mode(StrEnum):
    PICTURES = "pictures"
    NAMES_ONLY = "names-only"
    UNFILTERED = "unfiltered"


class Style(StrEnum):
    BADGE = "badge"
    QUIET = "quiet"


class YouTube(StrEnum):
    OFF = "off"
    MODERATE = "moderate"
    STRICT = "strict"


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """The defaults are what a device with no profile gets."""

    id: int | None = None
    name: str = ""
    filtered: bool = True
    fixed_zone: Zone | None = None
    """None is automatic."""
    floor: Zone = Zone.TRUSTED
    safe_search: bool = True
    youtube: YouTube = YouTube.OFF
    style: Style = Style.BADGE
    video: Video = Video.SCAN
    blocked_services: frozenset[str] = frozenset()
    exempt_services: frozenset[str] = frozenset()
    lists_off: frozenset[int] = frozenset()
    windows: tuple[Window, ...] = ()
    keeps_blocks_of: frozenset[int | None] = frozenset()
    """Other profiles whose block rules hold for this one too."""


@dataclass(frozen=True, slots=True)
class Device:
    """With what it inherits from its profile filled in."""

    id: int
    name: str
    addresses: tuple[str, ...] = ()
    has_mac: bool = False
    profile: Profile = field(default_factory=Profile)
    mode: Mode = Mode.PICTURES
    fixed_zone: Zone | None = None
    floor: Zone = Zone.TRUSTED
    style: Style = Style.BADGE
    waiting: bool = False
    """No parent has said anything about it yet."""
    enrolled: bool = False
    """It has been through the set-up page."""
    review_until: float = 0.0
    paused_until: float = 0.0
    extra_until: float = 0.0

    def zone(self, automatic: ZoneState) -> Zone:
        return self.fixed_zone or stricter(automatic.zone, self.floor)

    def why_zone(self, automatic: ZoneState) -> str:
        if self.fixed_zone:
            return "set by a parent"
        return automatic.why if self.zone(automatic) is automatic.zone else "held by its floor"


class RuleKind(StrEnum):
    ALLOW = "allow"
    BLOCK = "block"
    NEVER_INTERCEPT = "never-intercept"
    ZONE = "zone"


@dataclass(frozen=True, slots=True)
class Rule:
    id: int
    kind: RuleKind
    domain: str
    profile_id: int | None = None
    """None is everyone."""
    zone: Zone | None = None
    expires: float | None = None

    def applies(self, profile: Profile, now: float) -> bool:
        is_meant = self.profile_id in (None, profile.id) or (
            self.profile_id in profile.keeps_blocks_of and self.kind is RuleKind.BLOCK
        )
        return is_meant and (self.expires is None or now < self.expires)

    def __str__(self) -> str:
        return f"rule {self.id}: {self.zone or self.kind} {self.domain}"


class DomainSet(Protocol):
    def covers(self, domains: Sequence[str]) -> bool:
        """True if a host, given with its parent domains, is listed and not excepted."""


@dataclass(frozen=True, slots=True)
class DomainList:
    id: int
    title: str
    names: DomainSet


@dataclass(frozen=True, slots=True)
class Policy:
    revision: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    time_zone: tzinfo | None = None
    """None is the system's."""
    profiles: Mapping[int, Profile] = field(default_factory=dict)
    no_profile: Profile = field(default_factory=Profile)
    devices: Mapping[int, Device] = field(default_factory=dict)
    device_ids: Mapping[str, int] = field(default_factory=dict)
    """By IP address and by MAC."""
    rules: Mapping[str, Sequence[Rule]] = field(default_factory=dict)
    """By domain, the one that wins first."""
    sites: Mapping[str, SiteVerdict] = field(default_factory=dict)
    fine_pictures: frozenset[str] = frozenset()
    block_lists: tuple[DomainList, ...] = ()
    exempt_lists: tuple[DomainList, ...] = ()
