"""What one accepted connection becomes: a refusal, a tunnel, or a series of requests."""

import asyncio
import socket
import ssl
import time
from dataclasses import dataclass, field
from functools import partial

from hearthgate.ca import CertificateAuthority
from hearthgate.http.budget import BudgetError, Holder, MemoryBudget, StallKind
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
from hearthgate.http.relay import relay
from hearthgate.http.splice import tunnel_bytes
from hearthgate.http.stream import TLS_STREAM_BYTES, Stream
from hearthgate.http.tls import TlsSession
from hearthgate.policy.admission import ENCRYPTED_DNS, THE_BOX, admit, admit_all
from hearthgate.policy.apps import INTERNET_CHECK, PASSED_APP, is_internet_check, passes_app
from hearthgate.policy.calls import is_call, may_check_internet
from hearthgate.policy.catalogue import VPNS
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import CHECK_DOMAIN, canonical_ip
from hearthgate.policy.interception_failures import rejection
from hearthgate.policy.name_blocks import is_service_blocked
from hearthgate.policy.new_devices import current_device
from hearthgate.policy.page_parts import has_open_pages
from hearthgate.policy.people import Device, Mode
from hearthgate.policy.tunnels import refuse_tunnel
from hearthgate.proxy.alpn import AlpnClassifier
from hearthgate.proxy.exchange import ExchangeRunner
from hearthgate.proxy.meter import Flow, Source, TimeMeter
from hearthgate.proxy.protocol_sniffing import (
    SniffedProtocol,
    may_be_http,
    read_connect,
    redirected_from,
    send_failure_page,
    sniff_protocol,
    sniff_protocol_or_greeting,
    turn_away,
    whole_opening,
)
from hearthgate.proxy.rejections import Rejections
from hearthgate.proxy.upstream.dialer import Dialer
from hearthgate.proxy.upstream.pool import UpstreamPool
from hearthgate.store.activity.writer import ActivityKind, ActivityLog
from hearthgate.store.live import LiveHousehold
from hearthgate.system.sockets import Endpoint, endpoint, peek, tune_connection

# How long a client may take to say what it wants, and again to complete the TLS handshake.
OPENING_SECONDS = 30.0
# What a connection is charged for its task and its socket, before it has a `Stream`.
CONNECTION_BYTES = 8 * 2**10
HTTPS_PORT = 443
DNS_PORTS = (53, 853)  # These carry plain DNS and DoT.

_WEB_PORTS = (80, HTTPS_PORT)
_WEB_PROTOCOLS = ("h2", "http/1.1")
_HTTP2_PREFACE_START = b"PRI * "  # RFC 9113, 3.4
_NOT_THE_WEB = Decision(Action.TUNNEL, "not web traffic")


@dataclass(frozen=True, slots=True)
class ProxyContext:
    """The long-lived objects that all connections share."""

    household: LiveHousehold
    activity: ActivityLog
    ca: CertificateAuthority
    dialer: Dialer
    protocols: AlpnClassifier
    exchanges: ExchangeRunner
    upstream: UpstreamPool
    budget: MemoryBudget
    meter: TimeMeter
    rejections: Rejections = field(default_factory=Rejections)


