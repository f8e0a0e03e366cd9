"""People and their devices, with the settings of each."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import Annotated

from hearthgate.policy.grants import NO_GRANT, Grant
from hearthgate.policy.schedule import Window
from hearthgate.policy.strictness import NOT_A_SETTING, Strictest, all_of, intersection, strictest_last, union
from hearthgate.policy.time_budgets import TimeBudget
from hearthgate.policy.zones import Zone, ZoneState, stricter

NEW_DEVICES_PROFILE = "New devices"
IMPORTED_DEFAULT = "default"
"""The `imported_as` of the profile for the clients that had no settings of their own."""
SELF_CHECK_ID = -(2**31)
"""The id of the device and the profile in `self_check`. No stored one has it."""
MAX_KEPT_COPIES = 256


class Mode(StrEnum):
    """How much of a device's traffic is filtered."""

    PICTURES = "pictures"
    """Domains, and pictures too. The device must trust the box's certificate authority."""
    NAMES_ONLY = "names-only"
    """Domains, by DNS and SNI. TLS is never intercepted."""
    UNFILTERED = "unfiltered"


class Style(StrEnum):
    """How a placeholder looks."""

    SCORE = "score"
    """A badge with the grade and the score."""
    BADGE = "badge"
    """A badge that says only that a picture is hidden."""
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


class Documents(StrEnum):
    """What a profile does with PDFs, e-books, Office files and other ZIP archives."""

    SCAN = "scan"
    BLOCK = "block"
    ALLOW = "allow"


