"""Opening connections on a device's behalf, only to addresses that it may reach."""

import asyncio
import os
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from typing import Any
from weakref import WeakValueDictionary

from aiohappyeyeballs import start_connection

from hearthgate.http.budget import MemoryBudget
from hearthgate.http.messages import Destination, Refusal, RequestFailure
from hearthgate.http.stream import Stream
from hearthgate.http.tls import TlsSession
from hearthgate.policy.admission import admit, admit_aliases
from hearthgate.policy.decisions import Action
from hearthgate.policy.domains import NOWHERE, canonical_ip, with_superdomains
from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.policy.local_admission import follow_records
from hearthgate.policy.private_names import is_private_name
from hearthgate.policy.safe_search import has_safe_server
from hearthgate.policy.self_check import SELF_CHECK_ADDRESS
from hearthgate.proxy.upstream.admin_route import AdminSite
from hearthgate.proxy.upstream.resumption import SessionKey
from hearthgate.proxy.upstream.trust import covers
from hearthgate.store.live import LiveHousehold
from hearthgate.system.lan import is_box_only, is_loopback, shares_a_link
from hearthgate.system.proxy_protocol import UNKNOWN_PORT, ProxyHeader
from hearthgate.system.sockets import Endpoint, endpoint, tune_connection

CONNECT_SECONDS = 15.0
# The next address is tried after this long, while the earlier attempts go on (Happy Eyeballs, RFC 8305).
NEXT_ADDRESS_SECONDS = 0.25

Resolve = Callable[[str], Awaitable[tuple[Sequence[str], Sequence[str]]]]
"""Returns a host's addresses, and the CNAME aliases that led to them.

Raises `ConnectionError` if no DNS server answers.
"""


