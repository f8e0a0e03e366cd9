"""One run of `hearthgate serve`, from its locks to the signal that ends it."""

import asyncio
import gc
import resource
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack

from hearthgate.config import Config
from hearthgate.control.lock import sole_service
from hearthgate.service.shared import Service
from hearthgate.store.household.upstreams import refuse_the_box
from hearthgate.system.allocator import TRIM_SECONDS, limit_freed_memory, release_freed_memory
from hearthgate.system.systemd import notify

PARTS = ("admin", "dns", "proxy")
OPEN_FILES = 2**14


async def run_service(config: Config, announce: Callable[[str], None]) -> None:
    """Run until SIGINT or SIGTERM."""
    for server in config.upstream_dns:
        refuse_the_box(server, [config.dns_port], config.listen)
    _allow_many_connections()
    limit_freed_memory()
    parts = [part for part in PARTS if part in config.only or not config.only]
    async with AsyncExitStack() as stack:
        # The locks come first, so that a run which is refused has touched nothing.
        for part in parts:
            stack.enter_context(sole_service(config.state_dir, part))
        service = await stack.enter_async_context(Service(config, announce))
        service.every(TRIM_SECONDS, release_freed_memory)
        for part in parts:
            await _start(part, service)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        announce("Hearthgate is ready.")
        notify("READY=1")
        await stop.wait()


async def _start(part: str, service: Service) -> None:
    """Import a part only as it starts, so that a process which runs one part loads only that part."""
    match part:
        case "admin":
            from hearthgate.service.admin import start_admin

            # Reading a policy sets off collections, each of which would otherwise walk all the modules.
            gc.freeze()
            await start_admin(service)
        case "dns":
            from hearthgate.service.dns import start_dns

            await start_dns(service)
        case "proxy":
            from hearthgate.service.proxy import start_proxy

            await start_proxy(service)


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    ceiling = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, ceiling), hard))
