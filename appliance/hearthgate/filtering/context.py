"""The state that the filters work on: what all requests share, and what belongs to one."""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass

from hearthgate.filtering.embedding_buffer import EmbeddingBuffer
from hearthgate.filtering.known_documents import KnownDocuments
from hearthgate.filtering.recorder import Recorder
from hearthgate.filtering.site_evidence import SiteEvidence
from hearthgate.filtering.stream_listings import Listing, StreamListings
from hearthgate.filtering.validator_cache import ValidatorCache
from hearthgate.filtering.video_sessions import VideoSessions
from hearthgate.http.budget import Holder, Lease
from hearthgate.http.messages import Destination, Fetch, Request, Response
from hearthgate.policy.household import Policy
from hearthgate.policy.new_devices import current_device
from hearthgate.policy.people import Device
from hearthgate.scan.current import CurrentScanner
from hearthgate.store.live import LiveHousehold


@dataclass(frozen=True, slots=True)
class FilterContext:
    """The long-lived objects that every filtered request uses. `service` builds the one instance."""

    household: LiveHousehold
    scanners: CurrentScanner
    recorder: Recorder
    sites: SiteEvidence
    embeddings: EmbeddingBuffer
    validators: ValidatorCache
    video_sessions: VideoSessions
    stream_listings: StreamListings
    known_documents: KnownDocuments


@dataclass(slots=True)
class Findings:
    """What the filters have found in a response so far. Each flag only ever goes from False to True."""

    seen_whole: bool = False
    """The body has been filtered to its end."""
    replaced: bool = False
    """Something in it was replaced, so its bytes are no longer the origin's."""
    unsafe_somewhere: bool = False
    """Some zone or profile would replace something in it, whether or not this device's did."""
    is_decrypted: bool = False
    """It is an encrypted segment, and what it decrypts to has been judged."""
    has_no_frames: bool = False
    """It is a stream's header or index, which a player needs even to show a notice."""
    may_keep_document: bool = False
    """It is a document that this device would get in any zone, so the device may cache it."""

    @property
    def harmless(self) -> bool:
        return self.seen_whole and not self.unsafe_somewhere


class FilteredRequest:
    """One request from a filtered device, with the means to fetch for it and what its response has shown."""

    __slots__ = (
        "cleanup",
        "device",
        "fetch",
        "fetch_from",
        "findings",
        "holder",
        "host",
        "is_secure",
        "listing",
        "request",
    )

    def __init__(
        self,
        device: Device,
        host: str,
        request: Request,
        fetch: Fetch,
        cleanup: ExitStack,
        holder: Holder,
        fetch_from: Callable[[Destination, Request], Awaitable[Response]],
        is_secure: bool,
    ) -> None:
        """`cleanup` is closed when the response has been sent, or the device has hung up.

        `fetch_from` reaches another origin, if the device may.
        """
        self.device = device
        self.host = host
        self.request = request
        self.fetch = fetch
        self.cleanup = cleanup
        self.findings = Findings()
        self.holder = holder
        self.fetch_from = fetch_from
        self.is_secure = is_secure
        self.listing: Listing | None = None
        """What a stream's manifest has said of this address."""

    @property
    def url(self) -> str:
        scheme = "https" if self.is_secure else "http"
        return f"{scheme}://{self.request.headers.get('Host', self.host)}/{self.request.target[1:]}"

    def until(self, cleanup: ExitStack) -> "FilteredRequest":
        """Return the same request for one part of a long response, whose leases end with `cleanup`."""
        part = copy(self)
        part.cleanup = cleanup
        return part

    def refresh_device(self, policy: Policy) -> Device:
        """A socket, a long poll or a camera's stream outlasts changes to the device's settings."""
        self.device = current_device(policy, self.device)
        return self.device

    def lease(self) -> Lease:
        """Return the lease for one buffer of a filter. It is released with the request."""
        lease = self.holder.scanning()
        self.cleanup.callback(lease.release)
        return lease
