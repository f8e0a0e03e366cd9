"""What a list says of a host, by its domains and its patterns together.

Within a list, an exception beats a block, and `$important` beats both. No blocklist can undo another's
blocks. Only a list of exceptions can, and a parent's `$badfilter`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hearthgate.policy.domain_lists import DomainSet, Strength
from hearthgate.policy.household import Policy
from hearthgate.policy.pattern_set import Matches, Owner
from hearthgate.policy.patterns import Pattern
from hearthgate.policy.people import Device, Profile
from hearthgate.policy.rules import counts_for

ADS = "ads"
"""The one category that a list of exceptions reaches, since that is what such lists are written for."""


class Lookup(NamedTuple):
    """A host that is being asked about, with all that the lists' patterns may depend on."""

    domains: Sequence[str]
    """The host and its superdomains."""
    matches: Matches
    device: Device | None = None
    record_type: int | None = None
    badfilters: Sequence[Pattern] = ()
    """The parents' own, of those that match the host."""

    def is_blocked_by(self, owner: Owner, listed: DomainSet) -> bool:
        blocking = self._strength(owner, listed, is_exception=False)
        return bool(blocking) and blocking > self._strength(owner, listed, is_exception=True)

    def is_excepted_by(self, owner: Owner, listed: DomainSet) -> bool:
        return bool(self._strength(owner, listed, is_exception=True))

    def is_on_exception_list(self, policy: Policy, profile: Profile) -> bool:
        """Whether a list of exceptions names the host, with or without `@@`."""
        off = policy.loosening_lists_off(profile)
        return any(
            listed.domains.names(self.domains)
            or any(
                counts_for(pattern, self.device, self.record_type, opens=True)
                for pattern in self.matches.get(listed.id, ())
            )
            for listed in policy.exception_lists
            if listed.id not in off
        )

    def _strength(self, owner: Owner, listed: DomainSet, *, is_exception: bool) -> Strength:
        """Return the strength of a list's strongest block, or exception, for the host."""
        badfilters = [pattern for pattern in self.badfilters if pattern.is_exception is is_exception]
        cancelled_domains = {pattern.anchor for pattern in badfilters if pattern.is_whole_domain}
        cancelled_lines = {pattern.line for pattern in badfilters}
        strength = listed.strength(
            [name for name in self.domains if name not in cancelled_domains], is_exception
        )
        for pattern in self.matches.get(owner, ()):
            if (
                pattern.is_exception is is_exception
                and not pattern.is_badfilter
                and pattern.line not in cancelled_lines
                and counts_for(pattern, self.device, self.record_type, opens=is_exception)
            ):
                strength = max(strength, Strength.IMPORTANT if pattern.is_important else Strength.PLAIN)
        return strength


def lookup_for(
    policy: Policy, device: Device, domains: Sequence[str], now: float, record_type: int | None
) -> Lookup:
    matches = policy.patterns.matching(domains) if policy.patterns else {}
    rules = policy.rules_for(device, domains, now, record_type) if None in matches else ()
    badfilters = [rule.pattern for rule in rules if rule.pattern and rule.pattern.is_badfilter]
    return Lookup(domains, matches, device, record_type, badfilters)


def may_be_excepted(policy: Policy, domains: Sequence[str]) -> bool:
    """Whether a list of exceptions could name a host. Every blocked lookup asks, so this is quick."""
    matches = policy.patterns and policy.patterns.overriding(domains)
    for listed in policy.exception_lists:  # noqa: SIM110 (a generator would double the cost)
        if matches or listed.domains.names(domains):
            return True
    return False


def as_excepted(policy: Policy, device: Device, domains: Sequence[str], now: float) -> Device:
    """Return a device without the blocks that exceptions take a host out of, to judge its aliases by."""
    lookup = lookup_for(policy, device, domains, now, None)

    def lifted(profile: Profile) -> Profile:
        is_on_list = lookup.is_on_exception_list(policy, profile)
        lists = {
            each.id
            for each in policy.blocklists
            if is_on_list or lookup.is_excepted_by(each.id, each.domains)
        }
        return replace(
            profile,
            lists_off=profile.lists_off | lists,
            blocked_categories=profile.blocked_categories - {ADS}
            if is_on_list
            else profile.blocked_categories,
            when_unfiltered=profile.when_unfiltered and lifted(profile.when_unfiltered),
        )

    has_exception = may_be_excepted(policy, domains) or any(
        lookup.is_excepted_by(each.id, each.domains) for each in policy.blocklists
    )
    return replace(device, profile=lifted(device.profile)) if has_exception else device
