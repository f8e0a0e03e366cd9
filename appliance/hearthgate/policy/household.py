"""A snapshot of everything the parents have set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from hearthgate.policy.zones import Zone, ZoneState, stricter


class Mode(StrEnum):
    PICTURES = "pictures"
    NAMES_ONLY = "names-only"
    UNFILTERED = "unfiltered"


class Style(StrEnum):
    BADGE = "badge"
    QUIET = "quiet"


@dataclass(frozen=True, slots=True)
class Device:
    id: int
    name: str
    addresses: tuple[str, ...] = ()
    mode: Mode = Mode.PICTURES
    fixed_zone: Zone | None = None
    """None is automatic."""
    floor: Zone = Zone.TRUSTED
    style: Style = Style.BADGE
    review_until: float = 0.0

    def zone(self, automatic: ZoneState) -> Zone:
        return self.fixed_zone or stricter(automatic.zone, self.floor)

    def why_zone(self, automatic: ZoneState) -> str:
        if self.fixed_zone:
            return "set by a parent"
        return automatic.why if self.zone(automatic) is automatic.zone else "held by its floor"


class RuleKind(StrEnum):
    NEVER_INTERCEPT = "never-intercept"


@dataclass(frozen=True, slots=True)
class Rule:
    id: int
    kind: RuleKind
    domain: str


@dataclass(frozen=True, slots=True)
class Policy:
    revision: int = 0
    devices: Mapping[int, Device] = field(default_factory=dict)
    device_ids: Mapping[str, int] = field(default_factory=dict)
    """By address."""
    rules: Mapping[str, tuple[Rule, ...]] = field(default_factory=dict)
    """By domain."""
