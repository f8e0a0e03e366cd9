"""Giving a device a tunnel home, and saying what is known of it. The box never tests itself from outside."""

import time
from collections.abc import Iterator, Sequence
from enum import StrEnum
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from hearthgate.control.client import away_report
from hearthgate.control.messages import AwayReport, Notice, Topic
from hearthgate.errors import UserError
from hearthgate.operations.outcomes import Note, Outcome
from hearthgate.policy.alerts import AlertKind
from hearthgate.policy.away import BOX_ADDRESS, MTU, Away, Peer, check_fit
from hearthgate.policy.household import Policy
from hearthgate.policy.network import Topology
from hearthgate.policy.people import Device, Mode
from hearthgate.policy.private_names import is_home_address
from hearthgate.policy.words import counted, listed
from hearthgate.store.database import Database, settings_change, state_dir_of
from hearthgate.store.household.away import (
    Contact,
    add_peer,
    box_private_key,
    change_away,
    last_reached,
    load_contacts,
    remove_peers,
    switch_away_off,
)
from hearthgate.store.household.devices import find_device
from hearthgate.store.household.network import announce_change, load_network
from hearthgate.store.household.snapshot import load_policy
from hearthgate.system.interfaces import find_interfaces
from hearthgate.system.wireguard import new_private_key, public_key_of

PAGE = "/away"
# An older connection from outside says little about the router as it is now.
PROOF_SECONDS = 7 * 86400
# Routers and carriers forget a quiet flow after half a minute. It also shows that a resting phone is there.
KEEPALIVE_SECONDS = 25

_CARRIER_GRADE_NAT = IPv4Network("100.64.0.0/10")
_NEEDS_GATEWAY = (
    "A device can connect from away only while the home's own traffic passes through the box. "
    "Choose a way in first, on the Network page."
)
_UNLOCK = (
    "If WireGuard was locked on, undo that too. On Android, switch off “Always-on VPN” and "
    "“Block connections without VPN” in Settings. On an iPhone or iPad, switch off “On-Demand” in the app."
)
_CUT_OFF = "A device may have no internet while its WireGuard is on."


class Reach(StrEnum):
    """What is known of whether devices can connect from outside. Scripts read these values."""

    OFF = "off"
    NOT_WORKING = "not working"
    UNREACHABLE = "cannot be reached"
    UNPROVEN = "not proven"
    REACHED = "reached"


class PeerStatus(NamedTuple):
    """A key, its device, and when it was last used."""

    peer: Peer
    device: Device
    contact: Contact
    is_outdated: bool
    """The name or the port has changed since the device was given its code."""


class AwayStatus(NamedTuple):
    """What the Away page and `hearthgate away status` show."""

    reach: Reach
    note: Note
    peers: Sequence[PeerStatus]
    name_warning: str
    """What is wrong with the home's name, or that it has yet to be looked up."""


def set_up_away(db: Database, host: str | None, port: int | None, silence_hours: int | None) -> Outcome:
    with settings_change(db):
        check_fit(load_network(db).checked())
        change_away(db, host, port, silence_hours)
    policy = load_policy(db)
    notes = []
    if not policy.network.fields:
        notes.append(Note(_NEEDS_GATEWAY, "/network"))
    if silence_hours is None or host is not None or port is not None:
        name = _name_warning(policy.away) or f"Devices will look for the box at {policy.away.host}."
        notes += [Note(name), forwarding_note(policy)]
    if silence_hours is not None:
        notes.append(_silence_note(policy))
    return [*notes, *_outdated_notes(policy)]


def give_key(db: Database, reference: str | int, *, may_replace: bool) -> tuple[Outcome, str]:
    """Make a device's key. Return what is now true, and the configuration, which cannot be had again."""
    private_key = new_private_key()
    with settings_change(db):
        policy = load_policy(db)
        device = policy.devices[find_device(db, reference)]
        if not policy.network.fields:
            raise UserError(f"{_NEEDS_GATEWAY} `hearthgate network set` does that too.")
        if not policy.away.host:
            raise UserError(
                "The box does not know your home's public name yet. `hearthgate away set NAME` sets it."
            )
        had_key = bool(policy.away.peers_of(device.id))
        if had_key and not may_replace:
            raise UserError(
                f"{device.name} has a code already, and it cannot be shown again. "
                "With `--replace`, a new one takes its place."
            )
        peer = add_peer(db, device.id, private_key)
        conf = _device_conf(peer, private_key, public_key_of(box_private_key(db)))
    announce_change(state_dir_of(db))
    notes = []
    if warning := _name_warning(policy.away):
        notes.append(Note(f"This code may not work. {warning} Another name will need a new code.", PAGE))
    notes.append(Note(f"Whatever uses this code is {device.name} to the box, so keep it to that device."))
    if had_key:
        notes.append(Note("Its earlier code no longer works."))
    if device.mode is Mode.UNFILTERED:
        notes.append(
            Note(f"{device.name} is not filtered, so it will not be filtered away from home either.")
        )
    return notes, conf


