"""The settings as a running service sees them: in memory, and kept in step with the database."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from ipaddress import ip_address
from pathlib import Path

from cachetools import TTLCache

from hearthgate.errors import UserError
from hearthgate.policy.away import BOX_ADDRESS, is_in_subnet
from hearthgate.policy.domains import canonical_ip
from hearthgate.policy.new_devices import unrecorded_device, zone_state_of
from hearthgate.policy.people import Device
from hearthgate.policy.self_check import SELF_CHECK, SELF_CHECK_ADDRESS
from hearthgate.policy.site_scores import SiteVerdict
from hearthgate.policy.time_budgets import Ledger
from hearthgate.policy.zones import INITIAL_ZONE_STATE, CountedPicture, Zone, observe
from hearthgate.store.database import open_settings, revision
from hearthgate.store.household.calling_gateways import add_calling_gateways
from hearthgate.store.household.devices import observe_device
from hearthgate.store.household.expiry import delete_expired, next_expiry
from hearthgate.store.household.site_verdicts import save_verdict
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.household.time_budgets import add_use, drop_days_after, load_ledger
from hearthgate.store.household.zone_states import load_zone_states, save_zone_states
from hearthgate.system.lan import own_addresses
from hearthgate.system.neighbours import Neighbours

# An address that could not be recorded is not tried again for this long, so that a full disk or a full
# table of devices does not cost a write for every query.
RETRY_RECORDING_SECONDS = 2
MAX_UNRECORDED = 4096

log = logging.getLogger(__name__)


class LiveHousehold:
    """A service's view of the household: the current `Policy`, who is at each address, and their zones.

    Requests read it from memory. After construction its SQL runs on one thread of its own, off the event
    loop. If that SQL fails, the failure is logged and filtering carries on with what is in memory.
    """

    def __init__(self, state_dir: Path, neighbours: Neighbours) -> None:
        self._neighbours = neighbours
        self._macs = neighbours.macs
        self._unrecorded: TTLCache[str, bool] = TTLCache(MAX_UNRECORDED, RETRY_RECORDING_SECONDS)
        self._db = open_settings(state_dir)
        self._thread = ThreadPoolExecutor(1, "settings")
        self.policy = load_policy(self._db)
        self._next_expiry = next_expiry(self.policy)
        self._zone_states = load_zone_states(self._db)
        self._unsaved_ids: set[int] = set()
        self._zone_moved = False
        self._unsaved_gateways: set[str] = set()
        self._unsaved_time = Ledger()
        self._recording = asyncio.Lock()
        self.on_zone_move: Callable[[Device, Zone, Zone, str], None] | None = None
        """Is given a device whose pictures have moved it, the zones before and after, and why."""

    def recognise(self, address: str) -> Device | None:
        """Return the device at an IP address, or None if `identify` has something to record first.

        A device that has a MAC must show that MAC, because an IP address alone proves nothing. The exception
        is a peer's address, which the firewall lets in only through WireGuard.
        """
        policy = self.policy
        if self.is_away(address):
            peer = policy.away.peers.get(address)
            return (
                policy.devices[peer.device_id]
                if peer and policy.network.fields
                else unrecorded_device(policy)
            )
        device_id = policy.device_ids.get(address)
        if device_id is None:
            return None
        device = policy.devices[device_id]
        mac = self._macs.get(address)
        if mac:
            return device if policy.device_ids.get(mac) == device_id else None
        return None if device.has_mac else device

    def is_away(self, address: str) -> bool:
        """Whether an address can be only a peer's, even if no peer has it now.

        The interface outlives the settings by a moment, until root has removed it.
        """
        return is_in_subnet(address) and (
            bool(self.policy.away.host) or str(BOX_ADDRESS.ip) in own_addresses()
        )

    async def identify(self, address: str) -> Device:
        """Return the device at an IP address, recording the device or the address if either is new.

        A device that cannot be recorded gets a stand-in, which is filtered.
        """
        if device := self.recognise(address):
            return device
        if address == SELF_CHECK_ADDRESS:
            return SELF_CHECK
        if address in self._unrecorded:
            return unrecorded_device(self.policy)
        mac = await self._neighbours.find(address)
        async with self._recording:
            # Another request from this address may have held the lock first.
            if not (self.recognise(address) or address in self._unrecorded):
                await self._attempt(f"record {address}", lambda: observe_device(self._db, address, mac))
                await self.refresh()
            if device := self.recognise(address):
                return device
            # The address could not be recorded, but a known MAC still says whose it is.
            policy = self.policy
            if mac and mac in policy.device_ids:
                return policy.devices[policy.device_ids[mac]]
            self._unrecorded[address] = True
            return unrecorded_device(policy)

    def is_logged(self, device_id: int) -> bool:
        """A device that has just been forgotten may have been an adult's. One never stored is filtered."""
        device = self.policy.devices.get(device_id)
        return device.is_logged if device else device_id == self.policy.newcomer.id

    def current_addresses(self, device: Device) -> list[str]:
        """Return the IPv4 and the IPv6 address at which a device is most likely to be found now.

        Each is its newest at which its MAC is seen, or else its newest that no other MAC has taken.
        """
        ips = [ip_address(address) for address in device.addresses if canonical_ip(address)]
        usable = [ip for ip in ips if not ip.is_link_local]
        unclaimed = [ip for ip in usable if str(ip) not in self._macs]
        seen = [ip for ip in usable if self._macs.get(str(ip)) in device.addresses or not device.has_mac]
        best = {ip.version: str(ip) for ip in unclaimed + seen}
        return sorted(best.values())

    def zone(self, device: Device) -> Zone:
        return device.zone(zone_state_of(self.policy, device, self._zone_states))

    def count_picture(self, device: Device, picture: CountedPicture, *, revise: bool = False) -> None:
        """Count a picture towards an automatic zone. With `revise`, it replaces its own earlier count."""
        if device.fixed_zone:
            return
        before = self._zone_states.get(device.id, INITIAL_ZONE_STATE)
        if revise:
            before = before.without(picture.fingerprint)
        after = observe(before, picture, device.floor, time.time())
        if after is not before:
            self._zone_states[device.id] = after
            self._unsaved_ids.add(device.id)
            if after.since != before.since:
                self._zone_moved = True
                log.info("%s is now %s: %s", device.name, after.zone, after.why)
                if self.on_zone_move:
                    self.on_zone_move(device, device.zone(before), device.zone(after), after.why)

    async def judge_site(self, site: str, verdict: SiteVerdict) -> None:
        """Enforce a verdict in this process at once, and then store it for the other services."""

        def enforce() -> None:
            self.policy = replace(self.policy, sites={**self.policy.sites, site: verdict})

        def save() -> None:
            # A reload that was already under way may have swapped in a policy without the verdict.
            enforce()
            save_verdict(self._db, site, verdict)

        enforce()
        await self._attempt("save a site's verdict", save)

    async def count_time(self, more: Ledger) -> None:
        """Charge use to budgets in this process at once. It holds here even if it can never be saved."""

        def count() -> None:
            self._unsaved_time = self._unsaved_time.plus(more)
            self.policy = replace(self.policy, ledger=self.policy.ledger.plus(more))

        await self._attempt("count time", count)

    async def save_time(self) -> None:
        """Store the use that has been counted. If that fails, the next call tries it again."""

        def save() -> None:
            if self._unsaved_time.used or self._unsaved_time.game_hosts:
                add_use(self._db, self._unsaved_time)
                self._unsaved_time = Ledger()

        await self._attempt("save the time used", save)

    async def drop_days_after(self, today: date) -> None:
        await self.save_time()
        await self._attempt("start a new day", lambda: drop_days_after(self._db, today))

    def note_calling_gateways(self, addresses: Iterable[str]) -> None:
        """Have the next refresh store where Wi-Fi calls go. Only the box's firewall needs to know."""
        if self.policy.network.fields:
            self._unsaved_gateways.update(set(addresses).difference(self.policy.calling_gateways))

    async def refresh(self) -> None:
        """Delete what has run out, pick up changed settings, and save the zones if a device has moved."""
        now = time.time()
        if self._next_expiry and now >= self._next_expiry:
            # If this fails, it is tried again after the next change.
            self._next_expiry = None
            await self._attempt("delete what has run out", lambda: delete_expired(self._db, now))
        if gateways := sorted(self._unsaved_gateways):
            self._unsaved_gateways.clear()
            await self._attempt("save where calls go", lambda: add_calling_gateways(self._db, gateways))
        await self._attempt("read the settings", self._reload)
        if self._zone_moved:
            await self.save_zones()

    async def save_zones(self) -> None:
        """Store the zone states that have changed. If that fails, the next call tries them again."""
        states = {
            device_id: state
            for device_id, state in self._zone_states.items()
            if device_id in self._unsaved_ids
        }
        self._unsaved_ids = set()
        self._zone_moved = False
        if states and not await self._attempt("save the zones", lambda: save_zone_states(self._db, states)):
            self._unsaved_ids.update(states)

    def _reload(self) -> None:
        self._db.follow()
        if revision(self._db) != self.policy.revision:
            policy = load_policy(self._db)
            if policy.restore_id != self.policy.restore_id:
                self._zone_states = load_zone_states(self._db)
            self.policy = replace(policy, ledger=policy.ledger.plus(self._unsaved_time))
            self._next_expiry = next_expiry(policy)
        elif any(profile.budgets for profile in self.policy.profiles.values()):
            ledger = load_ledger(self._db).plus(self._unsaved_time)
            # A ledger that stays the same object keeps what has been worked out from it.
            if vars(ledger) != vars(self.policy.ledger):
                self.policy = replace(self.policy, ledger=ledger)

    async def _attempt(self, purpose: str, work: Callable[[], object]) -> bool:
        """Run `work` on the database's thread, and return whether it succeeded."""
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (sqlite3.Error, OSError, UserError) as error:
            log.warning("Could not %s; filtering carries on: %s", purpose, error)
            return False
        return True
