"""The life of one request, from any front: admit, fetch, screen, send, record."""

import asyncio
import re
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from hearthgate.content.codings import readable_offers
from hearthgate.filtering.pictures import PictureGate
from hearthgate.filtering.ranges import RangeHandler, ValidatorCache
from hearthgate.filtering.response import UNREADABLE, ResponseFilter
from hearthgate.http.error_pages import failure_page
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
from hearthgate.policy.decisions import (
    ENCRYPTED_DNS,
    Action,
    Decision,
    admit,
    admit_all,
    is_captcha,
    needs_setting_up,
)
from hearthgate.policy.domains import BOX_DOMAIN, CHECK_DOMAIN, split_authority
from hearthgate.policy.household import Device
from hearthgate.proxy.alpn import AlpnClassifier
from hearthgate.proxy.upstream.pool import UpstreamPool
from hearthgate.store.activity.tls_failures import CHALLENGED
from hearthgate.store.activity.writer import ActivityLog, Kind
from hearthgate.store.live import LiveHousehold

_ABSOLUTE_TARGET = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)(.*)", re.IGNORECASE)
_TO_SET_UP = Decision(Action.REFUSE, "a new device was sent to the set-up page")
_HUNG_UP = Decision(Action.FAIL, "the device hung up")


@dataclass(frozen=True, slots=True)
class ExchangeRunner:
    """What all requests share."""

    household: LiveHousehold
    activity: ActivityLog
    origins: UpstreamPool
    gate: PictureGate
    protocols: AlpnClassifier
    memory: ValidatorCache
    _running: dict["Exchange", asyncio.Task[Any]] = field(default_factory=dict)

    async def handle(self, client: Client, request: Request, downstream: Downstream) -> None:
        device = await self.household.identify(client.address)
        if client.hello:
            self.activity.intercepted.add(device.id)
        with ExitStack() as cleanup:
            exchange, task = (
                Exchange(self, client, device, request, downstream, cleanup),
                asyncio.current_task(),
            )
            assert task
            self._running[exchange] = task
            try:
                await exchange.run()
            finally:
                del self._running[exchange]

    def recheck(self) -> None:
        """End the downloads, streams and WebSockets that are no longer allowed."""
        for exchange, task in self._running.items():
            if exchange.has_lapsed():
                task.cancel()


