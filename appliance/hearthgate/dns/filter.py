"""Answering one query for one device."""

import time
from functools import lru_cache
from typing import NamedTuple

from hearthgate.dns.cache import Answer, Key
from hearthgate.dns.resolver import Resolver
from hearthgate.dns.wire import (
    AAAA,
    BLOCKED,
    HEADER_BYTES,
    NOERROR,
    NXDOMAIN,
    SERVFAIL,
    A,
    Query,
    Records,
    address_records,
    extended_error,
    negative,
)
from hearthgate.policy.decisions import SIDE_DOOR, Action, Decision, admit, admit_aliases
from hearthgate.policy.domains import BOX_DOMAIN, CHECK_DOMAIN, NOWHERE, canonical_ip
from hearthgate.policy.household import Device
from hearthgate.store.activity.writer import ActivityLog, Kind
from hearthgate.store.live import LiveHousehold
from hearthgate.system.lan import addresses_beside

# Short, so that lifting a block or a pause takes effect soon.
BLOCKED_TTL = 10
LOCAL_TTL = 60

_REFUSE, _PASS, _NAME = Action.REFUSE, Action.PASS, Kind.NAME
_NO_UPSTREAM = Decision(Action.FAIL, "no upstream DNS server answered")
_NO_DESIGNATION = Decision(Action.PASS, "the box offers no encrypted DNS")


class Miss(NamedTuple):
    key: Key
    decision: Decision


class DnsFilter:
    def __init__(self, household: LiveHousehold, resolver: Resolver, activity: ActivityLog) -> None:
        self._household, self._resolver, self._record = household, resolver, activity.record

    def answer(self, query: Query, device: Device, local_address: str) -> Records | Miss:
        """The answer, if no upstream has to be asked.

        The policy comes first and the cache after it, so that one cache serves every device and a change
        of rules needs no flush. CNAMEs are judged last, since only an answer shows them.
        """
        packet, end, name, kind, _, options = query
        decision = admit(self._household.policy, device, name, time.time())
        server = decision.server
        if decision.action is _REFUSE:
            records = self._refuse(decision, kind)
        elif name == BOX_DOMAIN:
            records = _addresses(addresses_beside(local_address), kind, LOCAL_TTL)
        elif name == CHECK_DOMAIN:
            records = _addresses([NOWHERE], kind, LOCAL_TTL)
        elif name[-14:] in ("resolver.arpa", ".resolver.arpa"):
            # The upstream would name its own encrypted server, and devices would move to it (RFC 9462, 6.4).
            decision, records = _NO_DESIGNATION, negative(NOERROR, LOCAL_TTL)
        elif server and canonical_ip(server):
            records = _addresses([server], kind, LOCAL_TTL)
        else:
            key = (packet[HEADER_BYTES : end - 4].lower(), kind, options, server)
            answer, now = self._resolver.cache.get(key), self._resolver.clock()
            if answer and now < answer.expires:
                return self._deliver(query, device, decision, answer, now)
            return Miss(Key(*key), decision)
        self._record(device.id, _NAME, name, decision)
        return records

    async def look_up(self, query: Query, device: Device, local_address: str) -> Records:
        miss = self.answer(query, device, local_address)
        if isinstance(miss, Records):
            return miss
        if answer := await self._resolver.lookup(miss.key):
            return self._deliver(query, device, miss.decision, answer, self._resolver.clock())
        self._record(device.id, _NAME, query.name, _NO_UPSTREAM)
        return Records(SERVFAIL)

    def _deliver(
        self, query: Query, device: Device, decision: Decision, answer: Answer, now: float
    ) -> Records:
        refusal = None
        if answer.aliases and not decision.allowed:
            refusal = admit_aliases(self._household.policy, device, answer.aliases, time.time())
        self._record(device.id, _NAME, query.name, refusal or decision)
        return (
            self._refuse(refusal, query.type)
            if refusal
            else answer.records(now, decision.action is not _PASS)
        )

    def _refuse(self, decision: Decision, kind: int) -> Records:
        return _refusal(decision, kind, bool(self._household.policy.settings.get("network")))


@lru_cache(maxsize=256)
def _refusal(decision: Decision, kind: int, is_gateway: bool) -> Records:
    why = extended_error(BLOCKED, decision.reason)
    if decision.rule == SIDE_DOOR:  # Firefox and Apple's devices take only this for a no
        return negative(NXDOMAIN, BLOCKED_TTL, why)
    # As the gateway, the box can catch the connection that follows, and show the block page.
    return _addresses([NOWHERE] if is_gateway else ["0.0.0.0", "::"], kind, BLOCKED_TTL, why)


def _addresses(addresses: list[str], kind: int, ttl: int, edns_options: bytes = b"") -> Records:
    return address_records(
        [each for each in addresses if kind == (AAAA if ":" in each else A)], ttl, edns_options
    )
