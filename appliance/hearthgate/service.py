"""`hearthgate serve`: the one place where the long-lived objects are built and wired together.

There are three parts: the admin site, DNS and the proxy. Each imports what it needs as it starts, so that a
process which runs one part loads only that part.
"""

import asyncio
import inspect
import logging
import os
import resource
import signal
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any

from hearthgate.checks.runner import SelfCheck
from hearthgate.config import Config, Upstream, stored_upstreams
from hearthgate.control.lock import sole_service
from hearthgate.control.messages import CheckResult, Command, DnsStatus, Part, ProcessStatus, ProxyStatus
from hearthgate.control.transport import Handlers, answering
from hearthgate.dns.local import LocalResolver
from hearthgate.dns.resolver import Resolver
from hearthgate.dns.system import system_upstreams
from hearthgate.errors import UserError
from hearthgate.gateway.ports import note_ports
from hearthgate.store.activity.lookup_tally import LookupTally
from hearthgate.store.activity.report_tally import ReportTally
from hearthgate.store.activity.sign_log import SignLog
from hearthgate.store.activity.writer import ActivityLog
from hearthgate.store.household.upstreams import is_the_box, refuse_the_box
from hearthgate.store.live import LiveHousehold
from hearthgate.system.lan import HomeNetwork, is_loopback
from hearthgate.system.neighbours import Neighbours
from hearthgate.system.sockets import accept_forever, authority, listening_socket
from hearthgate.system.systemd import WATCHDOG_SECONDS, notify

if TYPE_CHECKING:
    from hearthgate.ca import CertificateAuthority
    from hearthgate.filtering.context import FilterContext
    from hearthgate.proxy.meter import TimeMeter

PARTS = ("admin", "dns", "proxy")
# A change of settings is in force within a second, so the store is polled four times in one.
POLL_SECONDS = 0.25
FLUSH_SECONDS = 1.0
SAVE_ZONES_SECONDS = 60.0
SAVE_TIME_SECONDS = 60.0
SAVE_SITES_SECONDS = 300.0
SAVE_EMBEDDINGS_SECONDS = 600.0
SAVE_REPORTS_SECONDS = 900.0
HOUSEKEEPING_SECONDS = 1.0
ALERTS_SECONDS = 2.0
OPEN_FILES = 2**14

log = logging.getLogger(__name__)


async def serve(config: Config, announce: Callable[[str], None]) -> None:
    """Run until SIGINT or SIGTERM."""
    for server in config.upstream_dns:
        refuse_the_box(server, [config.dns_port], config.listen)
    _allow_many_connections()
    parts = [part for part in PARTS if part in config.only or not config.only]
    async with AsyncExitStack() as stack:
        # The locks come first, so that a run which is refused has touched nothing.
        for part in parts:
            stack.enter_context(sole_service(config.state_dir, part))
        service = await stack.enter_async_context(ServiceRunner(config, announce))
        starts = {"admin": service.start_admin, "dns": service.start_dns, "proxy": service.start_proxy}
        for part in parts:
            await starts[part]()
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        announce("Hearthgate is ready.")
        notify("READY=1")
        await stop.wait()