_DOCUMENTS = strictest_last(Documents.ALLOW, Documents.SCAN, Documents.BLOCK)
# An automatic zone can reach untrusted, so it is stricter than a looser zone that is fixed.
_FIXED_ZONES = strictest_last(Zone.TRUSTED, Zone.NEUTRAL, None, Zone.UNTRUSTED)


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """One person's settings. The defaults are what a device with no profile gets.

    Each setting says which of its values is the strictest, since that is what a held device gets.
    """

    id: Annotated[int | None, NOT_A_SETTING] = None
    name: Annotated[str, NOT_A_SETTING] = ""
    history_key: Annotated[str, NOT_A_SETTING] = ""
    """What the person's reports are stored under. Unlike the id, no restore gives it to someone else."""
    filtered: Annotated[bool, Strictest(any)] = True
    """False for an adult."""
    fixed_zone: Annotated[Zone | None, _FIXED_ZONES] = None
    """None means that the zone is automatic."""
    floor: Annotated[Zone, strictest_last(*Zone)] = Zone.TRUSTED
    """The loosest zone that an automatic device may reach."""
    safe_search: Annotated[bool, Strictest(any)] = True
    youtube: Annotated[YouTube, strictest_last(*YouTube)] = YouTube.OFF
    style: Annotated[Style, strictest_last(*Style)] = Style.BADGE
    video: Annotated[Video, strictest_last(Video.ALLOW, Video.SCAN, Video.BLOCK)] = Video.SCAN
    documents: Annotated[Documents, _DOCUMENTS] = Documents.SCAN
    blocked_services: Annotated[frozenset[str], Strictest(union)] = frozenset()
    exempt_services: Annotated[frozenset[str], Strictest(intersection)] = frozenset()
    """Services that are tunnelled, not intercepted."""
    blocked_categories: Annotated[frozenset[str], Strictest(union)] = frozenset()
    """The names of the site categories that are blocked."""
    spared_services: Annotated[frozenset[str], Strictest(intersection)] = frozenset()
    """Services that open even if their own categories are blocked."""
    pass_apps: Annotated[bool, Strictest(all)] = False
    """Whether apps that reject the box's certificate are tunnelled. See `apps`."""
    lists_off: Annotated[frozenset[int], Strictest(intersection)] = frozenset()
    """The ids of subscribed lists that do not apply to this profile."""
    windows: Annotated[tuple[Window, ...], Strictest(all_of)] = ()
    allow_only: Annotated[bool, Strictest(any)] = False
    """Whether nothing opens but what is chosen. See `openings`."""
    chosen_services: Annotated[frozenset[str], Strictest(intersection)] = frozenset()
    """Services that are allowed or exempt for this very profile."""
    budgets: Annotated[tuple[TimeBudget, ...], Strictest(all_of)] = ()
    imported_as: Annotated[str, NOT_A_SETTING] = ""
    """Which of another DNS server's groups it was made from, if any. A rename leaves this alone."""
    logged: Annotated[bool, NOT_A_SETTING] = False
    """Whether an adult has asked for a log of their own browsing."""
    when_unfiltered: Annotated["Profile | None", NOT_A_SETTING] = None
    """The lists, categories and services that are blocked even on its unfiltered devices, if anything is."""
    keeps_rules_of: Annotated[frozenset[int], NOT_A_SETTING] = frozenset()
    """The ids of other profiles whose rules hold for this one too, where they are stricter."""

    @property
    def usual_mode(self) -> Mode:
        """The mode of a device that has none of its own."""
        return Mode.PICTURES if self.filtered else Mode.UNFILTERED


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
    is_held: bool = False
    """It waits with the strictest of everyone's settings. One that came during set-up only waits."""
    enrolled_at: float = 0.0
    """When it last passed the set-up page, and so showed that it trusts the box's CA. 0 means never."""
    review: Grant = NO_GRANT
    """When it is in review mode, in which placeholders show their pictures faintly."""
    paused_until: float = 0.0
    own_pause_until: float = 0.0
    """This is the same, except that a held device also has other people's pauses."""
    extra_time: Grant = NO_GRANT
    """When both its schedule and a pause are lifted."""

    @property
    def has_owner(self) -> bool:
        """Whether it belongs to a person. The profile for new devices is shared by strangers."""
        return self.profile.id is not None and not self.waiting and self.profile.name != NEW_DEVICES_PROFILE

    @property
    def owner_or_name(self) -> str:
        """The name of whoever a loosening for this device is for."""
        return self.profile.name if self.has_owner else self.name

    @property
    def is_logged(self) -> bool:
        """An adult's browsing is their own."""
        return self.mode is not Mode.UNFILTERED or self.profile.filtered or self.profile.logged

    def is_in_review(self, now: float) -> bool:
        return self.review.holds(now)

    def without_time_limits(self) -> "Device":
        """Return the device as it would be with no pause, schedule or budget."""
        has_limits = self.paused_until or self.profile.windows or self.profile.budgets
        return _without_time_limits(self) if has_limits else self

    def without_allow_only(self) -> "Device":
        return _without_allow_only(self) if self.profile.allow_only else self

    def unconfined(self) -> "Device":
        """Return the device as it would be if nothing but blocks kept it from a site."""
        return self.without_allow_only().without_time_limits()

    def is_paused(self, now: float) -> bool:
        return now < self.paused_until and not self.extra_time.holds(now)

    def zone(self, automatic: ZoneState) -> Zone:
        """Return the zone in force, given where its browsing has taken the automatic one."""
        return self.fixed_zone or stricter(automatic.zone, self.floor)

    def why_zone(self, automatic: ZoneState) -> str:
        is_inherited = self.fixed_zone is self.profile.fixed_zone
        is_imposed = self.fixed_zone or self.zone(automatic) is not automatic.zone
        if self.is_held and is_inherited and is_imposed:
            return "as strict as any other device until it is admitted"
        if self.fixed_zone:
            return "set by a parent"
        return automatic.why if self.zone(automatic) is automatic.zone else "held by its floor"


# These copies are kept, since one may be needed for every request, and schedules are cached by profile.


@lru_cache(maxsize=MAX_KEPT_COPIES)
def _without_time_limits(device: Device) -> Device:
    return replace(device, profile=replace(device.profile, windows=(), budgets=()), paused_until=0)


@lru_cache(maxsize=MAX_KEPT_COPIES)
def _without_allow_only(device: Device) -> Device:
    return replace(device, profile=replace(device.profile, allow_only=False))