def take_key(db: Database, reference: str | int) -> Outcome:
    with settings_change(db):
        policy = load_policy(db)
        device = policy.devices[find_device(db, reference)]
        if not policy.away.peers_of(device.id):
            raise UserError(f"{device.name} has no connection home.")
        remove_peers(db, device.id)
    announce_change(state_dir_of(db))
    return [Note(text) for text in (f"The code of {device.name} no longer works.", *losses([device]))]


def switch_off(db: Database) -> Outcome:
    policy = load_policy(db)
    switch_away_off(db)
    announce_change(state_dir_of(db))
    off = "Away from home is off, and no code works. You can remove the router's port forward."
    if policy.away.port:
        off += f" If you set this up again, the port will still be {policy.away.port}."
    return [Note(text) for text in (off, *losses(devices_with_keys(policy)))]


def devices_with_keys(policy: Policy) -> list[Device]:
    device_ids = dict.fromkeys(peer.device_id for peer in policy.away.peers.values())
    return [policy.devices[device_id] for device_id in device_ids]


def losses(devices: Sequence[Device]) -> list[str]:
    """Say what it means for some devices that their tunnels end."""
    if not devices:
        return []
    return [
        f"For {listed(device.name for device in devices)}: there is no internet until WireGuard is switched "
        "off on the device. After that, nothing is filtered away from home until it has a connection again.",
        _UNLOCK,
    ]


def losses_by_forgetting(policy: Policy, device_id: int) -> list[str]:
    if not policy.away.peers_of(device_id):
        return []
    return ["Its connection home ends too.", *losses([policy.devices[device_id]])]


def codes_after_restore(before: Policy, backup: Policy, after: Policy) -> Iterator[str]:
    """Say whose codes work after a restore, and whose do not, of those that the box or the backup had."""
    if working := [device.name for device in devices_with_keys(after)]:
        yield f"The backup's codes for away from home work for {listed(working)}."
    keys = {peer.public_key for peer in after.away.peers.values()}

    def without_key(policy: Policy) -> list[str]:
        peers = (peer for peer in policy.away.peers.values() if peer.public_key not in keys)
        return sorted({policy.devices[peer.device_id].name for peer in peers})

    if ended := without_key(backup):
        yield f"Codes that were ended since the backup stay ended, for {listed(ended)}."
    if lost := without_key(before):
        yield (
            f"The backup lacks the latest code for {listed(lost)}, so there is no internet there until you "
            f"make a new one or switch WireGuard off. {_UNLOCK}"
        )


def forwarding_note(policy: Policy) -> Note:
    """Say what to set at the router."""
    target = forwarding_target(policy)
    box = f"the box, at {target}" if target else "the box"
    return Note(f"The router must forward UDP port {policy.away.port} to {box}.", PAGE)


def forwarding_target(policy: Policy) -> IPv4Address | None:
    """Return the box's address on the router's side, if it has one."""
    network = policy.network.checked()
    if network is None:
        return None
    if network.topology is Topology.ONE_ARMED:
        return network.address.ip
    uplinks = [interface for interface in find_interfaces() if interface.name == network.uplink]
    return next((address.ip for uplink in uplinks for address in uplink.addresses), None)


def away_status(db: Database, policy: Policy) -> AwayStatus:
    away = policy.away
    report = (away_report(state_dir_of(db)) if away.peers else None) or AwayReport()
    stored = load_contacts(db)
    peers = [
        PeerStatus(
            peer,
            policy.devices[peer.device_id],
            stored.get(peer.public_key, Contact()).latest(Contact(*report.contacts.get(peer.public_key, ()))),
            is_outdated=peer.endpoint != away.endpoint,
        )
        for peer in away.peers.values()
    ]
    reach, note = _reach(policy, report, peers, last_reached(db, away.endpoint))
    return AwayStatus(reach, note, peers, _name_warning(away))