class Connection:
    """One connection from a device, from its first byte to its close.

    It learns where the connection is headed, from the firewall's redirect or from CONNECT, and peeks at what
    the client sends first. Then:

    - Plain HTTP is served request by request, and each exchange is admitted by itself.
    - TLS is admitted by its SNI and its address, and is intercepted, tunnelled or refused.
    - Any other protocol is admitted by where it is headed and how it opens, and is tunnelled or refused.

    The socket is only peeked at until that choice is made, so a tunnel's origin gets every byte that follows
    the CONNECT. A `Connection` must be made in the task that runs it, since cancelling that task ends it.
    """

    def __init__(self, shared: ProxyContext, sock: socket.socket, peer: Endpoint, device: Device) -> None:
        task = asyncio.current_task()
        assert task
        self._task = task
        self._shared = shared
        self._sock = sock
        self._peer = peer
        self._client = peer[0]
        self._device = device
        self._away_key = self._current_away_key()
        self._lease = Holder(shared.budget.account(device.id), task.cancel).traffic(CONNECTION_BYTES)
        self._flow = Flow(shared.meter, device.id)
        # The stream takes the socket over once the sniffing is done.
        self._stream: Stream | None = None
        # The origin is dialled early if the client is silent, in case the origin speaks first.
        self._early_origin: Stream | None = None
        # The target comes from CONNECT or the redirect. The host is the SNI, or else the target's host.
        self._target: Endpoint | None = None
        self._host = ""
        # Plain HTTP is never admitted as a whole connection, so this stays None for it.
        self._admitted: Decision | None = None
        self._hello: ClientHello | None = None
        # These are the client's first bytes, if they are neither TLS nor HTTP.
        self._opening = b""
        self._serves_requests = False

    async def run(self) -> None:
        """Serve the connection to its end, record any failure, and close the socket."""
        try:
            await self._serve()
        except RequestFailure as failure:
            self._record(failure.decision)
            send_failure_page(self._sock, failure)
        except HelloError as error:
            self._record(Decision(Action.REFUSE, f"the TLS hello is not valid: {error}"))
        except (OSError, EOFError, BudgetError):
            pass  # The device hung up, fell silent, or has no room for another connection.
        except asyncio.CancelledError:
            # A task that ended with this exception would hold its traceback in a reference cycle, and with
            # it any picture that the frames refer to.
            pass
        finally:
            self._flow.close()
            self._lease.release()
            if self._stream:
                self._stream.close()
            else:
                self._sock.close()
            self._drop_early_origin()

    def recheck(self) -> None:
        """End the connection if the policy would no longer treat it as it did at the start."""
        if self._away_key != self._current_away_key():
            self._task.cancel()
        if not self._admitted:
            return
        decision = self._admit()
        # Each request is rechecked too. A page that has just made its site adult still needs its block page.
        needs_page = self._serves_requests and decision.cause is Cause.SITE_SCORE
        if decision.action is not self._admitted.action and not (
            needs_page or self._may_serve_parts(decision)
        ):
            self._task.cancel()

    def _current_away_key(self) -> str | None:
        """Return the key that the client's address belongs to, if it is a device that is away."""
        peer = self._shared.household.policy.away.peers.get(self._client)
        return peer.public_key if peer else None

    def _may_serve_parts(self, decision: Decision) -> bool:
        """Whether the host is only shut out, and so may be in the middle of a video on an open page."""
        is_shut_out = self._serves_requests and decision.cause.shuts_out
        return is_shut_out and has_open_pages(self._shared.household.policy, self._device, time.time())

    async def _serve(self) -> None:
        tune_connection(self._sock)
        async with asyncio.timeout(OPENING_SECONDS):
            opening = await self._open()
        hello = opening if isinstance(opening, ClientHello) else None
        self._hello = hello
        if hello and hello.server_name:
            self._host = hello.server_name
        # Unknown bytes that are headed nowhere also go to the HTTP parser, which answers them with a 400.
        if opening is SniffedProtocol.HTTP or not (hello or self._target):
            await self._serve_requests(await self._accept(), None)
            return
        if not self._host:  # TLS that is sent to the proxy's own port without SNI names no origin.
            return
        if opening is SniffedProtocol.OTHER and self._device.mode is not Mode.UNFILTERED:
            self._opening = await whole_opening(partial(peek, self._sock))
        decision = self._admit()
        self._admitted = decision
        if hello and await self._should_intercept(hello, decision):
            await self._intercept(hello)
        elif decision.action is Action.REFUSE:
            self._record(decision)
            turn_away(self._sock, opening)
        elif decision.action is not Action.PASS and self._is_dns(hello):
            self._record(ENCRYPTED_DNS)
        elif decision.action is Action.INTERCEPT:
            await self._tunnel(_NOT_THE_WEB._replace(server=decision.server, by_name=decision.is_opening))
        else:
            await self._tunnel(decision)

    async def _open(self) -> ClientHello | SniffedProtocol:
        """Learn where the connection is headed, and what it begins with."""
        if redirected := redirected_from(self._sock):
            self._target = redirected
            self._host = redirected[0]
        opening = await self._sniff_protocol()
        dialled = redirected if redirected else endpoint(self._sock.getsockname())
        if self._shared.dialer.made(self._peer, dialled):
            raise RequestFailure(
                508, "The request loops back", "This address leads to the Hearthgate proxy itself."
            )
        if opening is SniffedProtocol.CONNECT:
            return await self._answer_connect()
        return opening

    async def _answer_connect(self) -> ClientHello | SniffedProtocol:
        """Accept or refuse a CONNECT request, and return what the client sends after it."""
        self._target = await read_connect(self._sock)
        self._host = self._target[0]
        decision = self._admit()
        # Browsers show no page for a refused CONNECT. A device that trusts the CA is therefore let in, so
        # that it can be shown the block page inside TLS.
        if decision.action is Action.REFUSE and self._device.mode is not Mode.PICTURES:
            raise Refusal(self._host, decision)
        if canonical_ip(self._host):  # A forbidden address raises here, while a page can still be sent.
            await self._shared.dialer.permitted_addresses(self._client, self._host)
        self._sock.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
        if self._device.mode is Mode.UNFILTERED:
            return SniffedProtocol.OTHER  # There is nothing to filter, and the server may speak first.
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
            self._early_origin = await self._shared.dialer.connect(self._client, self._destination(), None)
        return self._early_origin

    def _drop_early_origin(self) -> None:
        if self._early_origin:
            self._early_origin.close()
            self._early_origin = None

    def _admit(self) -> Decision:
        """Ask the current policy about the host, the address and the way that the client opened."""
        policy = self._shared.household.policy
        self._device = current_device(policy, self._device)
        destination = self._destination()
        if self._shared.exchanges.admin.is_reached_by(destination):
            return THE_BOX
        now = time.time()
        decision = admit_all(policy, self._device, (self._host, destination.address), now)
        if decision.cause.shuts_out and is_call(policy, self._device, self._host, destination.port, now):
            decision = admit(policy, self._device.unconfined(), self._host, now)
        is_check_shut_out = decision.cause.shuts_out and self._is_internet_check()
        if is_check_shut_out and may_check_internet(policy, self._device, self._host, now):
            return INTERNET_CHECK
        if self._opening and decision.action in (Action.INTERCEPT, Action.TUNNEL):
            blocks_vpns = is_service_blocked(policy, self._device, VPNS, now) and not decision.allowed
            return refuse_tunnel(self._opening, blocks_vpns=blocks_vpns) or decision
        hello = self._hello
        if decision.action is Action.INTERCEPT and hello and not hello.is_browser:
            if self._is_internet_check():
                return INTERNET_CHECK
            is_passed = passes_app(policy, self._device, self._host, now)
            if is_passed and self._shared.rejections.has(self._device.id, self._host, hello):
                return PASSED_APP
        return decision

    def _is_internet_check(self) -> bool:
        hello = self._hello
        return hello is not None and not hello.is_browser and is_internet_check(self._host, hello.protocols)

    def _destination(self) -> Destination:
        if not self._target:
            return Destination(self._host, self._host, HTTPS_PORT, tls=True)
        address, port = self._target
        return Destination.dialled(self._host, address, port, tls=True)

    def _is_dns(self, hello: ClientHello | None) -> bool:
        """Tell whether the connection leads to another DNS server, which would be a filter bypass."""
        return self._destination().port in DNS_PORTS or (hello is not None and "dot" in hello.protocols)

    async def _should_intercept(self, hello: ClientHello, decision: Decision) -> bool:
        if decision.action is Action.REFUSE:
            # A refused connection is intercepted to show the block page, if the device trusts the CA.
            may_be_browser = not hello.protocols or "http/1.1" in hello.protocols
            return self._device.mode is Mode.PICTURES and may_be_browser
        if decision.action is not Action.INTERCEPT or self._is_dns(hello):
            return False
        return await self._shared.protocols.is_web(self._client, self._destination(), hello)

    async def _intercept(self, hello: ClientHello) -> None:
        """End the client's TLS here. Serve HTTP inside it, and relay anything else over TLS of our own."""
        # If the box cannot make a certificate, the client has rejected nothing.
        context = self._shared.ca.context_for(self._host, _WEB_PROTOCOLS)
        try:
            stream = await self._accept(context)
        except ConnectionAbortedError:
            return  # The budget shed the connection, which says nothing about the client.
        except OSError as error:
            self._note_failed_handshake(hello, error)
            return
        if hello.protocols or may_be_http(await stream.peek(OPENING_SECONDS)):
            await self._serve_requests(stream, hello)
            return
        self._opening = await whole_opening(stream.peek_at_least)
        decision = self._admit()
        if decision.action is Action.REFUSE:
            self._record(decision)
        else:
            origin = await self._shared.upstream.connect(self._client, self._destination())
            self._record(_NOT_THE_WEB)
            self._flow.take_from(Source(self._host, is_web=False))
            await relay(stream, origin)

    def _note_failed_handshake(self, hello: ClientHello, error: OSError) -> None:
        """Record an interception failure, unless the connection was to be refused anyway."""
        if self._admitted and self._admitted.action is Action.REFUSE:
            self._record(self._admitted)
            return
        failure = rejection(by_browser=hello.is_browser, with_alert=isinstance(error, ssl.SSLError))
        self._shared.activity.record_failure(self._device.id, self._host, failure)
        self._shared.rejections.note(self._device.id, self._host, hello)
        self._shared.protocols.note_rejection(self._client, self._destination(), hello)

    async def _serve_requests(self, stream: Stream, hello: ClientHello | None) -> None:
        self._serves_requests = True
        stream.on_hangup = self._task.cancel
        stream.when_quiet = StallKind.IDLE
        is_http2 = _has_preface(await stream.peek(IDLE_SECONDS)) or stream.protocol == "h2"
        serve = serve_http2 if is_http2 else serve_http1
        handle = self._shared.exchanges.handle if hello else self._handle_plain
        await serve(stream, partial(handle, self._flow, Client(self._client, self._target, hello)))

    async def _handle_plain(
        self, flow: Flow, client: Client, request: Request, downstream: Downstream
    ) -> None:
        """Serve the CA's revocation list before any rule applies, or Windows would distrust a block page."""
        ca = self._shared.ca
        if request.target.endswith(ca.revocation_path):
            headers = Headers({"Content-Type": "application/pkix-crl"})
            await downstream.send(Response(200, headers, ca.revocation_list()))
        else:
            await self._shared.exchanges.handle(flow, client, request, downstream)

    async def _tunnel(self, decision: Decision) -> None:
        destination = self._destination()
        if decision.server:
            destination = destination._replace(address=decision.server)
        elif decision.by_name or self._host == CHECK_DOMAIN:
            # An exempt host is resolved here, or any address could escape the filter by claiming its SNI.
            destination = destination._replace(address=self._host)
        origin = self._early_origin
        if not origin:
            origin = await self._shared.dialer.connect(self._client, destination, None)
        try:
            self._record(decision)
            if not self._shared.exchanges.admin.is_reached_by(destination):
                self._flow.take_from(Source(self._host, is_web=destination.port in _WEB_PORTS))
            await relay(await self._accept(), origin, forth=tunnel_bytes, back=tunnel_bytes)
        finally:
            origin.close()

    async def _accept(self, context: ssl.SSLContext | None = None) -> Stream:
        """Hand the socket over to a `Stream`. With a context, complete the TLS handshake too."""
        if context:
            await self._lease.resize(CONNECTION_BYTES + TLS_STREAM_BYTES)
            self._lease.set(CONNECTION_BYTES)  # The stream charges the rest to itself.
        stream = Stream(self._lease.holder.account, TlsSession(context) if context else None)
        async with asyncio.timeout(OPENING_SECONDS):
            await stream.open(socket.socket(fileno=self._sock.detach()))
        self._stream = stream
        self._flow.stream = stream
        return stream

    def _record(self, decision: Decision) -> None:
        self._shared.activity.record(self._device.id, ActivityKind.CONNECTION, self._host, decision)


def _has_preface(start: bytes) -> bool:
    return start.startswith(_HTTP2_PREFACE_START)
