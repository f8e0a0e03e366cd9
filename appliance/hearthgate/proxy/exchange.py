"""The life of one request, from any front: admit, fetch, screen, send, record."""

import re
from contextlib import ExitStack
from dataclasses import dataclass

from hearthgate.content.codings import readable_offers
from hearthgate.policy.decisions import Action, Decision, admit, is_captcha
from hearthgate.policy.household import Device
from hearthgate.policy.names import split_authority
from hearthgate.proxy.messages import Client, Destination, Failure, Front, Request, Response
from hearthgate.proxy.not_web import ProtocolGuess
from hearthgate.proxy.origins import Origins
from hearthgate.proxy.pages import failure_page
from hearthgate.proxy.partial import Memory, ScreenedFetch
from hearthgate.proxy.pictures import PictureGate
from hearthgate.proxy.screening import UNREADABLE, Screening
from hearthgate.store.activity import ActivityLog, Kind
from hearthgate.store.breakage import CHALLENGED
from hearthgate.store.live import LiveHousehold

_ABSOLUTE_TARGET = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)(.*)", re.IGNORECASE)
_HUNG_UP = Decision(Action.FAIL, "the device hung up")


@dataclass(frozen=True, slots=True)
class Exchanges:
    """What all requests share."""

    household: LiveHousehold
    activity: ActivityLog
    origins: Origins
    gate: PictureGate
    protocols: ProtocolGuess
    memory: Memory

    async def handle(self, client: Client, request: Request, front: Front) -> None:
        device = await self.household.identify(client.address)
        with ExitStack() as cleanup:
            await Exchange(self, client, device, request, front, cleanup).run()


@dataclass(slots=True)
class Exchange:
    shared: Exchanges
    client: Client
    device: Device
    request: Request
    front: Front
    cleanup: ExitStack
    host: str = ""
    decision: Decision = _HUNG_UP

    async def run(self) -> None:
        response = None
        try:
            response = await self._respond()
            await self.front.send(response)
        except (Failure, *UNREADABLE) as error:
            failure = error if isinstance(error, Failure) else _unreadable(error)
            self.decision = Decision(Action.FAIL, str(failure))
            if response is None:  # otherwise it is too late for a page, and the front has broken off
                await self.front.send(failure_page(failure))
        finally:
            self.shared.activity.record(self.device.id, Kind.REQUEST, self.host, self.decision)

    async def _respond(self) -> Response:
        shared, request = self.shared, self.request
        destination, self.host = _route(self.client, request)
        self.decision = admit(shared.household.policy, self.device, self.host)

        async def fetch(request: Request) -> Response:
            return await shared.origins.fetch(
                self.client.address, destination, request, self.cleanup, self.front.inform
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
            self.cleanup.callback(self.front.finish_connection)
        _keep_readable(request)
        screening = Screening(shared.gate, self.device, self.host, request, self.cleanup)
        screened = ScreenedFetch(destination, request, fetch, screening, shared.memory)
        self.cleanup.callback(screened.remember)
        response = await screened.run()
        response.headers.popall("Alt-Svc", None)  # an offer of HTTP/3, or of another way round the proxy
        if response.headers.get("cf-mitigated") == "challenge":
            shared.activity.record(self.device.id, Kind.BREAKAGE, self.host, CHALLENGED)
        return response


def _unreadable(error: Exception) -> Failure:
    return Failure(502, "The site's reply cannot be checked", f"It was not relayed: {error}.")


def _route(client: Client, request: Request) -> tuple[Destination, str]:
    """Where the request goes, and the host it names. Leaves its target in origin form."""
    tls = client.hello is not None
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
