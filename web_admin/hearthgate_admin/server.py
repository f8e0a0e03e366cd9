"""Accepting connections for the admin site."""

import asyncio
import socket
import ssl
from collections import Counter
from contextlib import closing, suppress
from operator import countOf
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
    """Serves the admin site over both HTTP and HTTPS on each port, telling them apart by the first byte.

    It accepts sockets itself, ahead of aiohttp, to learn each connection's caller: the device at the far
    end, which the proxy names in a PROXY header when it relays the connection.
    """

    def __init__(
        self,
        state_dir: Path,
        household: LiveHousehold,
        ca: CertificateAuthority,
        home: HomeNetwork,
        ports: tuple[int, ...],
    ) -> None:
        self._ca = ca
        self._home = home
        # The caller's address for each connection that aiohttp has. The app reads this too.
        self._callers: dict[web.RequestHandler, str] = {}
        # How many connections from each address have yet to be handed to aiohttp.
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
        """Hand an accepted socket to aiohttp, or close it if the peer is not let in."""
        address = peer[0]
        is_let_in = self._lets_in(address)
        self._opening[address] += 1
        try:
            with sock, suppress(OSError, EOFError, ProxyHeaderError):
                if is_let_in:
                    async with asyncio.timeout(OPENING_SECONDS):
                        await self._hand_over(sock, address)
        finally:
            self._opening -= Counter([address])  # Subtracting a counter also drops the entry at zero.

    def _lets_in(self, address: str) -> bool:
        """Only the home network is let in. The box has no limit, since its proxy connects for any device."""
        for closed in [handler for handler in self._callers if not handler.connected]:
            del self._callers[closed]
        if not self._home.member(address):
            return False
        open_now = self._opening[address] + countOf(self._callers.values(), address)
        return open_now < MAX_CONNECTIONS_PER_ADDRESS or _is_the_box(address)

    async def _hand_over(self, sock: socket.socket, caller: str) -> None:
        # Only the box's own proxy may name another caller, or one device could pass for another.
        if _is_the_box(caller):
            header = await read_proxy_header(sock)
            if header:
                caller = header.source[0]
        context = None
        start = await peek(sock, 1)
        if start.startswith(_TLS_HANDSHAKE):
            local_address, _ = endpoint(sock.getsockname())
            context = self._tls_context(local_address)
        if self._runner.server:
            handler = self._runner.server()
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: handler, socket.socket(fileno=sock.detach()), ssl=context
            )
            self._callers[handler] = caller

    def _tls_context(self, local_address: str) -> ssl.SSLContext:
        """Return a context whose certificate is for the host in the SNI, or else for the local address."""

        def choose(connection: ssl.SSLObject | ssl.SSLSocket, host: str | None, _: object) -> None:
            # Only the box's own hosts get a certificate. One for any other host could impersonate that host.
            if host and is_our_host(host.lower()) and not canonical_ip(host):
                connection.context = self._ca.context_for(host.lower())

        # The set-up page takes a handshake as proof that the device trusts the CA, so none may be resumed.
        context = self._ca.new_context(local_address)
        context.sni_callback = choose
        return context


def _is_the_box(address: str) -> bool:
    return is_loopback(address) or address in own_addresses()
