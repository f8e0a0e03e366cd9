"""Following where the home's public name leads. The lookup is all that the box sends out for tunnels."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path

from hearthgate.policy.domains import canonical_ip
from hearthgate.store.database import open_settings
from hearthgate.store.household.away import note_public_addresses
from hearthgate.store.live import LiveHousehold

LOOK_UP_SECONDS = 120
MAX_ADDRESSES = 8


class AwayNameWatch:
    """Stores the name's IPv4 addresses whenever they change."""

    def __init__(
        self,
        state_dir: Path,
        household: LiveHousehold,
        resolve: Callable[[str], Awaitable[tuple[list[str], list[str]]]],
    ) -> None:
        self._state_dir = state_dir
        self._household = household
        self._resolve = resolve
        self._host = ""
        self._due = 0.0

    async def look(self) -> None:
        away = self._household.policy.away
        is_due = away.host != self._host or time.monotonic() >= self._due
        self._host = away.host
        if not (away.host and is_due) or canonical_ip(away.host):
            return
        self._due = time.monotonic() + LOOK_UP_SECONDS
        try:
            found, _ = await self._resolve(away.host)
        except ConnectionError:
            return  # An upstream that is down says nothing about the name.
        addresses = tuple(sorted(address for address in found if ":" not in address)[:MAX_ADDRESSES])
        if addresses != away.public_addresses:
            await asyncio.to_thread(self._store, away.host, addresses)

    def _store(self, host: str, addresses: tuple[str, ...]) -> None:
        with closing(open_settings(self._state_dir)) as db:
            note_public_addresses(db, host, addresses)
