"""What one accepted connection becomes: a refusal, a tunnel, or a series of requests."""

import asyncio
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from hearthgate.authority import Authority
from hearthgate.policy.decisions import ENCRYPTED_DNS, Action, Decision, admit_all
from hearthgate.policy.household import Device, Mode
from hearthgate.policy.names import CHECK_NAME, canonical_ip
from hearthgate.proxy.client_hello import MAX_HELLO_BYTES, ClientHello, HelloError
from hearthgate.proxy.dialer import Dialer, keep_alive
from hearthgate.proxy.exchange import Exchanges
from hearthgate.proxy.http1 import IDLE_SECONDS, serve_http1
from hearthgate.proxy.http2 import serve_http2
from hearthgate.proxy.messages import Client, Destination, Failure, Refusal
from hearthgate.proxy.not_web import ProtocolGuess
from hearthgate.proxy.opening import (
    Opening,
    may_be_http,
    read_connect,
    read_opening,
    redirected_from,
)
from hearthgate.proxy.pages import failure_page
from hearthgate.proxy.stream import Stream, relay
from hearthgate.proxy.wire import encode_head
from hearthgate.sockets import Endpoint, endpoint
from hearthgate.store.activity import ActivityLog, Kind
from hearthgate.store.breakage import HUNG_UP, REJECTED
from hearthgate.store.live import LiveHousehold

OPENING_SECONDS = 30.0
SILENT_CLIENT_SECONDS = 0.2
HTTPS_PORT = 443
DNS_PORTS = (53, 853)

_ACCESS_DENIED = b"\x15\x03\x03\0\x02\x02\x31"  # a fatal TLS alert
_WEB_PORTS = (80, HTTPS_PORT)
_WEB_PROTOCOLS = ("h2", "http/1.1")
_NOT_THE_WEB = Decision(Action.TUNNEL, "not web traffic")


@dataclass(frozen=True, slots=True)
class Shared:
    household: LiveHousehold
    activity: ActivityLog
    authority: Authority
    dialer: Dialer
    protocols: ProtocolGuess
    exchanges: Exchanges


