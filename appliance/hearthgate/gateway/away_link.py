"""The WireGuard interface, which exists only while a device has a key, and what root can see of it.

The one-shot leaves a report in the gateway folder, which is in memory. The settings get the same times now
and then, so that they outlast a restart without wearing the SD card.
"""

import socket
import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from hearthgate.control.messages import AwayReport
from hearthgate.errors import UserError
from hearthgate.gateway.system import run, try_to_run
from hearthgate.policy.away import BOX_ADDRESS, MTU, SUBNET, SUBNET_V6, Away, Peer
from hearthgate.policy.domains import canonical_ip
from hearthgate.store.database import Database
from hearthgate.store.household.away import Contact, box_private_key, load_contacts, save_contacts
from hearthgate.system.interfaces import find_interfaces
from hearthgate.system.lan import is_on_link
from hearthgate.system.wireguard import checked_key, public_key_of
from hearthgate_models.files import atomic_write

INTERFACE = "hearthgate0"
# A peer that stays connected is stored this seldom.
STORE_EVERY_SECONDS = 6 * 3600
# A connected peer shakes hands every two minutes. After this long it has gone, and its last time is stored.
GONE_SECONDS = 1800
_REPORT_FILE = "away.json"


class _LivePeer(NamedTuple):
    """A peer as the kernel has it."""

    source: str | None
    """The address from which its last genuine packet came."""
    allowed_ips: str
    handshake: float


def obstacle() -> str:
    """Say why the interface cannot be made, or return an empty string."""
    for interface in find_interfaces():
        if any(address.network.overlaps(SUBNET) for address in interface.addresses):
            return f"The network on {interface.name} uses {SUBNET}, which devices that are away need."
    return ""


def take_down_link() -> None:
    if _exists():
        run(["ip", "link", "delete", INTERFACE])


def keep_up_link(db: Database, away: Away, folder: Path) -> None:
    """Make the interface match the keys, and report on it. A failure here leaves the home's network alone."""
    try:
        peers = _set_up(away, box_private_key(db))
    except UserError as error:
        # An interface that could not be changed may still hold a key that has been removed.
        try_to_run("ip", "link", "delete", INTERFACE)
        publish(folder, AwayReport(problem=str(error)))
        return
    stored = load_contacts(db)
    earlier = read_report(folder).contacts
    contacts = {
        key: _contact(away, peer).latest(stored[key]).latest(Contact(*earlier.get(key, ())))
        for key, peer in peers.items()
        if key in stored
    }
    publish(folder, AwayReport(contacts=dict(contacts)))
    if due := {key: new for key, new in contacts.items() if is_worth_storing(stored[key], new, time.time())}:
        # A full disk must not stop the rest of the run. The next run tries again.
        with suppress(sqlite3.OperationalError):
            save_contacts(db, due)


def is_worth_storing(stored: Contact, latest: Contact, now: float) -> bool:
    has_gone = now - latest.connected > GONE_SECONDS
    return any(
        new > old and (has_gone or new - old > STORE_EVERY_SECONDS)
        for old, new in zip(stored, latest, strict=True)
    )


def publish(folder: Path, report: AwayReport) -> None:
    atomic_write(folder / _REPORT_FILE, msgspec.json.encode(report))
    (folder / _REPORT_FILE).chmod(0o644)


def read_report(folder: Path) -> AwayReport:
    try:
        return msgspec.json.decode((folder / _REPORT_FILE).read_bytes(), type=AwayReport)
    except (OSError, msgspec.DecodeError):
        return AwayReport()


def _set_up(away: Away, private_key: str) -> Mapping[str, _LivePeer]:
    """Return the peers by public key. WireGuard is left alone unless it differs, so no packet is lost."""
    conf = _box_conf(private_key, away.port, away.peers.values())
    if not _exists():
        run(["ip", "link", "add", INTERFACE, "type", "wireguard"])
    public_key, port, peers = _show()
    present = (public_key, port, {key: peer.allowed_ips for key, peer in peers.items()})
    wanted = {peer.public_key: _allowed_ips(peer) for peer in away.peers.values()}
    if present != (public_key_of(private_key), away.port, wanted):
        run(["wg", "syncconf", INTERFACE, "/dev/stdin"], conf)
        peers = _show()[2]
    run(["ip", "address", "replace", str(BOX_ADDRESS), "dev", INTERFACE])
    run(["ip", "link", "set", INTERFACE, "mtu", str(MTU), "up"])
    # The firewall's refusals of IPv6 need a source and a way back. A system may have IPv6 switched off.
    try_to_run("ip", "address", "replace", "fe80::1/64", "dev", INTERFACE, "nodad")
    try_to_run("ip", "route", "replace", str(SUBNET_V6), "dev", INTERFACE)
    return peers


def _box_conf(private_key: str, port: int, peers: Iterable[Peer]) -> str:
    """Return a file for `wg`. Each key is checked, since an unprivileged service can write the settings."""
    sections = [f"[Interface]\nPrivateKey = {checked_key(private_key)}\nListenPort = {port:d}\n"]
    sections += [
        f"[Peer]\nPublicKey = {checked_key(peer.public_key)}\nAllowedIPs = {_allowed_ips(peer)}\n"
        for peer in peers
    ]
    return "".join(sections)


def _allowed_ips(peer: Peer) -> str:
    """Return the only sources that a peer may send from, as `wg` lists them."""
    return f"{peer.address}/32,{peer.address_v6}/128"


def _show() -> tuple[str, int, dict[str, _LivePeer]]:
    """Return the interface's public key, port and peers. wg(8) gives the columns."""
    own, *lines = (line.split("\t") for line in run(["wg", "show", INTERFACE, "dump"]).splitlines())
    peers = {
        key: _LivePeer(canonical_ip(endpoint.rpartition(":")[0].strip("[]")), allowed, float(handshake))
        for key, _, endpoint, allowed, handshake, *_ in lines
    }
    return own[1], int(own[2]), peers


def _contact(away: Away, peer: _LivePeer) -> Contact:
    """A router that loops a connection back gives it the home's own public address, which proves nothing."""
    is_outside = peer.source is not None and not (away.is_home(peer.source) or is_on_link(peer.source))
    return Contact(peer.handshake, peer.handshake if is_outside else 0)


def _exists() -> bool:
    return INTERFACE in (name for _, name in socket.if_nameindex())
