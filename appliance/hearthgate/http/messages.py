"""Requests and responses as they cross the proxy, whatever protocol brought them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from multidict import CIMultiDict, MultiMapping

from hearthgate.http.client_hello import ClientHello
from hearthgate.http.stream import Stream
from hearthgate.policy.decisions import Action, Decision

Headers = CIMultiDict[str]
Body = bytes | AsyncIterator[bytes]
"""Bytes when all of it has arrived."""

MAX_HEADER_BYTES = 2**16
MAX_HEAD_BYTES = 2**18
MAX_HEADERS = 256

TOKEN_CHARACTER = r"[-!#$%&'*+.^_`|~0-9A-Za-z]"  # RFC 9110, 5.6.2

# RFC 9110, 7.6.1. Trailers are not relayed, so nothing may announce them.
_HOP_BY_HOP = (
    *("Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate"),
    *("Transfer-Encoding", "TE", "Trailer", "Upgrade"),
)


class RequestFailure(Exception):
    """Why a request gets an error page. The message is written for the person who sees it."""

    def __init__(self, status: int, title: str, detail: str) -> None:
        super().__init__(f"{title}: {detail}")
        self.status, self.title, self.detail = status, title, detail
        self.decision = Decision(Action.FAIL, str(self))


class Refusal(RequestFailure):
    """The household's policy says no."""

    def __init__(self, host: str, decision: Decision) -> None:
        reason = decision.reason
        super().__init__(403, f"{host} is blocked", f"{reason[0].upper()}{reason[1:]}.")
        self.host, self.decision = host, decision


class Destination(NamedTuple):
    name: str
    """What the origin must prove it is."""
    address: str
    """What is dialled: the name, or the address that the client had chosen."""
    port: int
    tls: bool


@dataclass(frozen=True, slots=True)
class Client:
    """One connection from a device."""

    address: str
    target: tuple[str, int] | None = None
    """Where it was headed, from CONNECT or from a redirect. None if each request says."""
    hello: ClientHello | None = None
    """None without TLS."""


@dataclass(slots=True)
class Request:
    method: str
    target: str
    headers: Headers
    body: Body = b""
    upgrade: str | None = None


@dataclass(slots=True)
class Response:
    status: int
    headers: Headers
    body: Body = b""
    reason: str = ""
    switched: Stream | None = None
    """After a 101, the origin's connection."""


class Downstream(Protocol):
    """The client's side of one request."""

    def inform(self, response: Response) -> None:
        """Send an interim response."""

    async def send(self, response: Response) -> None:
        """Send the final response. If its body fails, the client must see it broken off."""

    def finish_connection(self) -> None:
        """Have the client open a new connection for its next request."""


Fetch = Callable[[Request], Awaitable[Response]]
"""Asks the same origin."""
Handler = Callable[[Request, Downstream], Awaitable[None]]


def end_to_end(received: MultiMapping[str]) -> Headers:
    headers = CIMultiDict(received)
    for value in received.getall("Connection", ()):
        for name in value.lower().replace(" ", "").split(","):
            if name not in ("host", "content-length"):  # naming these would reframe the message
                headers.popall(name, None)
    for name in _HOP_BY_HOP:
        headers.popall(name, None)
    return headers


def has_no_body(method: str, status: int) -> bool:
    return method == "HEAD" or status < 200 or status in (204, 304)
