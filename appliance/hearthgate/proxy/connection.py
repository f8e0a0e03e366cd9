"""What one accepted connection becomes: a refusal, a tunnel, or a series of requests."""

import asyncio
import socket
import ssl
import time
from dataclasses import dataclass
from functools import partial

from hearthgate.ca import CertificateAuthority
from hearthgate.http.client_hello import ClientHello, HelloError
from hearthgate.http.http1 import IDLE_SECONDS, serve_http1
from hearthgate.http.http2 import serve_http2
from hearthgate.http.messages import (
    Client,
    Destination,
    Downstream,
    Headers,
    Refusal,
    Request,
    RequestFailure,
    Response,
)
from hearthgate.http.stream import SILENCE_SECONDS, Stream, relay
from hearthgate.policy.admission import ENCRYPTED_DNS, admit_all
from hearthgate.policy.decisions import Action, Decision
from hearthgate.policy.domains import CHECK_DOMAIN, canonical_ip
from hearthgate.policy.household import Device, Mode
from hearthgate.proxy.alpn import AlpnClassifier
from hearthgate.proxy.exchange import ExchangeRunner
from hearthgate.proxy.protocol_sniffing import (
    SniffedProtocol,
    may_be_http,
    read_connect,
    redirected_from,
    send_failure_page,
    sniff_protocol,
    sniff_protocol_or_greeting,
    turn_away,
)
from hearthgate.proxy.upstream.dialer import Dialer, keep_alive
from hearthgate.proxy.upstream.pool import UpstreamPool
from hearthgate.store.activity.tls_failures import HUNG_UP, REJECTED
from hearthgate.store.activity.writer import ActivityLog, Kind
from hearthgate.store.live import LiveHousehold
from hearthgate.system.sockets import Endpoint, endpoint

OPENING_SECONDS = 30.0
HTTPS_PORT = 443
DNS_PORTS = (53, 853)

_WEB_PORTS = (80, HTTPS_PORT)
_WEB_PROTOCOLS = ("h2", "http/1.1")
_NOT_THE_WEB = Decision(Action.TUNNEL, "not web traffic")


@dataclass(frozen=True, slots=True)
class ProxyContext:
    household: LiveHousehold
    activity: ActivityLog
    authority: CertificateAuthority
    dialer: Dialer
    protocols: AlpnClassifier
    exchanges: ExchangeRunner
    upstream: UpstreamPool