class ServiceRunner(AsyncExitStack):
    """Starts the parts and their periodic tasks. On the way out it stops each again, in reverse order."""

    def __init__(self, config: Config, announce: Callable[[str], None]) -> None:
        super().__init__()
        self._config = config
        self._announce = announce
        self._home = HomeNetwork(config.home_networks)
        neighbours = Neighbours()
        self.callback(neighbours.close)
        self._household = LiveHousehold(config.state_dir, neighbours)
        self._activity = ActivityLog(config.state_dir, lambda: self._household.policy.settings.retention_days)
        self._activity.is_logged = self._household.is_logged
        self._admin_ports = config.admin_ports
        self._ports: defaultdict[str, list[int]] = defaultdict(list)
        self._resolver = Resolver(self._upstream_dns, config.upstream_ca)
        self.push_async_callback(self._resolver.close)
        self._local = LocalResolver(self._household, self._resolver, self._upstream_dns, self._resolver_of)
        self.push_async_callback(self._local.close)
        self._every(HOUSEKEEPING_SECONDS, self._local.close_unused)
        # This is set up first, so that on the way out it is saved after everything that adds to it.
        self._reports = ReportTally(config.state_dir, self._household)
        self._save_every(SAVE_REPORTS_SECONDS, self._reports.save)
        self._every(HOUSEKEEPING_SECONDS, self._reports.save_if_urgent)
        self._activity.listeners.append(self._reports.add_batch)
        self._lookups = LookupTally(config.state_dir, self._household)
        self._save_every(SAVE_REPORTS_SECONDS, self._lookups.save)
        self._activity.listeners.append(self._lookups.add_batch)
        self._signs = SignLog(self._household)
        self._activity.listeners.append(self._signs.add_batch)
        self._save_every(FLUSH_SECONDS, self._activity.flush)
        self._save_every(SAVE_ZONES_SECONDS, self._household.save_zones)
        self._every(POLL_SECONDS, self._household.refresh)
        self._every(WATCHDOG_SECONDS, lambda: notify("WATCHDOG=1"))

    async def start_admin(self) -> None:
        from hearthgate.alerts.dispatcher import Dispatcher
        from hearthgate.maintenance.health import failing_checks
        from hearthgate_admin.server import AdminServer

        sockets = [self._listen("admin", port) for port in self._admin_ports]
        # The proxy starts later, and needs the real ports even if port 0 was asked for.
        self._admin_ports = tuple(sock.getsockname()[1] for sock in sockets)
        ca = self._follow_ca()
        server = AdminServer(self._config.state_dir, self._household, ca, self._home, self._admin_ports)
        await self.enter_async_context(server)
        for sock in sockets:
            self._spawn(accept_forever(sock, server.serve))
        dispatcher = Dispatcher(self._config.state_dir, lambda: self._household.policy, failing_checks)
        self.push_async_callback(dispatcher.close)
        self._every(ALERTS_SECONDS, dispatcher.step)
        if code := server.setup_code:
            self._announce(f"Open the admin site to set up. The set-up code is {code}")

    async def start_dns(self) -> None:
        from hearthgate.checks.firewall import FirewallCheck
        from hearthgate.checks.names import ListsCheck, UpstreamCheck
        from hearthgate.dns.filter import DnsFilter
        from hearthgate.dns.server import DnsServer
        from hearthgate.gateway.away_link import read_report
        from hearthgate.gateway.away_name import AwayNameWatch
        from hearthgate.gateway.leases import has_dhcp_stopped, read_leases
        from hearthgate.gateway.watch import GatewayWatch
        from hearthgate.lists.refresher import Refresher

        config = self._config
        household = self._household
        tcp = self._listen("dns", config.dns_port)
        port = tcp.getsockname()[1]
        udp = self._listen("dns", port, socket.SOCK_DGRAM)
        dns_filter = DnsFilter(household, self._resolver, self._local, self._activity)
        server = DnsServer(dns_filter, household, self._home)
        self._spawn(server.run(udp, tcp))
        results = self._start_checks(
            ListsCheck(config.state_dir, household, udp, server.own_sockets),
            UpstreamCheck(self._resolver, household),
            FirewallCheck(config.state_dir, config.gateway_dir, household),
        )
        self._every(HOUSEKEEPING_SECONDS, Refresher(config.state_dir, config.offline).refresh_due)

        def status() -> DnsStatus:
            forced = [upstream.host for upstream in config.upstream_dns]
            upstreams = self._resolver.health() + self._local.health()
            has_stopped = bool(household.policy.network.fields) and has_dhcp_stopped(config.gateway_dir)
            return DnsStatus(self._process_status(), port, results(), forced, upstreams, has_stopped)

        handlers = {
            Command.STATUS: status,
            Command.LEASES: lambda: read_leases(config.gateway_dir),
            Command.AWAY: lambda: read_report(config.gateway_dir),
            **self._report_handlers(),
        }
        await self.enter_async_context(answering(config.state_dir, Part.DNS, handlers))
        self._every(2 * POLL_SECONDS, GatewayWatch(config.state_dir, config.gateway_dir, household).look)
        self._every(
            HOUSEKEEPING_SECONDS, AwayNameWatch(config.state_dir, household, self._resolver.addresses).look
        )
        if not household.policy.blocklists:
            self._announce("No block list has loaded yet, so most adult sites are not blocked by name.")

    async def start_proxy(self) -> None:
        from hearthgate.checks.observed import ClockCheck, TrafficCheck
        from hearthgate.checks.pictures import PictureCheck
        from hearthgate.http.budget import MemoryBudget
        from hearthgate.proxy.alpn import AlpnClassifier
        from hearthgate.proxy.connection import ProxyContext
        from hearthgate.proxy.exchange import ExchangeRunner
        from hearthgate.proxy.listener import Listener
        from hearthgate.proxy.upstream.admin_route import AdminSite
        from hearthgate.proxy.upstream.dialer import Dialer
        from hearthgate.proxy.upstream.pool import UpstreamPool
        from hearthgate.proxy.upstream.trust import Trust
        from hearthgate.system.allocator import Allocator
        from hearthgate.system.clock import ClockWitness

        config = self._config
        household = self._household
        activity = self._activity
        filtering = await self._start_filtering()

        trust = Trust(config.upstream_ca)
        ca = self._follow_ca()
        sock = self._listen("proxy", config.proxy_port)
        address, port = sock.getsockname()[:2]
        picture_check = PictureCheck(sock, ca, filtering.scanners)
        check_origin = await asyncio.start_server(picture_check.serve_origin, "127.0.0.1", 0)
        self.callback(check_origin.close)
        admin = AdminSite(config.listen, self._admin_ports, check_origin.sockets[0].getsockname()[1])
        budget = MemoryBudget()
        self._every(POLL_SECONDS, Allocator(lambda: budget.used).trim)
        dialer = Dialer(self._local.addresses, household, admin, budget)
        upstream = UpstreamPool(dialer, trust)
        self.callback(upstream.close)
        self._every(HOUSEKEEPING_SECONDS, upstream.close_idle)

        alpn = AlpnClassifier(dialer)
        clock = ClockWitness()
        self._reports.is_clock_right = lambda: not clock.is_wanted
        household.on_zone_move = self._reports.add_move
        self._every(POLL_SECONDS, self._reports.follow_settings)
        exchanges = ExchangeRunner(
            household, activity, self._reports, self._signs, upstream, filtering, clock, admin
        )
        meter = self._start_counting_time()
        context = ProxyContext(household, activity, ca, dialer, alpn, exchanges, upstream, budget, meter)
        listener = Listener(context, self._home)
        self._spawn(
            accept_forever(sock, lambda client, peer: listener.serve(client, picture_check.client_at(peer)))
        )
        results = self._start_checks(picture_check, ClockCheck(clock), TrafficCheck(household, activity))
        self._every(POLL_SECONDS, listener.recheck_connections)
        await self.enter_async_context(
            answering(config.state_dir, Part.PROXY, self._proxy_handlers(filtering, meter, port, results))
        )

        if config.demo:
            from hearthgate.demo import gallery

            instructions = await self.enter_async_context(
                gallery(config.state_dir, ca, trust, (address, port))
            )
            self._announce(instructions)

    def _start_counting_time(self) -> "TimeMeter":
        from hearthgate.gateway.counters import CounterReader
        from hearthgate.policy.tunnels import BLOCKED_VPN
        from hearthgate.proxy.meter import TimeMeter
        from hearthgate.proxy.timekeeper import READ_SECONDS, Timekeeper
        from hearthgate.store.activity.kinds import ActivityKind

        household = self._household
        meter = TimeMeter(lambda: household.policy)
        self._save_every(SAVE_TIME_SECONDS, household.save_time)
        self._every(READ_SECONDS, Timekeeper(household, meter, self._reports.add_time).read)

        def record_vpn(device_id: int, address: str) -> None:
            self._activity.record(device_id, ActivityKind.CONNECTION, address, BLOCKED_VPN)

        self._every(
            READ_SECONDS, CounterReader(self._config.gateway_dir, meter.receive_stream, record_vpn).read
        )
        return meter

    async def _start_filtering(self) -> "FilterContext":
        from hearthgate.filtering.context import FilterContext
        from hearthgate.filtering.embedding_buffer import EmbeddingBuffer
        from hearthgate.filtering.known_documents import KnownDocuments
        from hearthgate.filtering.recorder import Recorder
        from hearthgate.filtering.site_evidence import SiteEvidence
        from hearthgate.filtering.stream_listings import StreamListings
        from hearthgate.filtering.validator_cache import ValidatorCache
        from hearthgate.filtering.video_sessions import VideoSessions
        from hearthgate.scan.current import CurrentScanner
        from hearthgate.store.learning.trainings import LiveCategories

        config = self._config
        household = self._household
        categories = LiveCategories(config.state_dir, lambda: household.policy.revision)
        scanners = CurrentScanner(
            config.state_dir, config.workers, config.coral, categories, offline=config.offline
        )
        await self.enter_async_context(scanners)
        self._every(HOUSEKEEPING_SECONDS, scanners.follow_model)
        self._every(HOUSEKEEPING_SECONDS, scanners.recent.expire)

        sites = SiteEvidence(config.state_dir, household)
        self._save_every(SAVE_SITES_SECONDS, sites.save)
        embeddings = EmbeddingBuffer(config.state_dir, household, sites)
        self._save_every(SAVE_EMBEDDINGS_SECONDS, embeddings.save)
        return FilterContext(
            household=household,
            scanners=scanners,
            recorder=Recorder(household, self._activity, scanners.recent, sites, embeddings),
            sites=sites,
            embeddings=embeddings,
            validators=ValidatorCache(),
            video_sessions=VideoSessions(),
            stream_listings=StreamListings(),
            known_documents=KnownDocuments(),
        )

    def _proxy_handlers(
        self,
        filtering: "FilterContext",
        meter: "TimeMeter",
        port: int,
        results: Callable[[], list[CheckResult]],
    ) -> Handlers:
        """Return the proxy's side of each `ProxyControl` call."""
        recent = filtering.scanners.recent

        def status() -> ProxyStatus:
            local_only = is_loopback(self._config.listen)
            return ProxyStatus(
                self._process_status(), port, local_only, filtering.scanners.status(), results()
            )

        def forget_history() -> None:
            recent.clear()
            meter.forget()
            filtering.sites.forget()
            filtering.embeddings.forget()

        return {
            Command.STATUS: status,
            Command.BLOCKED_PICTURES: recent.blocked,
            Command.THUMBNAIL: recent.thumbnail,
            Command.THUMBNAIL_IDS: recent.thumbnail_ids,
            Command.SAVE_SITES: filtering.sites.save,
            Command.SAVE_EMBEDDINGS: filtering.embeddings.save,
            Command.FORGET_SITE: filtering.sites.forget_site,
            Command.FORGET_HISTORY: forget_history,
            Command.RETRY_CORAL: filtering.scanners.retry_coral,
            **self._report_handlers(),
        }

    def _report_handlers(self) -> Handlers:
        """Return the calls that DNS and the proxy both answer. Reports first take in the last flush."""

        async def save() -> None:
            await self._activity.flush()
            await self._reports.save()
            await self._lookups.save()

        async def forget() -> None:
            await self._activity.flush()
            await self._reports.forget()
            await self._lookups.forget()
            self._signs.forget()
            self._resolver.forget_health()
            self._local.forget_health()

        return {Command.SAVE_REPORTS: save, Command.FORGET_REPORTS: forget, Command.SIGNS: self._signs.since}

    def _follow_ca(self) -> "CertificateAuthority":
        from hearthgate.ca import CertificateAuthority

        ca = CertificateAuthority(self._config.state_dir)

        def refresh() -> None:
            # The CA in memory serves on if its file is damaged. The proxy's check reports and mends that.
            with suppress(UserError):
                ca.refresh()

        self._every(HOUSEKEEPING_SECONDS, refresh)
        return ca

    def _start_checks(self, *checks: SelfCheck) -> Callable[[], list[CheckResult]]:
        """Keep some checks running, and return a function that gives their latest results."""
        for check in checks:
            self._spawn(check.run_forever())
        return lambda: [result for check in checks if (result := check.result())]

    def _process_status(self) -> ProcessStatus:
        counts = [(kind, action, count) for (kind, action), count in self._activity.counts.items()]
        return ProcessStatus(os.getpid(), self._activity.problem, counts)

    def _upstream_dns(self) -> Sequence[Upstream]:
        """Return the resolvers to ask: the command line's, the setting's, the system's or the router."""
        if self._config.upstream_dns:
            return self._config.upstream_dns
        policy = self._household.policy
        own_ports = self._ports.get("dns") or [self._config.dns_port]
        stored = stored_upstreams(policy.settings.upstream_dns)
        if servers := [server for server in stored if not is_the_box(server, own_ports, self._config.listen)]:
            return servers
        if servers := system_upstreams(self._config.dns_port, self._config.listen):
            return servers
        router = (policy.network.fields or {}).get("router")
        return stored_upstreams([router]) if router else []

    def _resolver_of(self, servers: Sequence[Upstream]) -> Resolver:
        return Resolver(lambda: servers, self._config.upstream_ca)

    def _listen(self, part: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        try:
            sock = self.enter_context(listening_socket(self._config.listen, port, kind))
        except OSError as error:
            raise UserError(
                f"Cannot listen on {authority(self._config.listen, port)}: "
                f"{os.strerror(error.errno or 0).lower()}. Change --listen or --{part}-port."
            ) from error
        if kind == socket.SOCK_STREAM:
            self._ports[part].append(sock.getsockname()[1])
            note_ports(self._config.state_dir, part, self._ports[part])
            scheme = "http://" if part == "admin" else ""
            self._announce(f"{part}: {scheme}{authority(*sock.getsockname()[:2])}")
        return sock

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.push_async_callback(asyncio.wait, [task])
        self.callback(task.cancel)

    def _save_every(self, seconds: float, save: Callable[[], Awaitable[None]]) -> None:
        """Save periodically, and once more on the way out."""
        self.push_async_callback(save)
        self._every(seconds, save)

    def _every(self, seconds: float, work: Callable[[], object]) -> None:
        """Repeat some work, with this pause between one run's end and the next one's start."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    result = work()
                    if inspect.isawaitable(result):
                        await result
                except* UserError as errors:
                    log.warning("Upkeep failed and will be tried again: %s", errors.exceptions[0])
                except* Exception:
                    log.exception("Upkeep failed and will be tried again")

        self._spawn(repeat())


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    ceiling = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, ceiling), hard))
