"""Accepting connections for the admin site."""

import asyncio
import socket
import ssl
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from aiohttp import web

from hearthgate.ca import CertificateAuthority
from hearthgate.policy.domains import canonical_ip
from hearthgate.store.database import open_settings
from hearthgate.store.household import credentials
from hearthgate.store.live import LiveHousehold
from hearthgate.system.lan import HomeNetwork, is_loopback, own_addresses
from hearthgate.system.proxy_protocol import ProxyHeaderError, read_proxy_header
from hearthgate.system.sockets import Endpoint, endpoint, peek
from hearthgate_admin.app import AdminApp, is_our_host

OPENING_SECONDS = 15
IDLE_SECONDS = 60
MAX_CONNECTIONS_PER_ADDRESS = 64
_TLS_HANDSHAKE = b"\x16"


class AdminServer:
    def __init__(
        self,
        state_dir: Path,
        household: LiveHousehold,
        ca: CertificateAuthority,
        home: HomeNetwork,
        ports: tuple[int, ...],
    ) -> None:
        self._ca, self._home = ca, home
        self._callers: dict[web.RequestHandler, str] = {}
        self._opening: Counter[str] = Counter()
        self._app = AdminApp(state_dir, household, ca, ports, self._callers)
        self._runner = web.AppRunner(
            self._app.application(), access_log=None, keepalive_timeout=IDLE_SECONDS, shutdown_timeout=1
        )
        with closing(open_settings(state_dir)) as db:
            self.setup_code = credentials.setup_code(db)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def serve(self, sock: socket.socket, peer: Endpoint) -> None:
        address = peer[0]
        for handler in [each for each in self._callers if not each.connected]:
            del self._callers[handler]
        open_now = self._opening[address] + sum(each == address for each in self._callers.values())
        self._opening[address] += 1
        try:
            with sock, suppress(OSError, EOFError, ProxyHeaderError):
                if self._home.member(address) and (
                    open_now < MAX_CONNECTIONS_PER_ADDRESS or _is_the_box(address)
                ):
                    async with asyncio.timeout(OPENING_SECONDS):
                        await self._hand_over(sock, address)
        finally:
            self._opening -= Counter([address])

    async def _hand_over(self, sock: socket.socket, caller: str) -> None:
        if _is_the_box(caller):
            header = await read_proxy_header(sock)
            if header:
                caller = header.source[0]
        start = await peek(sock, 1)
        context = self._context(endpoint(sock.getsockname())[0]) if start[:1] == _TLS_HANDSHAKE else None
        if self._runner.server:
            handler = self._runner.server()
            connecting = asyncio.get_running_loop().connect_accepted_socket
            await connecting(lambda: handler, socket.socket(fileno=sock.detach()), ssl=context)
            self._callers[handler] = caller

    def _context(self, local_address: str) -> ssl.SSLContext:
        def choose(connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> None:
            # Only the box's own names: a certificate for any other would be one to impersonate it with.
            if name and is_our_host(name.lower()) and not canonical_ip(name):
                connection.context = self._ca.context_for(name.lower())

        context = self._ca.context_for(local_address)
        context.sni_callback = choose
        return context


def _is_the_box(address: str) -> bool:
    return is_loopback(address) or address in own_addresses()
