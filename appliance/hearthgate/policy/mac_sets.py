"""Which devices the firewall lets by unfiltered, and which it cuts off."""

from typing import NamedTuple

from hearthgate.policy.admission import cut_off
from hearthgate.policy.domains import canonical_mac
from hearthgate.policy.household import Mode, Policy


class MacSets(NamedTuple):
    """The MACs that the firewall treats specially. Every other MAC, known or not, is filtered."""

    unfiltered: tuple[str, ...]
    cut_off: tuple[str, ...]
    """Devices that are paused or at bedtime."""


def mac_sets(policy: Policy, now: float) -> MacSets:
    unfiltered: list[str] = []
    stopped: list[str] = []
    for device in policy.devices.values():
        if cut_off(policy, device, now):
            stopped.extend(filter(canonical_mac, device.addresses))
        elif device.mode is Mode.UNFILTERED:
            unfiltered.extend(filter(canonical_mac, device.addresses))
    return MacSets(tuple(unfiltered), tuple(stopped))