class Connection:
    def __init__(self, shared: Shared, sock: socket.socket, peer: Endpoint, device: Device) -> None:
        task = asyncio.current_task()
        assert task
        self._shared, self._peer, self._device, self._task = shared, peer, device, task
        self._sock = sock
        self._stream: Stream | None = None
        self._greeter: Stream | None = None
        self._target: Endpoint | None = None
        self._host = ""
        self._admitted: Decision | None = None

    async def run(self) -> None:
        try:
            await self._serve()
        except Failure as failure:
            self._record(failure.decision)
            self._reply_with(failure)
        except HelloError as error:
            self._record(Decision(Action.REFUSE, f"the TLS hello is not valid: {error}"))
        except (OSError, EOFError):
            pass  # the device hung up or fell silent
        finally:
            (self._stream or self._sock).close()
            self._drop_greeter()

    def review(self) -> None:
        if self._admitted and self._admit().action is not self._admitted.action:
            self._task.cancel()

    async def _serve(self) -> None:
        keep_alive(self._sock)
        self._target = redirected_from(self._sock)
        async with asyncio.timeout(OPENING_SECONDS):
            opening = await self._read_opening()
        hello = opening if isinstance(opening, ClientHello) else None
        self._host = (hello and hello.server_name) or self._host
        if opening is Opening.HTTP or (not hello and not self._target):
            await self._serve_requests(await self._accept(Stream()), Client(self._peer[0], self._target))
        elif self._host:
            self._admitted = decision = self._admit()
            if hello and await self._should_intercept(hello, decision):
                await self._intercept(hello)
            elif decision.action is Action.REFUSE:
                self._record(decision)
                self._sock.recv(MAX_HELLO_BYTES)
                self._sock.send(_ACCESS_DENIED if hello else b"")
            elif decision.action is not Action.PASS and self._is_dns(hello):
                self._record(ENCRYPTED_DNS)
            else:
                await self._tunnel(
                    _NOT_THE_WEB._replace(server=decision.server)
                    if decision.action is Action.INTERCEPT
                    else decision
                )

    async def _should_intercept(self, hello: ClientHello, decision: Decision) -> bool:
        if decision.action is Action.REFUSE:  # for the block page, if the device would believe it
            return self._device.mode is Mode.PICTURES and "http/1.1" in (hello.protocols or ["http/1.1"])
        if decision.action is not Action.INTERCEPT or self._is_dns(hello):
            return False
        return await self._shared.protocols.is_web(self._peer[0], self._destination(), hello)

    def _is_dns(self, hello: ClientHello | None) -> bool:
        return self._destination().port in DNS_PORTS or (hello is not None and "dot" in hello.protocols)

    async def _first_words(self) -> ClientHello | Opening:
        """In mail, games and the like the server speaks first, so a silent client gets it dialled.

        Silence alone never opens a tunnel, since browsers open spare connections and say nothing on them.
        """
        if not self._target or self._target[1] in _WEB_PORTS:
            return await read_opening(self._sock)
        self._host = self._target[0]
        client, server = (
            asyncio.create_task(read_opening(self._sock)),
            asyncio.create_task(self._await_greeting()),
        )
        try:
            await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
            if client.done():
                self._drop_greeter()
                return client.result()
            return server.result()
        finally:
            client.cancel()
            server.cancel()
            await asyncio.gather(client, server, return_exceptions=True)

    async def _await_greeting(self) -> Opening:
        await asyncio.sleep(SILENT_CLIENT_SECONDS)
        if self._admit().action is not Action.REFUSE and not self._is_dns(None):
            with suppress(Failure, OSError):
                self._greeter = await self._shared.dialer.connect(self._peer[0], self._destination(), None)
                greeting = await self._greeter.read(None)
                if greeting and not b"HTTP/".startswith(greeting[:5]):
                    self._greeter.unread(greeting)
                    return Opening.OTHER
        return await asyncio.Future[Opening]()

    def _drop_greeter(self) -> None:
        if self._greeter:
            self._greeter.close()
            self._greeter = None

    async def _read_opening(self) -> ClientHello | Opening:
        opening = await self._first_words()
        if self._shared.dialer.made(self._peer, self._target or endpoint(self._sock.getsockname())):
            raise Failure(508, "The request loops back", "This address leads to the Hearthgate proxy itself.")
        if opening is Opening.CONNECT:
            self._target = await read_connect(self._sock)
            self._host = self._target[0]
            decision = self._admit()
            if decision.action is Action.REFUSE and self._device.mode is not Mode.PICTURES:
                raise Refusal(self._host, decision)
            if canonical_ip(self._host):
                await self._shared.dialer.permitted_addresses(self._peer[0], self._host)
            self._sock.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
            if self._device.mode is Mode.UNFILTERED:
                return Opening.OTHER  # without waiting, since in some protocols the server speaks first
            opening = await self._first_words()
            if opening is Opening.CONNECT:
                raise Failure(403, "Another proxy cannot be used", "Its traffic would not be filtered.")
        elif self._target:
            self._host = self._target[0]
        return opening

    def _admit(self) -> Decision:
        policy = self._shared.household.policy
        self._device = policy.devices.get(self._device.id, self._device)
        return admit_all(policy, self._device, (self._host, self._destination().address), time.time())

    def _destination(self) -> Destination:
        address, port = self._target or (self._host, HTTPS_PORT)
        return Destination(self._host, address, port, tls=True)

    async def _intercept(self, hello: ClientHello) -> None:
        try:
            stream = await self._accept(
                Stream(), self._shared.authority.context_for(self._host, _WEB_PROTOCOLS)
            )
        except OSError as error:
            if self._admitted and self._admitted.action is Action.REFUSE:
                self._record(self._admitted)
                return
            self._record(REJECTED if isinstance(error, ssl.SSLError) else HUNG_UP, Kind.BREAKAGE)
            if hello.offers_only_http2:
                self._shared.protocols.note_grpc(self._peer[0], self._host, self._destination().port)
            return
        if not hello.protocols:
            stream.unread(first := await stream.read(OPENING_SECONDS))
            if not may_be_http(first):
                if (decision := self._admit()).action is Action.REFUSE:
                    self._record(decision)
                    return
                origin = await self._shared.exchanges.origins.connect(self._peer[0], self._destination())
                self._record(_NOT_THE_WEB)
                await relay(stream, origin)
                return
        await self._serve_requests(stream, Client(self._peer[0], self._target, hello))

    async def _serve_requests(self, stream: Stream, client: Client) -> None:
        stream.on_hangup = self._task.cancel
        stream.unread(first := await stream.read(IDLE_SECONDS))
        tls = stream.transport.get_extra_info("ssl_object")
        is_http2 = tls.selected_alpn_protocol() == "h2" if tls else False
        serve = serve_http2 if is_http2 or first.startswith(b"PRI * ") else serve_http1
        await serve(stream, partial(self._shared.exchanges.handle, client))

    async def _tunnel(self, decision: Decision) -> None:
        destination = self._destination()
        if (
            decision.server or decision.by_name or self._host == CHECK_NAME
        ):  # an exemption is not for whatever address claims the name
            destination = destination._replace(address=decision.server or self._host)
        origin = self._greeter or await self._shared.dialer.connect(self._peer[0], destination, None)
        try:
            self._record(decision)
            await relay(await self._accept(Stream(half_close=True)), origin)
        finally:
            origin.close()

    async def _accept(self, stream: Stream, context: ssl.SSLContext | None = None) -> Stream:
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: stream,
            socket.socket(fileno=self._sock.detach()),
            ssl=context,
            ssl_handshake_timeout=OPENING_SECONDS if context else None,
        )
        self._stream = stream
        return stream

    def _reply_with(self, failure: Failure) -> None:
        page = failure_page(failure)
        assert isinstance(page.body, bytes)
        framing = f"Content-Length: {len(page.body)}\r\nConnection: close\r\n"
        with suppress(OSError):
            self._sock.send(
                encode_head(f"HTTP/1.1 {page.status} {failure.title}", page.headers, framing) + page.body
            )
            self._sock.recv(2**16)  # closing on unread bytes would reset the connection

    def _record(self, decision: Decision, kind: Kind = Kind.CONNECTION) -> None:
        self._shared.activity.record(self._device.id, kind, self._host, decision)
