"""Accepting connections from the home network, and keeping count of them."""

import logging
import socket
import time
from collections import Counter

from hearthgate.policy.decisions import Action, Decision
from hearthgate.proxy.connection import Connection, ProxyContext
from hearthgate.store.activity.writer import ActivityKind
from hearthgate.system.lan import HomeNetwork
from hearthgate.system.sockets import Endpoint

MAX_CONNECTIONS_PER_DEVICE = 1024

_TOO_MANY = Decision(Action.REFUSE, f"over {MAX_CONNECTIONS_PER_DEVICE} open connections")

log = logging.getLogger(__name__)


class Listener:
    """Runs a `Connection` for each socket from the home network, up to a limit for each device."""

    def __init__(self, shared: ProxyContext, home: HomeNetwork) -> None:
        self._shared = shared
        self._home = home
        self._connections: set[Connection] = set()
        self._rechecked = (0, 0)
        self._counts: Counter[int] = Counter()

    def recheck_connections(self) -> None:
        """End the open connections and exchanges that the policy, or the time of day, no longer allows.

        A call does nothing if neither the policy nor the clock's second has changed since the last one.
        """
        moment = self._shared.household.policy.revision, int(time.time())
        if moment != self._rechecked:
            self._rechecked = moment
            self._shared.exchanges.recheck()
            for connection in self._connections:
                connection.recheck()

    async def serve(self, sock: socket.socket, peer: Endpoint) -> None:
        """Serve an accepted socket to its end, and close it."""
        household = self._shared.household
        has_lost_key = household.is_away(peer[0]) and peer[0] not in household.policy.away.peers
        if has_lost_key or not self._home.member(peer[0]):
            sock.close()
            return
        device = await household.identify(peer[0])
        if self._counts[device.id] >= MAX_CONNECTIONS_PER_DEVICE:
            self._shared.activity.record(device.id, ActivityKind.CONNECTION, "", _TOO_MANY)
            sock.close()
            return
        connection = Connection(self._shared, sock, peer, device)
        self._counts[device.id] += 1
        self._connections.add(connection)
        try:
            await connection.run()
        except Exception:
            log.exception("A connection from %s ended with an internal error", device.name)
        finally:
            self._connections.discard(connection)
            self._counts[device.id] -= 1
