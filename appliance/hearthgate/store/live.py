"""The settings as a running service sees them: in memory, and kept in step with the database."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hearthgate.errors import UserError
from hearthgate.policy.household import Device
from hearthgate.policy.zones import Zone, ZoneState, observe
from hearthgate.store.database import open_settings, revision
from hearthgate.store.devices import register_device
from hearthgate.store.snapshot import load_policy
from hearthgate.store.zone_states import load_zone_states, save_zone_states

# Stands in when a device cannot be recorded, so that a full disk never means unfiltered.
STRANGER = Device(id=0, name="unknown device", floor=Zone.NEUTRAL)
_FRESH = ZoneState()

log = logging.getLogger(__name__)


class LiveHousehold:
    def __init__(self, state_dir: Path) -> None:
        self._db = open_settings(state_dir)
        self._thread = ThreadPoolExecutor(1, "settings")
        self.policy = load_policy(self._db)
        self._zone_states = load_zone_states(self._db)
        self._unsaved: set[int] = set()
        self._zone_moved = False
        self._registering = asyncio.Lock()

    async def identify(self, address: str) -> Device:
        """The device at an address, which is recorded if it is new."""
        if address not in self.policy.device_ids:
            async with self._registering:
                if address not in self.policy.device_ids:
                    await self._attempt(f"record {address}", lambda: register_device(self._db, address))
                    await self.refresh()
        return self.policy.devices.get(self.policy.device_ids.get(address, 0), STRANGER)

    def zone(self, device: Device) -> Zone:
        return device.zone(self._zone_states.get(device.id, _FRESH))

    def count_picture(
        self, device: Device, fingerprint: int, blocked: bool, precisions: Mapping[str, float]
    ) -> None:
        if device.fixed_zone:
            return
        before = self._zone_states.get(device.id, _FRESH)
        after = observe(
            before, fingerprint, blocked=blocked, floor=device.floor, precisions=precisions, now=time.time()
        )
        if after is not before:
            self._zone_states[device.id] = after
            self._unsaved.add(device.id)
            if after.since != before.since:
                self._zone_moved = True
                log.info("%s is now %s: %s", device.name, after.zone, after.why)

    async def refresh(self) -> None:
        """Pick up changed settings, and save a zone that has moved."""
        await self._attempt("read the settings", self._reload)
        if self._zone_moved:
            await self.save_zones()

    async def save_zones(self) -> None:
        states = {device_id: self._zone_states[device_id] for device_id in self._unsaved}
        self._unsaved, self._zone_moved = set(), False
        if states and not await self._attempt("save the zones", lambda: save_zone_states(self._db, states)):
            self._unsaved.update(states)

    def _reload(self) -> None:
        if revision(self._db) != self.policy.revision:
            self.policy = load_policy(self._db)

    async def _attempt(self, purpose: str, work: Callable[[], object]) -> bool:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (sqlite3.Error, UserError) as error:
            log.warning("Could not %s; filtering carries on: %s", purpose, error)
            return False
        return True
