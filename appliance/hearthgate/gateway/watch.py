"""What an unprivileged service does for the gateway: notice changes, and name devices from their leases."""

import asyncio
import time
from contextlib import closing, suppress
from pathlib import Path

from hearthgate.gateway.daemons import LEASES_FILE
from hearthgate.gateway.leases import read_leases
from hearthgate.policy.domains import canonical_address
from hearthgate.policy.forwarding import forwarding
from hearthgate.store.database import open_settings
from hearthgate.store.household.devices import name_from_lease
from hearthgate.store.household.network import announce_change
from hearthgate.store.live import LiveHousehold


class GatewayWatch:
    """Has the one-shot run whenever the firewall should change, and records devices as they take leases.

    It is polled, because the firewall also changes with the clock: bedtimes start, and pauses end.
    """

    def __init__(self, state_dir: Path, folder: Path, household: LiveHousehold) -> None:
        self._state_dir = state_dir
        self._leases = folder / LEASES_FILE
        self._household = household
        self._announced_inputs: object = None
        self._leases_mtime = 0
        self._leased: dict[str, str] = {}

    async def look(self) -> None:
        """Check once for changes. This does nothing while the box has never been the gateway."""
        policy = self._household.policy
        if not policy.network.fields and not self._announced_inputs:
            return
        # These are all that the one-shot's plan takes from the policy.
        inputs = (
            policy.network.fields,
            policy.dhcp,
            policy.away,
            policy.settings.when_down,
            policy.settings.upstream_dns,
            forwarding(policy, time.time()),
        )
        if inputs != self._announced_inputs:
            announce_change(self._state_dir)
            self._announced_inputs = inputs
        with suppress(FileNotFoundError):
            mtime = self._leases.stat().st_mtime_ns
            if mtime != self._leases_mtime:
                self._leases_mtime = mtime
                await asyncio.to_thread(self._name_devices)

    def _name_devices(self) -> None:
        """Record each lease whose device is new or has moved, or has no name yet and offers one."""
        policy = self._household.policy
        leases = read_leases(self._leases.parent)
        with closing(open_settings(self._state_dir)) as db:
            for mac, address, name, _ in leases:
                device = policy.devices.get(policy.device_ids.get(mac, 0))
                has_moved = self._leased.get(mac, address) != address or address not in policy.device_ids
                if device is None or has_moved or (name and canonical_address(device.name)):
                    name_from_lease(db, address, mac, name)
        self._leased = {lease.mac: lease.address for lease in leases}
