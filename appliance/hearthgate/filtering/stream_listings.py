"""What each device's manifests have listed: which stream an address belongs to, and how it is encrypted."""

import asyncio
import hashlib
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from cachetools import LRUCache

from hearthgate.content.manifests import NUMBER, Resource, Span
from hearthgate.http.messages import Headers, Response
from hearthgate.policy.stop_notices import StopNotice
from hearthgate.policy.video import VIDEO_ID_PREFIX

MAX_LISTING_BYTES = 32 * 2**20
LISTING_OVERHEAD_BYTES = 700
KEY_OVERHEAD_BYTES = 4096
VIDEO_ID_DIGITS = 28
MAX_HOSTS = 1024
MAX_TEMPLATES = 1024
# A pattern with more numbers than this could take long to match.
MAX_NUMBERS = 3
# A player may add this many fields to the query of an address that it was given.
MAX_ADDED_FIELDS = 12
# A live stream may keep one address for its key, and change what is there.
KEY_VALUES_KEPT = 4

# These query fields sign an address, or report on the player. They do not say which video it is.
_PASSING_FIELD = re.compile(
    r"(?:expires?|exp|signature|sig|hmac|md5|policy|key-pair-id|token|__token__|hdnts|hdntl|hdnea"
    r"|x-amz-[\w-]+|x-goog-[\w-]+|cmcd|_hls_\w+)=",
    re.IGNORECASE,
)
_USUAL_PORT = re.compile(r":(?:80|443)$")
_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{1,18})")


class VideoStream(NamedTuple):
    """One video, with all its renditions and its sound: what its topmost manifest leads to."""

    id: str
    hosts: tuple[str, ...]
    """The hosts of its manifests, the topmost first."""


@dataclass(slots=True, eq=False, repr=False)
class StreamKey:
    """What is known of the AES key at one address. It is kept only in memory, and has no `repr` to log."""

    url: str
    values: deque[bytes] = field(default_factory=lambda: deque(maxlen=KEY_VALUES_KEPT))
    pinned: bytes | None = None
    """The value that segments have been scanned with since their playlist was last fetched."""
    unclaimed: Response | None = None
    """The origin's reply to the proxy's own request, kept for the player, since there may be no second."""
    playlist_headers: Headers | None = None
    """The headers of the request for its playlist, if that went to the key's own origin."""
    asked_at: float = -inf
    """When the proxy itself last asked for it, on the monotonic clock."""
    changed: asyncio.Condition = field(default_factory=asyncio.Condition)
    """It is held while the key is being fetched."""

    @property
    def players_value(self) -> bytes | None:
        """The value that the player has, or will be given."""
        return self.pinned or next(reversed(self.values), None)


class Cipher(NamedTuple):
    """What decrypts one segment."""

    key: StreamKey
    iv: bytes


class Listing(NamedTuple):
    """What a manifest said of one address."""

    resource: Resource
    stream: VideoStream
    key: StreamKey | None = None
    """The key that is at this address."""
    cipher: Cipher | None = None
    notice: StopNotice | None = None
    """The notice that the proxy itself serves at this address."""


class Address(NamedTuple):
    """A URL in the form in which a manifest's and a request's are compared."""

    authority: str
    target: str

    @classmethod
    def of(cls, url: str) -> "Address":
        try:
            parts = urlsplit(url)
        except ValueError:
            return cls("", "")
        query = f"?{parts.query}" if parts.query else ""
        return cls(_plain_authority(parts.netloc), unquote(f"{parts.path or '/'}{query}"))


