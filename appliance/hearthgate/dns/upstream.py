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
ROUNDS = 2
SHUN_SECONDS = 30.0
# To each server. A handshake for every query of a burst would starve them all (RFC 7766, 6.2.2).
MAX_STREAMS = 32
_MEDIA_TYPE = "application/dns-message"

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

log = logging.getLogger(__name__)


class Upstreams:
    def __init__(self, extra_roots: Path | None) -> None:
        self._extra_roots = extra_roots
        self._failed: dict[Upstream, float] = {}
        self._idle: defaultdict[Upstream, list[_Stream]] = defaultdict(list)
        self._turns = defaultdict[Upstream, asyncio.Semaphore](lambda: asyncio.Semaphore(MAX_STREAMS))
        self._session: aiohttp.ClientSession | None = None

    async def ask(self, servers: Sequence[Upstream], query: Message) -> Message | None:
        """A reply that matches the query and settles it, or None."""
        now, declined = time.monotonic(), set()
        # A server that has just failed goes last, so that it delays one query and not all.
        for server in ROUNDS * sorted(servers, key=lambda each: now < self._failed.get(each, 0)):
            if server in declined:
                continue
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    reply = await self._exchange(server, query)
                if not query.is_response(reply):
                    raise dns.query.BadResponse
            # A ValueError is for a mistyped address or name, as resolv.conf may hold.
            except (OSError, EOFError, ValueError, dns.exception.DNSException) as error:
                if time.monotonic() > self._failed.get(server, 0):
                    log.warning("The DNS server %s failed: %s", server.host, str(error) or "no answer")
                    self._failed[server] = time.monotonic() + SHUN_SECONDS
                continue
            self._failed.pop(server, None)
            if reply.rcode() in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
                return reply
            declined.add(server)
        return None

    async def close(self) -> None:
        for server in list(self._idle):
            self._close_idle(server)
        if self._session:
            await self._session.close()

    async def _exchange(self, server: Upstream, query: Message) -> Message:
        if server.scheme == "https":
            return await self._over_https(server, query)
        if server.scheme == "udp":
            try:
                # A new socket gives each query a random port. Replies that do not match are waited out.
                return await dns.asyncquery.udp(
                    query,
                    server.host,
                    port=server.port,
                    raise_on_truncation=True,
                    ignore_unexpected=True,
                    ignore_errors=True,
                )
            except dns.message.Truncated:
                pass
        async with self._turns[server]:
            return await self._over_stream(server, query)

    async def _over_stream(self, server: Upstream, query: Message) -> Message:
        if idle := self._idle[server]:
            try:
                return await self._ask_on(idle.pop(), server, query)
            except (ConnectionError, EOFError):
                pass  # the server has closed it since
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
            reply = dns.message.from_wire(
                await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
            )
            if not query.is_response(reply):
                raise dns.query.BadResponse
        except BaseException:
            writer.close()
            self._close_idle(server)  # whatever ended this one, such as a new uplink, has ended them too
            raise
        self._idle[server].append(stream)
        return reply

    def _close_idle(self, server: Upstream) -> None:
        for _, writer in self._idle.pop(server, ()):
            writer.close()

    async def _over_https(self, server: Upstream, query: Message) -> Message:
        import aiohttp

        self._session = self._session or aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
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
                    if len(body := body + piece) > MAX_TCP_BYTES:
                        raise dns.query.BadResponse
                return dns.message.from_wire(body)
        except aiohttp.ClientError as error:
            raise ConnectionError(error) from error

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for file in filter(None, (Path(certifi.where()), self._extra_roots)):
            context.load_verify_locations(file)
        return context
