"""What the firewall does with each device's traffic. It handles what never reaches DNS or the proxy."""

from collections import defaultdict
from enum import StrEnum
from ipaddress import IPv4Address
from typing import NamedTuple

from hearthgate.policy.admission import admit, cut_off
from hearthgate.policy.calls import has_open_game, open_calls, relays_of
from hearthgate.policy.catalogue import VPNS, WIFI_CALLING
from hearthgate.policy.decisions import Cause
from hearthgate.policy.domains import canonical_ip, canonical_mac
from hearthgate.policy.household import Policy
from hearthgate.policy.name_blocks import is_service_blocked
from hearthgate.policy.needs import Relays
from hearthgate.policy.people import Device, Mode
from hearthgate.policy.rules import RuleKind, first_rule
from hearthgate.policy.still_open import opens
from hearthgate.policy.time_budgets import GameServer
from hearthgate.policy.time_left import is_metered

_EVERY_PORT = ("1-65535",)


class Passage(StrEnum):
    """How far the firewall forwards a device's packets."""

    UNFILTERED = "unfiltered"
    FILTERED = "filtered"
    """Its DNS and TCP go to the box's services. Its UDP is forwarded, except for filter bypasses."""
    WITHOUT_VPNS = "without_vpns"
    """It is filtered, and its VPN handshakes are dropped too."""
    CHOSEN_ONLY = "chosen_only"
    """It is in allow-only mode. Of its UDP, only the time and its open calls are forwarded."""
    CUT_OFF = "cut_off"
    """It is paused, at bedtime or out of time."""


class DevicePassage(NamedTuple):
    """The passage of one device that has a MAC, or a key with which to connect from away."""

    id: int
    macs: tuple[str, ...]
    passage: Passage
    allowed_addresses: tuple[str, ...]
    """The IP addresses that a parent's rule allows it, at which it may use a VPN."""
    away_addresses: tuple[IPv4Address, ...] = ()


class OpenCalls(NamedTuple):
    """A calling service, or an address that a parent has named, open for some devices that are shut out."""

    relays: Relays
    device_ids: tuple[int, ...]
    """The id 0 stands for the MACs that the box does not know."""


class Forwarding(NamedTuple):
    """All that the firewall takes from the policy about devices, at one moment."""

    devices: tuple[DevicePassage, ...]
    unknown: Passage
    """This is for any other MAC. It may be a child's new one, which has not yet met DNS or the proxy."""
    calling_gateways: tuple[str, ...]
    """The addresses and networks at which an IKE handshake is Wi-Fi calling, and not a VPN."""
    calls: tuple[OpenCalls, ...] = ()
    metered: tuple[int, ...] = ()
    """The ids of the devices whose time is counted."""
    closed_servers: tuple[GameServer, ...] = ()
    """The servers of games whose budgets are spent."""


def forwarding(policy: Policy, now: float) -> Forwarding:
    ruled_addresses = [domain for domain in policy.rules if canonical_ip(domain)]
    away_addresses = defaultdict(list)
    for peer in policy.away.peers.values():
        away_addresses[peer.device_id].append(peer.address)
    devices = []
    for device in policy.devices.values():
        if device.has_mac or device.id in away_addresses:
            macs = tuple(filter(canonical_mac, device.addresses))
            allowed = tuple(
                address for address in ruled_addresses if _is_allowed(policy, device, address, now)
            )
            passage = _passage(policy, device, now)
            devices.append(DevicePassage(device.id, macs, passage, allowed, tuple(away_addresses[device.id])))
    unknown = _passage(policy, policy.newcomer, now)
    passages = [(policy.devices[device.id], device.passage) for device in devices]
    shut_out = [
        device
        for device, passage in (*passages, (policy.newcomer, unknown))
        if passage is Passage.CHOSEN_ONLY or (passage is Passage.CUT_OFF and policy.stay_open_rules)
    ]
    gateways = relays_of(policy, WIFI_CALLING.name).networks
    metered = tuple(device.id for device in (*policy.devices.values(), policy.newcomer) if is_metered(device))
    closed = tuple(server for server in policy.ledger.game_hosts if _is_closed(policy, server, now))
    calls = _calls(policy, shut_out, ruled_addresses, now)
    return Forwarding(tuple(devices), unknown, gateways, calls, metered, closed)


def _is_closed(policy: Policy, server: GameServer, now: float) -> bool:
    device = policy.devices.get(server.device_id)
    if device is None:
        return False
    # Nobody chooses a game's servers, so allow-only mode would refuse them before any budget did.
    return admit(policy, device.without_allow_only(), server.address, now).cause is Cause.BUDGET


def _calls(policy: Policy, devices: list[Device], addresses: list[str], now: float) -> tuple[OpenCalls, ...]:
    callers = defaultdict(list)
    for device in devices:
        for service in open_calls(policy, device, now):
            callers[relays_of(policy, service)].append(device.id)
        for address in addresses:
            if opens(policy, device, address, now):
                callers[Relays((address,), _EVERY_PORT)].append(device.id)
    return tuple(OpenCalls(relays, tuple(ids)) for relays, ids in callers.items())


def _passage(policy: Policy, device: Device, now: float) -> Passage:
    if cut_off(policy, device, now):
        return Passage.CUT_OFF
    if device.mode is Mode.UNFILTERED:
        return Passage.UNFILTERED
    if device.profile.allow_only and not has_open_game(policy, device, now):
        return Passage.CHOSEN_ONLY
    return Passage.WITHOUT_VPNS if is_service_blocked(policy, device, VPNS, now) else Passage.FILTERED


def _is_allowed(policy: Policy, device: Device, address: str, now: float) -> bool:
    rule = first_rule(policy.rules_for(device, [address], now), RuleKind.ALLOW, RuleKind.BLOCK)
    return rule is not None and rule.kind is RuleKind.ALLOW
