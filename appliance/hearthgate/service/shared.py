"""What the parts in one process share."""

import os
import socket
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hearthgate.config import Config, Upstream, stored_upstreams
from hearthgate.control.messages import Command, ProcessStatus
from hearthgate.control.transport import Handlers
from hearthgate.dns.local import LocalResolver
from hearthgate.dns.resolver import Resolver
from hearthgate.dns.system import system_upstreams
from hearthgate.errors import UserError
from hearthgate.gateway.ports import note_ports
from hearthgate.service.upkeep import HOUSEKEEPING_SECONDS, POLL_SECONDS, Upkeep
from hearthgate.store.activity.lookup_tally import LookupTally
from hearthgate.store.activity.report_tally import ReportTally
from hearthgate.store.activity.sign_log import SignLog
from hearthgate.store.activity.writer import ActivityLog
from hearthgate.store.household.upstreams import is_the_box
from hearthgate.store.live import LiveHousehold
from hearthgate.system.lan import HomeNetwork
from hearthgate.system.neighbours import Neighbours
from hearthgate.system.sockets import authority, listening_socket
from hearthgate.system.systemd import WATCHDOG_SECONDS, notify

if TYPE_CHECKING:
    from hearthgate.ca import CertificateAuthority

FLUSH_SECONDS = 1.0
SAVE_ZONES_SECONDS = 60.0
SAVE_REPORTS_SECONDS = 900.0


class Service(Upkeep):
    """One process's household, log, tallies and resolvers, from which each part is started."""

    def __init__(self, config: Config, announce: Callable[[str], None]) -> None:
        super().__init__()
        self.config = config
        self.announce = announce
        self.home = HomeNetwork(config.home_networks)
        neighbours = Neighbours()
        self.callback(neighbours.close)
        self.household = LiveHousehold(config.state_dir, neighbours)
        self.activity = ActivityLog(config.state_dir, lambda: self.household.policy.settings.retention_days)
        self.activity.is_logged = self.household.is_logged
        self.admin_ports = config.admin_ports
        self._ports: defaultdict[str, list[int]] = defaultdict(list)
        self.resolver = Resolver(self._upstream_dns, config.upstream_ca)
        self.push_async_callback(self.resolver.close)
        self.local = LocalResolver(self.household, self.resolver, self._upstream_dns, self._resolver_of)
        self.push_async_callback(self.local.close)
        self.every(HOUSEKEEPING_SECONDS, self.local.close_unused)
        # This is set up first, so that on the way out it is saved after everything that adds to it.
        self.reports = ReportTally(config.state_dir, self.household)
        self.save_every(SAVE_REPORTS_SECONDS, self.reports.save)
        self.every(HOUSEKEEPING_SECONDS, self.reports.save_if_urgent)
        self.activity.listeners.append(self.reports.add_batch)
        self._lookups = LookupTally(config.state_dir, self.household)
        self.save_every(SAVE_REPORTS_SECONDS, self._lookups.save)
        self.activity.listeners.append(self._lookups.add_batch)
        self.signs = SignLog(self.household)
        self.activity.listeners.append(self.signs.add_batch)
        self.save_every(FLUSH_SECONDS, self.activity.flush)
        self.save_every(SAVE_ZONES_SECONDS, self.household.save_zones)
        self.every(POLL_SECONDS, self.household.refresh)
        self.every(WATCHDOG_SECONDS, lambda: notify("WATCHDOG=1"))

    def listen(self, part: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        """Open one of a part's sockets. A TCP port is also announced, and noted in the state folder."""
        try:
            sock = self.enter_context(listening_socket(self.config.listen, port, kind))
        except OSError as error:
            raise UserError(
                f"Cannot listen on {authority(self.config.listen, port)}: "
                f"{os.strerror(error.errno or 0).lower()}. Change --listen or --{part}-port."
            ) from error
        if kind == socket.SOCK_STREAM:
            self._ports[part].append(sock.getsockname()[1])
            note_ports(self.config.state_dir, part, self._ports[part])
            scheme = "http://" if part == "admin" else ""
            self.announce(f"{part}: {scheme}{authority(*sock.getsockname()[:2])}")
        return sock

    def follow_ca(self) -> "CertificateAuthority":
        """Load the CA, and load it again whenever its file changes."""
        # DNS has no use for the CA, and so does not load its libraries.
        from hearthgate.ca import CertificateAuthority

        ca = CertificateAuthority(self.config.state_dir)

        def refresh() -> None:
            # The CA in memory serves on if its file is damaged. The proxy's check reports and mends that.
            with suppress(UserError):
                ca.refresh()

        self.every(HOUSEKEEPING_SECONDS, refresh)
        return ca

    def process_status(self) -> ProcessStatus:
        counts = [(kind, action, count) for (kind, action), count in self.activity.counts.items()]
        return ProcessStatus(os.getpid(), self.activity.problem, counts)

    def report_handlers(self) -> Handlers:
        """Return the calls that DNS and the proxy both answer. Reports first take in the last flush."""

        async def save() -> None:
            await self.activity.flush()
            await self.reports.save()
            await self._lookups.save()

        async def forget() -> None:
            await self.activity.forget()
            await self.reports.forget()
            await self._lookups.forget()
            self.signs.forget()
            self.resolver.forget_health()
            self.local.forget_health()

        return {Command.SAVE_REPORTS: save, Command.FORGET_REPORTS: forget, Command.SIGNS: self.signs.since}

    def _upstream_dns(self) -> Sequence[Upstream]:
        """Return the resolvers to ask: the command line's, the setting's, the system's or the router."""
        if self.config.upstream_dns:
            return self.config.upstream_dns
        policy = self.household.policy
        own_ports = self._ports.get("dns") or [self.config.dns_port]
        stored = stored_upstreams(policy.settings.upstream_dns)
        if servers := [server for server in stored if not is_the_box(server, own_ports, self.config.listen)]:
            return servers
        if servers := system_upstreams(self.config.dns_port, self.config.listen):
            return servers
        router = (policy.network.fields or {}).get("router")
        return stored_upstreams([router]) if router else []

    def _resolver_of(self, servers: Sequence[Upstream]) -> Resolver:
        return Resolver(lambda: servers, self.config.upstream_ca)