@dataclass(slots=True, eq=False)
class Exchange:
    shared: ExchangeRunner
    client: Client
    device: Device
    request: Request
    downstream: Downstream
    cleanup: ExitStack
    host: str = ""
    decision: Decision = _HUNG_UP

    async def run(self) -> None:
        response = None
        try:
            response = await self._respond()
            await self.downstream.send(response)
        except (RequestFailure, *UNREADABLE) as error:
            # It gets no other name here: that would be a cycle, which keeps what its frames hold in memory.
            self.decision = _as_failure(error).decision
            if response is None:  # otherwise it is too late for a page, and the front has broken off
                await self.downstream.send(failure_page(_as_failure(error)))
        finally:
            self.shared.activity.record(self.device.id, Kind.REQUEST, self.host, self.decision)

    def has_lapsed(self) -> bool:
        """True if it was let in and would not be now, or was let off screening and would not be now."""
        if self.decision.action in (Action.REFUSE, Action.FAIL):
            return False
        policy = self.shared.household.policy
        action = admit(policy, policy.devices.get(self.device.id, self.device), self.host, time.time()).action
        return action is Action.REFUSE or (self.decision.action is Action.PASS and action is not Action.PASS)

    def _admit(self, destination: Destination) -> Destination:
        hosts = (self.host, destination.name, destination.address)
        self.decision = decision = admit_all(self.shared.household.policy, self.device, hosts, time.time())
        if decision.action is not Action.PASS and _is_dns(self.request):
            decision = ENCRYPTED_DNS if not decision.allowed else decision
        if decision.action is Action.REFUSE:
            raise Refusal(self.host, decision)
        if self.host == CHECK_DOMAIN:
            return Destination(CHECK_DOMAIN, CHECK_DOMAIN, 80, tls=False)
        return destination._replace(address=decision.server) if decision.server else destination

    async def _respond(self) -> Response:
        shared, request = self.shared, self.request
        destination, self.host = _route(self.client, request)
        if not destination.tls and needs_setting_up(self.device, self.host, request.target):
            self.decision = _TO_SET_UP
            return Response(
                302, Headers({"Location": f"http://{BOX_DOMAIN}/setup", "Cache-Control": "no-store"})
            )
        destination = self._admit(destination)

        async def fetch(request: Request) -> Response:
            return await shared.origins.fetch(
                self.client.address, destination, request, self.cleanup, self.downstream.inform
            )

        proven_host = destination.tls and destination.name == self.host
        if self.decision.action is Action.PASS or (proven_host and is_captcha(self.host, request.target)):
            return await fetch(request)
        hello = self.client.hello
        if (
            hello
            and hello.offers_only_http2
            and "application/grpc" in request.headers.get("Content-Type", "")
        ):
            shared.protocols.note_grpc(self.client.address, destination.name, destination.port)
            self.cleanup.callback(self.downstream.finish_connection)
        _keep_readable(request)
        screening = ResponseFilter(
            shared.gate,
            self.device,
            self.host,
            request,
            self.cleanup,
            shared.memory.videos,
            fetch,
        )
        screened = RangeHandler(destination, request, fetch, screening, shared.memory)
        self.cleanup.callback(screened.remember)
        response = await screened.run()
        response.headers.popall("Alt-Svc", None)  # an offer of HTTP/3, or of another way round the proxy
        if response.headers.get("cf-mitigated") == "challenge":
            shared.activity.record(self.device.id, Kind.BREAKAGE, self.host, CHALLENGED)
        return response


def _is_dns(request: Request) -> bool:
    types = request.headers.get("Content-Type", "") + request.headers.get("Accept", "")
    return "application/dns-" in types.lower() or request.target.startswith("/dns-query?")


def _as_failure(error: Exception) -> RequestFailure:
    if isinstance(error, RequestFailure):
        return error
    return RequestFailure(502, "The site's reply cannot be checked", f"It was not relayed: {error}.")


def _route(client: Client, request: Request) -> tuple[Destination, str]:
    """Where the request goes, and the host it names. Leaves its target in origin form."""
    tls = client.hello is not None
    if absolute := _ABSOLUTE_TARGET.match(request.target):
        scheme, request.headers["Host"], path = absolute.groups()  # RFC 9112, 3.2.2
        request.target = path if path.startswith("/") else f"/{path}"
        tls = tls or (scheme.lower() == "https" and not client.target)
    elif not request.target.startswith(("/", "*")):
        raise RequestFailure(
            400, "The request is not supported", "Only http and https addresses are relayed."
        )
    try:
        host, port = split_authority(request.headers.get("Host") or (client.target or ("",))[0])
    except ValueError:
        raise RequestFailure(
            400, "The request names no site", "Its Host header is missing or not valid."
        ) from None
    if client.target is None:
        return Destination(host, host, port or (443 if tls else 80), tls), host
    address, port = client.target
    return Destination((client.hello and client.hello.server_name) or host, address, port, tls), host


def _keep_readable(request: Request) -> None:
    """Ask for nothing that would put the reply out of the scanner's sight."""
    headers = request.headers
    if "Accept-Encoding" in headers:
        headers["Accept-Encoding"] = readable_offers(",".join(headers.getall("Accept-Encoding")))
    headers.popall("Available-Dictionary", None)
    headers.popall("Dictionary-ID", None)
    if request.upgrade and re.search(r"h2c|tls|http/", request.upgrade, re.IGNORECASE):
        request.upgrade = None
