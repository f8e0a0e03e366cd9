"""Requests and responses as they cross the proxy, whatever protocol brought them."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from multidict import CIMultiDict, istr

from hearthgate.http.budget import Holder
from hearthgate.http.client_hello import ClientHello
from hearthgate.http.relay import Relay, relay
from hearthgate.http.stream import Stream
from hearthgate.policy.decisions import Action, Decision
from hearthgate.policy.domains import STAND_IN
from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.policy.openings import Named
from hearthgate.policy.words import readable_host, sentence

Headers = CIMultiDict[str]
Fields = list[tuple[bytes, bytes]]
"""Header fields as HTTP/2 carries them."""
Body = bytes | AsyncIterator[bytes]
"""A body is `bytes` if all of it has arrived, and otherwise an iterator that can be read once."""

MAX_HEAD_BYTES = 2**18
"""The limit on all of a message's header fields together."""
MAX_HEADERS = 256
HEAD_COPIES = 4
"""What a head is charged, in its own lengths: it is kept as it came, parsed, and as it is sent on."""

TOKEN_CHARACTER = r"[-!#$%&'*+.^_`|~0-9A-Za-z]"  # RFC 9110, 5.6.2
CONTENT_LENGTH = re.compile(r"0{0,32}[0-9]{1,18}")

# These fields concern one connection (RFC 9110, 7.6.1). Trailer is a hint that only HTTP/1.1 needs.
_HOP_BY_HOP = (
    istr("Connection"),
    istr("Keep-Alive"),
    istr("Proxy-Connection"),
    istr("Proxy-Authorization"),
    istr("Proxy-Authenticate"),
    istr("Transfer-Encoding"),
    istr("TE"),
    istr("Trailer"),
    istr("Upgrade"),
)


class InvalidMessage(Exception):
    """The peer sent something that is not HTTP, is over a limit, or ends too soon."""


class RequestFailure(Exception):
    """Why a request gets an error page.

    `title` and `detail` are written for the person who sees the page. `decision` goes in the activity log.
    `broke` is given if the request would have worked without the box, and lists the site under What broke?
    """

    def __init__(
        self, status: int, title: str, detail: str, broke: InterceptionFailure | None = None
    ) -> None:
        super().__init__(f"{title}: {detail}")
        self.status = status
        self.title = title
        self.detail = detail
        self.broke = broke
        self.decision = Decision(Action.FAIL, str(self))


class Refusal(RequestFailure):
    """The household's policy does not let the device reach this host.

    `ending` says until when. `url` is the page that was asked for, to which the request form links back.
    `still_open` is what the device can reach in its place.
    """

    def __init__(
        self, host: str, decision: Decision, ending: str = "", url: str = "", still_open: Sequence[Named] = ()
    ) -> None:
        # A time limit says nothing against the site.
        state = "is closed for now" if decision.cause.is_time_limit else "is blocked"
        super().__init__(
            403, f"{readable_host(host)} {state}", f"{sentence(decision.reason)}. {ending}".strip()
        )
        self.host = host
        self.url = url
        self.still_open = still_open
        self.decision = decision


class DocumentRefusal(RequestFailure):
    """The device may not have this document.

    `is_saved` says that the browser would save a page in the document's place, and show nobody.
    """

    def __init__(self, document_id: str, reason: str, url: str, *, is_saved: bool) -> None:
        super().__init__(403, "This document is blocked", f"{sentence(reason)}.")
        self.document_id = document_id
        self.url = url
        self.is_saved = is_saved


class Destination(NamedTuple):
    """Where an upstream connection goes."""

    name: str
    """The host that the origin's certificate must match."""
    address: str
    """What is dialled: a host to resolve, or an IP address, such as the one that the client had chosen."""
    port: int
    tls: bool
    protocols: tuple[str, ...] = ("http/1.1",)
    """What is offered in ALPN."""

    @classmethod
    def dialled(cls, name: str, address: str, port: int, tls: bool) -> "Destination":
        """Go where the device dialled, unless that was only a stand-in for the host's address."""
        return cls(name, name if address == STAND_IN else address, port, tls)


@dataclass(frozen=True, slots=True)
class Client:
    """What is known about the downstream connection that a request came on."""

    address: str
    target: tuple[str, int] | None = None
    """Where the connection was headed, by CONNECT or the firewall's redirect. None if each request says."""
    hello: ClientHello | None = None
    """None if the connection has no TLS."""


@dataclass(slots=True)
class Request:
    """A request without its hop-by-hop headers. Its fields may be changed on its way upstream."""

    method: str
    target: str
    headers: Headers
    body: Body = b""
    upgrade: str | None = None
    """The protocol that the client asks to switch to, such as `websocket`."""
    trailers: Fields = field(default_factory=list)
    """As for a `Response`."""
    accepts_trailers: bool = False
    """The client sent `te: trailers`, without which gRPC servers refuse a call."""
    pseudo_order: tuple[str, ...] = (":method", ":authority", ":scheme", ":path")
    """The order of HTTP/2's pseudo-headers, by which bot checks tell browsers apart."""


@dataclass(slots=True)
class Response:
    """A response from an origin, or from the proxy itself. Whoever sends it downstream adds the framing."""

    status: int
    headers: Headers
    body: Body = b""
    reason: str = ""
    switched: Stream | None = None
    """After a 101, the origin's connection, which is relayed to the client from then on."""
    relay: Relay = relay
    """Is given the client's connection and `switched`, and joins them."""
    trailers: Fields = field(default_factory=list)
    """The fields after the body, filled in by the time that it ends. They pass only from HTTP/2 to HTTP/2."""


class Downstream(Protocol):
    """The client's side of one request, in either HTTP version."""

    holder: Holder
    """What the request's memory is charged to. Shedding it cancels the request's task."""

    async def inform(self, response: Response) -> None:
        """Send an interim response, no faster than the client reads."""

    async def send(self, response: Response) -> None:
        """Send the final response. If reading its body fails, the client sees the response broken off."""


Fetch = Callable[[Request], Awaitable[Response]]
"""Sends a request to the origin that the current exchange is with."""
Handler = Callable[[Request, Downstream], Awaitable[None]]
"""Answers one request."""


def list_items(headers: Headers, name: str) -> list[str]:
    """Return the items of a field that is a list, in lower case."""
    if name not in headers:
        return []
    items = ",".join(headers.getall(name)).lower()
    return [item.strip(" \t") for item in items.split(",")] if "," in items else [items.strip(" \t")]


def end_to_end(headers: Headers) -> Headers:
    """Remove the hop-by-hop fields, including any that Connection names, and return the same headers."""
    for name in list_items(headers, "Connection"):
        if name not in ("host", "content-length"):  # Dropping these would reroute or reframe the message.
            headers.popall(name, None)
    for name in filter(headers.__contains__, _HOP_BY_HOP):
        del headers[name]
    return headers


def has_no_body(method: str, status: int) -> bool:
    """Tell whether a response is bodiless whatever its headers say (RFC 9112, 6.3)."""
    return method == "HEAD" or status < 200 or status in (204, 304)
