"""The life of one request, from any front: admit, fetch, screen, send, record."""

import logging
import re
from contextlib import ExitStack
from dataclasses import dataclass

from hearthgate.content.codings import readable_offers
from hearthgate.policy.decisions import Action, Decision, admit
from hearthgate.policy.household import Device
from hearthgate.policy.names import split_authority
from hearthgate.proxy.messages import Client, Destination, Failure, Front, Request, Response
from hearthgate.proxy.origins import Origins
from hearthgate.proxy.pages import failure_page
from hearthgate.proxy.pictures import PictureGate
from hearthgate.proxy.screening import Screening
from hearthgate.store.activity import ActivityLog, Kind
from hearthgate.store.live import LiveHousehold

_ABSOLUTE_TARGET = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)(.*)", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Exchanges:
    household: LiveHousehold
    origins: Origins
    gate: PictureGate
    activity: ActivityLog

    async def handle(self, client: Client, request: Request, front: Front) -> None:
        device = await self.household.identify(client.address)
        host = client.server_name or ""
        decision = Decision(Action.FAIL, "the device hung up")
        with ExitStack() as cleanup:
            try:
                try:
                    destination, host = _route(client, request)
                    decision = admit(self.household.policy, device, host)
                    response = await self._respond(
                        client, device, destination, request, decision, front, cleanup
                    )
                except Failure as failure:
                    decision = Decision(Action.FAIL, str(failure))
                    response = failure_page(failure)
                await front.send(response)
            except Failure as failure:  # too late for a page; the front has broken the reply off
                decision = Decision(Action.FAIL, str(failure))
            finally:
                self.activity.record(device.id, Kind.REQUEST, host, decision)

    async def _respond(
        self,
        client: Client,
        device: Device,
        destination: Destination,
        request: Request,
        decision: Decision,
        front: Front,
        cleanup: ExitStack,
    ) -> Response:
        async def fetch(request: Request) -> Response:
            return await self.origins.fetch(client.address, destination, request, cleanup, front.inform)

        if decision.action is Action.PASS:
            return await fetch(request)
        _keep_readable(request)
        return await Screening(self.gate, device, destination, request, fetch, cleanup).run()


def _route(client: Client, request: Request) -> tuple[Destination, str]:
    """Where the request goes, and the host it names. Leaves its target in origin form."""
    tls = client.tls
    if absolute := _ABSOLUTE_TARGET.match(request.target):
        scheme, request.headers["Host"], path = absolute.groups()  # RFC 9112, 3.2.2
        request.target = path if path.startswith("/") else f"/{path}"
        tls = tls or (scheme.lower() == "https" and not client.target)
    elif not request.target.startswith(("/", "*")):
        raise Failure(400, "The request is not supported", "Only http and https addresses are relayed.")
    try:
        host, port = split_authority(request.headers.get("Host") or (client.target or ("",))[0])
    except ValueError:
        raise Failure(400, "The request names no site", "Its Host header is missing or not valid.") from None
    if client.target is None:
        return Destination(host, host, port or (443 if tls else 80), tls), host
    address, port = client.target
    return Destination(client.server_name or host, address, port, tls), host


def _keep_readable(request: Request) -> None:
    """Ask for nothing that would put the reply out of the scanner's sight."""
    headers = request.headers
    if "Accept-Encoding" in headers:
        headers["Accept-Encoding"] = readable_offers(",".join(headers.getall("Accept-Encoding")))
    headers.popall("Available-Dictionary", None)
    headers.popall("Dictionary-ID", None)
    if request.upgrade and re.search(r"h2c|tls|http/", request.upgrade, re.IGNORECASE):
        request.upgrade = None