def away_notices(db: Database, policy: Policy) -> Iterator[Notice]:
    """Yield what is known to keep a device with a code from connecting."""
    if not policy.away.peers:
        return
    status = away_status(db, policy)
    if status.reach in (Reach.NOT_WORKING, Reach.UNREACHABLE):
        yield Notice(Topic.AWAY, "Away from home is not working.", f"{status.note.text} {_CUT_OFF}")
    for note in _outdated_notes(policy):
        yield Notice(Topic.AWAY, "A device needs a new code for away from home.", f"{note.text} {_CUT_OFF}")


def away_outcome(policy: Policy, status: AwayStatus) -> Outcome:
    advice = [forwarding_note(policy)] if status.reach is Reach.UNPROVEN else []
    return [status.note, *advice, *_outdated_notes(policy)]


def _device_conf(peer: Peer, private_key: str, box_public_key: str) -> str:
    """Return what the official apps and `wg-quick` import. It sends all of a device's traffic home."""
    return f"""[Interface]
PrivateKey = {private_key}
Address = {peer.address}/32, {peer.address_v6}/128
DNS = {BOX_ADDRESS.ip}
MTU = {MTU}

[Peer]
PublicKey = {box_public_key}
Endpoint = {peer.endpoint}
AllowedIPs = 0.0.0.0/0, ::/0
PersistentKeepalive = {KEEPALIVE_SECONDS}
"""


def _reach(
    policy: Policy, report: AwayReport, peers: Sequence[PeerStatus], reached: float
) -> tuple[Reach, Note]:
    away = policy.away
    if not policy.network.fields:
        return Reach.NOT_WORKING if peers else Reach.OFF, Note(_NEEDS_GATEWAY, "/network")
    if report.problem:
        return Reach.NOT_WORKING, Note(f"The box could not start WireGuard. {report.problem}")
    if away.host and (fault := _fault_of_name(away.host, away.public_addresses)):
        return Reach.UNREACHABLE, Note(f"The box cannot be reached from outside. {fault}")
    if not peers:
        return Reach.OFF, Note("No device has a code, so the box takes no connection from outside.")
    last = max([reached, *(status.contact.from_outside for status in peers if not status.is_outdated)])
    if time.time() - last < PROOF_SECONDS:
        return Reach.REACHED, Note("A device has connected from outside within the last week.")
    since = "for over a week" if last else "yet"
    return Reach.UNPROVEN, Note(
        f"No device has been seen to connect from outside {since}. If one has tried, the router is probably "
        "not forwarding the port, or the name does not lead to your home."
    )


def _silence_note(policy: Policy) -> Note:
    silence = f"{counted(policy.away.silence_hours, 'hour')} of silence"
    if policy.alerts.wants(AlertKind.AWAY):
        return Note(f"An alert is sent after {silence}.")
    return Note(f"This alert is off, so nobody will be told after {silence}.", "/alerts")


def _name_warning(away: Away) -> str:
    if away.host and away.public_addresses is None:
        return f"The box has yet to check that {away.host} can be found on the internet."
    return _fault_of_name(away.host, away.public_addresses)


def _fault_of_name(host: str, addresses: Sequence[str] | None) -> str:
    if addresses is None or not all(map(is_home_address, addresses)):
        return ""
    if not addresses:
        return (
            f"The name {host} was not found on the internet. Check its spelling, and its dynamic DNS service."
        )
    if IPv4Address(addresses[0]) in _CARRIER_GRADE_NAT:
        return (
            f"{host} leads to {addresses[0]}, so your provider shares one public address among many homes "
            "(carrier-grade NAT). Ask it for a public address of your own."
        )
    return (
        f"{host} leads to {addresses[0]}, which is a private address. There may be a second router in front "
        "of yours."
    )


def _outdated_notes(policy: Policy) -> Iterator[Note]:
    away = policy.away
    names = {
        policy.devices[peer.device_id].name for peer in away.peers.values() if peer.endpoint != away.endpoint
    }
    if names:
        yield Note(f"The name or the port has changed, so make a new code for {listed(sorted(names))}.", PAGE)
