"""Reading a stream's manifest on its way to the player, so that its segments and keys are known."""

import asyncio
from base64 import b64decode
from contextlib import suppress
from itertools import count
from urllib.parse import unquote_to_bytes, urljoin

from hearthgate.content.dash import read_mpd
from hearthgate.content.hls import one_segment_playlist, read_playlist
from hearthgate.content.manifests import Manifest, ManifestError, Resource, Role, Timing, Tracks, is_hls
from hearthgate.content.pieces import gathered
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.caching import forbid_caching
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.stream_listings import (
    Address,
    Cipher,
    Listing,
    StreamKey,
    VideoStream,
    bytes_of_headers,
)
from hearthgate.filtering.video.identity import stream_id
from hearthgate.filtering.video.keys import KEY_BYTES, is_same_origin
from hearthgate.filtering.video.stops import VideoStopped, stop_unreadable
from hearthgate.http.bodies import with_new_body
from hearthgate.http.messages import Response
from hearthgate.policy.stop_notices import StopNotice

MAX_MANIFEST_BYTES = 4 * 2**20
# A manifest's text takes up to about this many times its size while it is read.
READING_COPIES = 16
MAX_KEPT_HEADER_BYTES = 8192
# Other requests get a turn after this many listings have been stored.
LISTINGS_PER_TURN = 500
# A notice that replaces a whole playlist is this long.
NOTICE_SECONDS = 4

# A plain M3U lists stations or songs. Only an HLS playlist has these tags.
_HLS_TAG = b"#EXT-X-"


class ManifestFilter:
    """Reads one manifest. It passes unchanged, unless it is a playlist of video that cannot be scanned."""

    def __init__(self, context: FilterContext, filtered: FilteredRequest) -> None:
        self._context = context
        self._filtered = filtered
        self._listings = context.stream_listings
        self._url = filtered.url
        self._keys: dict[str, StreamKey] = {}

    async def filter_response(self, response: Response, body: SniffedBody) -> Response:
        """Return the response with a body that is decoded and unread, for the text filter."""
        filtered = self._filtered
        lease = filtered.lease()
        text, whole = await gathered(body.decoded(), MAX_MANIFEST_BYTES, lease.resize)
        with_new_body(response, whole)
        if is_hls(text) and _HLS_TAG not in text:
            return response
        # A cached manifest would leave the proxy without its listings.
        forbid_caching(response.headers)
        await lease.resize(READING_COPIES * len(text))
        manifest, addresses, own_id = await asyncio.to_thread(self._read, text, isinstance(whole, bytes))

        stream = VideoStream(own_id, (filtered.host,))
        own = Resource(Role.PLAYLIST, self._url)
        listed = filtered.listing
        if listed and listed.resource.role is Role.PLAYLIST:
            stream = VideoStream(listed.stream.id, (listed.stream.hosts[0], filtered.host))
            own = listed.resource
        filtered.listing = Listing(own, stream)
        try:
            # An MPD that cannot be read hides nothing, since its segments are scanned without it.
            if manifest.why_unreadable and is_hls(text):
                stop_unreadable(self._context, filtered, manifest.why_unreadable)
        except VideoStopped as stopped:
            filtered.findings.replaced = True
            return with_new_body(response, self._notice_playlist(stopped.notice, own.tracks, stream))
        for number, resource, address in zip(count(1), [*manifest.resources, *manifest.templates], addresses):
            if resource.role is Role.SEGMENT:
                resource = resource._replace(tracks=own.tracks)
            self._listings.add(filtered.device.id, address, self._listing(resource, address, stream))
            if number % LISTINGS_PER_TURN == 0:
                await asyncio.sleep(0)
        lease.set(len(text))
        return response

    def _read(self, text: bytes, is_whole: bool) -> tuple[Manifest, list[Address], str]:
        """This runs in a thread, since a long film has thousands of segments."""
        read = read_playlist if is_hls(text) else read_mpd
        try:
            manifest = (
                read(text, self._url) if is_whole else Manifest(why_unreadable="its playlist is too long")
            )
        except ManifestError as error:
            manifest = Manifest(why_unreadable=str(error))
        addresses = [Address.of(resource.url) for resource in (*manifest.resources, *manifest.templates)]
        return manifest, addresses, stream_id(self._url, text, is_live=manifest.is_live)

    def _listing(self, resource: Resource, address: Address, stream: VideoStream) -> Listing:
        if resource.role is Role.KEY:
            return Listing(resource, stream, key=self._key(resource.url, address))
        if encryption := resource.encryption:
            return Listing(resource, stream, cipher=Cipher(self._keys[encryption.key_url], encryption.iv))
        return Listing(resource, stream)

    def _key(self, url: str, address: Address) -> StreamKey:
        """What is known of a key is kept, since a player does not fetch it again for each playlist."""
        if url.startswith("data:"):
            key = _inline_key(url)
        else:
            key = self._listings.key_at(self._filtered.device.id, address) or StreamKey(url)
        key.pinned = None
        headers = self._filtered.request.headers
        if is_same_origin(url, self._url) and bytes_of_headers(headers) <= MAX_KEPT_HEADER_BYTES:
            key.playlist_headers = headers
        self._keys[url] = key
        return key

    def _notice_playlist(self, notice: StopNotice, tracks: Tracks, stream: VideoStream) -> bytes:
        """Its one segment has an address beside the playlist's, which a page's CSP will allow."""
        name = f"hearthgate-{notice}-{tracks}.ts"
        resource = Resource(
            Role.SEGMENT, urljoin(self._url, name), tracks=tracks, timing=Timing(0, NOTICE_SECONDS)
        )
        listing = Listing(resource, stream, notice=notice)
        self._listings.add(self._filtered.device.id, Address.of(resource.url), listing)
        return one_segment_playlist(name, NOTICE_SECONDS)


def _inline_key(url: str) -> StreamKey:
    key = StreamKey("")
    kind, _, data = url.partition(",")
    with suppress(ValueError):
        value = b64decode(unquote_to_bytes(data)) if kind.endswith(";base64") else unquote_to_bytes(data)
        if len(value) == KEY_BYTES:
            key.values.append(value)
    return key
