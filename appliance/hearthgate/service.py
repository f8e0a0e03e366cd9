"""Builds the objects and starts them: the one place where things are wired."""

import asyncio
import inspect
import logging
import os
import resource
import signal
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from hearthgate.authority import Authority
from hearthgate.config import Config
from hearthgate.errors import UserError
from hearthgate.lan import HomeNetwork, authority, listening_socket
from hearthgate.proxy.budget import Budget
from hearthgate.proxy.connection import Shared
from hearthgate.proxy.dialer import Dialer, system_resolve
from hearthgate.proxy.exchange import Exchanges
from hearthgate.proxy.listener import Listener
from hearthgate.proxy.not_web import ProtocolGuess
from hearthgate.proxy.origins import Origins
from hearthgate.proxy.partial import Memory
from hearthgate.proxy.pictures import PictureGate
from hearthgate.proxy.trust import Trust
from hearthgate.scan.scanner import Scanner
from hearthgate.store.activity import ActivityLog
from hearthgate.store.live import LiveHousehold
from hearthgate_models.errors import ModelError
from hearthgate_models.library import current_model
from hearthgate_models.manifest import load_manifest

POLL_SECONDS = 0.25
FLUSH_SECONDS = 1.0
SAVE_ZONES_SECONDS = 60.0
UPKEEP_SECONDS = 1.0
OPEN_FILES = 2**14

log = logging.getLogger(__name__)


async def serve(config: Config, announce: Callable[[str], None]) -> None:
    """Run until SIGINT or SIGTERM."""
    _allow_many_connections()
    async with Service(config, announce) as service:
        await service.start_proxy()
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        announce("Hearthgate is ready.")
        await stop.wait()


class Service(AsyncExitStack):
    """Whatever is started is stopped again, in reverse, on the way out."""

    def __init__(self, config: Config, announce: Callable[[str], None]) -> None:
        super().__init__()
        self._config, self._announce = config, announce
        self._home = HomeNetwork(config.home_networks)
        self._household = LiveHousehold(config.state_dir)
        self._activity = ActivityLog(config.state_dir)
        self.push_async_callback(self._activity.flush)
        self.push_async_callback(self._household.save_zones)
        self._every(POLL_SECONDS, self._household.refresh)
        self._every(FLUSH_SECONDS, self._activity.flush)
        self._every(SAVE_ZONES_SECONDS, self._household.save_zones)

    async def start_proxy(self) -> None:
        config = self._config
        scanner = Scanner(current_model(config.state_dir), config.workers)
        trust, ca = Trust(config.upstream_ca), Authority(config.state_dir)
        await scanner.start()
        gate = PictureGate(self._household, scanner, self._activity, Budget())
        self.push_async_callback(lambda: gate.scanner.stop())
        self._every(UPKEEP_SECONDS, lambda: self._follow_model(gate))

        dialer = Dialer(system_resolve)
        origins = Origins(dialer, trust)
        self.callback(origins.close_idle, 0)
        self._every(UPKEEP_SECONDS, origins.close_idle)

        protocols = ProtocolGuess(dialer)
        exchanges = Exchanges(self._household, self._activity, origins, gate, protocols, Memory())
        shared = Shared(self._household, self._activity, ca, dialer, protocols, exchanges)
        listener = Listener(shared, self._home)
        sock = self._listen("proxy", config.proxy_port)
        self._spawn(listener.run(sock))
        self._every(POLL_SECONDS, listener.review_connections)

        if config.demo:
            from hearthgate.demo import gallery

            proxy = sock.getsockname()[:2]
            self._announce(await self.enter_async_context(gallery(config.state_dir, ca, trust, proxy)))

    async def _follow_model(self, gate: PictureGate) -> None:
        """Move to a model that was switched or calibrated. The old one serves until the new one runs."""
        old = gate.scanner
        with suppress(ModelError, UserError):
            model = await asyncio.to_thread(current_model, self._config.state_dir)
            if (model, load_manifest(model)) != (old.model, old.manifest):
                new = Scanner(model, self._config.workers)
                await new.start()
                gate.scanner = new
                log.info("Now scanning with %s", new.manifest.name)
                try:
                    await old.drain()
                finally:
                    await old.stop()

    def _listen(self, part: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        try:
            sock = self.enter_context(listening_socket(self._config.listen, port, kind))
        except OSError as error:
            raise UserError(
                f"The {part} cannot listen on {authority(self._config.listen, port)}: "
                f"{os.strerror(error.errno or 0).lower()}. Change --listen or --{part.lower()}-port."
            ) from error
        self._announce(f"{part}: {authority(*sock.getsockname()[:2])}")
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
