"""Builds the objects and starts them: the one place where things are wired.

Each part imports what it needs as it starts, so that a process that runs one part loads only that.
"""

import asyncio
import inspect
import logging
import os
import resource
import signal
import socket
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any

from hearthgate.config import Config, Upstream, parse_upstream
from hearthgate.control.transport import answering
from hearthgate.dns.resolver import Resolver
from hearthgate.dns.system import system_upstreams
from hearthgate.errors import UserError
from hearthgate.store.activity.writer import ActivityLog
from hearthgate.store.live import LiveHousehold
from hearthgate.system.lan import HomeNetwork, is_loopback
from hearthgate.system.neighbours import Neighbours
from hearthgate.system.sockets import accept_forever, authority, listening_socket
from hearthgate.system.systemd import WATCHDOG_SECONDS, notify

POLL_SECONDS = 0.25
FLUSH_SECONDS = 1.0
SAVE_ZONES_SECONDS = 60.0
SAVE_SITES_SECONDS = 300.0
SAVE_EMBEDDINGS_SECONDS = 600.0
HOUSEKEEPING_SECONDS = 1.0
OPEN_FILES = 2**14

log = logging.getLogger(__name__)


async def serve(config: Config, announce: Callable[[str], None]) -> None:
    """Run until SIGINT or SIGTERM."""
    _allow_many_connections()
    async with ServiceRunner(config, announce) as service:
        for part, start in (
            ("admin", service.start_admin),
            ("dns", service.start_dns),
            ("proxy", service.start_proxy),
        ):
            if part in config.only or not config.only:
                await start()
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        announce("Hearthgate is ready.")
        notify("READY=1")
        await stop.wait()


