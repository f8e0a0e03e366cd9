"""Lookups through the cache: identical ones are merged, and old answers stand in when upstreams fail."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hearthgate.config import Upstream
from hearthgate.dns.cache import MAX_STALE_SECONDS, STALE_TTL, Answer, Cache, Key
from hearthgate.dns.system import hosts_file
from hearthgate.dns.wire import AAAA, A

if TYPE_CHECKING:
    from hearthgate.dns.upstream import Upstreams

MAX_LOOKUPS = 2048
# How long a client waits for a fresh answer when a stale one is at hand (RFC 8767, 5).
PATIENCE_SECONDS = 1.8


class Resolver:
    def __init__(
        self,
        servers: Callable[[], Sequence[Upstream]],
        extra_roots: Path | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.cache, self.clock = Cache(), clock
        self._servers, self._extra_roots = servers, extra_roots
        self._upstreams: Upstreams | None = None
        self._lookups: dict[Key, asyncio.Task[Answer | None]] = {}
        self._down_until, self._answered = 0.0, -math.inf

    @property
    def is_down(self) -> bool:
        """No upstream has answered anything lately, and not for want of asking."""
        return self.clock() < self._down_until and self.clock() - self._answered > STALE_TTL

    async def lookup(self, key: Key) -> Answer | None:
        """None if no upstream answers and nothing is remembered."""
        old, now = self.cache.get(key), self.clock()
        if old and now < old.expires:
            return old
        stale = old if old and now < old.expires + MAX_STALE_SECONDS else None
        task = self._lookups.get(key)
        if task is None:
            if len(self._lookups) >= MAX_LOOKUPS:
                return stale
            task = self._lookups[key] = asyncio.create_task(self._fetch(key))
            task.add_done_callback(lambda _: self._lookups.pop(key))
        patience = 0 if now < self._down_until else PATIENCE_SECONDS
        await asyncio.wait([task], timeout=patience if stale else None)
        return (task.done() and task.result()) or stale

    async def addresses(self, name: str) -> tuple[list[str], list[str]]:
        """A name's addresses, and the aliases that led to them."""
        if listed := hosts_file().get("localhost" if name.endswith(".localhost") else name):
            return listed, []
        wire = b"".join(b"%c%s" % (len(label), label) for label in name.encode().split(b".")) + b"\0"
        answers = await asyncio.gather(*(self.lookup(Key(wire, kind, 0, None)) for kind in (A, AAAA)))
        found = [answer for answer in answers if answer]
        return [a for each in found for a in each.addresses], [a for each in found for a in each.aliases]

    async def close(self) -> None:
        for task in self._lookups.values():
            task.cancel()
        if self._upstreams:
            await self._upstreams.close()

    async def _fetch(self, key: Key) -> Answer | None:
        # dnspython takes longer to import than all the rest, and a restart should not wait for it.
        from dns.exception import DNSException

        from hearthgate.dns.answers import make_query, to_cache_entry
        from hearthgate.dns.upstream import Upstreams

        self._upstreams = self._upstreams or Upstreams(self._extra_roots)
        reply = await self._upstreams.ask(
            self._servers(), make_query(key.server or key.name, key.type, key.options)
        )
        self._down_until = 0 if reply else self.clock() + STALE_TTL
        if reply:
            self._answered = now = self.clock()
            with suppress(DNSException):
                answer = to_cache_entry(reply, now, key.name if key.server else None)
                if answer.expires > now:
                    self.cache.put(key, answer)
                else:  # a TTL of zero is for this query alone, not even to be served stale (RFC 8767, 7)
                    self.cache.forget(key)
                return answer
        return None
