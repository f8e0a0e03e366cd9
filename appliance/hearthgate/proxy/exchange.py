"""The life of one request, whether it came by HTTP/1.1 or HTTP/2: admit, fetch, filter, send, record."""

import asyncio
import re
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hearthgate.content.codings import DamagedCoding, readable_offers
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.ranges import fetch_filtered
from hearthgate.filtering.requesters import opens_page
from hearthgate.filtering.response import UNREADABLE
from hearthgate.filtering.sockets import filter_if_websocket, keep_readable_extensions
from hearthgate.http.budget import BudgetError, Lease
from hearthgate.http.error_pages import failure_page
from hearthgate.http.messages import (
    Client,
    Destination,
    DocumentRefusal,
    Downstream,
    Refusal,
    Request,
    RequestFailure,
    Response,
)
from hearthgate.policy.admission import ENCRYPTED_DNS, THE_BOX, cut_off, is_captcha
from hearthgate.policy.catalogue import service_of
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.domains import CHECK_DOMAIN, split_authority
from hearthgate.policy.household import Policy
from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.policy.new_devices import current_device
from hearthgate.policy.openings import stays_open
from hearthgate.policy.page_parts import admit_part, has_open_pages
from hearthgate.policy.people import Device
from hearthgate.policy.still_open import still_open
from hearthgate.policy.time_limits import when_open_again
from hearthgate.proxy.captive_portal import TO_SET_UP, CaptivePortal
from hearthgate.proxy.meter import Flow, Source
from hearthgate.proxy.referrers import Referrers
from hearthgate.proxy.upstream.admin_route import AdminSite
from hearthgate.proxy.upstream.pool import UpstreamPool
from hearthgate.store.activity.report_tally import ReportTally
from hearthgate.store.activity.sign_log import SignLog
from hearthgate.store.activity.writer import ActivityKind, ActivityLog
from hearthgate.store.live import LiveHousehold
from hearthgate.system.clock import ClockWitness

_ABSOLUTE_TARGET = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)(.*)", re.IGNORECASE)
# After an upgrade to any of these, further requests would pass as opaque bytes.
_UPGRADES_TO_HTTP = re.compile(r"h2c|tls|http/", re.IGNORECASE)
_HUNG_UP = Decision(Action.FAIL, "the device hung up")
_SHED = Decision(Action.FAIL, "ended to make room, with too many transfers open at once")


@dataclass(frozen=True, slots=True)
class ExchangeRunner:
    """Runs an `Exchange` for each request, and keeps track of those that are under way."""

    household: LiveHousehold
    activity: ActivityLog
    reports: ReportTally
    signs: SignLog
    upstream: UpstreamPool
    filtering: FilterContext
    clock: ClockWitness
    admin: AdminSite
    portal: CaptivePortal = field(default_factory=CaptivePortal)
    referrers: Referrers = field(default_factory=Referrers)
    _running: dict["Exchange", asyncio.Task[Any]] = field(default_factory=dict)

    async def handle(self, flow: Flow, client: Client, request: Request, downstream: Downstream) -> None:
        device = await self.household.identify(client.address)
        if client.hello:
            self.activity.intercepted.add(device.id)
            if self.household.policy.alerts.destinations:
                host = client.hello.server_name or ""
                self.signs.note_trust(device.id, host, is_page=opens_page(request.headers))
        task = asyncio.current_task()
        assert task
        with ExitStack() as cleanup:
            exchange = Exchange(self, flow, client, device, request, downstream, cleanup)
            self._running[exchange] = task
            try:
                await exchange.run()
            finally:
                del self._running[exchange]

    def recheck(self) -> None:
        """End the downloads, streams and WebSockets that the policy no longer allows."""
        for exchange, task in self._running.items():
            if exchange.has_lapsed():
                task.cancel()