class Connection:
    def __init__(self, shared: ProxyContext, sock: socket.socket, peer: Endpoint, device: Device) -> None:
        task = asyncio.current_task()
        assert task
        self._shared, self._peer, self._device, self._task = shared, peer, device, task
        self._sock = sock
        self._stream: Stream | None = None
        self._early_origin: Stream | None = None
        self._target: Endpoint | None = None
        self._host = ""
        self._admitted: Decision | None = None

    async def run(self) -> None:
        try:
            await self._serve()
        except RequestFailure as failure:
            self._record(failure.decision)
            send_failure_page(self._sock, failure)
        except HelloError as error:
            self._record(Decision(Action.REFUSE, f"the TLS hello is not valid: {error}"))
        except (OSError, EOFError):
            pass  # the device hung up or fell silent
        except asyncio.CancelledError:
            pass  # a task that ended with it would keep its frames, and any picture in them, in a cycle
        finally:
            (self._stream or self._sock).close()
            self._drop_early_origin()

    def recheck(self) -> None:
        if self._admitted and self._admit().action is not self._admitted.action:
            self._task.cancel()

    async def _serve(self) -> None:
        keep_alive(self._sock)
        async with asyncio.timeout(OPENING_SECONDS):
            opening = await self._open()
        hello = opening if isinstance(opening, ClientHello) else None
        self._host = (hello and hello.server_name) or self._host
        if opening is SniffedProtocol.HTTP or not (hello or self._target):
            await self._serve_requests(await self._accept(), None)
            return
        if not self._host:
            return
        self._admitted = decision = self._admit()
        if hello and await self._should_intercept(hello, decision):
            await self._intercept(hello)
        elif decision.action is Action.REFUSE:
            self._record(decision)
            turn_away(self._sock, opening)
        elif decision.action is not Action.PASS and self._is_dns(hello):
            self._record(ENCRYPTED_DNS)
        elif decision.action is Action.INTERCEPT:
            await self._tunnel(_NOT_THE_WEB._replace(server=decision.server))
        else:
            await self._tunnel(decision)

    async def _open(self) -> ClientHello | SniffedProtocol:
        """Learn where the connection is headed, and what it begins with."""
        if redirected := redirected_from(self._sock):
            self._target, self._host = redirected, redirected[0]
        opening = await self._sniff_protocol()
        if self._shared.dialer.made(self._peer, redirected or endpoint(self._sock.getsockname())):
            raise RequestFailure(
                508, "The request loops back", "This address leads to the Hearthgate proxy itself."
            )
        return await self._answer_connect() if opening is SniffedProtocol.CONNECT else opening

    async def _answer_connect(self) -> ClientHello | SniffedProtocol:
        self._target = await read_connect(self._sock)
        self._host = self._target[0]
        decision = self._admit()
        if decision.action is Action.REFUSE and self._device.mode is not Mode.PICTURES:
            raise Refusal(self._host, decision)
        if canonical_ip(self._host):
            await self._shared.dialer.permitted_addresses(self._peer[0], self._host)
        self._sock.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
        if self._device.mode is Mode.UNFILTERED:
            return SniffedProtocol.OTHER  # without waiting, since in some protocols the server speaks first
        opening = await self._sniff_protocol()
        if opening is SniffedProtocol.CONNECT:
            raise RequestFailure(403, "Another proxy cannot be used", "Its traffic would not be filtered.")
        return opening

    async def _sniff_protocol(self) -> ClientHello | SniffedProtocol:
        if not self._target or self._target[1] in _WEB_PORTS:
            return await sniff_protocol(self._sock)
        opening = await sniff_protocol_or_greeting(self._sock, self._dial_early)
        if opening is not SniffedProtocol.GREETED:
            self._drop_early_origin()
        return opening

    async def _dial_early(self) -> Stream | None:
        if self._admit().action is not Action.REFUSE and not self._is_dns(None):
            self._early_origin = await self._shared.dialer.connect(self._peer[0], self._destination(), None)
        return self._early_origin

    def _drop_early_origin(self) -> None:
        if self._early_origin:
            self._early_origin.close()
            self._early_origin = None

    def _admit(self) -> Decision:
        policy = self._shared.household.policy
        self._device = policy.devices.get(self._device.id, self._device)
        return admit_all(policy, self._device, (self._host, self._destination().address), time.time())

    def _destination(self) -> Destination:
        address, port = self._target or (self._host, HTTPS_PORT)
        return Destination(self._host, address, port, tls=True)

    def _is_dns(self, hello: ClientHello | None) -> bool:
        return self._destination().port in DNS_PORTS or (hello is not None and "dot" in hello.protocols)

    async def _should_intercept(self, hello: ClientHello, decision: Decision) -> bool:
        if decision.action is Action.REFUSE:  # for the block page, if the device would believe it
            return self._device.mode is Mode.PICTURES and "http/1.1" in (hello.protocols or ["http/1.1"])
        if decision.action is not Action.INTERCEPT or self._is_dns(hello):
            return False
        return await self._shared.protocols.is_web(self._peer[0], self._destination(), hello)

    async def _intercept(self, hello: ClientHello) -> None:
        try:
            stream = await self._accept(self._shared.authority.context_for(self._host, _WEB_PROTOCOLS))
        except OSError as error:
            self._note_failed_handshake(hello, error)
            return
        if hello.protocols or may_be_http(await stream.peek(OPENING_SECONDS)):
            await self._serve_requests(stream, hello)
        elif (decision := self._admit()).action is Action.REFUSE:
            self._record(decision)
        else:
            origin = await self._shared.upstream.connect(self._peer[0], self._destination())
            self._record(_NOT_THE_WEB)
            await relay(stream, origin)

    def _note_failed_handshake(self, hello: ClientHello, error: OSError) -> None:
        if self._admitted and self._admitted.action is Action.REFUSE:
            self._record(self._admitted)
            return
        self._record(REJECTED if isinstance(error, ssl.SSLError) else HUNG_UP, Kind.BREAKAGE)
        if hello.offers_only_http2:
            self._shared.protocols.note_grpc(self._peer[0], self._host, self._destination().port)

    async def _serve_requests(self, stream: Stream, hello: ClientHello | None) -> None:
        stream.on_hangup = self._task.cancel
        is_http2 = (await stream.peek(IDLE_SECONDS)).startswith(b"PRI * ") or stream.protocol == "h2"
        serve = serve_http2 if is_http2 else serve_http1
        handle = self._shared.exchanges.handle if hello else self._handle_plain
        await serve(stream, partial(handle, Client(self._peer[0], self._target, hello)))

    async def _handle_plain(self, client: Client, request: Request, downstream: Downstream) -> None:
        """The revocation list comes before any rule, or a block page could not be trusted."""
        authority = self._shared.authority
        if request.target.endswith(authority.revocation_path):
            headers = Headers({"Content-Type": "application/pkix-crl"})
            await downstream.send(Response(200, headers, authority.revocation_list()))
        else:
            await self._shared.exchanges.handle(client, request, downstream)

    async def _tunnel(self, decision: Decision) -> None:
        destination = self._destination()
        # An exemption is not for whatever address claims the name.
        if decision.server or decision.by_name or self._host == CHECK_DOMAIN:
            destination = destination._replace(address=decision.server or self._host)
        origin = self._early_origin or await self._shared.dialer.connect(self._peer[0], destination, None)
        try:
            self._record(decision)
            await relay(await self._accept(), origin)
        finally:
            origin.close()

    async def _accept(self, context: ssl.SSLContext | None = None) -> Stream:
        stream = Stream(half_close=context is None)
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: stream,
            socket.socket(fileno=self._sock.detach()),
            ssl=context,
            ssl_handshake_timeout=OPENING_SECONDS if context else None,
            # When this runs out, uvloop drops the end of a reply that a slow reader has yet to take.
            ssl_shutdown_timeout=SILENCE_SECONDS if context else None,
        )
        self._stream = stream
        return stream

    def _record(self, decision: Decision, kind: Kind = Kind.CONNECTION) -> None:
        self._shared.activity.record(self._device.id, kind, self._host, decision)
