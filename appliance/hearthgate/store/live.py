"""The settings as a running service sees them: in memory, and kept in step with the database."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from cachetools import TTLCache

from hearthgate.errors import UserError
from hearthgate.policy.household import Device
from hearthgate.policy.new_devices import unrecorded_device
from hearthgate.policy.site_scores import SiteVerdict
from hearthgate.policy.zones import CountedPicture, Zone, ZoneState, observe
from hearthgate.store.database import open_settings, revision
from hearthgate.store.household.devices import observe_device
from hearthgate.store.household.site_verdicts import save_verdict
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.household.zone_states import load_zone_states, save_zone_states
from hearthgate.system.neighbours import Neighbours

STRANGER_SECONDS = 2
MAX_STRANGERS = 4096
_FRESH = ZoneState()

log = logging.getLogger(__name__)


class LiveHousehold:
    def __init__(self, state_dir: Path, neighbours: Neighbours) -> None:
        self._neighbours, self._macs = neighbours, neighbours.macs
        self._strangers: TTLCache[str, bool] = TTLCache(MAX_STRANGERS, STRANGER_SECONDS)
        self._db = open_settings(state_dir)
        self._thread = ThreadPoolExecutor(1, "settings")
        self.policy = load_policy(self._db)
        self._zone_states = load_zone_states(self._db)
        self._unsaved: set[int] = set()
        self._zone_moved = False
        self._registering = asyncio.Lock()

    def recognise(self, address: str) -> Device | None:
        """The device at an address, unless something about it has yet to be recorded."""
        policy = self.policy
        device_id = policy.device_ids.get(address)
        if device_id is None:
            return None
        device, mac = policy.devices[device_id], self._macs.get(address)
        # A device that has a MAC must show it: an IP address alone proves nothing.
        if policy.device_ids.get(mac) == device_id if mac else not device.has_mac:
            return device
        return None

    async def identify(self, address: str) -> Device:
        """The device at an address, which is recorded if it is new."""
        if device := self.recognise(address):
            return device
        if address in self._strangers:
            return unrecorded_device(self.policy)
        mac = await self._neighbours.find(address)
        async with self._registering:
            if not (self.recognise(address) or address in self._strangers):
                await self._attempt(f"record {address}", lambda: observe_device(self._db, address, mac))
                await self.refresh()
            # If that failed, a known MAC still says who it is.
            device = self.recognise(address) or self.policy.devices.get(
                self.policy.device_ids.get(mac or "", 0)
            )
            if device is None:
                self._strangers[address] = True
            return device or unrecorded_device(self.policy)

    def zone(self, device: Device) -> Zone:
        return device.zone(self._zone_states.get(device.id, _FRESH))

    def count_picture(self, device: Device, picture: CountedPicture, *, revise: bool = False) -> None:
        """Count a picture towards an automatic zone. With `revise`, it replaces its own earlier count."""
        if device.fixed_zone:
            return
        before = self._zone_states.get(device.id, _FRESH)
        if revise:
            before = before.without(picture.fingerprint)
        after = observe(before, picture, device.floor, time.time())
        if after is not before:
            self._zone_states[device.id] = after
            self._unsaved.add(device.id)
            if after.since != before.since:
                self._zone_moved = True
                log.info("%s is now %s: %s", device.name, after.zone, after.why)

    async def judge_site(self, site: str, verdict: SiteVerdict) -> None:
        def enforce() -> None:
            self.policy = replace(self.policy, sites={**self.policy.sites, site: verdict})

        def save() -> None:
            enforce()  # again, since a reload that was under way has not seen it
            save_verdict(self._db, site, verdict)

        enforce()
        await self._attempt("save a site's verdict", save)

    async def refresh(self) -> None:
        """Pick up changed settings, and save a zone that has moved."""
        await self._attempt("read the settings", self._reload)
        if self._zone_moved:
            await self.save_zones()

    async def save_zones(self) -> None:
        states = {each: state for each, state in self._zone_states.items() if each in self._unsaved}
        self._unsaved, self._zone_moved = set(), False
        if states and not await self._attempt("save the zones", lambda: save_zone_states(self._db, states)):
            self._unsaved.update(states)

    def _reload(self) -> None:
        if revision(self._db) != self.policy.revision:
            policy = load_policy(self._db)
            if policy.restore_id != self.policy.restore_id:
                self._zone_states = load_zone_states(self._db)
            self.policy = policy

    async def _attempt(self, purpose: str, work: Callable[[], object]) -> bool:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (sqlite3.Error, OSError, UserError) as error:
            log.warning("Could not %s; filtering carries on: %s", purpose, error)
            return False
        return True