@dataclass(slots=True, eq=False)
class Exchange:
    """One request and its response.

    Whatever happens, the request is logged once. Any failure ends in an error page or, if the response has
    begun, in a response that is visibly broken off. A body that cannot be filtered is never relayed.
    """

    runner: ExchangeRunner
    flow: Flow
    client: Client
    device: Device
    request: Request
    downstream: Downstream
    cleanup: ExitStack
    host: str = ""
    decision: Decision = _HUNG_UP
    """What will be logged. It keeps this value only if the device leaves before the request is admitted."""
    has_response: bool = False
    page: str | None = None
    """The host of the page that this is a part of, if that stays open or is chosen."""

    async def run(self) -> None:
        lease = self.downstream.holder.traffic()
        is_logged = False
        try:
            response = await self._respond(lease)
            self.has_response = True
            await self.downstream.send(response)
        except (RequestFailure, *UNREADABLE) as error:
            # Do not bind the exception to another local. That would make a cycle with its traceback, which
            # would keep the body in memory until the garbage collector runs.
            self.decision = _as_failure(error).decision
            # A refused document has a line of its own, which gives the reason.
            is_logged = isinstance(error, DocumentRefusal)
            if broke := _as_failure(error).broke:
                self.runner.activity.record_failure(self.device.id, self.host, broke)
            if self.decision.action is Action.REFUSE and opens_page(self.request.headers):
                self.runner.reports.add_refused_page(self.device, self.host, self.decision)
            if not self.has_response:
                await self.downstream.send(failure_page(_as_failure(error)))
        finally:
            lease.release()
            if lease.holder.is_shed:
                self.decision = _SHED
            if not is_logged:
                self.runner.activity.record(self.device.id, ActivityKind.REQUEST, self.host, self.decision)

    def has_lapsed(self) -> bool:
        """Whether the request would now be refused, or would now be filtered although it began unfiltered."""
        if self.decision.action in (Action.REFUSE, Action.FAIL) or self.decision is THE_BOX:
            return False
        policy = self.runner.household.policy
        device = current_device(policy, self.device)
        decision = admit_part(policy, device, [self.host], self.page, time.time())
        if decision.cause is Cause.SITE_SCORE and not self.has_response:
            # This may be the page that has made its site adult, and is about to get the block page.
            return False
        action = decision.action
        return action is Action.REFUSE or (self.decision.action is Action.PASS and action is not Action.PASS)

    async def _respond(self, lease: Lease) -> Response:
        runner = self.runner
        request = self.request
        destination, self.host = _route(self.client, request)
        if not destination.tls and (redirect := runner.portal.redirect(self.device, self.host, request)):
            self.decision = TO_SET_UP
            return redirect
        destination = self._admit(destination)

        async def fetch(request: Request) -> Response:
            response = await runner.upstream.fetch(
                self.client.address, destination, request, self.cleanup, lease, self.downstream.inform
            )
            if runner.clock.is_wanted and destination.tls:
                runner.clock.hear(destination.name, response.headers.get("Date", ""))
            return response

        # Anyone can write a Host header, so it earns an exception only if the origin's certificate proves it.
        is_host_proven = destination.tls and destination.name == self.host
        if self.decision.action is Action.PASS or (is_host_proven and is_captcha(self.host, request.target)):
            return await fetch(request)

        _keep_readable(request)
        context = runner.filtering
        filtered = FilteredRequest(
            self.device,
            self.host,
            request,
            fetch,
            self.cleanup,
            lease.holder,
            partial(self._fetch_from, lease),
            destination.tls,
        )
        response = await fetch_filtered(context, filtered, destination)
        if response.switched:
            filter_if_websocket(context, filtered, response)
        # Alt-Svc offers HTTP/3 or another server, either of which would bypass the proxy.
        response.headers.popall("Alt-Svc", None)
        if response.headers.get("cf-mitigated") == "challenge":
            runner.activity.record_failure(self.device.id, self.host, InterceptionFailure.CHALLENGED)
        return response

    async def _fetch_from(self, lease: Lease, destination: Destination, request: Request) -> Response:
        """Fetch for the filters from an origin other than the request's, if the device may reach it."""
        policy = self.runner.household.policy
        decision = admit_part(policy, self.device, [destination.name], self.page, time.time())
        if decision.action is Action.REFUSE:
            raise Refusal(destination.name, decision)
        destination = destination._replace(address=decision.server or destination.address)
        return await self.runner.upstream.fetch(
            self.client.address, destination, request, self.cleanup, lease
        )

    def _admit(self, destination: Destination) -> Destination:
        """Return where to send the request, or raise `Refusal`."""
        if self.runner.admin.is_reached_by(destination):
            self.decision = THE_BOX
            self.flow.take_from(None)
            return destination
        hosts = (self.host, destination.name, destination.address)
        policy = self.runner.household.policy
        now = time.time()
        if has_open_pages(policy, self.device, now):
            self.page = self.runner.referrers.page_of(
                policy, self.device, self.host, self.request.target, self.request.headers, now
            )
        decision = admit_part(policy, self.device, hosts, self.page, now)
        if decision.action is not Action.PASS and not decision.allowed and _is_dns_over_https(self.request):
            decision = ENCRYPTED_DNS
        self.decision = decision
        if decision.action is Action.REFUSE:
            self.flow.take_from(None)
            raise self._refusal(policy, destination, now)
        if self.host == CHECK_DOMAIN:
            return Destination(CHECK_DOMAIN, CHECK_DOMAIN, 80, tls=False)
        is_free = self.page and stays_open(policy, self.device, self.page, now) and not service_of(self.host)
        self.flow.take_from(
            None if is_free else Source(self.host), opens_page=opens_page(self.request.headers)
        )
        if decision.is_opening:
            return destination._replace(address=decision.server or destination.name)
        return destination._replace(address=decision.server) if decision.server else destination

    def _refusal(self, policy: Policy, destination: Destination, now: float) -> Refusal:
        scheme = "https" if destination.tls else "http"
        url = f"{scheme}://{self.request.headers.get('Host', self.host)}{self.request.target}"
        ending = when_open_again(policy, self.device, self.host, now)
        is_shut_out = self.decision.cause is Cause.ALLOW_ONLY or cut_off(policy, self.device, now)
        offers_others = is_shut_out and opens_page(self.request.headers)
        others = still_open(policy, self.device, now) if offers_others else []
        return Refusal(self.host, self.decision, ending, url, others)