class Dialer:
    """Opens every upstream connection.

    It never lets another machine reach an address that is private to the box, nor a device that is away reach
    the home. It applies the policy to a host's CNAMEs, and it tells the admin site whose connection it is.
    """

    def __init__(
        self, resolve: Resolve, household: LiveHousehold, admin: AdminSite, budget: MemoryBudget
    ) -> None:
        self._budget = budget
        self._resolve = resolve
        self._household = household
        self._admin = admin
        self._open: WeakValueDictionary[tuple[Endpoint, Endpoint], Stream] = WeakValueDictionary()

    def made(self, source: Endpoint, target: Endpoint) -> bool:
        """Tell whether the dialer opened this connection. Accepting one means that a request has looped."""
        return (source, target) in self._open

    async def connect(
        self,
        client: str,
        destination: Destination,
        context: ssl.SSLContext | None,
        session: ssl.SSLSession | None = None,
    ) -> Stream:
        """Open a connection, with TLS if there is a context, and charge it to the client's device.

        Raises `RequestFailure`, except that `SSLCertVerificationError` is left for the caller, who may be
        able to complete the certificate's chain.
        """
        host = destination.name
        device = await self._household.identify(client)
        stream = Stream(
            self._budget.account(device.id),
            TlsSession(context, host, destination.protocols, session) if context else None,
        )
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await self._open_stream(stream, client, destination)
        except ssl.SSLCertVerificationError:
            raise
        except TimeoutError:
            raise RequestFailure(504, "The site did not answer", f"Connecting to {host} timed out.") from None
        except OSError as error:
            raise certificate_demand(stream, host) or _connection_failure(host, error) from None
        if stream.tls and not _is_for_host(stream.tls.ssl, host):
            stream.abort()
            detail = f"The certificate of {host} cannot be trusted: it is for another site (name mismatch)."
            raise RequestFailure(502, "The site's certificate is not valid", detail)
        return stream

    async def session_key(self, client: str, destination: Destination) -> SessionKey:
        device = await self._household.identify(client)
        return SessionKey(device.id, client, destination.name, destination.port)

    async def permitted_addresses(self, client: str, host: str) -> list[str]:
        """Resolve a host to the addresses that the client may reach, or raise `RequestFailure` if none."""
        if host == NOWHERE:  # The device still has a blocked DNS answer in its cache.
            raise RequestFailure(503, "The site was blocked a moment ago", "Try again in a minute.")
        target = await self._follow_records(client, host)
        found: Sequence[str] = [target]
        if not canonical_ip(target):
            try:
                found, aliases = await self._resolve(target)
            except ConnectionError:
                detail = (
                    f"Hearthgate asked where {host} is, and got no answer. The address may be right, but the "
                    "internet connection may be down. Try again in a minute, or tell a parent."
                )
                raise RequestFailure(504, "The site could not be looked up", detail) from None
            if aliases:
                await self._admit_aliases(client, host, target, aliases)
        addresses = [address for address in map(canonical_ip, found) if address]
        if not addresses:
            raise RequestFailure(502, "The site was not found", f"The name {host} could not be resolved.")
        # The check is on the addresses that get dialled, so no spelling or DNS answer gets round it.
        permitted = [address for address in addresses if is_loopback(client) or not is_box_only(address)]
        if not permitted:
            raise RequestFailure(
                403, "This address is not reachable", f"{host} is private to the Hearthgate box."
            )
        if self._household.is_away(client):
            away = self._household.policy.away
            permitted = [
                address for address in permitted if not (away.is_home(address) or shares_a_link(address))
            ]
            if not permitted:
                detail = f"{host} is at home. A device cannot reach it while its WireGuard connection is on."
                raise RequestFailure(403, "This address is not reachable", detail)
        return permitted

    async def _follow_records(self, client: str, host: str) -> str:
        """Return the host that a parent's aliases lead to. Raises `Refusal` if that is refused."""
        policy = self._household.policy
        if canonical_ip(host) or not policy.local.values(host):
            return host
        device = await self._household.identify(client)
        now = time.time()
        # The request has been admitted already, perhaps as a part of an open page.
        admitted = admit(policy, device, host, now)._replace(action=Action.PASS, server=None)
        decision = follow_records(policy, device, host, admitted, now)
        if decision.action is Action.REFUSE:
            raise Refusal(host, decision)
        if decision.action is Action.FAIL:
            raise RequestFailure(502, "The site was not found", f"{host}: {decision.reason}.")
        return decision.server or host

    async def _admit_aliases(self, client: str, host: str, target: str, aliases: Sequence[str]) -> None:
        """Raise `Refusal` if a CNAME of the target is refused, unless a parent has allowed the target."""
        policy = self._household.policy
        device = await self._household.identify(client)
        now = time.time()
        if not (refusal := admit_aliases(policy, device, host, aliases, now)):
            return
        decision = admit(policy, device, host, now)
        # A host that is shut out is dialled only for a part of an open page.
        if decision.is_opening or decision.cause.shuts_out:
            device = device.unconfined()
            refusal = admit_aliases(policy, device, host, aliases, now)
        if refusal and not admit(policy, device, target, now).allowed:
            raise Refusal(host, refusal)

    async def _dial(self, client: str, destination: Destination) -> socket.socket:
        if client == SELF_CHECK_ADDRESS:
            addresses = ["127.0.0.1"]
            port = self._admin.self_check_port
        elif self._admin.is_named(destination.address):
            addresses = [self._admin.address]
            port = self._admin.ports[0]
        else:
            addresses = await self.permitted_addresses(client, self._where(destination))
            port = destination.port
        sock = await start_connection(
            [_address_info(address, port) for address in addresses],
            happy_eyeballs_delay=NEXT_ADDRESS_SECONDS if len(addresses) > 1 else None,
        )
        # However the admin site was reached, it must learn whose connection this is, or it would see the box.
        if port in self._admin.ports:
            peer = endpoint(sock.getpeername())
            if self._admin.is_at(*peer):
                sock.send(ProxyHeader((client, UNKNOWN_PORT), peer).encode())
        return sock

    def _where(self, destination: Destination) -> str:
        """Dial a public name by its records if they lift the lists, or its real site would be open too."""
        name = destination.name
        domains = with_superdomains(name)
        is_lifted = self._household.policy.local.is_local(domains) and not is_private_name(name)
        return name if is_lifted and not has_safe_server(name) else destination.address

    async def _open_stream(self, stream: Stream, client: str, destination: Destination) -> None:
        with ExitStack() as on_failure:
            on_failure.callback(stream.abort)
            sock = on_failure.enter_context(await self._dial(client, destination))
            tune_connection(sock)
            self._open[endpoint(sock.getsockname()), endpoint(sock.getpeername())] = stream
            await stream.open(sock)
            on_failure.pop_all()


def certificate_demand(stream: Stream, host: str) -> RequestFailure | None:
    """Explain why an origin would not answer, if it had asked for a client certificate."""
    if not (stream.tls and stream.tls.was_asked_for_certificate):
        return None
    return RequestFailure(
        502,
        "This site wants your device's own ID",
        f"{host} asks for a certificate that only your device has, and Hearthgate cannot show it for you. "
        "A parent can let the site through under “What broke?”.",
        InterceptionFailure.CLIENT_CERTIFICATE,
    )


def _connection_failure(host: str, error: OSError) -> RequestFailure:
    if isinstance(error, ssl.SSLError):
        cause = str(error.reason).lower().replace("_", " ")
        detail = f"The secure connection to {host} failed: {cause}."
        return RequestFailure(502, "No secure connection to the site", detail)
    cause = os.strerror(error.errno).lower() if error.errno else "the connection failed"
    return RequestFailure(502, "The site cannot be reached", f"{host}: {cause}.")


def _is_for_host(connection: ssl.SSLObject, host: str) -> bool:
    """Tell whether the origin's certificate names the host. A probe verifies nothing, so any name will do."""
    if connection.context.verify_mode == ssl.CERT_NONE:
        return True
    certificate: dict[str, Any] = connection.getpeercert() or {}
    return covers(certificate.get("subjectAltName", ()), host)


def _address_info(address: str, port: int) -> tuple[int, int, int, str, Endpoint]:
    """Describe an address as `getaddrinfo` would."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port)
