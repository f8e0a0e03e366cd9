"""What one accepted connection becomes: a refusal, a tunnel, or a series of requests."""

import asyncio
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from hearthgate.authority import Authority
from hearthgate.policy.decisions import Action, Decision, admit
from hearthgate.policy.household import Device, Mode
from hearthgate.policy.names import canonical_ip
from hearthgate.proxy.client_hello import ClientHello, HelloError
from hearthgate.proxy.dialer import Dialer, Endpoint, keep_alive
from hearthgate.proxy.exchange import Exchanges
from hearthgate.proxy.http1 import serve_http1
from hearthgate.proxy.messages import Client, Destination, Failure
from hearthgate.proxy.opening import Opening, endpoint, read_connect, read_opening, redirected_from
from hearthgate.proxy.pages import failure_page
from hearthgate.proxy.stream import Stream, relay
from hearthgate.proxy.wire import encode_head
from hearthgate.store.activity import ActivityLog, Kind
from hearthgate.store.live import LiveHousehold

OPENING_SECONDS = 30.0
HTTPS_PORT = 443


@dataclass(frozen=True, slots=True)
class Shared:
    household: LiveHousehold
    activity: ActivityLog
    authority: Authority
    dialer: Dialer
    exchanges: Exchanges


class Connection:
    def __init__(self, shared: Shared, sock: socket.socket, peer: Endpoint, device: Device) -> None:
        task = asyncio.current_task()
        assert task
        self._shared, self._peer, self._device, self._task = shared, peer, device, task
        self._sock = sock
        self._stream: Stream | None = None
        self._target: Endpoint | None = None
        self._host = ""
        self._admitted: Decision | None = None

    async def run(self) -> None:
        try:
            await self._serve()
        except Failure as failure:
            self._record(Decision(Action.FAIL, str(failure)))
            self._reply_with(failure)
        except HelloError as error:
            self._record(Decision(Action.REFUSE, f"the TLS hello is not valid: {error}"))
        except (OSError, EOFError):
            pass  # the device hung up or fell silent
        finally:
            (self._stream or self._sock).close()

    def review(self) -> None:
        if self._admitted and self._admit().action is not self._admitted.action:
            self._task.cancel()

    async def _serve(self) -> None:
        keep_alive(self._sock)
        self._target = redirected_from(self._sock)
        async with asyncio.timeout(OPENING_SECONDS):
            opening = await self._read_opening()
        hello = opening if isinstance(opening, ClientHello) else None
        server_name = hello.server_name if hello else None
        self._host = server_name or self._host
        if opening is Opening.HTTP or (not hello and not self._target):
            await self._serve_requests(Client(self._peer[0], self._target))
        elif self._host:
            self._admitted = decision = self._admit()
            if hello and decision.action is Action.INTERCEPT:
                await self._intercept(Client(self._peer[0], self._target, True, server_name))
            else:
                await self._tunnel(decision)

    async def _read_opening(self) -> ClientHello | Opening:
        opening = await read_opening(self._sock)
        if self._shared.dialer.made(self._peer, self._target or endpoint(self._sock.getsockname())):
            raise Failure(508, "The request loops back", "This address leads to the Hearthgate proxy itself.")
        if opening is Opening.CONNECT:
            self._target = await read_connect(self._sock)
            self._host = self._target[0]
            if canonical_ip(self._host):
                await self._shared.dialer.permitted_addresses(self._peer[0], self._host)
            self._sock.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
            if self._device.mode is Mode.UNFILTERED:
                return Opening.OTHER  # without waiting, since in some protocols the server speaks first
            opening = await read_opening(self._sock)
            if opening is Opening.CONNECT:
                raise Failure(403, "Another proxy cannot be used", "Its traffic would not be filtered.")
        elif self._target:
            self._host = self._target[0]
        return opening

    def _admit(self) -> Decision:
        policy = self._shared.household.policy
        return admit(policy, policy.devices.get(self._device.id, self._device), self._host)

    async def _intercept(self, client: Client) -> None:
        await self._serve_requests(client, self._shared.authority.context_for(self._host))

    async def _serve_requests(self, client: Client, context: ssl.SSLContext | None = None) -> None:
        stream = await self._accept(Stream(), context)
        stream.on_hangup = self._task.cancel
        await serve_http1(stream, partial(self._shared.exchanges.handle, client))

    async def _tunnel(self, decision: Decision) -> None:
        address, port = self._target or (self._host, HTTPS_PORT)
        if decision.rule:
            address = self._host  # the exemption is the name's, not that of whatever address claims it
        destination = Destination(self._host, address, port, tls=False)
        origin = await self._shared.dialer.connect(self._peer[0], destination, None)
        try:
            self._record(decision if decision.action is not Action.INTERCEPT else _NOT_THE_WEB)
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

    def _record(self, decision: Decision) -> None:
        self._shared.activity.record(self._device.id, Kind.CONNECTION, self._host, decision)


_NOT_THE_WEB = Decision(Action.TUNNEL, "not web traffic")