def _is_dns_over_https(request: Request) -> bool:
    types = request.headers.get("Content-Type", "") + request.headers.get("Accept", "")
    return "application/dns-" in types.lower() or request.target.startswith("/dns-query?")


def _as_failure(error: Exception) -> RequestFailure:
    if isinstance(error, RequestFailure):
        return error
    if isinstance(error, BudgetError):
        return RequestFailure(503, "This device is fetching too much at once", "Try again in a moment.")
    broke = None if isinstance(error, DamagedCoding) else InterceptionFailure.UNREADABLE_REPLY
    return RequestFailure(502, "The site's reply cannot be checked", f"It was not relayed: {error}.", broke)


def _route(client: Client, request: Request) -> tuple[Destination, str]:
    """Return where a request goes and the host that it names, and leave its target in origin form."""
    tls = client.hello is not None
    if absolute := _ABSOLUTE_TARGET.match(request.target):
        # An absolute target overrides the Host header (RFC 9112, 3.2.2).
        scheme, authority, path = absolute.groups()
        request.headers["Host"] = authority
        request.target = path if path.startswith("/") else f"/{path}"
        if scheme.lower() == "https" and not client.target:
            tls = True
    elif not request.target.startswith(("/", "*")):
        raise RequestFailure(
            400, "The request is not supported", "Only http and https addresses are relayed."
        )
    authority = request.headers.get("Host", "")
    if not authority and client.target:
        authority = client.target[0]
    try:
        host, port = split_authority(authority)
    except ValueError:
        detail = "Its Host header is missing or not valid."
        raise RequestFailure(400, "The request names no site", detail) from None
    if client.target is None:
        default_port = 443 if tls else 80
        return Destination(host, host, port or default_port, tls), host
    # The connection goes where the device dialled, and the origin must prove the name in the device's SNI.
    address, port = client.target
    server_name = client.hello.server_name if client.hello else None
    return Destination.dialled(server_name or host, address, port, tls), host


def _keep_readable(request: Request) -> None:
    """Take from a request whatever would put its response out of the scanner's sight."""
    headers = request.headers
    if "Accept-Encoding" in headers:
        headers["Accept-Encoding"] = readable_offers(",".join(headers.getall("Accept-Encoding")))
    # A body compressed against a dictionary in the device's cache could not be decoded here (RFC 9842).
    headers.popall("Available-Dictionary", None)
    headers.popall("Dictionary-ID", None)
    if request.upgrade and _UPGRADES_TO_HTTP.search(request.upgrade):
        request.upgrade = None
    if request.upgrade:
        keep_readable_extensions(request)
