"""What holds for a device that no parent has admitted yet.

While the household is being set up, nothing in the house should break. After that, a new device may be
any child's phone with a fresh MAC, so it must gain nothing by being new.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from hearthgate.policy.household import Device, Mode, Policy, Profile
from hearthgate.policy.network import NetworkState
from hearthgate.policy.settings import Settings
from hearthgate.policy.zones import Zone

NEW_DEVICES_PROFILE = "New devices"
NEW_DEVICES_PRESET = "child"


class FirstSettings(NamedTuple):
    """What a device is stored with when it is first seen."""

    is_held: bool
    """Whether it goes into the profile for new devices."""
    mode: Mode | None
    """None leaves the mode to the device's profile."""


def first_settings(settings: Settings, network: NetworkState) -> FirstSettings:
    if settings.set_up_finished:
        return FirstSettings(is_held=True, mode=Mode.PICTURES)
    if network.fields:
        # The gateway brings in every device in the house, and none of them trusts the box's CA yet.
        return FirstSettings(is_held=False, mode=Mode.NAMES_ONLY)
    return FirstSettings(is_held=False, mode=None)


def hold_new_devices(devices: Collection[Device], profiles: Iterable[Profile]) -> list[Device]:
    """Return the devices, with each held one given every child's hours, blocks and pauses."""
    children = [profile for profile in profiles if profile.filtered]
    windows = tuple({window for child in children for window in child.windows})
    services = frozenset(service for child in children for service in child.blocked_services)
    child_ids = frozenset(child.id for child in children)
    pauses = [device.paused_until for device in devices if device.profile.filtered and not device.waiting]
    last_pause_ends = max(pauses, default=0)

    # Held devices share one copy of their profile, since schedules are cached by profile.
    strict_profiles = {
        profile: replace(profile, windows=windows, blocked_services=services, keeps_blocks_of=child_ids)
        for profile in {device.profile for device in devices if device.is_held}
    }

    def held(device: Device) -> Device:
        paused_until = max(last_pause_ends, device.paused_until)
        return replace(device, profile=strict_profiles[device.profile], paused_until=paused_until)

    return [held(device) if device.is_held else device for device in devices]


def unrecorded_device(policy: Policy) -> Device:
    """Return a stand-in for a device that cannot be stored, so that a full disk never means unfiltered."""
    return Device(id=0, name="unknown device", profile=policy.no_profile, floor=Zone.NEUTRAL)
