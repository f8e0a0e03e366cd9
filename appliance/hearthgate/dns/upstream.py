"""Asking other servers: plain, over TLS or over HTTPS, each in turn until one answers."""

import asyncio
import logging
import ssl
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import certifi
import dns.asyncquery
import dns.exception
import dns.message
import dns.query
import dns.rcode
from dns.message import Message

from hearthgate.config import Upstream
from hearthgate.dns.wire import MAX_TCP_BYTES

if TYPE_CHECKING:
    import aiohttp

ANSWER_SECONDS = 2.0
# A lookup goes through the list of servers this many times.
ROUNDS = 2
# A server that has failed is asked last for this long, so that it delays one query and not all.
SHUN_SECONDS = 30.0
# This many connections may be open to each server. If every query of a burst made its own, the
# handshakes would make all of them time out (RFC 7766, 6.2.2).
MAX_STREAMS = 32
_MEDIA_TYPE = "application/dns-message"

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

log = logging.getLogger(__name__)


class Upstreams:
    """Holds the connections to upstream servers, and remembers which servers have failed lately."""

    def __init__(self, extra_roots: Path | None) -> None:
        self._extra_roots = extra_roots
        self._shunned_until: dict[Upstream, float] = {}
        self._idle: defaultdict[Upstream, list[_Stream]] = defaultdict(list)
        self._stream_slots = defaultdict[Upstream, asyncio.Semaphore](lambda: asyncio.Semaphore(MAX_STREAMS))
        self._session: aiohttp.ClientSession | None = None

    async def ask(self, servers: Sequence[Upstream], query: Message) -> Message | None:
        """The first reply that matches the query and is NOERROR or NXDOMAIN. None if no server gives one."""
        declined = set()  # a server that answers with an error is not asked again
        for server in ROUNDS * sorted(servers, key=self._is_shunned):
            if server in declined:
                continue
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    reply = await self._exchange(server, query)
                if not query.is_response(reply):
                    raise dns.query.BadResponse
            # A ValueError comes from a mistyped address or host, which resolv.conf may hold.
            except (OSError, EOFError, ValueError, dns.exception.DNSException) as error:
                if not self._is_shunned(server):
                    log.warning("The DNS server %s failed: %s", server.host, str(error) or "no answer")
                    self._shunned_until[server] = time.monotonic() + SHUN_SECONDS
                continue
            self._shunned_until.pop(server, None)
            if reply.rcode() in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
                return reply
            declined.add(server)
        return None

    async def close(self) -> None:
        for server in list(self._idle):
            self._close_idle(server)
        if self._session:
            await self._session.close()

    def _is_shunned(self, server: Upstream) -> bool:
        return time.monotonic() < self._shunned_until.get(server, 0)

    async def _exchange(self, server: Upstream, query: Message) -> Message:
        if server.scheme == "https":
            return await self._over_https(server, query)
        if server.scheme == "udp":
            try:
                # A new socket gives each query a random port. Replies that do not match are ignored.
                return await dns.asyncquery.udp(
                    query,
                    server.host,
                    port=server.port,
                    raise_on_truncation=True,
                    ignore_unexpected=True,
                    ignore_errors=True,
                )
            except dns.message.Truncated:
                pass  # the query is sent again over TCP
        async with self._stream_slots[server]:
            return await self._over_stream(server, query)

    async def _over_stream(self, server: Upstream, query: Message) -> Message:
        if idle := self._idle[server]:
            try:
                return await self._ask_on(idle.pop(), server, query)
            except (ConnectionError, EOFError):
                pass  # the server closed the connection while it was idle
        tls = self._tls if server.scheme == "tls" else None
        stream = await asyncio.open_connection(
            server.host, server.port, ssl=tls, server_hostname=server.name if tls else None
        )
        return await self._ask_on(stream, server, query)

    async def _ask_on(self, stream: _Stream, server: Upstream, query: Message) -> Message:
        reader, writer = stream
        try:
            if writer.is_closing():
                raise EOFError
            writer.write(query.to_wire(prepend_length=True))
            length = int.from_bytes(await reader.readexactly(2))
            reply = dns.message.from_wire(await reader.readexactly(length))
            if not query.is_response(reply):
                raise dns.query.BadResponse
        except BaseException:
            writer.close()
            # Whatever ended this connection, such as a new uplink, has likely ended the idle ones too.
            self._close_idle(server)
            raise
        self._idle[server].append(stream)
        return reply

    def _close_idle(self, server: Upstream) -> None:
        for _, writer in self._idle.pop(server, ()):
            writer.close()

    async def _over_https(self, server: Upstream, query: Message) -> Message:
        import aiohttp  # it is slow to import, and only DoH needs it

        if self._session is None:
            self._session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        headers = {"Content-Type": _MEDIA_TYPE, "Accept": _MEDIA_TYPE}
        try:
            async with self._session.post(
                server.url,
                data=query.to_wire(),
                headers=headers,
                ssl=self._tls,
                server_hostname=server.name,
                raise_for_status=True,
            ) as response:
                body = b""
                async for piece in response.content.iter_any():
                    body += piece
                    if len(body) > MAX_TCP_BYTES:
                        raise dns.query.BadResponse
                return dns.message.from_wire(body)
        except aiohttp.ClientError as error:
            raise ConnectionError(error) from error

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(certifi.where())
        if self._extra_roots:
            context.load_verify_locations(self._extra_roots)
        return context