class StreamListings:
    """The listings of all devices. Past the limits, those that were used longest ago are forgotten."""

    def __init__(self) -> None:
        self._authorities: LRUCache[tuple[int, str], bool] = LRUCache(MAX_HOSTS)
        self._listings: LRUCache[tuple[int, Address, Span | None], Listing] = LRUCache(
            MAX_LISTING_BYTES, getsizeof=_bytes_in_memory
        )
        self._templates: dict[tuple[int, Address], Listing] = {}

    def add(self, device_id: int, address: Address, listing: Listing) -> None:
        self._authorities[device_id, address.authority] = True
        if NUMBER in address.target:
            self._add_template(device_id, address, listing)
            return
        # A part of a file is listed for the whole file too, so that no other range of it is a stranger.
        for span in {listing.resource.span, None}:
            earlier = self._listings.get((device_id, address, span))
            # A second playlist must not make the proxy forget that a segment is encrypted.
            cipher = listing.cipher or (earlier.cipher if earlier else None)
            self._listings[device_id, address, span] = listing._replace(cipher=cipher)

    def key_at(self, device_id: int, address: Address) -> StreamKey | None:
        listing = self._listings.get((device_id, address, None))
        return listing.key if listing else None

    def find(self, device_id: int, headers: Headers, target: str) -> Listing | None:
        """Return the listing for a request. This runs for every request, and most end at the first test."""
        if not self._authorities:
            return None
        authority = _plain_authority(headers.get("Host", ""))
        if not self._authorities.get((device_id, authority)):
            return None
        asked = _RANGE.fullmatch(headers.get("Range", ""))
        span = Span(int(asked[1]), int(asked[2])) if asked else None
        for shorter in _without_added_fields(target):
            address = Address(authority, unquote(shorter))
            if listing := self.at(device_id, address, span):
                if lasting_target(shorter) == lasting_target(target):
                    return listing
                # The added field may choose another video, which a parent's pass must not cover.
                added = lasting_target(target).removeprefix(lasting_target(shorter))
                return listing._replace(stream=listing.stream._replace(id=video_id(listing.stream.id, added)))
        return None

    def at(self, device_id: int, address: Address, span: Span | None) -> Listing | None:
        listings = self._listings
        if listing := listings.get((device_id, address, span)) or listings.get((device_id, address, None)):
            return listing
        for (owner, template), listing in reversed(self._templates.items()):
            if owner == device_id and template.authority == address.authority and _fits(template, address):
                return listing
        return None

    def _add_template(self, device_id: int, address: Address, listing: Listing) -> None:
        if address.target.count(NUMBER) > MAX_NUMBERS:
            return
        self._templates.pop((device_id, address), None)
        self._templates[device_id, address] = listing
        if len(self._templates) > MAX_TEMPLATES:
            del self._templates[next(iter(self._templates))]


def video_id(*facts: object) -> str:
    """Return the id by which Review and the store know the video that these facts describe."""
    return VIDEO_ID_PREFIX + hashlib.sha256(repr(facts).encode()).hexdigest()[:VIDEO_ID_DIGITS]


def lasting_target(target: str) -> str:
    """Return a target without the fields that differ from one viewing of a video to the next."""
    path, _, query = target.partition("?")
    return "&".join([path, *(pair for pair in query.split("&") if pair and not _PASSING_FIELD.match(pair))])


def _plain_authority(authority: str) -> str:
    return _USUAL_PORT.sub("", authority.rpartition("@")[2].lower())


def _without_added_fields(target: str) -> Iterator[str]:
    """Yield a target, and then the same without its last query field, and so on."""
    path, _, query = target.partition("?")
    for _ in range(MAX_ADDED_FIELDS):
        if not query:
            break
        yield f"{path}?{query}"
        query = query.rpartition("&")[0]
    yield path


def _fits(template: Address, address: Address) -> bool:
    parts = template.target.split(NUMBER)
    if not address.target.startswith(parts[0]):
        return False
    return re.fullmatch(r"\d{1,20}".join(map(re.escape, parts)), address.target) is not None


def _bytes_in_memory(listing: Listing) -> int:
    size = LISTING_OVERHEAD_BYTES + 2 * len(listing.resource.url)
    if listing.key:
        size += KEY_OVERHEAD_BYTES + bytes_of_headers(listing.key.playlist_headers or Headers())
    return size


def bytes_of_headers(headers: Headers) -> int:
    return sum(len(name) + len(value) for name, value in headers.items())