class ServiceRunner(AsyncExitStack):
    """Whatever is started is stopped again, in reverse, on the way out."""

    def __init__(self, config: Config, announce: Callable[[str], None]) -> None:
        super().__init__()
        self._config, self._announce = config, announce
        self._home = HomeNetwork(config.home_networks)
        neighbours = Neighbours()
        self.callback(neighbours.close)
        self._household = LiveHousehold(config.state_dir, neighbours)
        self._activity = ActivityLog(
            config.state_dir, lambda: self._household.policy.settings["retention-days"]
        )
        self._admin_ports = config.admin_ports
        self._resolver = Resolver(self._upstream_dns, config.upstream_ca)
        self.push_async_callback(self._resolver.close)
        self.push_async_callback(self._activity.flush)
        self.push_async_callback(self._household.save_zones)
        self._every(POLL_SECONDS, self._household.refresh)
        self._every(WATCHDOG_SECONDS, lambda: notify("WATCHDOG=1"))
        self._every(FLUSH_SECONDS, self._activity.flush)
        self._every(SAVE_ZONES_SECONDS, self._household.save_zones)

    async def start_admin(self) -> None:
        from hearthgate.ca import CertificateAuthority
        from hearthgate_admin.server import AdminServer

        sockets = [self._listen("admin", port) for port in self._admin_ports]
        self._admin_ports = tuple(sock.getsockname()[1] for sock in sockets)
        ca = CertificateAuthority(self._config.state_dir)
        self._every(HOUSEKEEPING_SECONDS, ca.refresh)
        server = AdminServer(self._config.state_dir, self._household, ca, self._home, self._admin_ports)
        await self.enter_async_context(server)
        for sock in sockets:
            self._spawn(accept_forever(sock, server.serve))
        if code := server.setup_code:
            self._announce(f"Open the admin site to set up. The set-up code is {code}")

    async def start_dns(self) -> None:
        from hearthgate.dns.filter import DnsFilter
        from hearthgate.dns.server import DnsServer
        from hearthgate.gateway.watch import GatewayWatch
        from hearthgate.lists.refresher import Refresher

        tcp = self._listen("dns", self._config.dns_port)
        udp = self._listen("dns", tcp.getsockname()[1], socket.SOCK_DGRAM)
        names = DnsFilter(self._household, self._resolver, self._activity)
        self._spawn(DnsServer(names, self._household, self._home).run(udp, tcp))
        self._every(HOUSEKEEPING_SECONDS, Refresher(self._config.state_dir, self._config.offline).refresh_due)
        await self._answer_as(
            "dns", lambda: {"upstream_down": self._resolver.is_down, "port": tcp.getsockname()[1]}
        )
        self._every(
            2 * POLL_SECONDS,
            GatewayWatch(self._config.state_dir, self._config.gateway_dir, self._household).look,
        )
        if not self._household.policy.block_lists:
            self._announce("No block list has loaded yet, so adult sites are not blocked by name.")

    async def start_proxy(self) -> None:
        from hearthgate.ca import CertificateAuthority
        from hearthgate.filtering.embedding_buffer import EmbeddingBuffer
        from hearthgate.filtering.memory_budget import MemoryBudget
        from hearthgate.filtering.pictures import PictureGate
        from hearthgate.filtering.ranges import ValidatorCache
        from hearthgate.filtering.site_evidence import SiteEvidence
        from hearthgate.proxy.alpn import AlpnClassifier
        from hearthgate.proxy.connection import ProxyContext
        from hearthgate.proxy.exchange import ExchangeRunner
        from hearthgate.proxy.listener import Listener
        from hearthgate.proxy.upstream.admin_route import AdminSite
        from hearthgate.proxy.upstream.dialer import Dialer
        from hearthgate.proxy.upstream.pool import UpstreamPool
        from hearthgate.proxy.upstream.trust import Trust
        from hearthgate.scan.current import CurrentScanner
        from hearthgate.store.learning.trainings import LiveCategories

        config, household, activity = self._config, self._household, self._activity
        overlay = LiveCategories(config.state_dir, lambda: household.policy.revision)
        scanners = await self.enter_async_context(
            CurrentScanner(config.state_dir, config.workers, config.coral, overlay)
        )
        self._every(HOUSEKEEPING_SECONDS, scanners.follow_model)
        sites = SiteEvidence(config.state_dir, household)
        self.push_async_callback(sites.save)
        self._every(SAVE_SITES_SECONDS, sites.save)
        keeper = EmbeddingBuffer(config.state_dir, household)
        self.push_async_callback(keeper.save)
        self._every(SAVE_EMBEDDINGS_SECONDS, keeper.save)
        gate = PictureGate(household, scanners, activity, MemoryBudget(), sites, keeper)

        trust, ca = Trust(config.upstream_ca), CertificateAuthority(config.state_dir)
        dialer = Dialer(self._resolver.addresses, household, AdminSite(config.listen, self._admin_ports))
        self._every(HOUSEKEEPING_SECONDS, ca.refresh)
        origins, protocols = UpstreamPool(dialer, trust), AlpnClassifier(dialer)
        self.callback(origins.close_idle, 0)
        self._every(HOUSEKEEPING_SECONDS, origins.close_idle)

        exchanges = ExchangeRunner(household, activity, origins, gate, protocols, ValidatorCache())
        listener = Listener(ProxyContext(household, activity, ca, dialer, protocols, exchanges), self._home)
        sock = self._listen("proxy", config.proxy_port)
        self._spawn(accept_forever(sock, listener.serve))
        self._every(POLL_SECONDS, listener.recheck_connections)

        recent = scanners.recent
        self._every(HOUSEKEEPING_SECONDS, recent.expire)
        await self._answer_as(
            "proxy",
            lambda: (
                scanners.status() | {"port": sock.getsockname()[1], "local_only": is_loopback(config.listen)}
            ),
            blocked=recent.blocked,
            thumbnail=recent.thumbnail,
            forget=lambda: [forget() for forget in (recent.clear, sites.forget, keeper.forget)],
            forget_site=sites.forget,
            save_sites=sites.save,
            thumbnails=recent.thumbnails,
            save_embeddings=keeper.save,
        )

        if config.demo:
            from hearthgate.demo import gallery

            proxy = sock.getsockname()[:2]
            self._announce(await self.enter_async_context(gallery(config.state_dir, ca, trust, proxy)))

    async def _answer_as(
        self, part: str, status: Callable[[], dict[str, object]], **more: Callable[..., object]
    ) -> None:
        def full_status() -> dict[str, object]:
            counts = [[*key, count] for key, count in self._activity.counts.items()]
            return status() | {"pid": os.getpid(), "log_problem": self._activity.problem, "counts": counts}

        await self.enter_async_context(
            answering(self._config.state_dir, part, {"status": full_status, **more})
        )

    def _upstream_dns(self) -> Sequence[Upstream]:
        chosen = self._config.upstream_dns or [
            *map(parse_upstream, self._household.policy.settings["upstream-dns"])
        ]
        router = (self._household.policy.settings.get("network") or {}).get("router")
        return (
            chosen
            or system_upstreams(self._config.dns_port, self._config.listen)
            or ([parse_upstream(router)] if router else [])
        )

    def _listen(self, part: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        try:
            sock = self.enter_context(listening_socket(self._config.listen, port, kind))
        except OSError as error:
            raise UserError(
                f"Cannot listen on {authority(self._config.listen, port)}: "
                f"{os.strerror(error.errno or 0).lower()}. Change --listen or --{part}-port."
            ) from error
        if kind == socket.SOCK_STREAM:
            scheme = "http://" if part == "admin" else ""
            self._announce(f"{part}: {scheme}{authority(*sock.getsockname()[:2])}")
        return sock

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.push_async_callback(asyncio.wait, [task])
        self.callback(task.cancel)

    def _every(self, seconds: float, work: Callable[[], object]) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    if inspect.isawaitable(result := work()):
                        await result
                except Exception:
                    log.exception("Upkeep failed and will be tried again")

        self._spawn(repeat())


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    ceiling = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, ceiling), hard))
