"""`Policy`, an immutable snapshot of everything that the parents have set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from hearthgate.policy.alerts import AlertSettings
from hearthgate.policy.away import Away
from hearthgate.policy.dhcp import DhcpChoices
from hearthgate.policy.document_passes import PassedDocument
from hearthgate.policy.domain_lists import DomainList, DomainSet, Listing
from hearthgate.policy.domains import canonical_mac
from hearthgate.policy.grants import NO_GRANT, Grant
from hearthgate.policy.local_names import LocalNames
from hearthgate.policy.network import NetworkState
from hearthgate.policy.pattern_set import HouseholdPatterns
from hearthgate.policy.people import (
    Device,
    Profile,
)
from hearthgate.policy.rules import Rule, RuleKind, counts_for, ranked
from hearthgate.policy.settings import Settings
from hearthgate.policy.site_scores import SiteVerdict
from hearthgate.policy.time_budgets import Ledger


@dataclass(frozen=True, slots=True)
class PassedVideo:
    """Where a video that a parent let through came from, and when the parent did so."""

    host: str
    time: float


@dataclass(frozen=True, slots=True)
class Policy:
    """Everything that a decision may depend on, as it stood at one revision of the settings.

    A snapshot never changes. Services swap in a new one, so no request sees half of a change.
    """

    revision: int = 0
    restore_id: str | None = None
    """Changes with each restore from a backup, after which a service must drop the zones that it holds."""
    settings: Settings = field(default_factory=Settings)
    alerts: AlertSettings = field(default_factory=AlertSettings)
    network: NetworkState = field(default_factory=NetworkState)
    dhcp: DhcpChoices = field(default_factory=DhcpChoices)
    away: Away = field(default_factory=Away)
    local: LocalNames = field(default_factory=LocalNames)
    time_zone: tzinfo | None = None
    """None means the system's."""
    profiles: Mapping[int, Profile] = field(default_factory=dict)
    no_profile: Profile = field(default_factory=Profile)
    """What a device that belongs to nobody gets."""
    devices: Mapping[int, Device] = field(default_factory=dict)
    newcomer: Device = field(default_factory=lambda: Device(id=0, name="a new device"))
    """What a device that appeared now would be. Its id is no stored device's."""
    device_ids: Mapping[str, int] = field(default_factory=dict)
    """By IP address and by MAC."""
    rules: Mapping[str, Sequence[Rule]] = field(default_factory=dict)
    """By domain. A device's come first, then a profile's, then everyone's.

    Among those, a yes to a request comes first, and a temporary rule comes before a permanent one.
    """
    patterns: HouseholdPatterns | None = None
    """Those of the rules and of the lists, if there are any."""
    stay_open_rules: tuple[Rule, ...] = ()
    """Those of the rules that keep a site or a service open."""
    adult_blocks_off: Grant = NO_GRANT
    """When nothing is blocked by name on unfiltered devices."""
    ledger: Ledger = field(default_factory=Ledger)
    """The one part that changes within a revision, as people use their time."""
    sites: Mapping[str, SiteVerdict] = field(default_factory=dict)
    fine_pictures: frozenset[str] = frozenset()
    """The ids of the pictures that a parent has let through."""
    passed_videos: Mapping[str, PassedVideo] = field(default_factory=dict)
    """The videos that a parent has let through, by id, the newest first."""
    passed_documents: Mapping[str, PassedDocument] = field(default_factory=dict)
    calling_gateways: tuple[str, ...] = ()
    """The addresses that phones have been given for Wi-Fi calling."""
    blocklists: tuple[DomainList, ...] = ()
    exception_lists: tuple[DomainList, ...] = ()
    """These take names out of the blocklists, and out of the category of adverts."""
    exempt_lists: tuple[DomainList, ...] = ()
    category_lists: Mapping[str, DomainSet] = field(default_factory=dict)
    """The public lists that are in use and have loaded, by the name of their site category."""
    adult_list_id: int | None = None
    """The subscribed list that is the adult category's, and applies only as part of that."""
    known_listings: dict[str, Listing] = field(default_factory=dict, init=False, compare=False)
    """What `listing_of` has found, by host. It goes with the snapshot, as the lists do."""

    def profile_or_everyone(self, profile_id: int | None) -> Profile:
        return self.profiles[profile_id] if profile_id else self.no_profile

    def same_device(self, addresses: Sequence[str]) -> Device | None:
        """Return the device that another record, such as a backup's or an import's, knows by these addresses.

        A shared MAC settles it. A shared IP address counts only if one of the two has no MAC.
        """
        macs = list(filter(canonical_mac, addresses))
        for address in (*macs, *addresses):
            if address in self.device_ids:
                device = self.devices[self.device_ids[address]]
                if address in macs or not (macs and device.has_mac):
                    return device
        return None

    def blocks_of(self, profile_id: int | None) -> Profile:
        """Return the settings that say what is blocked for a person, or for everyone who is filtered."""
        profile = self.profile_or_everyone(profile_id)
        return profile if profile.filtered else self.unfiltered_blocks(profile)

    def unfiltered_blocks(self, profile: Profile) -> Profile:
        """Return the settings that say what is blocked on a profile's unfiltered devices."""
        every_list = frozenset(blocklist.id for blocklist in self.blocklists)
        return profile.when_unfiltered or Profile(
            profile.id, profile.name, filtered=False, lists_off=every_list
        )

    def loosening_lists_off(self, profile: Profile) -> frozenset[int]:
        """Return `lists_off` for the lists that loosen. A held device goes without any that a child does."""
        return profile.lists_off.union(*(self.profiles[child].lists_off for child in profile.keeps_rules_of))

    def devices_of(self, profile_id: int | None) -> list[Device]:
        return [device for device in self.devices.values() if device.profile.id == profile_id]

    def all_rules(self) -> list[Rule]:
        """Return every stored rule, whether or not it is in force."""
        return [rule for rules in self.rules.values() for rule in rules]

    def rules_for(
        self, device: Device, domains: Sequence[str], now: float, record_type: int | None = None
    ) -> Sequence[Rule]:
        """Return the rules in force for a host, given with its superdomains. The one that wins is first."""
        patterns = self.patterns.overriding(domains).get(None) if self.patterns and domains else None
        if not patterns and self.rules.keys().isdisjoint(domains):
            return ()
        rules = [
            rule for domain in domains for rule in self.rules.get(domain, ()) if rule.applies(device, now)
        ]
        if patterns and (
            by_pattern := [
                rule
                for pattern in patterns
                for rule in self.rules[str(pattern)]
                if rule.applies(device, now)
                and counts_for(pattern, device, record_type, opens=rule.kind is not RuleKind.BLOCK)
            ]
        ):
            return ranked([*rules, *by_pattern], device)
        profile = device.profile
        if profile.keeps_rules_of:
            # A held device's own rules beat the blocks that it inherits, so that a request can be granted.
            rules.sort(
                key=lambda rule: (-len(rule.domain), not rule.device_id, rule.profile_id != profile.id)
            )
        return rules
