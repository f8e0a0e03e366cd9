"""What an unprivileged service does for the gateway: notice changes, and name devices from their leases."""

import asyncio
import time
from contextlib import closing, suppress
from pathlib import Path

from hearthgate.gateway.daemons import LEASES
from hearthgate.policy.domains import canonical_address
from hearthgate.policy.mac_sets import mac_sets
from hearthgate.store.database import open_settings
from hearthgate.store.household.devices import name_from_lease
from hearthgate.store.household.network import announce_change
from hearthgate.store.live import LiveHousehold


class GatewayWatch:
    def __init__(self, state_dir: Path, folder: Path, household: LiveHousehold) -> None:
        self._state_dir, self._leases, self._household = state_dir, folder / LEASES, household
        self._announced: object = None
        self._leases_read = 0

    async def look(self) -> None:
        policy = self._household.policy
        if not policy.network.fields and not self._announced:
            return
        wanted = (
            policy.network.fields,
            policy.settings.when_down,
            policy.settings.upstream_dns,
            mac_sets(policy, time.time()),
        )
        if wanted != self._announced:
            announce_change(self._state_dir)
            self._announced = wanted
        with suppress(FileNotFoundError):
            if (changed := self._leases.stat().st_mtime_ns) != self._leases_read:
                self._leases_read = changed
                await asyncio.to_thread(self._name_devices)

    def _name_devices(self) -> None:
        """A lease is a line of expiry, MAC, address, host name and client id."""
        policy = self._household.policy
        with closing(open_settings(self._state_dir)) as db:
            for words in map(str.split, self._leases.read_text(errors="replace").splitlines()):
                if len(words) >= 4:
                    _, mac, address, name, *_ = words
                    device = policy.devices.get(policy.device_ids.get(mac, 0))
                    if device is None or (name != "*" and canonical_address(device.name)):
                        name_from_lease(db, address, mac, None if name == "*" else name)
