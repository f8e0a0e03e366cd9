"""The keys of the devices that connect from away, and the name and port by which they find the box.

The box's private key is in the `secrets` table, and in no `Policy`. A device's private key is never stored.
However a peer is deleted, a trigger adds its public key to `ended_keys`.
"""

import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.away import (
    DRAWN_PORTS,
    MAX_PEER_ID,
    MAX_SILENCE_HOURS,
    Away,
    Peer,
    check_port,
    parse_host,
)
from hearthgate.policy.domains import canonical_ip
from hearthgate.store.database import settings_change, write_transaction
from hearthgate.store.household.settings import store_value, stored_values
from hearthgate.system.wireguard import new_private_key, public_key_of

_CHOICES = "away"
_PRIVATE_KEY = "wireguard"


class Contact(NamedTuple):
    """When a peer was last heard from. 0 means never."""

    connected: float = 0.0
    from_outside: float = 0.0

    def latest(self, other: "Contact") -> "Contact":
        return Contact(*map(max, self, other))


def load_away(db: Database) -> Away:
    rows = db.execute("SELECT id, device_id, public_key, endpoint, created FROM peers ORDER BY id")
    peers = {str(peer.address): peer for peer in (Peer(*row) for row in rows)}
    return replace(msgspec.convert(stored_values(db).get(_CHOICES, {}), Away), peers=peers)


def change_away(
    db: Database, host: str | None = None, port: int | None = None, silence_hours: int | None = None
) -> None:
    """Set what is given. The first call needs a host, and makes the box's key and draws a port."""
    with settings_change(db):
        away = load_away(db)
        host = parse_host(away.host if host is None else host)
        if host != away.host:
            away = replace(away, host=host, public_addresses=(host,) if canonical_ip(host) else None)
        if port is None:
            port = away.port or secrets.choice(DRAWN_PORTS)
        check_port(port)
        if silence_hours is None:
            silence_hours = away.silence_hours
        if not 1 <= silence_hours <= MAX_SILENCE_HOURS:
            raise UserError(f"A silence must be from 1 to {MAX_SILENCE_HOURS} hours long.")
        db.execute("INSERT OR IGNORE INTO secrets VALUES (?, ?)", [_PRIVATE_KEY, new_private_key()])
        _save(db, replace(away, port=port, silence_hours=silence_hours))


def note_public_addresses(db: Database, host: str, addresses: Sequence[str]) -> None:
    """Store where a host leads, if it is still the home's."""
    with settings_change(db):
        away = load_away(db)
        if away.host == host:
            _save(db, replace(away, public_addresses=tuple(addresses)))


def switch_away_off(db: Database) -> None:
    """Drop every key, the box's too, and the host. The port stays, since the router may still forward it."""
    with settings_change(db):
        # The key would otherwise stay in a free page, and so go into later backups.
        db.execute("PRAGMA secure_delete = ON")
        db.execute("DELETE FROM peers")
        if public_key := _box_public_key(db):
            _note_ended(db, [public_key])
        db.execute("DELETE FROM secrets WHERE name = ?", [_PRIVATE_KEY])
        db.execute("DELETE FROM reached_endpoints")
        away = load_away(db)
        _save(db, Away(port=away.port, silence_hours=away.silence_hours))


def add_peer(db: Database, device_id: int, private_key: str) -> Peer:
    """Give a device a key in place of any that it had. Only the public half is stored."""
    with settings_change(db):
        remove_peers(db, device_id)
        row = [device_id, public_key_of(private_key), load_away(db).endpoint, time.time()]
        statement = "INSERT INTO peers (device_id, public_key, endpoint, created) VALUES (?, ?, ?, ?)"
        db.execute(statement, row)
        (peer,) = load_away(db).peers_of(device_id)
        if peer.id > MAX_PEER_ID:
            raise UserError(f"The box has made {MAX_PEER_ID:,} codes, and has no address left for another.")
        return peer


def remove_peers(db: Database, device_id: int) -> None:
    with settings_change(db):
        db.execute("DELETE FROM peers WHERE device_id = ?", [device_id])


def load_ended_keys(db: Database) -> frozenset[str]:
    return frozenset(key for (key,) in db.execute("SELECT public_key FROM ended_keys"))


def end_keys(db: Database, public_keys: frozenset[str]) -> None:
    """End in a backup's settings the keys that the box has ended since, which may include its own."""
    with settings_change(db):
        _note_ended(db, public_keys)
        db.execute("DELETE FROM peers WHERE public_key IN ended_keys")
        if _box_public_key(db) in public_keys:
            switch_away_off(db)


def box_private_key(db: Database) -> str:
    """Return an empty string if nothing has been set up."""
    row = db.execute("SELECT value FROM secrets WHERE name = ?", [_PRIVATE_KEY]).fetchone()
    return str(row[0]) if row else ""


def load_contacts(db: Database) -> dict[str, Contact]:
    """Return what is stored of each peer, by its public key."""
    rows = db.execute("SELECT public_key, connected, from_outside FROM peers")
    return {key: Contact(*times) for key, *times in rows}


def save_contacts(db: Database, contacts: Mapping[str, Contact]) -> None:
    """No decision depends on these, so the revision stays as it is."""
    with write_transaction(db, is_copied=False):
        for key, contact in contacts.items():
            db.execute(
                "UPDATE peers SET connected = ?, from_outside = ? WHERE public_key = ?", [*contact, key]
            )
        db.execute(
            """INSERT INTO reached_endpoints SELECT endpoint, from_outside FROM peers WHERE from_outside
            ON CONFLICT DO UPDATE SET time = max(time, excluded.time)"""
        )


def last_reached(db: Database, endpoint: str) -> float:
    """Return when any key, ended or not, was last stored as connecting there from outside. 0 means never."""
    row = db.execute("SELECT time FROM reached_endpoints WHERE endpoint = ?", [endpoint]).fetchone()
    return float(row[0]) if row else 0.0


def _box_public_key(db: Database) -> str | None:
    """A key that is missing or damaged has no public half."""
    try:
        return public_key_of(box_private_key(db))
    except UserError:
        return None


def _note_ended(db: Database, public_keys: Iterable[str]) -> None:
    db.conn.executemany("INSERT OR IGNORE INTO ended_keys VALUES (?)", ([key] for key in public_keys))


def _save(db: Database, away: Away) -> None:
    store_value(db, _CHOICES, msgspec.to_builtins(replace(away, peers={})))
